/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/receiver.h"

#include "base/log.h"
#include "data/uploader.h"
#include "engines/dissector.h"

#include <poll.h>

/* How often drops are looked for while packets come. */
#define REVIEW_INTERVAL (100 * DQ_MILLISECOND)
/* A live stream that has given nothing wanted for this long is reported. */
#define NO_MATCH_TIMEOUT DQ_SECOND
/* Once the end is asked for, the run ends after this many reads in a row without a wanted packet.
 */
#define FINISH_TIMEOUT 100000
/* A wake-up costs as much as dozens of packets. So while packets come, the thread sleeps for this
 * long between reads, and does not wait on the descriptor. */
#define NAP (50 * DQ_MICROSECOND)

/* The longest that a queue which ends waits for the packets that its port's poll threads hold. */
#define HOLDS_TIMEOUT (2 * DQ_SECOND)

struct DqReceiver {
  DqRxContext context;
  DqWaker *waker;
  const DqFlows *next_flows; /* Atomic. */
  DqRx *rx;
  gboolean live, busy;

  DqUploader uploader;
  DqGpu *filling_gpu; /* In whose memory the engine itself put the last burst, or NULL. */

  guint burst_size;
  gint64 timeout, idle_limit;
  guint64 wanted; /* Packets still to deliver. */

  DqBurst *burst;        /* Being filled, or waiting for device memory. */
  gint64 burst_deadline; /* DQ_NEVER while it is empty. */
  gint64 idle_ends;      /* DQ_NEVER before the first packet. */
  gint64 finish_time;    /* Wall time at which the application asked for the end, or 0. */
  guint calls_without_packets;
  guint64 since_finish; /* Packets. */
  gboolean ended, delivered;
  GError *failure; /* Waits until the packets before it are out. */

  gint64 next_review, first_unwanted;
  gboolean unreviewed;

  gboolean
      is_holding; /* A poll thread of a shared port: it has held packets that no queue has yet. */
  gint64 holds_deadline; /* A queue of one: when it stops waiting for those, or 0. */
};

static DqRx *open_poller(DqReceiver *self, const DqRxSettings *settings, const DqEngine *engine,
                         GError **error) {
  DqRxContext *context = &self->context;
  /* A file can wait for a slow consumer; a live stream loses packets meanwhile. */
  gint64 timeout = self->live ? 100 * DQ_MILLISECOND : 5 * DQ_SECOND;
  if (!dq_uploader_init(&self->uploader, context->memory, settings->pool_size, timeout,
                        context->report, self->waker, error))
    return NULL;
  self->uploader.keeps_heads = settings->header_size > 0;
  if (settings->header_size && !self->uploader.stream)
    dq_report_notice(
        context->report, DQ_NOTICE_INFO,
        "header-size=%u keeps nothing apart, because payloads are not in device memory.",
        settings->header_size);
  context->allocator = &self->uploader.allocator;
  return engine->open_rx(settings, context, error);
}

DqReceiver *dq_receiver_new(const DqRxSettings *settings, const DqRxContext *context,
                            const DqEngine *engine, DqRx *rx, GError **error) {
  const gboolean live = !engine || engine->live;
  DqReceiver *self = g_new(DqReceiver, 1);
  *self = (DqReceiver){.context = *context,
                       .waker = context->waker,
                       .rx = rx,
                       .live = live,
                       .busy = engine && live && settings->link.poll == DQ_POLL_BUSY,
                       .burst_size = settings->burst_size,
                       .timeout = settings->timeout_us * DQ_MICROSECOND,
                       .idle_limit = live ? settings->idle_eos_ms * DQ_MILLISECOND : 0,
                       .wanted = settings->num_packets ? settings->num_packets : G_MAXUINT64,
                       .idle_ends = DQ_NEVER};
  g_atomic_rc_box_acquire((gpointer)context->flows);
  if (engine)
    self->rx = open_poller(self, settings, engine, error);
  if (!self->rx)
    g_clear_pointer(&self, dq_receiver_free);
  return self;
}

static void drop_flows(const DqFlows *flows) {
  if (flows)
    g_atomic_rc_box_release((gpointer)flows);
}

void dq_receiver_free(DqReceiver *self) {
  g_clear_pointer(&self->burst, dq_burst_unref);
  if (self->rx)
    self->rx->close(self->rx);
  dq_uploader_clear(&self->uploader);
  g_clear_error(&self->failure);
  drop_flows(self->context.flows);
  drop_flows(self->next_flows);
  g_free(self);
}

void dq_receiver_update(DqReceiver *self, const DqRxSettings *settings) {
  self->timeout = settings->timeout_us * DQ_MICROSECOND;
  if (self->rx->set_speed)
    self->rx->set_speed(self->rx, settings->speed);
}

