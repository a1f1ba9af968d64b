/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/retune-parts.h"

#include "data/timing.h"
#include "data/validity.h"
#include "formats/unbroken.h"
#include "reorder/counting.h"
#include "reorder/rules.h"

typedef struct {
  const DqRecord *whole;
  const DqRecordSettings *settings;
  DqRecordFunc take;
  gpointer user_data;

  /* These describe the next part. */
  DqFrameType type; /* It has the part's tuning, and the shape of the whole. */
  guint64 first;    /* Its first sample, counted over all lanes and channels. */
  guint retune;     /* The first of the frame's retunes that it lists. */
  double delay;     /* In seconds, from the frame's first sample. */
} Cutter;

static guint64 count_signals(const DqFrameType *type) {
  return (guint64)type->lanes * type->channels;
}

static DqSampleStep measure_step(const Cutter *self) {
  return dq_file_format_to_record(self->settings)
      ->measure_step(&self->type, self->settings->metadata);
}

/* Only a signal whose rows are all time can be cut inside a row. */
static void shorten(DqFrameType *type, guint64 samples) {
  const guint64 row = dq_shape_samples(&type->shape) / type->shape.lengths[0];
  if (samples % row == 0)
    type->shape.lengths[0] = samples / row;
  else
    type->shape = (DqShape){.axes = type->channels > 1 ? 2 : 1,
                            .lengths = {samples / type->channels, type->channels}};
}

/* The mask of @part gets the largest slots that show the holes exactly. */
static void keep_holes(DqFrame *part, const DqFrame *whole) {
  const guint64 begin = part->data - whole->data,
                sample_size = dq_frame_type_sample_bits(part->type) / 8;
  g_autoptr(GArray) holes = dq_validity_get_holes(whole);
  guint64 slot_size = part->size / part->type->lanes;
  for (guint i = 0; i < holes->len; i++) {
    DqHole *hole = &g_array_index(holes, DqHole, i);
    const guint64 end = CLAMP(hole->offset + hole->size, begin, begin + part->size) - begin;
    hole->offset = CLAMP(hole->offset, begin, begin + part->size) - begin;
    hole->size = end - hole->offset;
    slot_size = dq_common_factor(hole->offset, dq_common_factor(hole->size, slot_size));
  }
  part->type->slots = 0;
  dq_validity_set_holes(part, (const DqHole *)holes->data, holes->len,
                        MAX(slot_size / sample_size, part->size / sample_size / DQ_MAX_SLOTS + 1),
                        NULL);
}

/* The part lists the retunes before number @end. One inside a time step holds from the next. */
static DqFrameInfo *make_info(const Cutter *self, guint end, gint64 delay) {
  const DqFrameInfo *whole = self->whole->frame.info;
  const guint count = end - self->retune;
  g_autofree DqRetune *retunes =
      g_memdup2(dq_frame_info_retunes(whole) + self->retune, count * sizeof *retunes);
  for (guint i = 0; i < count && self->first; i++)
    retunes[i].sample =
        MAX(retunes[i].sample - (gint64)(self->first / count_signals(&self->type)), 0);
  DqFrameInfo *info = dq_frame_info_set_retunes(dq_frame_info_new_like(whole, 0), retunes, count);
  info->time = whole->time ? dq_time_add(whole->time, delay) : 0;
  if (whole->sensor_time >= 0)
    info->sensor_time = dq_time_add(whole->sensor_time, delay);
  info->discont &= !self->first;
  info->is_renumbered = TRUE;
  return info;
}

/* Hands on the samples before @end, with the retunes before number @end_retune. */
static gboolean take_part(Cutter *self, guint64 end, guint end_retune, GError **error) {
  const DqRecord *whole = self->whole;
  const DqSampleStep step = measure_step(self);
  const guint64 sample_size = dq_frame_type_sample_bits(&self->type) / 8,
                steps = (end - self->first) / step.samples;
  const gint64 delay = dq_time_of_samples(self->delay, 1);
  g_auto(DqFrame) own = {.type = g_atomic_rc_box_dup(sizeof self->type, &self->type),
                         .info = make_info(self, end_retune, delay),
                         .data = whole->frame.data + self->first * sample_size,
                         .size = (end - self->first) * sample_size};
  shorten(own.type, end - self->first);
  if (whole->frame.info->slots)
    keep_holes(&own, &whole->frame);
  g_autofree char *caps = self->settings->write_type(own.type);
  DqRecord part = *whole;
  part.frame.type = own.type;
  part.frame.info = own.info;
  part.frame.data = own.data;
  part.frame.size = own.size;
  part.caps = caps;
  part.time = dq_time_add(whole->time, delay);
  part.sensor_time = dq_time_add(whole->sensor_time, delay);
  part.pts = whole->pts < 0 ? whole->pts : dq_time_add(whole->pts, delay);
  part.discont &= !self->first;
  part.has_whole_index = !self->first && !whole->frame.info->is_renumbered;
  self->delay += (double)steps * step.period;
  part.duration = dq_time_of_samples(self->delay, 1) - delay;
  self->first = end;
  self->retune = end_retune;
  return self->take(self->user_data, &part, error);
}

gboolean dq_record_cut_at_retunes(const DqRecord *record, const DqRecordSettings *settings,
                                  DqRecordFunc take, gpointer user_data, GError **error) {
  const DqFrame *frame = &record->frame;
  if (!dq_frame_type_is_native(frame->type))
    return take(user_data, record, error);
  Cutter self = {.whole = record,
                 .settings = settings,
                 .take = take,
                 .user_data = user_data,
                 .type = *frame->type};
  const DqRetune *retunes = dq_frame_info_retunes(frame->info);
  const guint64 samples = dq_shape_samples(&self.type.shape), signals = count_signals(&self.type),
                step = measure_step(&self).samples;
  for (guint i = 0; i < frame->info->retunes; i++) {
    const DqRetune *retune = &retunes[i];
    const guint64 at =
        dq_round_up(CLAMP(retune->sample, 0, (gint64)(samples / signals)) * signals, step);
    if (at == 0 || at >= samples)
      continue;
    if (at > self.first && dq_unbroken_is_retuned(&self.type, retune) &&
        !take_part(&self, at, i, error))
      return FALSE;
    self.type.frequency = retune->frequency ? retune->frequency : self.type.frequency;
    self.type.rate = retune->rate ? retune->rate : self.type.rate;
  }
  return !self.first && dq_frame_type_equal(&self.type, frame->type)
             ? take(user_data, record, error)
             : take_part(&self, samples, frame->info->retunes, error);
}
