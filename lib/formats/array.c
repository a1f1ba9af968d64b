/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/array.h"

DqArray *dq_array_new(const DqRecordSettings *settings, DqReport *report) {
  DqArray *self = g_new0(DqArray, 1);
  self->settings = settings;
  self->report = report;
  if (settings->format == DQ_RECORDING_NPY)
    self->start = DQ_NPY_HEADER;
  else
    self->sigmf = dq_sigmf_new(settings->description, report);
  return self;
}

void dq_array_free(DqArray *self) {
  g_clear_pointer(&self->sigmf, dq_sigmf_free);
  g_free(self->caps);
  g_free(self);
}

static gboolean has_same_samples(const DqFrameType *a, const DqFrameType *b) {
  return a->kind == b->kind && a->bits == b->bits && a->big_endian == b->big_endian &&
         a->is_complex == b->is_complex;
}

static gboolean follows(const DqArray *self, const DqFrameType *next) {
  const DqFrameType *last = &self->type;
  if (!has_same_samples(last, next))
    return FALSE;
  if (self->sigmf)
    return last->rate == next->rate && last->channels == next->channels;
  return last->shape.axes == next->shape.axes &&
         memcmp(last->shape.lengths, next->shape.lengths, next->shape.axes * sizeof(guint64)) == 0;
}

/* Whether its shape is only that of a piece of a signal: samples, or samples by channels. */
static gboolean is_signal(const DqFrameType *type) {
  return type->lanes == 1 && type->shape.axes == (type->channels > 1 ? 2 : 1);
}

/* A replayed signal whose length is no multiple of a frame has a short one, which is renumbered.
 * Padding it would invent samples. */
static gboolean flatten(DqArray *self, const DqFrameType *next, const DqRecord *record) {
  const DqFrameType *last = &self->type;
  if (self->sigmf || !has_same_samples(last, next) || !is_signal(last) || !is_signal(next) ||
      last->channels != next->channels || !(record->info->is_renumbered || self->was_renumbered))
    return FALSE;
  if (!self->is_flat)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "The frames differ in length, so the array's first axis counts samples, and "
                     "not frames.");
  return self->is_flat = TRUE;
}

static gboolean take_type(DqArray *self, const DqRecord *record, GError **error) {
  DqFrameType type;
  if (!self->settings->read_type(record->caps, record->bytes.size, &type, error) ||
      !(self->sigmf ? dq_sigmf_check(&type, record, error) : dq_npy_check(&type, error)))
    return FALSE;
  if (self->caps && !follows(self, &type) && !flatten(self, &type, record))
    return dq_refuse(error,
                     "A frame of %zu bytes (%s) does not fit the earlier ones in this recording "
                     "(%s). Choose another location, or a raw file, whose frames may differ.",
                     record->bytes.size, record->caps, self->caps);
  g_free(self->caps);
  self->caps = g_strdup(record->caps);
  self->type = type;
  return TRUE;
}

gboolean dq_array_add(DqArray *self, const DqRecord *record, guint64 offset, GError **error) {
  if (!record->info)
    return dq_refuse(error,
                     "%s holds frames, and this buffer is none. Put cudareorder before the sink, "
                     "or record packets to .pcap or a raw file.",
                     self->sigmf ? "SigMF" : "A .npy file");
  const gboolean is_same = g_strcmp0(self->caps, record->caps) == 0 &&
                           dq_frame_type_size(&self->type) == record->bytes.size &&
                           self->type.slots == record->info->slots;
  if (!is_same && !take_type(self, record, error))
    return FALSE;
  if (self->sigmf)
    dq_sigmf_add(self->sigmf, &self->type, record, offset);
  self->was_renumbered = record->info->is_renumbered;
  return TRUE;
}

void dq_array_write_header(const DqArray *self, char header[DQ_NPY_HEADER], guint64 size) {
  DqFrameType row = self->type;
  if (self->is_flat)
    row.shape = (DqShape){.axes = row.shape.axes - 1, .lengths = {row.channels}};
  dq_npy_write_header(header, self->caps ? &row : NULL,
                      self->caps ? (size - self->start) / dq_frame_type_size(&row) : 0);
}
