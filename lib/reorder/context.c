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
  self->changes = g_array_new(FALSE, FALSE, sizeof(DqTuning));
  self->current = (DqTuning){.time = G_MININT64,
                             .frequency = self->settings->frequency,
                             .rate = self->settings->sample_rate};
  self->is_waiting = (rules->frequency.field != DQ_NO_FIELD && self->current.frequency == 0) ||
                     (rules->rate.field != DQ_NO_FIELD && self->current.rate == 0);
}

void dq_context_clear(DqContext *self) {
  for (Held *held; (held = g_queue_pop_head(&self->held)); g_free(held))
    dq_frame_clear(&held->frame);
  g_clear_pointer(&self->changes, g_array_unref);
  g_clear_pointer(&self->given, g_atomic_rc_box_release);
  g_clear_pointer(&self->tuned, g_atomic_rc_box_release);
}

static DqTuning *change_at(const DqContext *self, guint index) {
  return &g_array_index(self->changes, DqTuning, index);
}

/* What the first context says also holds for the samples before it, unless a setting says
 * otherwise. */
static void take_first(DqContext *self, const DqTuning *first) {
  self->has_context = TRUE;
  self->current.frequency =
      self->current.frequency == 0 ? first->frequency : self->current.frequency;
  self->current.rate = self->current.rate == 0 ? first->rate : self->current.rate;
}

/* A sensor repeats its context, and an old one may come again after a newer one. */
static void add_change(DqContext *self, const DqTuning *change) {
  guint index = self->changes->len;
  if (!self->has_context)
    take_first(self, change);
  while (index > 0 && change_at(self, index - 1)->time > change->time)
    index--;
  const DqTuning *before = index ? change_at(self, index - 1) : &self->current;
  const gboolean is_stale =
      change->time < self->current.time && change->arrival - self->current.arrival < LONGEST_WAIT;
  if (is_stale || (before->frequency == change->frequency && before->rate == change->rate))
    return;
  if (self->changes->len < DQ_MAX_RETUNES - 1)
    g_array_insert_vals(self->changes, index, change, 1);
  else
    dq_report_loss(self->report, DQ_REORDER_MALFORMED_CONTEXT, 1,
                   "Changes of frequency or rate are lost, because more than %d wait for their "
                   "frames. Check context-match, or use shorter frames.",
                   DQ_MAX_RETUNES - 1);
}

/* FALSE if the packet is too short for it. */
static gboolean read_quantity(const DqRules *rules, DqQuantity quantity, DqColumns row,
                              DqFieldView view, double *value) {
  if (quantity.field == DQ_NO_FIELD)
    return TRUE;
  *value = (double)dq_columns_get(row, quantity.field) * (double)quantity.factor.advance /
           (double)quantity.factor.divisor;
  return dq_placement_has(rules, quantity.field, view) && *value <= DQ_MAX_REAL;
}

static gboolean is_context(const DqRules *rules, DqColumns row, DqFieldView view, guint length) {
  for (guint i = 0; i < rules->context.count; i++)
    if (rules->context.tests[i].field != DQ_NO_FIELD &&
        !dq_placement_has(rules, rules->context.tests[i].field, view))
      return FALSE;
  return !dq_placement_fails(rules, &rules->context, row, view, length);
}

