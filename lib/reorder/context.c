/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/context.h"

#include "base/clock.h"

#include <math.h>

/* Frames wait for the first context up to this size, and in a live stream up to this time. */
#define MOST_HELD_BYTES (64 * DQ_MIB)
#define LONGEST_WAIT (2 * DQ_SECOND)

typedef struct {
  DqFrame frame;
  guint packets;
} Held;

void dq_context_init(DqContext *self) {
  const DqRules *rules = self->rules;
  self->schedule = (DqSchedule){.settings = self->settings, .rules = rules, .report = self->report};
  dq_schedule_init(&self->schedule);
  self->is_waiting = (rules->frequency.field != DQ_NO_FIELD && self->settings->frequency == 0) ||
                     (rules->rate.field != DQ_NO_FIELD && self->settings->sample_rate == 0);
}

void dq_context_clear(DqContext *self) {
  for (Held *held; (held = g_queue_pop_head(&self->held)); g_free(held))
    dq_frame_clear(&held->frame);
  dq_schedule_clear(&self->schedule);
  g_clear_pointer(&self->given, g_atomic_rc_box_release);
  g_clear_pointer(&self->tuned, g_atomic_rc_box_release);
}

static void retype(DqContext *self, DqFrame *frame, const DqTuning *tuning) {
  const double frequency =
      self->rules->frequency.field == DQ_NO_FIELD ? self->settings->frequency : tuning->frequency;
  if (frame->type != self->given || frequency != self->tuned->frequency ||
      tuning->rate != self->tuned->rate) {
    g_clear_pointer(&self->given, g_atomic_rc_box_release);
    g_clear_pointer(&self->tuned, g_atomic_rc_box_release);
    self->given = g_atomic_rc_box_acquire(frame->type);
    self->tuned = g_atomic_rc_box_dup(sizeof *frame->type, frame->type);
    self->tuned->frequency = frequency;
    self->tuned->rate = tuning->rate;
  }
  g_atomic_rc_box_release(frame->type);
  frame->type = g_atomic_rc_box_acquire(self->tuned);
}

static DqWide count_time(const DqFrameInfo *info) {
  return info->sensor_time + (DqWide)info->leap_seconds * (DqWide)DQ_SECOND;
}

/* The nanoseconds from a frame's first sample to @change. Their arrivals tell in which turn of a
 * timestamp that wraps it lies. */
static double find_delay(const DqContext *self, const DqFrameInfo *info, const DqTuning *change) {
  const DqStep tick = self->rules->clock.tick;
  const double delay = (double)(change->time - count_time(info));
  const double turn =
      (double)dq_rules_time_range(self->rules) * (double)tick.advance / (double)tick.divisor;
  const double expected = (double)change->arrival - (double)info->time;
  return turn > 0 ? delay + round((expected - delay) / turn) * turn : delay;
}

/* The frame's sample at which @change takes effect, or G_MAXINT64 for a later frame's. Without the
 * sensor's time or a rate, that is the first sample of the next frame. */
static gint64 find_sample(const DqContext *self, const DqFrame *frame, const DqTuning *change) {
  const DqFrameInfo *info = frame->info;
  const DqTuning *current = &self->schedule.current;
  if (change->is_due)
    return 0;
  if (info->sensor_time == DQ_NO_SENSOR_TIME || !change->has_time)
    return change->arrival <= info->time ? 0 : G_MAXINT64;
  if (info->time < change->run_start)
    return G_MAXINT64;
  /* The sensor's clock has been set back before it reached the change. */
  if (count_time(info) < self->last_time && change->run_end <= info->time)
    return 0;
  const double delay = find_delay(self, info, change);
  const double sample = round(delay / DQ_SECOND * current->rate);
  const guint64 samples =
      dq_shape_samples(&frame->type->shape) / frame->type->lanes / frame->type->channels;
  if (current->rate == 0 ? delay > 0 : sample >= (double)samples)
    return G_MAXINT64;
  const gboolean is_older =
      current->has_time && change->run_start == current->run_start && change->time < current->time;
  return sample < 0 && (info->discont || is_older || sample < -0x1p53) ? 0 : (gint64)sample;
}

