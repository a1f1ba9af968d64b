/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/names.h"

const char *const dq_replay_counters[] = {"bytes",          "frames",      "packets",
                                          "unlisted-bytes", "lost-frames", NULL};

/* The numbers are those of the property `format`, so a new format goes last. */
const DqFileFormat *const dq_file_formats[] = {[1] = &dq_raw_format,  &dq_npy_format,
                                               &dq_sigmf_format,      &dq_pcap_format,
                                               &dq_pcapng_format,     &dq_packets_format,
                                               &dq_hdf5_format,       &dq_dada_format,
                                               &dq_filterbank_format, NULL};

static gboolean is_named_so(const DqFileFormat *format, const char *location) {
  for (guint i = 0; i < G_N_ELEMENTS(format->other_endings); i++)
    if (dq_name_ends_in(location, format->other_endings[i]))
      return TRUE;
  return dq_name_ends_in(location, format->ending) ||
         dq_name_ends_in(location, format->meta_ending) ||
         dq_name_ends_in(location, format->archive_ending);
}

const DqFileFormat *dq_file_format_find(guint number, const char *location) {
  for (const DqFileFormat *const *format = dq_file_formats + 1; !number && *format; format++)
    if (is_named_so(*format, location))
      return *format;
  return number ? dq_file_formats[number] : &dq_raw_format;
}

DqEncoder *dq_encoder_new(const DqRecordSettings *settings, DqReport *report) {
  const DqFileFormat *format = dq_file_format_to_record(settings);
  DqEncoder *self = g_malloc0(MAX(format->encoder_size, sizeof *self));
  *self = (DqEncoder){.format = format,
                      .report = report,
                      .description = g_strdup(settings->description),
                      .metadata = settings->metadata};
  dq_frame_type_init(&self->type, "bytes");
  return self;
}

void dq_encoder_free(DqEncoder *self) {
  if (self->format->clear)
    self->format->clear(self);
  g_free(self->description);
  g_free(self->caps);
  g_free(self);
}

gboolean dq_encoder_check_fit(const DqEncoder *self, const DqRecord *record, gboolean fits,
                              GError **error) {
  const DqFrameType *last = &self->type, *next = record->frame.type;
  return !self->caps ||
         (fits && last->kind == next->kind && last->bits == next->bits &&
          last->big_endian == next->big_endian && last->is_complex == next->is_complex) ||
         dq_refuse(error,
                   "A frame of %zu bytes (%s) does not fit the earlier ones in this recording "
                   "(%s). Choose another location, or a raw file, whose frames may differ.",
                   record->frame.size, record->caps, self->caps);
}

gboolean dq_encoder_add_frame(DqEncoder *self, const DqRecord *record, guint64 offset,
                              GError **error) {
  if (!dq_file_format_is_array(self->format))
    return TRUE;
  if (!record->frame.type)
    return dq_refuse(error,
                     "%s holds frames, and the caps (%.300s) do not describe a frame of %zu bytes. "
                     "Put cudareorder before the sink, or give it grey video, interleaved audio "
                     "or a tensor. Packets can go to .pcap, and anything to a raw file.",
                     self->format->title, *record->caps ? record->caps : "none",
                     record->frame.size);
  if (!self->format->add_frame(self, record, offset, error))
    return FALSE;
  if (!self->caps)
    self->caps = g_strdup(record->caps);
  self->type = *record->frame.type;
  return TRUE;
}

gboolean dq_encoder_add_packets(DqEncoder *self, GByteArray *to, const DqRecord *record,
                                GError **error) {
  const guint before = to->len;
  for (guint i = record->first; i < record->first + record->count; i++)
    if (!self->format->add_packet(self, to, record->burst, i, error)) {
      g_byte_array_set_size(to, before);
      return FALSE;
    }
  return TRUE;
}

GByteArray *dq_encoder_begin(const DqEncoder *self, guint64 size) {
  GByteArray *header = g_byte_array_new();
  if (self->format->add_header)
    self->format->add_header(self, header, size);
  return header;
}

GBytes *dq_encoder_make_header(const DqEncoder *self, guint64 size) {
  return self->format->header_size ? g_byte_array_free_to_bytes(dq_encoder_begin(self, size))
                                   : NULL;
}

GBytes *dq_encoder_make_meta(const DqEncoder *self, guint64 size, gboolean may_go_on) {
  return self->format->make_meta
             ? g_string_free_to_bytes(self->format->make_meta(self, size, may_go_on))
             : NULL;
}
