/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/time-span.h"

#include "base/clock.h"
#include "data/timing.h"

/* A sensor time has jumped if it is off by more than this and two frames. */
#define JUMP_TOLERANCE (100 * DQ_MILLISECOND)
/* A stream that arrives after stop-at from its first frame on may yet give sensor times that lie in
 * the span. It has so long to do that, or so many frames. */
#define SENSOR_TIMEOUT (2 * DQ_SECOND)
#define SENSOR_TIMEOUT_FRAMES 1000

void dq_time_span_init(DqTimeSpan *self, const DqRecordSettings *settings) {
  *self = (DqTimeSpan){.cuts_files = settings->max_file_duration > 0};
  dq_record_settings_read_span(settings, &self->start, &self->stop, NULL);
}

static gboolean is_unbounded(const DqTimeSpan *self) {
  return self->start == G_MININT64 && self->stop == G_MAXINT64;
}

static gboolean is_late(const DqTimeSpan *self, gint64 time) {
  return self->stop < G_MAXINT64 && time >= self->stop;
}

static gint64 find_duration(const DqRecord *record) {
  const DqFrame *frame = &record->frame;
  const DqFrameType *type = frame->type;
  const guint64 samples = type ? dq_shape_samples(&type->shape) / type->lanes / type->channels : 0;
  gint64 duration;
  return samples && frame->info && dq_frame_find_delay(frame, (gint64)samples, &duration)
             ? duration
             : record->duration;
}

static gboolean overlaps(const DqTimeSpan *self, gint64 time, gint64 duration) {
  return !is_late(self, time) && (time >= self->start || dq_time_add(time, duration) > self->start);
}

static DqSensorReading read_clock(const DqRecord *record) {
  const DqFrameInfo *info = record ? record->frame.info : NULL;
  if (!info || info->sensor_time < 0)
    return (DqSensorReading){0};
  return (DqSensorReading){.is_known = TRUE,
                           .time = info->sensor_time,
                           .duration = find_duration(record),
                           .lead = info->sensor_time - record->time};
}

/* How far @later is from where @earlier suggests: at its end, or as much later as it arrived. */
static gint64 measure_jump(const DqSensorReading *earlier, const DqSensorReading *later) {
  const gint64 by_samples = dq_time_add(earlier->time, earlier->duration);
  const gint64 by_arrival = dq_time_add(later->time - later->lead, earlier->lead);
  return MIN(ABS(later->time - by_samples), ABS(later->time - by_arrival));
}

static gboolean has_jumped(const DqTimeSpan *self, const DqSensorReading *later) {
  return (measure_jump(&self->clock, later) - JUMP_TOLERANCE) / 2 >
         MAX(self->step, self->clock.duration);
}

/* Whether @later goes on from @jumped rather than from the clock before the jump. */
static gboolean confirms(const DqTimeSpan *self, const DqSensorReading *jumped,
                         const DqSensorReading *later) {
  return jumped->is_known && later->is_known &&
         measure_jump(jumped, later) <= measure_jump(&self->clock, later);
}

void dq_time_span_set_sensor_time(DqTimeSpan *self, DqRecord *record) {
  const DqSensorReading own = read_clock(record);
  if (own.is_known) {
    self->step = self->clock.is_known ? ABS(own.time - self->clock.time) : 0;
    self->clock = own;
    self->unconfirmed.is_known = FALSE;
  }
  record->has_sensor_time = self->clock.is_known;
  record->sensor_time = dq_time_add(record->time, self->clock.lead);
}

gboolean dq_time_span_must_hold(const DqTimeSpan *self, const DqRecord *record) {
  const DqSensorReading own = read_clock(is_unbounded(self) && !self->cuts_files ? NULL : record);
  if (!own.is_known)
    return FALSE;
  /* The first time has none before it to compare with. It is doubted if it would lose its frame. */
  if (!self->clock.is_known)
    return !overlaps(self, own.time, own.duration);
  return has_jumped(self, &own) && !confirms(self, &self->unconfirmed, &own);
}

/* If the first two times disagree, the second counts, unless it would end the recording. */
static void resolve_first(DqTimeSpan *self, DqRecord *held, const DqSensorReading *next) {
  dq_time_span_set_sensor_time(self, held);
  if (next->is_known && has_jumped(self, next) && !is_late(self, next->time)) {
    const gint64 duration = self->clock.duration;
    held->sensor_time =
        duration ? dq_time_add(next->time, -duration) : dq_time_add(held->time, next->lead);
    self->clock.time = held->sensor_time;
    self->clock.lead = held->sensor_time - held->time;
  }
}

void dq_time_span_resolve(DqTimeSpan *self, DqRecord *held, const DqRecord *next) {
  const DqSensorReading own = read_clock(held), later = read_clock(next), *last = &self->clock;
  if (!last->is_known) {
    resolve_first(self, held, &later);
  } else if (confirms(self, &own, &later)) {
    dq_time_span_set_sensor_time(self, held);
  } else {
    held->has_sensor_time = TRUE;
    held->sensor_time = last->duration && !held->discont ? dq_time_add(last->time, last->duration)
                                                         : dq_time_add(held->time, last->lead);
    self->unconfirmed = later.is_known ? (DqSensorReading){0} : own;
  }
}

static gboolean awaits_sensor_time(const DqTimeSpan *self, const DqRecord *record) {
  return !record->has_sensor_time && !self->early_frames && self->frames < SENSOR_TIMEOUT_FRAMES &&
         ABS(record->time - self->first_arrival) < SENSOR_TIMEOUT;
}

gboolean dq_time_span_takes_frame(DqTimeSpan *self, const DqRecord *record, gboolean may_end) {
  const gint64 time = dq_record_time(record);
  const gboolean is_after_stop = is_late(self, time);
  if (self->frames++ == 0)
    self->first_arrival = record->time;
  self->early_frames += !is_after_stop;
  self->has_late_data |= is_after_stop;
  if (is_after_stop && may_end && !awaits_sensor_time(self, record))
    self->has_passed = TRUE;
  return !self->has_passed && overlaps(self, time, find_duration(record));
}

static gboolean takes_packet(DqTimeSpan *self, const DqPacket *packet) {
  if (is_late(self, packet->time))
    self->has_passed = self->has_late_data = TRUE;
  return !self->has_passed && packet->time >= self->start;
}

guint dq_time_span_next_packets(DqTimeSpan *self, const DqBurst *burst, guint *first) {
  if (is_unbounded(self))
    return burst->count - *first;
  while (*first < burst->count && !takes_packet(self, &burst->packets[*first]))
    ++*first;
  guint end = *first;
  while (end < burst->count && takes_packet(self, &burst->packets[end]))
    end++;
  return end - *first;
}
