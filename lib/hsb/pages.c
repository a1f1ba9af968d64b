/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga on an RDMA device, which writes into the ring and tells only of immediates.
 *
 * The sender never waits, so each frame is copied out. Nor does the device tell of a lost packet,
 * whose place would keep an older frame's bytes. So every word of an empty page is a random mark,
 * and a slot that still has one has not been written.
 *
 * The ring has strict ordering. With relaxed ordering, the bytes of a later frame could arrive
 * before the completions which tell that the sender has come round. */
#include "hsb/frame-numbering.h"
#include "hsb/hsb.h"

#define SLOT_WORDS (DQ_RING_UNIT / sizeof(guint64))
#define OVERRUN                                                                                    \
  "The sender came round the ring before it was copied out. Put a queue after the source, or "     \
  "raise page-count."

typedef struct {
  guint32 immediate;
  gint64 time;
  guint64 position; /* Pages that the sender has passed. */
  gboolean is_blind;
} Closing;

typedef struct {
  DqReceiveProtocol protocol;
  DqConnection connection;
  DqAllocator allocator;
  DqFrameNumbering numbering;
  DqMr *mr;
  guint64 mark;

  Closing closings[2 * DQ_RECEIVE_DEPTH];
  guint64 received_count, taken, position;
  guint64 ends_at; /* The @received_count at the end of the run. */
  guint last_page;
  /* A page is dirty if it may hold bytes of a frame that was never closed. */
  gboolean *dirty, any_dirty;
} Pages;

static guint64 *page_at(Pages *self, guint page) {
  return (guint64 *)(self->mr->region->data + page * self->protocol.ring.stride);
}

static void mark_page(Pages *self, guint page) {
  guint64 *words = page_at(self, page);
  const guint64 mark = self->mark, count = self->protocol.ring.stride / sizeof *words;
  for (gsize i = 0; i < count; i++)
    words[i] = mark;
  self->dirty[page] = FALSE;
}

static Closing *closing_at(Pages *self, guint64 number) {
  return &self->closings[number % G_N_ELEMENTS(self->closings)];
}

static void mark_dirty(Pages *self, guint first, guint count) {
  for (guint i = 0; i < count; i++)
    self->dirty[(first + i) % self->protocol.ring.count] = self->any_dirty = TRUE;
}

static void on_receive(Pages *self) {
  const DqRing *ring = &self->protocol.ring;
  const DqCompletion *received = &self->connection.received;
  const guint page = dq_ring_page(ring, received->immediate);
  if (!received->is_write || page >= ring->count) {
    dq_report_loss(self->connection.report, DQ_RDMA_DROPPED_MALFORMED, 1,
                   "An immediate names page %u of %u. " DQ_OTHER_RING, page, ring->count);
    return;
  }
  self->position += (page + ring->count - self->last_page - 1) % ring->count + 1;
  self->last_page = page;
  if (self->received_count - self->taken == G_N_ELEMENTS(self->closings))
    self->taken++;
  *closing_at(self, self->received_count++) =
      (Closing){received->immediate, dq_wall_time(), self->position};
}

static gboolean poll_device(Pages *self, gboolean thorough, GError **error) {
  DqConnection *connection = &self->connection;
  guint count = 0;
  for (DqConnectionEvent event;
       (event = dq_connection_next(connection, thorough, error)) != DQ_CONNECTION_IDLE;) {
    if (event == DQ_CONNECTION_CLOSED)
      return dq_connection_report_disconnect(connection, 0, error);
    if (event == DQ_CONNECTION_RECEIVED) {
      on_receive(self);
      count++;
    }
  }
  /* All receives were used up, so the device may have written more frames without reporting them.
   */
  for (guint64 i = self->taken; count == DQ_RECEIVE_DEPTH && i < self->received_count; i++)
    closing_at(self, i)->is_blind = TRUE;
  while (count--)
    dq_connection_receive(connection, NULL, NULL, 0);
  return TRUE;
}

/* The sender is writing the page after the last that it closed. */
static gboolean is_overrun(const Pages *self, const Closing *closing) {
  return closing->is_blind || self->position + 1 - closing->position >= self->protocol.ring.count;
}

