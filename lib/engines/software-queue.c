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
static gsize charge(const SoftwareQueue *software_queue, const DqBurst *burst) {
  const Entry *last = software_queue->bursts.tail ? software_queue->bursts.tail->data : NULL;
  if (burst->release != (GDestroyNotify)dq_block_unref)
    return MAX(burst->bytes + (gsize)burst->count * 128, LEAST_CHARGE);
  return last && last->burst->owner == burst->owner ? 0 : DQ_ALLOCATOR_BLOCK;
}

gboolean dq_software_queue_put(DqRx *rx, DqBurst *burst, guint packets, gboolean may_drop) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  DQ_LOCK(&software_queue->lock);
  Entry entry = {burst, charge(software_queue, burst)};
  if (software_queue->ended)
    return TRUE;
  if (software_queue->bursts.length &&
      software_queue->charged + entry.charge > software_queue->limit) {
    software_queue->dropped += may_drop ? packets : 0;
    return may_drop;
  }
  software_queue->charged += entry.charge;
  dq_burst_ref(burst);
  g_queue_push_tail(&software_queue->bursts, g_memdup2(&entry, sizeof entry));
  if (software_queue->bursts.length == 1)
    dq_waker_raise(&software_queue->filled, DQ_WAKE_UNLOCK);
  return TRUE;
}

void dq_software_queue_notify(DqRx *rx, DqNoticeLevel level, const char *text) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  DQ_LOCK(&software_queue->lock);
  g_queue_push_tail(&software_queue->notices, g_error_new_literal(DQ_ERROR, level, text));
  dq_waker_raise(&software_queue->filled, DQ_WAKE_UNLOCK);
}

static GError *take_notice(SoftwareQueue *software_queue) {
  DQ_LOCK(&software_queue->lock);
  return g_queue_pop_head(&software_queue->notices);
}

static void free_entry(gpointer entry) {
  dq_burst_unref(((Entry *)entry)->burst);
  g_free(entry);
}

void dq_software_queue_end(DqRx *rx, const GError *error) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  DQ_LOCK(&software_queue->lock);
  if (error && !software_queue->ended)
    software_queue->error = g_error_copy(error);
  software_queue->ended = TRUE;
  dq_waker_raise(&software_queue->filled, DQ_WAKE_UNLOCK);
}

static DqStatus take_next(SoftwareQueue *software_queue, GError **error) {
  DQ_LOCK(&software_queue->lock);
  g_autofree Entry *entry = g_queue_pop_head(&software_queue->bursts);
  software_queue->position = 0;
  if (entry) {
    software_queue->current = entry->burst;
    software_queue->charged -= entry->charge;
    return DQ_OK;
  }
  if (software_queue->notices.length)
    return DQ_OK;
  if (software_queue->error) {
    g_propagate_error(error, g_steal_pointer(&software_queue->error));
    return DQ_FAILED;
  }
  dq_waker_lower(&software_queue->filled, DQ_WAKE_UNLOCK);
  return software_queue->ended ? DQ_END : DQ_AGAIN;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  for (GError *notice; (notice = take_notice(software_queue)); g_error_free(notice))
    dq_report_notice(software_queue->report, notice->code, "%s", notice->message);
  DqStatus status = software_queue->current ? DQ_OK : take_next(software_queue, error);
  if (!software_queue->current)
    return status;
  DqBurst *whole = software_queue->current;
  for (; software_queue->position < whole->count && !dq_burst_is_full(burst);
       software_queue->position++)
    if (whole->packets[software_queue->position].queue == software_queue->queue)
      dq_burst_add_from(burst, whole, software_queue->position);
  if (software_queue->position == whole->count)
    g_clear_pointer(&software_queue->current, dq_burst_unref);
  return burst->count ? DQ_FULL : DQ_OK;
}

static guint64 overflows(DqRx *rx) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  DQ_LOCK(&software_queue->lock);
  return software_queue->dropped;
}

static void close_software_queue(DqRx *rx) {
  SoftwareQueue *software_queue = (SoftwareQueue *)rx;
  g_clear_pointer(&software_queue->current, dq_burst_unref);
  g_queue_clear_full(&software_queue->bursts, free_entry);
  g_queue_clear_full(&software_queue->notices, (GDestroyNotify)g_error_free);
  g_clear_error(&software_queue->error);
  dq_waker_clear(&software_queue->filled);
  g_mutex_clear(&software_queue->lock);
  g_free(software_queue);
}

DqRx *dq_software_queue_new(guint queue, gsize limit, DqReport *report) {
  SoftwareQueue *software_queue = g_new0(SoftwareQueue, 1);
  g_mutex_init(&software_queue->lock);
  dq_waker_init(&software_queue->filled);
  software_queue->rx = (DqRx){receive,
                              close_software_queue,
                              software_queue->filled.fd,
                              DQ_NEVER,
                              overflows,
                              DQ_RX_DROPPED_QUEUE,
                              .lag = LAG};
  software_queue->queue = queue;
  software_queue->limit = MAX(limit, 2 * DQ_ALLOCATOR_BLOCK);
  software_queue->report = report;
  return &software_queue->rx;
}