void dq_context_read(DqContext *self, const DqBurst *burst, guint first, guint count,
                     DqColumns columns) {
  const DqRules *rules = self->rules;
  for (guint i = 0; i < count; i++) {
    const DqPacket *packet = &burst->packets[first + i];
    const DqFieldView view = dq_placement_view(rules, burst, packet);
    const DqColumns row = dq_columns_from(columns, i);
    if (G_LIKELY(!is_context(rules, row, view, packet->length)))
      continue;
    DqTuning change = {
        .time = packet->time, .arrival = packet->time, .rate = self->settings->sample_rate};
    if (rules->clock.tick.advance)
      change.time =
          dq_sensor_clock_to_utc(&rules->clock, dq_placement_clock(&rules->clock, row), 0);
    if (read_quantity(rules, rules->frequency, row, view, &change.frequency) &&
        read_quantity(rules, rules->rate, row, view, &change.rate))
      add_change(self, &change);
    else
      dq_report_loss(self->report, DQ_REORDER_MALFORMED_CONTEXT, 1,
                     "A context packet of %u bytes does not hold the fields of frequency-from and "
                     "sample-rate-from. Check those and context-match.",
                     packet->length);
  }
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

/* The frame's sample at which @change takes effect, or G_MAXINT64 for a later frame's. Without the
 * sensor's time or a rate, that is the first sample of the next frame. */
static gint64 find_sample(const DqContext *self, const DqFrame *frame, const DqTuning *change) {
  const DqFrameInfo *info = frame->info;
  const gboolean has_arrived = change->arrival <= info->time;
  if (info->sensor_time == DQ_NO_SENSOR_TIME || change->time == DQ_NO_SENSOR_TIME)
    return has_arrived ? 0 : G_MAXINT64;
  /* The sensor's clock has been set back. */
  if (info->sensor_time < self->last_time && has_arrived)
    return 0;
  const double sample =
      round((double)(change->time - info->sensor_time) / DQ_SECOND * self->current.rate);
  const guint64 samples =
      dq_shape_samples(&frame->type->shape) / frame->type->lanes / frame->type->channels;
  if (self->current.rate == 0 ? change->time > info->sensor_time : sample >= (double)samples)
    return G_MAXINT64;
  return sample < 0 && (info->discont || change->time < self->current.time || sample < -0x1p53)
             ? 0
             : (gint64)sample;
}

static DqRetune to_retune(const DqContext *self, gint64 sample) {
  const double frequency = self->rules->frequency.field == DQ_NO_FIELD ? self->settings->frequency
                                                                       : self->current.frequency;
  return (DqRetune){.sample = sample, .frequency = frequency, .rate = self->current.rate};
}

/* Gives @frame the changes that it has reached. Returns what holds at its first sample. */
static DqTuning add_retunes(DqContext *self, DqFrame *frame) {
  g_autoptr(GArray) retunes = g_array_new(FALSE, FALSE, sizeof(DqRetune));
  DqTuning at_start = self->current;
  DqRetune retune = to_retune(self, 0);
  gint64 sample, least = G_MININT64;
  guint done = 0;
  for (; done < self->changes->len &&
         (sample = find_sample(self, frame, change_at(self, done))) != G_MAXINT64;
       done++) {
    g_array_append_vals(retunes, &retune, !self->is_announced && sample > 0);
    self->is_announced = TRUE;
    self->current = *change_at(self, done);
    at_start = sample <= 0 ? self->current : at_start;
    retune = to_retune(self, least = MAX(sample, least));
    g_array_append_val(retunes, retune);
  }
  g_array_append_vals(retunes, &retune, !self->is_announced);
  self->is_announced = TRUE;
  g_array_remove_range(self->changes, 0, done);
  if (retunes->len)
    frame->info =
        dq_frame_info_set_retunes(frame->info, (const DqRetune *)retunes->data, retunes->len);
  return at_start;
}

static void deliver(DqContext *self, DqFrame *frame, guint packets) {
  const DqTuning tuning = self->has_context && (self->changes->len || !self->is_announced)
                              ? add_retunes(self, frame)
                              : self->current;
  retype(self, frame, &tuning);
  self->last_time = frame->info->sensor_time;
  dq_report_add(self->report, DQ_REORDER_FRAMES, 1);
  self->undelivered += self->deliver(frame, self->user_data) ? 0 : packets;
}

static void deliver_oldest(DqContext *self) {
  g_autofree Held *held = g_queue_pop_head(&self->held);
  if (!self->has_context && !self->has_warned)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No packet has passed context-match=%s yet, so frames leave without their "
                     "frequency or sample rate. Check that, or set frequency and sample-rate.",
                     self->settings->context_match);
  self->has_warned |= !self->has_context;
  self->undelivered -= held->packets;
  deliver(self, &held->frame, held->packets);
}

void dq_context_release(DqContext *self, gboolean gives_up) {
  if (!self->has_context && (!gives_up || !self->held.length))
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
