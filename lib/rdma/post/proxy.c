/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/post/proxy.h"

#include "base/text.h"

/* A completion queue that stays full for this long is not being polled. */
#define TIMEOUT (5 * DQ_SECOND)
#define MOST_BACKLOG 1024
#define MOST_TAKEN 256

typedef struct {
  DqWork work; /* Its id is the caller's. */
  guint64 last_work;
} Pending;

/* Each request is taken, queued, settled and done, in order. The counts are tickets. */
typedef struct {
  const GstDaqiriRdmaRing_ *ring;
  Pending *pending;
  guint64 taken, queued, settled, done;
  gint64 overflows;
} Side;

struct DqProxy {
  DqRings *requests, *completions;
  DqRegion *memory;
  GstDaqiriRdmaHandle handle;
  Side sides[DQ_SIDES];
  gboolean is_closed;

  DqRemote *remote;
  DqMr *mr;
  /* Where the device cannot reach the GPU, it uses a pinned copy of the memory. */
  DqRegion *mirror;
  DqStream *stream;
};

DqProxy *dq_proxy_new(DqRings *completions, guint depth, gsize memory_size, gboolean on_device,
                      GError **error) {
  DqGpu *gpu = completions->gpu;
  const DqMemoryKind kind = on_device ? DQ_MEMORY_DEVICE : gpu ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST;
  DqProxy *self = g_new0(DqProxy, 1);
  if (!g_atomic_int_compare_and_exchange(&completions->in_use, FALSE, TRUE))
    g_set_error(error, DQ_ERROR, DQ_ERROR_BUSY,
                "The completion queue belongs to a poster that has not stopped. Make another.");
  else
    self->completions = g_atomic_rc_box_acquire(completions);
  if (self->completions && dq_check_range("memory_size", memory_size, 1, 1024 * DQ_GIB, error) &&
      (gpu || !on_device ||
       dq_refuse(error, "Device memory needs a completion queue for a GPU. Make one.")))
    self->memory = dq_region_new((DqMemory){kind, -1, gpu}, memory_size, error);
  self->requests = self->memory ? dq_rings_new_requests(gpu, depth, error) : NULL;
  if (!self->requests) {
    dq_proxy_free(self);
    return NULL;
  }
  self->handle = (GstDaqiriRdmaHandle){self->memory->data, memory_size};
  for (guint i = 0; i < DQ_SIDES; i++) {
    const GstDaqiriRdmaRing_ *ring = &self->requests->sides[i];
    self->sides[i] = (Side){ring->depth ? ring : NULL, g_new(Pending, ring->depth)};
    self->handle.requests_[i] = *ring;
    self->handle.completions_[i] = completions->sides[i];
  }
  return self;
}

void dq_proxy_close(DqProxy *self) {
  for (Side *side = self->sides; side < self->sides + DQ_SIDES && side->ring; side++)
    gst_daqiri_rdma_store_(side->ring->done, side->done | GST_DAQIRI_RDMA_CLOSED_);
  if (self->completions && !self->is_closed)
    g_atomic_int_set(&self->completions->in_use, FALSE);
  self->is_closed = TRUE;
}

void dq_proxy_free(DqProxy *self) {
  dq_proxy_close(self);
  for (guint i = 0; i < DQ_SIDES; i++)
    g_free(self->sides[i].pending);
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->mirror, dq_region_unref);
  g_clear_pointer(&self->memory, dq_region_unref);
  g_clear_pointer(&self->requests, dq_rings_unref);
  g_clear_pointer(&self->completions, dq_rings_unref);
  g_free(self);
}

gboolean dq_proxy_open(DqProxy *self, DqRemote *remote, GError **error) {
  DqMrCache *mr_cache = &remote->connection.mr_cache;
  DqGpu *gpu = self->memory->memory.gpu;
  self->remote = remote;
  self->handle.frame_size = remote->ring.frame_size;
  self->handle.page_stride = remote->ring.stride;
  self->handle.page_count = remote->ring.count;
  self->handle.scratch = remote->ring.size;
  self->handle.scratch_size = remote->size - remote->ring.size;
  dq_report_label(mr_cache->report, "memory", dq_memory_name(self->memory->memory.kind));
  const DqStatus status = dq_mr_cache_get(mr_cache, self->memory, DQ_ACCESS_NONE, &self->mr, error);
  if (status != DQ_AGAIN)
    return status == DQ_OK;
  self->mirror = dq_region_new((DqMemory){DQ_MEMORY_PINNED, -1, gpu}, self->memory->size, error);
  self->stream = self->mirror ? dq_stream_new(gpu, error) : NULL;
  return self->stream &&
         dq_mr_cache_get(mr_cache, self->mirror, DQ_ACCESS_NONE, &self->mr, error) == DQ_OK;
}

const GstDaqiriRdmaHandle *dq_proxy_handle(const DqProxy *self) {
  return &self->handle;
}

static Pending *pending_at(const Side *side, guint64 ticket) {
  return &side->pending[ticket & (side->ring->depth - 1)];
}

static const GstDaqiriRdmaRequest_ *find_request(const Side *side, guint64 ticket) {
  const GstDaqiriRdmaRequest_ *request =
      (GstDaqiriRdmaRequest_ *)side->ring->entries + (ticket & (side->ring->depth - 1));
  return gst_daqiri_rdma_load_(&request->ticket) == ticket ? request : NULL;
}