DqRx *dq_receiver_rx(const DqReceiver *self) {
  return self->rx;
}

void dq_receiver_set_flows(DqReceiver *self, const DqFlows *flows) {
  drop_flows(
      g_atomic_pointer_exchange(&self->next_flows, g_atomic_rc_box_acquire((gpointer)flows)));
}

void dq_receiver_end_if_idle(DqReceiver *self, gint64 deadline) {
  self->idle_ends = deadline;
}

static void adopt_flows(DqReceiver *self) {
  if (!g_atomic_pointer_get(&self->next_flows))
    return;
  drop_flows(self->context.flows);
  self->context.flows = g_atomic_pointer_exchange(&self->next_flows, NULL);
}

void dq_receiver_refresh(DqReceiver *self) {
  DqRx *rx = self->rx;
  /* What overflows after the run has ended was not asked for. */
  if (rx->overflows && !g_atomic_int_get(&self->ended))
    dq_report_set(self->context.report, rx->overflow_counter, rx->overflows(rx));
}

static void report_overflows(DqReceiver *self, const guint64 *counters) {
  static const char *const texts[DQ_RX_COUNTERS][2] = {
      [DQ_RX_DROPPED_KERNEL] = {"kernel",
                                "Raise buffer-size (the count is exact only with gro=false)"},
      [DQ_RX_DROPPED_NIC] = {"NIC", "Raise pool-size, check mtu, set poll=busy"},
      [DQ_RX_DROPPED_QUEUE] = {"queue", "Raise pool-size"},
  };
  DqRxCounter counter = self->rx->overflow_counter;
  if (self->rx->overflows && counters[counter] && dq_report_first(self->context.report, counter))
    dq_report_notice(self->context.report, DQ_NOTICE_WARNING,
                     "The %s dropped at least %lu packets, because they were not read in time. %s, "
                     "put a queue after the source, or speed up what follows.",
                     texts[counter][0], counters[counter], texts[counter][1]);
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
  else if (other)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "The stream gave no packets: it has no whole UDP or eCPRI packet, and %lu of "
                     "other protocols. Check that this is the right source.",
                     other);
  else
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "The stream gave no packets. Check that this is the right source, and that "
                     "data reaches it.");
}

/* Publishes the counters, and warns about what only shows in them. */
static void review(DqReceiver *self, gint64 now, gboolean last) {
  DqReport *report = self->context.report;
  self->unreviewed = self->rx->dissector && dq_dissector_review(self->rx->dissector, now, last);
  if (self->rx->review)
    self->rx->review(self->rx);
  dq_report_publish(report);
  dq_receiver_refresh(self);
  self->next_review = now + REVIEW_INTERVAL;

  DqSnapshot seen = dq_report_read(report);
  report_overflows(self, seen.counters);
  if (self->delivered || (self->burst && self->burst->count))
    return;
  if (seen.counters[DQ_RX_DROPPED_UNMATCHED] && self->live && !last) {
    self->first_unwanted = self->first_unwanted ? self->first_unwanted : now;
    last = now - self->first_unwanted >= NO_MATCH_TIMEOUT;
    self->unreviewed |= !last;
  }
  if (last && !self->failure)
    report_nothing_wanted(self, seen.counters);
}

static void end(DqReceiver *self) {
  dq_log_info(self->context.report, "The run ends %s",
              self->failure                 ? "with an error"
              : self->finish_time           ? "as the application asked"
              : dq_now() >= self->idle_ends ? "after idle-eos-ms of silence"
                                            : "at its last packet");
  review(self, dq_now(), TRUE);
  g_atomic_int_set(&self->ended, TRUE);
}

static gboolean has_finished(DqReceiver *self, DqStatus status, gint64 now) {
  const DqBurst *burst = self->burst;
  if (!self->finish_time)
    return status == DQ_AGAIN && now >= self->idle_ends;
  const gint64 last = self->finish_time + self->rx->lag;
  if (status == DQ_AGAIN)
    return !self->live || dq_wall_time() >= last;
  /* In a flood of unwanted packets the queue is never empty, and no packet shows how late it is. */
  return !self->live || self->calls_without_packets > FINISH_TIMEOUT ||
         (self->rx->backlog ? self->since_finish >= self->rx->backlog
                            : burst->count && burst->packets[burst->count - 1].time > last);
}

