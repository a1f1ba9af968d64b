/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/stamper.h"

#include "base/clock.h"

void dq_stamper_restart(DqStamper *self, gboolean clock_goes_on) {
  self->has_anchor = FALSE;
  self->has_ticks &= clock_goes_on || self->is_continued;
  self->has_slope &= clock_goes_on;
  self->is_continued = FALSE;
}

void dq_stamper_go_on_from(DqStamper *self, const DqStamper *old) {
  self->anchor = old->anchor;
  self->anchor_arrival = old->anchor_arrival;
  self->has_ticks = self->is_continued = TRUE;
}

static double counter_step(const DqStamper *self) {
  return (double)self->rules->counter.step.advance / (double)self->rules->counter.step.divisor;
}

/* The positions from the anchor to the start of @frame, in a continuous stream. */
static double distance_to(const DqStamper *self, DqWide frame) {
  return (double)((frame - self->anchor_frame) * dq_layout_extent(self->layout) -
                  self->anchor_within);
}

/* The ticks from the anchor to the start of @frame. FALSE if nothing tells. */
static gboolean predict(const DqStamper *self, DqWide frame, double *ticks) {
  if (!self->has_anchor)
    return FALSE;
  if (self->rules->by_frame && frame != self->anchor_frame) {
    *ticks = (double)(frame - self->anchor_frame) * counter_step(self);
    return dq_rules_time_is_counter(self->rules);
  }
  *ticks = distance_to(self, frame) * self->slope;
  return self->has_slope || distance_to(self, frame) == 0;
}

/* The best source of it that there is: the counter's step, two packets, or the sample rate. */
static void update_slope(DqStamper *self, DqWide frame, const DqLaneValues *lane, DqWide ticks) {
  const DqRules *rules = self->rules;
  const DqFrameType type = dq_layout_type(self->layout, self->format);
  if (dq_rules_time_is_counter(self->rules))
    self->slope = rules->by_frame ? 0 : rules->by_offset ? 1 : counter_step(self);
  else if (lane->last_within > lane->first_within)
    self->slope = (double)(dq_rules_unwrap_time(self->rules, lane->last_ticks, ticks) - ticks) /
                  (double)(lane->last_within - lane->first_within);
  else if (!rules->by_frame && self->has_anchor &&
           distance_to(self, frame) + (double)lane->first_within > 0)
    self->slope = (double)(ticks - self->anchor.ticks) /
                  (distance_to(self, frame) + (double)lane->first_within);
  else if (!rules->by_frame && !self->has_slope && type.rate > 0)
    self->slope = dq_frame_type_duration(&type) * DQ_SECOND /
                  (double)dq_layout_extent(self->layout) * (double)rules->clock.tick.divisor /
                  (double)rules->clock.tick.advance;
  else
    return;
  self->has_slope = TRUE;
}

/* How many ticks a packet's timestamp lies from where the frames before put it. */
static double find_deviation(const DqStamper *self, DqWide frame, gint64 within, DqWide ticks) {
  const double ahead = (distance_to(self, frame) + (double)within) * self->slope;
  if (!(ABS(ahead) < 0x1p92))
    return 0;
  const DqWide expected = self->anchor.ticks + (DqWide)ahead;
  return ABS((double)(dq_rules_unwrap_time(self->rules, ticks, expected) - expected));
}

/* In a continuous stream, one bad timestamp at either end of a frame gives way to the other. */
static void leave_out_glitch(const DqStamper *self, DqWide frame, DqLaneValues *lane) {
  if (self->rules->by_frame || !self->has_anchor || !self->has_slope ||
      lane->first.clock.epoch != self->anchor.epoch)
    return;
  const double first = find_deviation(self, frame, lane->first_within, lane->first.clock.ticks),
               last = find_deviation(self, frame, lane->last_within, lane->last_ticks);
  const double near = 1 + ABS(self->slope) / 2;
  if (first > 2 * near && last <= near) {
    lane->first.clock.ticks = lane->last_ticks;
    lane->first_within = lane->last_within;
  } else if (last > 2 * near && first <= near) {
    lane->last_within = lane->first_within;
  }
}

/* The lanes' clocks may differ, so the earliest packet counts, and among those the first lane. */
static void move_anchor(DqStamper *self, DqWide frame, const DqLaneValues *lanes, gint64 arrival) {
  const DqStep tick = self->rules->clock.tick;
  DqLaneValues best = *lanes;
  for (const DqLaneValues *lane = lanes; lane < lanes + self->layout->lanes; lane++)
    if (lane->is_seen && (!best.is_seen || lane->first_within < best.first_within))
      best = *lane;
  leave_out_glitch(self, frame, &best);
  DqClockReading reading = best.first.clock;
  double ahead;
  /* Numbered frames may come at any pace, so their arrivals count the timestamp's wraps. */
  if (!predict(self, frame, &ahead))
    ahead = ((double)arrival - (double)self->anchor_arrival) * (double)tick.divisor /
            (double)tick.advance;
  if (self->has_ticks && reading.epoch == self->anchor.epoch)
    reading.ticks = dq_rules_unwrap_time(
        self->rules, reading.ticks, self->anchor.ticks + (ABS(ahead) < 0x1p92 ? (DqWide)ahead : 0));
  update_slope(self, frame, &best, reading.ticks);
  self->anchor = reading;
  self->anchor_frame = frame;
  self->anchor_within = best.first_within;
  self->anchor_arrival = arrival;
  self->has_anchor = self->has_ticks = TRUE;
}

DqFrameInfo *dq_stamper_stamp(DqStamper *self, DqWide frame, const DqLaneValues *lanes,
                              DqFrameInfo *info) {
  const DqRules *rules = self->rules;
  double ticks;
  if (rules->clock.tick.advance && lanes)
    move_anchor(self, frame, lanes, info->time);
  if (predict(self, frame, &ticks)) {
    info->sensor_time =
        dq_sensor_clock_to_utc(&rules->clock, self->anchor, ticks, &info->leap_seconds);
    dq_sensor_clock_review(&rules->clock, info->sensor_time, &self->has_warned, self->report);
  }
  if (!rules->kept)
    return info;
  info = dq_frame_info_set_fields(info, (const char *const *)rules->kept_names, rules->kept,
                                  rules->lanes);
  for (guint lane = 0; lanes && lane < rules->lanes; lane++)
    for (guint field = 0; lanes[lane].is_seen && field < rules->kept; field++)
      dq_frame_info_set_value(info, field, lane, lanes[lane].first.kept[field]);
  return info;
}