static const char *translate(const DqProxy *self, GstDaqiriRdmaRequest_ request, DqWork *work) {
  static const DqOpcode opcodes[] = {DQ_OP_WRITE, DQ_OP_WRITE_IMMEDIATE, DQ_OP_READ,
                                     DQ_OP_FETCH_ADD, DQ_OP_COMPARE_SWAP};
  const guint64 size = self->handle.memory_size, local = request.length ? request.local : 0;
  if (request.opcode - 1 >= G_N_ELEMENTS(opcodes))
    return "the ring has been overwritten";
  if (local > size || request.length > size - local)
    return "its local bytes are not all in the handle's memory";
  *work = (DqWork){opcodes[request.opcode - 1],
                   request.length,
                   self->mr->region->data + local,
                   self->mr,
                   request.remote,
                   .immediate = request.page,
                   request.operand,
                   request.swap,
                   request.id};
  return dq_remote_check(self->remote, work);
}

/* Makes the mirror and the memory agree on what the requests after @first up to @last send, or on
 * what they fetched. Neighbours go in one copy. */
static gboolean sync_mirror(DqProxy *self, const Side *side, guint64 first, guint64 last,
                            gboolean fetched, GError **error) {
  guint8 *mirror = self->mirror->data, *memory = self->memory->data;
  gsize start = 0, size = 0, total = 0;
  for (guint64 ticket = first + 1; ticket <= last + 1; ticket++) {
    const DqWork *work = ticket <= last ? &pending_at(side, ticket)->work : NULL;
    if (work && (work->opcode >= DQ_OP_READ) != fetched)
      continue;
    if (!work || work->data != mirror + start + size) {
      dq_stream_copy(self->stream, (fetched ? memory : mirror) + start,
                     (fetched ? mirror : memory) + start, size);
      total += size;
      start = work ? work->data - mirror : 0;
      size = 0;
    }
    size += work ? work->length : 0;
    dq_report_add(self->remote->connection.report, DQ_RDMA_COPIED, work && work->length);
  }
  return total == 0 || dq_stream_finish(self->stream, error);
}

static gboolean take(DqProxy *self, Side *side, GError **error) {
  const guint64 first = side->taken, most = MIN(side->done + side->ring->depth, first + MOST_TAKEN);
  const GstDaqiriRdmaRequest_ *request;
  while (side->taken < most && (request = find_request(side, side->taken + 1))) {
    const char *problem = translate(self, *request, &pending_at(side, side->taken + 1)->work);
    if (problem)
      return dq_refuse(
          error,
          "Request %lu of the %s, for %u bytes at offset %lu, is refused: %s. Mend the "
          "code that posts it.",
          side->taken + 1, side == self->sides ? "host" : "GPU", request->length, request->remote,
          problem);
    side->taken++;
  }
  return !self->mirror || sync_mirror(self, side, first, side->taken, FALSE, error);
}

static void queue(DqProxy *self, Side *side) {
  const DqConnection *connection = &self->remote->connection;
  for (; side->queued < side->taken && connection->queued - connection->posted < MOST_BACKLOG;
       side->queued++) {
    Pending *pending = pending_at(side, side->queued + 1);
    pending->last_work = dq_remote_queue(self->remote, pending->work);
    if (pending->last_work == DQ_NO_VALUE)
      break;
  }
}

/* Of the requests after @first that have settled. */
static gboolean show_results(DqProxy *self, const Side *side, guint64 first, GError **error) {
  DqGpu *gpu = self->memory->memory.gpu;
  gboolean fetched = FALSE;
  if (self->mirror)
    return sync_mirror(self, side, first, side->settled, TRUE, error);
  while (first < side->settled)
    fetched |= pending_at(side, ++first)->work.opcode >= DQ_OP_READ;
  return !fetched || self->memory->memory.kind != DQ_MEMORY_DEVICE ||
         dq_gpu_check(gpu, gpu->ops->flush_rdma(gpu), "flush a NIC's writes", error);
}

static gboolean complete(DqProxy *self, Side *side, GError **error) {
  const guint64 settled = side->settled, done = side->done;
  while (side->settled < side->queued &&
         pending_at(side, side->settled + 1)->last_work <= self->remote->connection.completed)
    side->settled++;
  if (!show_results(self, side, settled, error))
    return FALSE;
  for (; side->done < side->settled; side->done++) {
    const guint64 id = pending_at(side, side->done + 1)->work.id;
    if (id && !dq_rings_give(self->completions, side - self->sides, id))
      break;
  }
  if (side->done > done)
    gst_daqiri_rdma_store_(side->ring->done, side->done);
  if (side->done > done || side->done == side->settled)
    side->overflows = 0;
  else if (!side->overflows)
    side->overflows = dq_now() + TIMEOUT;
  return !side->overflows || dq_now() < side->overflows ||
         dq_fail(error, DQ_ERROR_NO_SPACE,
                 "The completion queue has been full for %ld s. Poll it, make it deeper, or post "
                 "with id 0.",
                 TIMEOUT / DQ_SECOND);
}

DqStatus dq_proxy_step(DqProxy *self, GError **error) {
  gboolean moved = FALSE;
  for (Side *side = self->sides; side < self->sides + DQ_SIDES && side->ring; side++) {
    const guint64 before = side->taken + side->queued + side->done;
    if (!complete(self, side, error) || !take(self, side, error))
      return DQ_FAILED;
    queue(self, side);
    moved |= side->taken + side->queued + side->done != before;
  }
  return moved ? DQ_OK : DQ_AGAIN;
}

guint64 dq_proxy_pending(const DqProxy *self) {
  guint64 count = 0;
  for (const Side *side = self->sides; side < self->sides + DQ_SIDES && side->ring; side++) {
    guint64 last = side->taken;
    while (find_request(side, last + 1))
      last++;
    count += last - side->done;
  }
  return count;
}
