/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/sender.h"

#include <poll.h>

/* Packets that are due within this time leave together. */
#define BATCH_TIME (250 * DQ_MICROSECOND)
/* Time lost to a stall is made up only this far, so that a pause does not end in a flood. */
#define MAX_CATCH_UP (20 * DQ_MILLISECOND)

struct DqSender {
  DqTx *tx;
  DqReport *report;
  DqWaker *waker;
  double byte_time; /* Nanoseconds a byte; 0 without pacing. */
  gint64 due;       /* When the next packet may leave; 0 before the first. */
  double remainder; /* Of @due, below a nanosecond. */
};

DqSender *dq_sender_new(const DqTxSettings *settings, DqReport *report, DqWaker *waker,
                        GError **error) {
  const DqEngine *engine = dq_engine_find(settings->uri, error);
  if (!engine || (settings->rate != 0 && !dq_check_real("rate", settings->rate, 1, 1e15, error)))
    return NULL;
  if (!engine->open_tx) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "uri=%s cannot be sent to. Write udp://HOST:PORT, or record with filesink-gds.",
                settings->uri);
    return NULL;
  }
  DqTx *tx = engine->open_tx(settings, report, error);
  if (!tx)
    return NULL;

  DqSender *sender = g_new(DqSender, 1);
  *sender = (DqSender){tx, report, waker, .byte_time = settings->rate ? 8e9 / settings->rate : 0};
  dq_report_label(report, "engine", engine->scheme);
  return sender;
}

void dq_sender_free(DqSender *sender) {
  sender->tx->close(sender->tx);
  g_free(sender);
}

/* Waits until the first packet is due, and cuts @count down to those that go with it. */
static DqStatus await_turn(DqSender *sender, const DqPacket *packets, guint *count) {
  gint64 now = dq_now();
  sender->due = sender->due ? MAX(sender->due, now - MAX_CATCH_UP) : now;
  if (sender->due > now && dq_waker_wait(sender->waker, -1, 0, sender->due) == DQ_INTERRUPTED)
    return DQ_INTERRUPTED;

  guint batch = 0;
  for (double time = 0; batch < *count && time < BATCH_TIME; batch++)
    time += packets[batch].length * sender->byte_time;
  *count = batch;
  return DQ_OK;
}

static void charge(DqSender *sender, const DqPacket *packets, guint count) {
  gsize bytes = 0;
  for (guint i = 0; i < count; i++)
    bytes += packets[i].length;
  double time = MIN((double)bytes * sender->byte_time + sender->remainder, 1e18);
  sender->due += (gint64)time;
  sender->remainder = time - (double)(gint64)time;
}

static DqStatus send_some(DqSender *sender, const DqPacket *packets, guint count, guint *taken,
                          GError **error) {
  if (sender->byte_time && await_turn(sender, packets, &count) != DQ_OK)
    return DQ_INTERRUPTED;
  DqStatus status = sender->tx->send(sender->tx, packets, count, taken, error);
  if (sender->byte_time)
    charge(sender, packets, *taken);
  dq_report_publish(sender->report);
  return status == DQ_AGAIN ? dq_waker_wait(sender->waker, sender->tx->fd, POLLOUT, DQ_NEVER)
                            : status;
}

DqStatus dq_sender_send(DqSender *sender, const DqBurst *burst, guint *done, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK && *done < burst->count) {
    guint taken = 0;
    status = send_some(sender, burst->packets + *done, burst->count - *done, &taken, error);
    *done += taken;
  }
  dq_report_add(sender->report, DQ_TX_BURSTS, status == DQ_OK);
  dq_report_publish(sender->report);
  return status;
}
