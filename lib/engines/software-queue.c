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
} Inbox;

/* A burst keeps the whole block that it lies in, however few of its packets are for this queue. */
static gsize charge(const Inbox *inbox, const DqBurst *burst) {
  const Entry *last = inbox->bursts.tail ? inbox->bursts.tail->data : NULL;
  if (burst->release != (GDestroyNotify)dq_block_unref)
    return MAX(burst->bytes + (gsize)burst->count * 128, LEAST_CHARGE);
  return last && last->burst->owner == burst->owner ? 0 : DQ_ARENA_BLOCK;
}

gboolean dq_inbox_put(DqRx *rx, DqBurst *burst, guint packets, gboolean may_drop) {
  Inbox *inbox = (Inbox *)rx;
  DQ_LOCK(&inbox->lock);
  Entry entry = {burst, charge(inbox, burst)};
  if (inbox->ended)
    return TRUE;
  if (inbox->bursts.length && inbox->charged + entry.charge > inbox->limit) {
    inbox->dropped += may_drop ? packets : 0;
    return may_drop;
  }
  inbox->charged += entry.charge;
  dq_burst_ref(burst);
  g_queue_push_tail(&inbox->bursts, g_memdup2(&entry, sizeof entry));
  if (inbox->bursts.length == 1)
    dq_waker_raise(&inbox->filled, DQ_WAKE_UNLOCK);
  return TRUE;
}

void dq_inbox_notify(DqRx *rx, DqNoticeLevel level, const char *text) {
  Inbox *inbox = (Inbox *)rx;
  DQ_LOCK(&inbox->lock);
  g_queue_push_tail(&inbox->notices, g_error_new_literal(DQ_ERROR, level, text));
  dq_waker_raise(&inbox->filled, DQ_WAKE_UNLOCK);
}

static GError *take_notice(Inbox *inbox) {
  DQ_LOCK(&inbox->lock);
  return g_queue_pop_head(&inbox->notices);
}

static void free_entry(gpointer entry) {
  dq_burst_unref(((Entry *)entry)->burst);
  g_free(entry);
}

void dq_inbox_end(DqRx *rx, const GError *error) {
  Inbox *inbox = (Inbox *)rx;
  DQ_LOCK(&inbox->lock);
  if (error && !inbox->ended)
    inbox->error = g_error_copy(error);
  inbox->ended = TRUE;
  dq_waker_raise(&inbox->filled, DQ_WAKE_UNLOCK);
}

static DqStatus take_next(Inbox *inbox, GError **error) {
  DQ_LOCK(&inbox->lock);
  g_autofree Entry *entry = g_queue_pop_head(&inbox->bursts);
  inbox->position = 0;
  if (entry) {
    inbox->current = entry->burst;
    inbox->charged -= entry->charge;
    return DQ_OK;
  }
  if (inbox->notices.length)
    return DQ_OK;
  if (inbox->error) {
    g_propagate_error(error, g_steal_pointer(&inbox->error));
    return DQ_FAILED;
  }
  dq_waker_lower(&inbox->filled, DQ_WAKE_UNLOCK);
  return inbox->ended ? DQ_END : DQ_AGAIN;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  Inbox *inbox = (Inbox *)rx;
  for (GError *notice; (notice = take_notice(inbox)); g_error_free(notice))
    dq_report_notice(inbox->report, notice->code, "%s", notice->message);
  DqStatus status = inbox->current ? DQ_OK : take_next(inbox, error);
  if (!inbox->current)
    return status;
  DqBurst *whole = inbox->current;
  for (; inbox->position < whole->count && !dq_burst_is_full(burst); inbox->position++)
    if (whole->packets[inbox->position].queue == inbox->queue)
      dq_burst_add_from(burst, whole, inbox->position);
  if (inbox->position == whole->count)
    g_clear_pointer(&inbox->current, dq_burst_unref);
  return burst->count ? DQ_FULL : DQ_OK;
}

static guint64 overflows(DqRx *rx) {
  Inbox *inbox = (Inbox *)rx;
  DQ_LOCK(&inbox->lock);
  return inbox->dropped;
}

static void close_inbox(DqRx *rx) {
  Inbox *inbox = (Inbox *)rx;
  g_clear_pointer(&inbox->current, dq_burst_unref);
  g_queue_clear_full(&inbox->bursts, free_entry);
  g_queue_clear_full(&inbox->notices, (GDestroyNotify)g_error_free);
  g_clear_error(&inbox->error);
  dq_waker_clear(&inbox->filled);
  g_mutex_clear(&inbox->lock);
  g_free(inbox);
}

DqRx *dq_inbox_new(guint queue, gsize limit, DqReport *report) {
  Inbox *inbox = g_new0(Inbox, 1);
  g_mutex_init(&inbox->lock);
  dq_waker_init(&inbox->filled);
  inbox->rx = (DqRx){receive,   close_inbox,         inbox->filled.fd, DQ_NEVER,
                     overflows, DQ_RX_DROPPED_QUEUE, .lag = LAG};
  inbox->queue = queue;
  inbox->limit = MAX(limit, 2 * DQ_ARENA_BLOCK);
  inbox->report = report;
  return &inbox->rx;
}