static DqFrameInfo *find_holes(const Pages *self, const guint64 *words, gsize size) {
  DqFrameInfo *info = dq_frame_info_new(dq_ring_slots(size));
  for (guint slot = 0; slot < info->slots; slot++, words += SLOT_WORDS) {
    const gsize bytes = MIN(size - (gsize)slot * DQ_RING_UNIT, DQ_RING_UNIT);
    gboolean is_marked = FALSE;
    for (gsize i = 0; i * sizeof *words < bytes; i++)
      is_marked |= words[i] == self->mark;
    if (!is_marked)
      dq_frame_info_set(info, slot);
  }
  return info;
}

/* Marks dirty pages as empty again, except those that the sender has closed since, or is writing.
 */
static void clean_pages(Pages *self, guint page, const Closing *closing) {
  const guint count = self->protocol.ring.count;
  const guint64 ahead = self->position + 1 - closing->position;
  self->any_dirty = FALSE;
  for (guint i = 1; i < count; i++) {
    if (i > ahead && self->dirty[(page + i) % count])
      mark_page(self, (page + i) % count);
    self->any_dirty |= self->dirty[(page + i) % count];
  }
}

static void count_frame(Pages *self, guint page, const DqTrailer *trailer) {
  const guint count = self->protocol.ring.count;
  const guint next = self->numbering.has_begun ? self->numbering.page + 1 : 0;
  const gboolean is_first = !self->numbering.has_begun;
  const guint64 step = dq_frame_numbering_step(&self->numbering, page, trailer, FALSE);
  if (is_first)
    mark_dirty(self, 0, page);
  else
    mark_dirty(self, next, step ? MIN(step - 1, count) : 1);
}

/* DQ_FULL: the frame was dropped. */
static DqStatus copy_frame_out(Pages *self, Closing closing, DqRdmaBuffer *buffer, GError **error) {
  const DqRing *ring = &self->protocol.ring;
  const guint page = dq_ring_page(ring, closing.immediate);
  guint64 *copy = (guint64 *)buffer->frame.data;
  if (!is_overrun(self, &closing))
    memcpy(copy, page_at(self, page), ring->stride);
  if (!poll_device(self, FALSE, error))
    return DQ_FAILED;
  const gboolean overrun = is_overrun(self, &closing);
  const DqTrailer read =
      overrun ? (DqTrailer){0} : dq_trailer_read(buffer->frame.data + ring->trailer);
  const gboolean has_trailer = !overrun && copy[ring->trailer / sizeof *copy] != self->mark;
  const gboolean fits =
      !has_trailer || dq_frame_numbering_check(&self->numbering, &read, closing.immediate);
  const DqTrailer *trailer = has_trailer && fits ? &read : NULL;
  count_frame(self, page, trailer);
  const char *why = overrun ? OVERRUN
                    : !fits ? "Its trailer is not the one that closed it. " DQ_OTHER_RING
                    : self->dirty[page] ? "Its page held parts of a frame that was never closed."
                                        : NULL;
  if (closing.is_blind)
    mark_dirty(self, 0, ring->count);
  mark_page(self, page);
  if (self->any_dirty)
    clean_pages(self, page, &closing);
  if (why) {
    dq_frame_numbering_drop(&self->numbering, why);
    return DQ_FULL;
  }
  buffer->frame.size = trailer ? trailer->written : ring->frame_size;
  buffer->arrival = closing.time;
  buffer->frame.info = find_holes(self, copy, buffer->frame.size);
  dq_report_add(self->connection.report, DQ_RDMA_COPIED, 1);
  return dq_frame_numbering_finish(&self->numbering, buffer, trailer, closing.immediate) ? DQ_OK
                                                                                         : DQ_FULL;
}

