/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/inbox.h"

#include "base/lock.h"

/* What a burst is charged at least, so that small ones cannot pile up without end. */
#define LEAST_CHARGE 4096
/* Far longer than a port's thread keeps a packet. */
#define LAG (50 * DQ_MILLISECOND)

typedef struct {
  DqRx rx;
  guint queue;
  DqBurst *current;
  guint position; /* In @current. */

  GMutex lock;
  DqWaker filled;
  GQueue bursts;
  gsize charged, limit;
  guint64 dropped;
  gboolean ended;
  GError *error;
} Inbox;

static gsize charge(const DqBurst *burst) {
  return MAX(burst->bytes + (gsize)burst->count * 128, LEAST_CHARGE);
}

void dq_inbox_put(DqRx *rx, DqBurst *burst, guint packets) {
  Inbox *inbox = (Inbox *)rx;
  DQ_LOCK(&inbox->lock);
  if (inbox->bursts.length && inbox->charged + charge(burst) > inbox->limit) {
    inbox->dropped += packets;
    return;
  }
  inbox->charged += charge(burst);
  g_queue_push_tail(&inbox->bursts, dq_burst_ref(burst));
  if (inbox->bursts.length == 1)
    dq_waker_raise(&inbox->filled, DQ_WAKE_UNLOCK);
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
  inbox->current = g_queue_pop_head(&inbox->bursts);
  inbox->position = 0;
  if (inbox->current) {
    inbox->charged -= charge(inbox->current);
    return DQ_OK;
  }
  if (inbox->error) {
    g_propagate_error(error, g_steal_pointer(&inbox->error));
    return DQ_FAILED;
  }
  dq_waker_lower(&inbox->filled, DQ_WAKE_UNLOCK);
  return inbox->ended ? DQ_END : DQ_AGAIN;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  Inbox *inbox = (Inbox *)rx;
  DqStatus status = inbox->current ? DQ_OK : take_next(inbox, error);
  if (status != DQ_OK)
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
  g_queue_clear_full(&inbox->bursts, (GDestroyNotify)dq_burst_unref);
  g_clear_error(&inbox->error);
  dq_waker_clear(&inbox->filled);
  g_mutex_clear(&inbox->lock);
  g_free(inbox);
}

DqRx *dq_inbox_new(guint queue, gsize limit) {
  Inbox *inbox = g_new0(Inbox, 1);
  g_mutex_init(&inbox->lock);
  dq_waker_init(&inbox->filled);
  inbox->rx = (DqRx){receive,   close_inbox,         inbox->filled.fd, DQ_NEVER,
                     overflows, DQ_RX_DROPPED_QUEUE, .lag = LAG};
  inbox->queue = queue;
  inbox->limit = limit;
  return &inbox->rx;
}