static DqRetune to_retune(const DqContext *self, gint64 sample) {
  const DqTuning *current = &self->schedule.current;
  const double frequency =
      self->rules->frequency.field == DQ_NO_FIELD ? self->settings->frequency : current->frequency;
  return (DqRetune){.sample = sample, .frequency = frequency, .rate = current->rate};
}

/* Gives @frame the changes that it has reached. Returns what holds at its first sample. */
static DqTuning add_retunes(DqContext *self, DqFrame *frame) {
  g_autoptr(GArray) retunes = g_array_new(FALSE, FALSE, sizeof(DqRetune));
  DqSchedule *schedule = &self->schedule;
  DqTuning at_start = schedule->current;
  DqRetune retune = to_retune(self, 0);
  gint64 sample, least = G_MININT64;
  while (schedule->changes->len &&
         (sample = find_sample(self, frame, (const DqTuning *)schedule->changes->data)) !=
             G_MAXINT64) {
    if (!dq_schedule_take(schedule))
      continue;
    g_array_append_vals(retunes, &retune, !self->is_announced && sample > 0);
    self->is_announced = TRUE;
    at_start = sample <= 0 ? schedule->current : at_start;
    retune = to_retune(self, least = MAX(sample, least));
    g_array_append_val(retunes, retune);
  }
  g_array_append_vals(retunes, &retune, !self->is_announced);
  self->is_announced = TRUE;
  if (retunes->len)
    frame->info =
        dq_frame_info_set_retunes(frame->info, (const DqRetune *)retunes->data, retunes->len);
  return at_start;
}

static void deliver(DqContext *self, DqFrame *frame, guint packets) {
  const DqSchedule *schedule = &self->schedule;
  const DqTuning tuning = schedule->has_context && (schedule->changes->len || !self->is_announced)
                              ? add_retunes(self, frame)
                              : schedule->current;
  retype(self, frame, &tuning);
  self->last_time = count_time(frame->info);
  dq_report_add(self->report, DQ_REORDER_FRAMES, 1);
  self->undelivered += self->deliver(frame, self->user_data) ? 0 : packets;
}

static void deliver_oldest(DqContext *self) {
  g_autofree Held *held = g_queue_pop_head(&self->held);
  if (!self->schedule.has_context && !self->has_warned)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No packet has passed context-match=%s yet, so frames leave without their "
                     "frequency or sample rate. Check that, or set frequency and sample-rate.",
                     self->settings->context_match);
  self->has_warned |= !self->schedule.has_context;
  self->undelivered -= held->packets;
  deliver(self, &held->frame, held->packets);
}

void dq_context_release(DqContext *self, gboolean gives_up) {
  if (!self->schedule.has_context && (!gives_up || !self->held.length))
    return;
  self->is_waiting = FALSE;
  while (self->held.length)
    deliver_oldest(self);
}

/* A file may have its only context at its end, so at least its last frame always waits. */
void dq_context_take_frame(DqFrame *frame, guint packets, gpointer context) {
  DqContext *self = context;
  if (G_UNLIKELY(self->is_waiting)) {
    const Held *oldest = g_queue_peek_head(&self->held);
    dq_context_release(self, self->is_live && oldest &&
                                 frame->info->time - oldest->frame.info->time > LONGEST_WAIT);
  }
  if (G_LIKELY(!self->is_waiting)) {
    deliver(self, frame, packets);
    return;
  }
  while (self->held.length && (self->held.length + 1) * MAX(frame->size, 1024) > MOST_HELD_BYTES)
    deliver_oldest(self);
  self->undelivered += packets;
  g_queue_push_tail(&self->held,
                    g_memdup2(&(Held){.frame = *frame, .packets = packets}, sizeof(Held)));
}
