/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/receiver.h"

#include "memory/store.h"

#include <poll.h>

/* How often drops are looked for while packets come. */
#define REVIEW_INTERVAL (100 * DQ_MILLISECOND)
/* A live stream that has given nothing wanted for this long is reported. */
#define NO_MATCH_PATIENCE DQ_SECOND
/* So many calls without a wanted packet end the search for those that came before the end. */
#define FINISH_PATIENCE 100000

struct DqReceiver {
  DqRxContext context;
  DqFlows *flows;
  DqWaker *waker;
  DqRx *rx;
  gboolean live;

  DqStore store;

  guint burst_size;
  gint64 timeout, idle_limit;
  guint64 wanted; /* Packets still to deliver. */

  DqBurst *burst;      /* Being filled, or waiting for device memory. */
  gint64 burst_leaves; /* DQ_NEVER while it is empty. */
  gint64 idle_ends;    /* DQ_NEVER before the first packet. */
  gint64 finish_time;  /* Wall time at which the application asked for the end, or 0. */
  guint fruitless;
  gboolean ended, delivered;
  GError *failure; /* Waits until the packets before it are out. */

  gint64 next_review, first_unwanted;
  gboolean unreviewed;
};

DqReceiver *dq_receiver_new(const DqRxSettings *settings, DqMemory memory, DqReport *report,
                            DqWaker *waker, GError **error) {
  const DqEngine *engine = dq_engine_find(settings->uri, error);
  if (!engine || !dq_check_range("burst-size", settings->burst_size, 1, DQ_MAX_BURST, error))
    return NULL;
  DqFlows *flows = dq_flows_parse(settings->flows, error);
  if (!flows)
    return NULL;

  DqReceiver *self = g_new(DqReceiver, 1);
  *self = (DqReceiver){.context = {.flows = flows, .report = report, .waker = waker},
                       .flows = flows,
                       .waker = waker,
                       .live = engine->live,
                       .burst_size = settings->burst_size,
                       .timeout = settings->timeout_us * DQ_MICROSECOND,
                       .idle_limit = engine->live ? settings->idle_eos_ms * DQ_MILLISECOND : 0,
                       .wanted = settings->num_packets ? settings->num_packets : G_MAXUINT64,
                       .idle_ends = DQ_NEVER};
  dq_report_label(report, "engine", engine->scheme);
  /* A file can wait for a slow consumer; a live stream loses packets meanwhile. */
  gint64 patience = self->live ? 100 * DQ_MILLISECOND : 5 * DQ_SECOND;
  if (dq_store_init(&self->store, memory, settings->pool_size, patience, report, waker, error)) {
    self->context.arena = self->store.arena;
    self->rx = engine->open_rx(settings, &self->context, error);
  }
  if (!self->rx)
    g_clear_pointer(&self, dq_receiver_free);
  return self;
}

void dq_receiver_free(DqReceiver *self) {
  if (self->rx) {
    dq_receiver_refresh(self);
    self->rx->close(self->rx);
  }
  g_clear_pointer(&self->burst, dq_burst_unref);
  dq_store_clear(&self->store);
  g_clear_error(&self->failure);
  g_free(self->flows);
  g_free(self);
}

guint dq_receiver_port(const DqReceiver *self) {
  return self->rx->port;
}

void dq_receiver_refresh(DqReceiver *self) {
  /* What overflows after the run has ended was not asked for. */
  if (self->rx->overflows && !g_atomic_int_get(&self->ended))
    dq_report_set(self->context.report, DQ_RX_DROPPED_KERNEL, self->rx->overflows(self->rx));
}

static void report_nothing_wanted(DqReceiver *self, const guint64 *counters) {
  guint64 unmatched = counters[DQ_RX_DROPPED_UNMATCHED], other = counters[DQ_RX_DROPPED_PROTOCOL];
  DqReport *report = self->context.report;
  if (!dq_report_first(report, DQ_RX_DROPPED_UNMATCHED))
    return;
  if (unmatched)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "No packet matches flows: %lu were left out. Check the rules' ports and "
                     "addresses.",
                     unmatched);
  else
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "The stream gave no packets: it has no whole UDP or eCPRI packet, and %lu of "
                     "other protocols. Check that this is the right source.",
                     other);
}

