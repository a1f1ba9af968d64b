/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/software-queue.h"

#include "base/lock.h"

/* What a burst is charged at least, so that small ones cannot pile up without end. */
#define LEAST_CHARGE 4096
/* Far longer than a port's thread keeps a packet. */
#define LAG (50 * DQ_MILLISECOND)

typedef struct {
  DqBurst *burst;
  gsize charge;
} Entry;

typedef struct {
  DqRx rx;
  DqReport *report;
  guint queue;
  DqBurst *current;
  guint position; /* In @current. */

  GMutex lock;
  DqWaker filled;
  GQueue bursts;  /* Of Entry. */
  GQueue notices; /* Of GError, whose code is the level. */
  gsize charged, limit;
  guint64 dropped;
  gboolean ended;
  GError *error;
} SoftwareQueue;

/* A burst keeps the whole block that it lies in, however few of its packets are for this queue. */
static gsize charge(const SoftwareQueue *self, const DqBurst *burst) {
  const Entry *last = self->bursts.tail ? self->bursts.tail->data : NULL;
  if (burst->release != (GDestroyNotify)dq_block_unref)
    return MAX(burst->bytes + (gsize)burst->count * 128, LEAST_CHARGE);
  return last && last->burst->owner == burst->owner ? 0 : DQ_ALLOCATOR_BLOCK;
}

gboolean dq_software_queue_put(DqRx *rx, DqBurst *burst, guint packets, gboolean may_drop) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  DQ_LOCK(&self->lock);
  Entry entry = {burst, charge(self, burst)};
  if (self->ended)
    return TRUE;
  if (self->bursts.length && self->charged + entry.charge > self->limit) {
    self->dropped += may_drop ? packets : 0;
    return may_drop;
  }
  self->charged += entry.charge;
  dq_burst_ref(burst);
  g_queue_push_tail(&self->bursts, g_memdup2(&entry, sizeof entry));
  if (self->bursts.length == 1)
    dq_waker_raise(&self->filled, DQ_WAKE_UNLOCK);
  return TRUE;
}

void dq_software_queue_notify(DqRx *rx, DqNoticeLevel level, const char *text) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  DQ_LOCK(&self->lock);
  g_queue_push_tail(&self->notices, g_error_new_literal(DQ_ERROR, level, text));
  dq_waker_raise(&self->filled, DQ_WAKE_UNLOCK);
}

static GError *take_notice(SoftwareQueue *self) {
  DQ_LOCK(&self->lock);
  return g_queue_pop_head(&self->notices);
}

static void free_entry(gpointer entry) {
  dq_burst_unref(((Entry *)entry)->burst);
  g_free(entry);
}

void dq_software_queue_end(DqRx *rx, const GError *error) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  DQ_LOCK(&self->lock);
  if (error && !self->ended)
    self->error = g_error_copy(error);
  self->ended = TRUE;
  dq_waker_raise(&self->filled, DQ_WAKE_UNLOCK);
}

static DqStatus take_next(SoftwareQueue *self, GError **error) {
  DQ_LOCK(&self->lock);
  g_autofree Entry *entry = g_queue_pop_head(&self->bursts);
  self->position = 0;
  if (entry) {
    self->current = entry->burst;
    self->charged -= entry->charge;
    return DQ_OK;
  }
  if (self->notices.length)
    return DQ_OK;
  if (self->error) {
    g_propagate_error(error, g_steal_pointer(&self->error));
    return DQ_FAILED;
  }
  dq_waker_lower(&self->filled, DQ_WAKE_UNLOCK);
  return self->ended ? DQ_END : DQ_AGAIN;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  for (GError *notice; (notice = take_notice(self)); g_error_free(notice))
    dq_report_notice(self->report, notice->code, "%s", notice->message);
  DqStatus status = self->current ? DQ_OK : take_next(self, error);
  if (!self->current)
    return status;
  DqBurst *whole = self->current;
  for (; self->position < whole->count && !dq_burst_is_full(burst); self->position++)
    if (whole->packets[self->position].queue == self->queue)
      dq_burst_add_from(burst, whole, self->position);
  if (self->position == whole->count)
    g_clear_pointer(&self->current, dq_burst_unref);
  return burst->count ? DQ_FULL : DQ_OK;
}

static guint64 overflows(DqRx *rx) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  DQ_LOCK(&self->lock);
  return self->dropped;
}

static void close_software_queue(DqRx *rx) {
  SoftwareQueue *self = (SoftwareQueue *)rx;
  g_clear_pointer(&self->current, dq_burst_unref);
  g_queue_clear_full(&self->bursts, free_entry);
  g_queue_clear_full(&self->notices, (GDestroyNotify)g_error_free);
  g_clear_error(&self->error);
  dq_waker_clear(&self->filled);
  g_mutex_clear(&self->lock);
  g_free(self);
}

DqRx *dq_software_queue_new(guint queue, gsize limit, DqReport *report) {
  SoftwareQueue *self = g_new0(SoftwareQueue, 1);
  g_mutex_init(&self->lock);
  dq_waker_init(&self->filled);
  self->rx = (DqRx){.receive = receive,
                    .close = close_software_queue,
                    .fd = self->filled.fd,
                    .deadline = DQ_NEVER,
                    .overflows = overflows,
                    .overflow_counter = DQ_RX_DROPPED_QUEUE,
                    .lag = LAG};
  self->queue = queue;
  self->limit = MAX(limit, 2 * DQ_ALLOCATOR_BLOCK);
  self->report = report;
  return &self->rx;
}