/* Returns whether the engine has held packets to give now. With @last it decides about all. */
static gboolean release_held(DqReceiver *self, gint64 now, gboolean last) {
  DqDissector *dissector = self->rx->dissector;
  if (!dissector)
    return FALSE;
  DqHoldQueue *held = &dissector->held;
  DqSharedHolds *shared = self->context.shared_holds;
  if (last || (self->is_holding && now < __atomic_load_n(&shared->flush_until, __ATOMIC_RELAXED)))
    dq_hold_queue_flush(held);
  else if (dq_hold_queue_waits(held))
    dq_hold_queue_review(held, now);
  if (dq_hold_queue_waits(held) && dq_hold_queue_blocks(held))
    self->next_review = MIN(self->next_review, held->next_review);
  const gboolean is_holding =
      shared && (dq_hold_queue_waits(held) || dq_hold_queue_has_released(held) ||
                 (self->is_holding && self->burst->count));
  if (is_holding != self->is_holding)
    g_atomic_int_add(&shared->holding_pollers, is_holding ? 1 : -1);
  self->is_holding = is_holding;
  return dq_hold_queue_has_released(held);
}

/* For a queue that would end now, while its port's poll threads hold packets. */
static gboolean awaits_pollers(DqReceiver *self, gint64 now) {
  self->holds_deadline = self->holds_deadline ? self->holds_deadline : now + HOLDS_TIMEOUT;
  __atomic_store_n(&self->context.shared_holds->flush_until, now + REVIEW_INTERVAL,
                   __ATOMIC_RELAXED);
  self->idle_ends = MAX(self->idle_ends, now + DQ_MILLISECOND);
  return now < self->holds_deadline;
}

/* One call to the engine. Returns DQ_FULL when the burst is to leave. */
static DqStatus take_packets(DqReceiver *self) {
  DqBurst *burst = self->burst;
  guint before = burst->count;
  const DqSharedHolds *shared = self->rx->dissector ? NULL : self->context.shared_holds;
  /* This is read first, so that what a poll thread has let go of is in the queue by now. */
  const gboolean pollers_hold = shared && g_atomic_int_get(&shared->holding_pollers);
  adopt_flows(self);
  DqStatus status = self->rx->receive(self->rx, burst, &self->failure);
  gint64 now = dq_now();
  self->calls_without_packets =
      burst->count > before || !self->finish_time ? 0 : self->calls_without_packets + 1;
  self->since_finish += self->finish_time ? burst->count - before : 0;
  if (burst->count > before) {
    self->burst_deadline = MIN(self->burst_deadline, now + self->timeout);
    self->idle_ends = self->idle_limit ? now + self->idle_limit : DQ_NEVER;
  }
  if (now >= self->next_review)
    review(self, now, FALSE);
  else
    self->unreviewed = TRUE;

  const gboolean finishes =
      has_finished(self, status, now) && !(pollers_hold && awaits_pollers(self, now));
  const gboolean has_more = release_held(self, now, finishes);
  if (status == DQ_END || status == DQ_FAILED || burst->count == self->wanted ||
      (finishes && !has_more)) {
    end(self);
    return DQ_FULL;
  }
  status = has_more && status == DQ_AGAIN ? DQ_OK : status;
  return dq_burst_is_full(burst) || now >= self->burst_deadline ? DQ_FULL : status;
}

static DqStatus fill(DqReceiver *self) {
  for (guint before = 0;;) {
    if (dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK))
      return DQ_INTERRUPTED;
    if (dq_waker_heed_finish(self->waker) && !self->finish_time)
      self->finish_time = dq_wall_time();

    DqStatus status = self->ended || dq_burst_is_full(self->burst) ? DQ_FULL : take_packets(self);
    if (status == DQ_FULL)
      return DQ_OK;
    if (status == DQ_AGAIN && !self->busy) {
      gint64 deadline = MIN(MIN(self->burst_deadline, self->idle_ends), self->rx->deadline);
      deadline = self->finish_time ? MIN(deadline, dq_now() + DQ_MILLISECOND) : deadline;
      const gboolean naps = self->rx->has_deep_buffer && self->burst->count > before;
      before = self->burst->count;
      deadline = naps ? MIN(deadline, dq_now() + NAP) : deadline;
      dq_waker_wait(self->waker, naps ? -1 : self->rx->fd, POLLIN,
                    self->unreviewed ? MIN(deadline, self->next_review) : deadline);
    }
  }
}

static DqStatus deliver(DqReceiver *self, DqBurst **burst, GError **error) {
  DqReport *report = self->context.report;
  if (self->rx->seal && !self->rx->seal(self->rx, self->burst, error))
    return DQ_FAILED;
  self->filling_gpu = self->burst->memory.kind == DQ_MEMORY_DEVICE ? self->burst->memory.gpu : NULL;
  DqStatus status = dq_uploader_seal(&self->uploader, &self->burst, error);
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
    self->burst = dq_burst_new_for(MIN(self->burst_size, self->wanted), self->filling_gpu);
    self->burst_deadline = DQ_NEVER;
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