static DqStatus next(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer, GError **error) {
  Pages *self = (Pages *)protocol;
  DqBlock *block;
  guint8 *to;
  protocol->is_busy = protocol->is_starved = FALSE;
  if (!poll_device(self, self->taken == self->received_count, error))
    return DQ_FAILED;
  if (self->taken == self->received_count)
    return dq_receive_protocol_again(protocol, DQ_NEVER);
  DqStatus status = dq_allocator_place(&self->allocator, protocol->ring.stride, &block, &to, error);
  protocol->is_starved = status == DQ_AGAIN;
  if (status == DQ_AGAIN)
    return poll_device(self, TRUE, error) ? dq_receive_protocol_again(protocol, DQ_NEVER)
                                          : DQ_FAILED;
  if (status != DQ_OK)
    return status;
  *buffer = DQ_RDMA_BUFFER_INIT;
  dq_frame_set_block(&buffer->frame, block, to);
  status = copy_frame_out(self, *closing_at(self, self->taken++), buffer, error);
  protocol->activity++;
  protocol->is_busy = status == DQ_FULL;
  if (status != DQ_OK)
    dq_rdma_buffer_clear(buffer);
  return status == DQ_FULL ? DQ_AGAIN : status;
}

static gboolean drain(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer) {
  Pages *self = (Pages *)protocol;
  DqStatus status = DQ_AGAIN;
  if (self->ends_at == DQ_NO_VALUE) {
    poll_device(self, FALSE, NULL);
    self->ends_at = self->received_count;
  }
  while (self->taken < self->ends_at && (status = next(protocol, buffer, NULL)) == DQ_AGAIN &&
         !protocol->is_starved)
    ;
  for (; status != DQ_OK && self->taken < self->ends_at; self->taken++)
    dq_frame_numbering_drop(&self->numbering, "The stream ended while there was no memory for it.");
  return status == DQ_OK;
}

static void close_protocol(DqReceiveProtocol *protocol) {
  Pages *self = (Pages *)protocol;
  dq_connection_clear(&self->connection);
  dq_allocator_clear(&self->allocator);
  g_free(self->dirty);
  g_free(self);
}

static DqQueuePair *open_qp(Pages *self, const DqRdmaSettings *settings, GError **error) {
  const DqLinkSettings *link = &settings->link;
  DqAddress sender;
  DqRdmaRoute route;
  if (!dq_text_is_set(link->allow_peer) || !dq_address_parse(link->allow_peer, &sender)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "wire=fpga on an RDMA device takes one sender. Set allow-peer to its address.");
    return NULL;
  }
  if (!dq_route_init(&route, link, TRUE, error))
    return NULL;
  route.remote = dq_endpoint_from_address(&sender);
  route.only_receives = TRUE;
  DqQueuePair *qp = dq_route_open_unreliable(&route, error);
  self->protocol.address = dq_endpoint_address(&route.local);
  return qp;
}

DqReceiveProtocol *dq_hsb_device_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                             DqReport *report, DqWaker *waker, GError **error) {
  Pages *self = g_new0(Pages, 1);
  DqRing *ring = &self->protocol.ring;
  self->protocol = (DqReceiveProtocol){next, close_protocol, drain, .port = DQ_ROCE_PORT};
  self->ends_at = DQ_NO_VALUE;
  if (!dq_ring_init(ring, settings, error) ||
      !dq_connection_init_with(&self->connection, settings, FALSE, report,
                               open_qp(self, settings, error)) ||
      dq_mr_cache_make(&self->connection.mr_cache, (DqMemory){DQ_MEMORY_HOST, memory.node},
                       ring->size, DQ_ACCESS_WRITE, &ring->base, &self->mr, error) != DQ_OK) {
    close_protocol(&self->protocol);
    return NULL;
  }
  dq_allocator_init(&self->allocator, memory, settings->pool_size, report);
  self->numbering = (DqFrameNumbering){ring, report};
  self->mark = (guint64)g_random_int() << 32 | g_random_int();
  self->dirty = g_new(gboolean, ring->count);
  self->last_page = ring->count - 1;
  for (guint page = 0; page < ring->count; page++)
    mark_page(self, page);
  for (guint i = 0; i < DQ_RECEIVE_DEPTH; i++)
    dq_connection_receive(&self->connection, NULL, NULL, 0);
  self->protocol.fd = self->connection.fd;
  self->protocol.qp_number = self->connection.qp->number;
  self->protocol.rkey = self->mr->remote;
  return &self->protocol;
}