/* Publishes the counters, and warns about what only shows in them. */
static void review(DqReceiver *self, gint64 now, gboolean last) {
  DqReport *report = self->context.report;
  dq_report_publish(report);
  dq_receiver_refresh(self);
  self->next_review = now + REVIEW_INTERVAL;
  self->unreviewed = FALSE;

  DqSnapshot seen = dq_report_read(report);
  if (seen.counters[DQ_RX_DROPPED_KERNEL] && dq_report_first(report, DQ_RX_DROPPED_KERNEL))
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "The kernel dropped at least %lu packets, because they were not read in time. "
                     "Raise buffer-size, put a queue after the source, or speed up what follows. "
                     "The count is exact only with gro=false.",
                     seen.counters[DQ_RX_DROPPED_KERNEL]);
  if (self->delivered || (self->burst && self->burst->count))
    return;
  if (seen.counters[DQ_RX_DROPPED_UNMATCHED] && self->live && !last) {
    self->first_unwanted = self->first_unwanted ? self->first_unwanted : now;
    last = now - self->first_unwanted >= NO_MATCH_PATIENCE;
    self->unreviewed = !last;
  }
  if (last && !self->failure)
    report_nothing_wanted(self, seen.counters);
}

static void end(DqReceiver *self) {
  review(self, dq_now(), TRUE);
  g_atomic_int_set(&self->ended, TRUE);
}

static gboolean has_finished(DqReceiver *self, DqStatus status, gint64 now) {
  const DqBurst *burst = self->burst;
  if (!self->finish_time)
    return status == DQ_AGAIN && now >= self->idle_ends;
  /* A flood of unwanted packets never shows a time, nor runs dry. */
  return !self->live || status == DQ_AGAIN ||
         (burst->count && burst->packets[burst->count - 1].time > self->finish_time) ||
         self->fruitless > FINISH_PATIENCE;
}

/* One call to the engine. Returns DQ_FULL when the burst is to leave. */
static DqStatus take_packets(DqReceiver *self) {
  DqBurst *burst = self->burst;
  guint before = burst->count;
  DqStatus status = self->rx->receive(self->rx, burst, &self->failure);
  gint64 now = dq_now();
  self->fruitless = burst->count > before || !self->finish_time ? 0 : self->fruitless + 1;
  if (burst->count > before) {
    self->burst_leaves = MIN(self->burst_leaves, now + self->timeout);
    self->idle_ends = self->idle_limit ? now + self->idle_limit : DQ_NEVER;
  }
  if (now >= self->next_review)
    review(self, now, FALSE);
  else
    self->unreviewed = TRUE;

  if (status == DQ_END || status == DQ_FAILED || burst->count == self->wanted ||
      has_finished(self, status, now)) {
    end(self);
    return DQ_FULL;
  }
  return dq_burst_is_full(burst) || now >= self->burst_leaves ? DQ_FULL : status;
}

static DqStatus fill(DqReceiver *self) {
  for (;;) {
    if (dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK))
      return DQ_INTERRUPTED;
    if (dq_waker_is_raised(self->waker, DQ_WAKE_FINISH)) {
      /* Lowered, or no wait for memory would succeed. */
      dq_waker_lower(self->waker, DQ_WAKE_FINISH);
      self->finish_time = self->finish_time ? self->finish_time : dq_wall_time();
    }

    DqStatus status = self->ended || dq_burst_is_full(self->burst) ? DQ_FULL : take_packets(self);
    if (status == DQ_FULL)
      return DQ_OK;
    if (status == DQ_AGAIN) {
      gint64 deadline = MIN(MIN(self->burst_leaves, self->idle_ends), self->rx->due);
      dq_waker_wait(self->waker, self->rx->fd, POLLIN,
                    self->unreviewed ? MIN(deadline, self->next_review) : deadline);
    }
  }
}

static DqStatus deliver(DqReceiver *self, DqBurst **burst, GError **error) {
  DqReport *report = self->context.report;
  DqStatus status = dq_store_seal(&self->store, &self->burst, error);
  if (status != DQ_OK)
    return status;
  *burst = g_steal_pointer(&self->burst);
  self->wanted -= (*burst)->count;
  self->delivered = TRUE;
  dq_report_add(report, DQ_RX_PACKETS, (*burst)->count);
  dq_report_add(report, DQ_RX_BYTES, (*burst)->bytes);
  dq_report_add(report, DQ_RX_BURSTS, 1);
  dq_report_publish(report);
  return DQ_OK;
}

DqStatus dq_receiver_next(DqReceiver *self, DqBurst **burst, GError **error) {
  if (!self->burst) {
    self->burst = dq_burst_new(MIN(self->burst_size, self->wanted));
    self->burst_leaves = DQ_NEVER;
  }
  DqStatus status;
  do {
    if (fill(self) == DQ_INTERRUPTED)
      return DQ_INTERRUPTED;
    status = self->burst->count ? deliver(self, burst, error) : DQ_END;
  } while (status == DQ_INTERRUPTED);
  if (status == DQ_END && self->failure) {
    g_propagate_error(error, g_steal_pointer(&self->failure));
    status = DQ_FAILED;
  }
  return status;
}
