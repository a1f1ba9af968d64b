/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/time-span.h"

#include "data/timing.h"

void dq_time_span_init(DqTimeSpan *self, const DqRecordSettings *settings) {
  *self = (DqTimeSpan){0};
  dq_record_settings_read_span(settings, &self->start, &self->stop, NULL);
}

void dq_time_span_set_sensor_time(DqTimeSpan *self, DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  if (info && info->sensor_time >= 0) {
    self->has_lead = TRUE;
    self->lead = info->sensor_time - record->time;
  }
  record->has_sensor_time = self->has_lead;
  record->sensor_time = dq_time_add(record->time, self->lead);
}

static gboolean is_before_stop(DqTimeSpan *self, gint64 time) {
  self->has_passed |= self->stop < G_MAXINT64 && time >= self->stop;
  return !self->has_passed;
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

gboolean dq_time_span_takes_frame(DqTimeSpan *self, const DqRecord *record) {
  const gint64 time = dq_record_time(record);
  return is_before_stop(self, time) &&
         (time >= self->start || dq_time_add(time, find_duration(record)) > self->start);
}

static gboolean takes_packet(DqTimeSpan *self, const DqPacket *packet) {
  return is_before_stop(self, packet->time) && packet->time >= self->start;
}

guint dq_time_span_next_packets(DqTimeSpan *self, const DqBurst *burst, guint *first) {
  if (self->start == G_MININT64 && self->stop == G_MAXINT64)
    return burst->count - *first;
  while (*first < burst->count && !takes_packet(self, &burst->packets[*first]))
    ++*first;
  guint end = *first;
  while (end < burst->count && takes_packet(self, &burst->packets[end]))
    end++;
  return end - *first;
}
