/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/loop.h"

#include "base/clock.h"
#include "data/timing.h"
#include "formats/frame-index.h"

/* The nanoseconds by which the difference of two rounded times can be off. */
#define TIME_ERROR 2

static void measure(DqLoop *self, const DqRecord *record) {
  const DqFrame *frame = &record->frame;
  if (!self->has_frames) {
    self->first_index = frame->info->index;
    self->first_time = frame->info->sensor_time;
  }
  self->has_frames = TRUE;
  self->end_index = frame->info->index + 1;
  self->last_time = frame->info->sensor_time;
  self->last_duration = frame->type && frame->type->rate
                            ? dq_frame_type_duration(frame->type) * DQ_SECOND
                            : (double)record->duration;
  self->duration += self->last_duration;
}

/* How long a turn lasts by the sensor's clock. In a recording without gaps, the frames' durations
 * tell that more exactly than their times do. */
static double find_period(const DqLoop *self, gint64 end_pts) {
  if (self->first_time == DQ_NO_SENSOR_TIME || self->last_time < self->first_time ||
      !self->last_duration)
    return (double)end_pts;
  const double by_times = (double)(self->last_time - self->first_time) + self->last_duration;
  return fabs(by_times - self->duration) <= TIME_ERROR ? self->duration : by_times;
}

static gint64 add_turns(const DqLoop *self, gint64 time, double period) {
  return dq_time_add(time, llround(MIN((double)self->turn * period, DQ_LONGEST_TIME)));
}

void dq_loop_shift(DqLoop *self, DqRecord *record, gboolean is_first, gint64 end_pts) {
  DqFrameInfo *info = record->frame.info;
  if (self->turn == 0) {
    if (info)
      measure(self, record);
    return;
  }
  record->pts = add_turns(self, record->pts, (double)end_pts);
  if (!info)
    return;
  info->index += self->turn * (self->end_index - self->first_index);
  info->discont &= !is_first;
  /* Without an index there are no recorded caps, and the times count from a first one of 0. */
  if (info->time || !record->caps)
    info->time = add_turns(self, info->time, (double)end_pts);
  if (info->sensor_time != DQ_NO_SENSOR_TIME)
    info->sensor_time = add_turns(self, info->sensor_time, find_period(self, end_pts));
}
