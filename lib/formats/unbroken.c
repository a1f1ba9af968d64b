/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/unbroken.h"

#include "formats/fixed-framing.h"
#include "reorder/layout.h"

static gboolean has_changed(double before, double now) {
  return before && now && before != now;
}

gboolean dq_unbroken_takes_lanes(const DqFrameType *type) {
  const DqShape *shape = &type->shape;
  return type->lanes == 1 ||
         (shape->axes == 3 && shape->lengths[1] == type->lanes &&
          type->run_size == shape->lengths[2] * dq_frame_type_sample_bits(type) / 8);
}

gboolean dq_unbroken_is_retuned(const DqFrameType *type, const DqRetune *retune) {
  return has_changed(type->frequency, retune->frequency) || has_changed(type->rate, retune->rate);
}

/* Only the sensor's clock can show that nothing is missing where a frame is marked as a break. */
static gboolean follows_on(const DqUnbroken *self, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  const gboolean is_renumbered = info->is_renumbered && !record->has_whole_index;
  if (!record->discont && (info->index == self->next_index || is_renumbered))
    return TRUE;
  const double elapsed = (double)(info->sensor_time - self->start) / DQ_SECOND;
  return self->is_on_sensor_clock && info->sensor_time >= 0 &&
         fabs(elapsed - (double)self->steps * self->period) <= MAX(self->period / 2, 1e-9);
}

/* The text is a lower-case clause, or NULL. */
static const char *find_break(const DqUnbroken *self, const DqRecord *record) {
  const DqFrameType *last = &self->encoder.type, *next = record->frame.type;
  if (!self->encoder.caps)
    return NULL;
  if (has_changed(last->rate, next->rate) || has_changed(last->frequency, next->frequency) ||
      has_changed(last->bin_width, next->bin_width) ||
      has_changed(last->spectrum_period, next->spectrum_period))
    return "has another frequency or rate";
  return follows_on(self, record) ? NULL : "does not follow on from the one before";
}

gboolean dq_unbroken_needs_next_file(const DqEncoder *encoder, const DqRecord *record) {
  return find_break((const DqUnbroken *)encoder, record) != NULL;
}

void dq_unbroken_look_ahead(DqEncoder *encoder, const DqRecord *record, guint64 size) {
  const DqFrameInfo *info = record->frame.info;
  const DqRetune *retunes = dq_frame_info_retunes(info);
  for (guint i = 0; i < info->retunes && retunes[i].sample < 0; i++)
    if (dq_unbroken_is_retuned(&encoder->type, &retunes[i])) {
      dq_report_notice(encoder->report, DQ_NOTICE_WARNING,
                       "The sensor announced a retune late, so the last %lu samples before frame "
                       "%lu lie under a header with the old tuning. The index has the change.",
                       -(guint64)retunes[i].sample, info->index);
      return;
    }
}

/* A sensor that tells its time only later also dates the samples before that. */
gboolean dq_unbroken_add_frame(DqUnbroken *self, const DqRecord *record, DqSampleStep step,
                               GError **error) {
  const DqFrameInfo *info = record->frame.info;
  const char *reason = find_break(self, record);
  if (reason)
    return dq_refuse(error,
                     "%s has one time and one tuning, and frame %lu %s. Choose another location.",
                     self->encoder.format->title, info->index, reason);
  self->period = step.period;
  if (!self->is_on_sensor_clock && info->sensor_time >= 0)
    self->start = info->sensor_time - llround((double)self->steps * step.period * DQ_SECOND);
  else if (!self->encoder.caps)
    self->start = info->time;
  self->is_on_sensor_clock |= info->sensor_time >= 0;
  self->steps += dq_shape_samples(&record->frame.type->shape) / step.samples;
  self->next_index = info->index + 1;
  return TRUE;
}

double dq_unbroken_get_number(const DqMetadata *metadata, const char *key, double otherwise) {
  const char *rest;
  double number;
  return dq_metadata_read_number(dq_metadata_get(metadata, key), &number, &rest) ? number
                                                                                 : otherwise;
}

DqFrameIndex *dq_unbroken_list_frames(const DqReplayInput *input, const DqFrameType *step,
                                      guint64 header_size, gint64 time, gboolean is_own,
                                      GError **error) {
  const DqFile *file = input->file;
  DqFrameType type = *step;
  const guint64 size = dq_frame_type_size(step), data = file->size - MIN(header_size, file->size);
  if (!size || size > DQ_MAX_FRAME) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "The header of \"%s\" gives a time step no samples, or more than 16 GiB.",
                file->path);
    return NULL;
  }
  memmove(type.shape.lengths + 1, type.shape.lengths, type.shape.axes++ * sizeof(guint64));
  type.shape.lengths[0] = MAX(input->settings->frame_samples / dq_shape_samples(&step->shape), 1);
  const DqRun run = {.offset = header_size,
                     .size = data - data % size,
                     .sensor_time = time,
                     .has_sensor_time = time > 0,
                     .rate = type.rate,
                     .frequency = type.frequency};
  GArray *runs = g_array_new(FALSE, FALSE, sizeof run),
         *holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole));
  g_array_append_vals(holes, &(DqFileHole){.end = file->size, .is_unknown = TRUE}, is_own);
  if (data % size)
    dq_report_loss(input->report, DQ_REPLAY_UNLISTED, data % size,
                   "The last %lu bytes of \"%s\" are no whole time step, and are left out.",
                   data % size, file->path);
  dq_report_notice(input->report, DQ_NOTICE_INFO, "\"%s\" has no index, so %s.", file->path,
                   is_own ? "its holes are not known" : "its masks show no holes");
  return dq_fixed_framing_new(&type, g_array_append_val(runs, run), holes);
}
