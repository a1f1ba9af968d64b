/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* SIGPROC's filterbank: a header of keys and values, and then spectra by time, feed and channel. A
 * text is its length and its bytes, and all numbers are little-endian. */
#include "formats/unbroken.h"

#include <unistd.h>

/* SIGPROC reads no longer text. The source's name and rawdatafile always take so much together,
 * since the header is written again in its place as the file grows. */
#define TEXTS 79
#define HEADER 432
#define WRITER "gst-daqiri"
#define LONGEST_SOURCE (TEXTS - strlen(WRITER))
#define LONGEST_HEADER 4096

typedef enum {
  DATA_TYPE,
  NCHANS,
  NBITS,
  NIFS,
  TELESCOPE_ID,
  MACHINE_ID,
  BARYCENTRIC,
  NBEAMS,
  IBEAM,
  TSTART,
  TSAMP,
  FCH1,
  FOFF,
  SRC_RAJ,
  SRC_DEJ,
  AZ_START,
  ZA_START,
  KEYS
} Key;
/* The metadata may give those from TELESCOPE_ID on. Those from TSTART on are doubles, and the
 * others have 32 bits. */
static const char *const keys[KEYS + 2] = {
    "data_type",   "nchans",  "nbits",   "nifs",     "telescope_id", "machine_id",
    "barycentric", "nbeams",  "ibeam",   "tstart",   "tsamp",        "fch1",
    "foff",        "src_raj", "src_dej", "az_start", "za_start",     "source_name"};

static Key find_key(const char *name) {
  Key key = 0;
  while (key < KEYS && !g_str_equal(keys[key], name))
    key++;
  return key;
}

static gboolean check_metadata(const DqMetadata *metadata, GError **error) {
  const DqNode *root = metadata->root;
  for (guint i = 0; i < root->keys->len; i++) {
    const DqNode *name = root->keys->pdata[i], *value = root->values->pdata[i];
    const Key key = find_key(name->text);
    const char *rest;
    double number;
    if (!g_strv_contains(keys + TELESCOPE_ID, name->text)) {
      g_autofree char *known = g_strjoinv(", ", (GStrv)keys + TELESCOPE_ID);
      return dq_metadata_refuse(metadata, name, error,
                                "A filterbank's header cannot be given %s. It takes %s.",
                                name->text, known);
    }
    if (key == KEYS && (value->kind != DQ_NODE_TEXT || !*value->text ||
                        strlen(value->text) > LONGEST_SOURCE || !g_str_is_ascii(value->text)))
      return dq_metadata_refuse(metadata, name, error,
                                "source_name must be 1 to %zu letters of ASCII.", LONGEST_SOURCE);
    if (key < KEYS && (!dq_metadata_read_number(value, &number, &rest) || *rest ||
                       (key < TSTART && (number != rint(number) || fabs(number) > G_MAXINT32))))
      return dq_metadata_refuse(
          metadata, name, error, "%s must be a %s without a unit%s.", name->text,
          key < TSTART ? "whole number" : "number",
          key == SRC_RAJ || key == SRC_DEJ ? ", such as 53431.9 for 05:34:31.9" : "");
  }
  return TRUE;
}

static guint64 count_channels(const DqFrameType *type) {
  return type->shape.axes ? type->shape.lengths[type->shape.axes - 1] : 1;
}

static guint64 count_feeds(const DqFrameType *type) {
  return type->shape.axes == 3 ? type->shape.lengths[1] : 1;
}

static void find_values(const DqEncoder *encoder, const DqFrameType *type, double values[KEYS]) {
  memset(values, 0, KEYS * sizeof *values);
  values[DATA_TYPE] = values[NBEAMS] = 1;
  values[NCHANS] = (double)count_channels(type);
  values[NBITS] = type->bits;
  values[NIFS] = (double)count_feeds(type);
  values[TSTART] = DQ_MJD_OF_1970 + (double)((const DqUnbroken *)encoder)->start / DQ_DAY;
  values[TSAMP] = type->spectrum_period;
  values[FCH1] = (type->frequency - type->bandwidth / 2) / 1e6;
  values[FOFF] = type->bin_width / 1e6;
  for (Key key = TELESCOPE_ID; key < KEYS; key++)
    values[key] = dq_unbroken_get_number(encoder->metadata, keys[key], values[key]);
}

static DqSampleStep measure_step(const DqFrameType *type, const DqMetadata *metadata) {
  return (DqSampleStep){.samples = count_feeds(type) * count_channels(type),
                        .period =
                            dq_unbroken_get_number(metadata, keys[TSAMP], type->spectrum_period)};
}

static gboolean add_frame(DqEncoder *encoder, const DqRecord *record, guint64 offset,
                          GError **error) {
  const DqFrameType *type = record->frame.type, *last = &encoder->type;
  double values[KEYS];
  find_values(encoder, type, values);
  if (type->is_complex || type->big_endian || !dq_unbroken_takes_lanes(type) ||
      type->shape.axes > 3 || count_channels(type) * count_feeds(type) > G_MAXINT32 ||
      !((type->kind == DQ_SAMPLE_UNSIGNED && (type->bits == 8 || type->bits == 16)) ||
        (type->kind == DQ_SAMPLE_FLOAT && type->bits == 32)))
    return dq_refuse(error,
                     "A filterbank holds powers of f32, u8 or u16 by time and channel, and these "
                     "frames are %s. Put daqirispectrum before the sink.",
                     record->caps);
  if (!(values[TSAMP] > 0) || !values[FOFF] ||
      (!(type->frequency && type->bandwidth) && !dq_metadata_get(encoder->metadata, keys[FCH1])))
    return dq_refuse(error, "A filterbank needs the times and the frequencies of its spectra. Set "
                            "cudareorder's sample-rate and frequency before daqirispectrum, or "
                            "give tsamp, fch1 and foff in the metadata.");
  return dq_encoder_check_fit(encoder, record,
                              count_channels(type) == count_channels(last) &&
                                  count_feeds(type) == count_feeds(last),
                              error) &&
         dq_unbroken_add_frame((DqUnbroken *)encoder, record, measure_step(type, encoder->metadata),
                               error);
}

static void add_text(GByteArray *to, const char *text) {
  g_byte_array_append(to, (const guint8 *)&(guint32){strlen(text)}, sizeof(guint32));
  g_byte_array_append(to, (const guint8 *)text, strlen(text));
}

static void add_header(const DqEncoder *encoder, GByteArray *to, guint64 size) {
  const DqNode *given = dq_metadata_get(encoder->metadata, keys[KEYS]);
  const char *source = given ? given->text : "unset";
  g_autofree char *writer = g_strdup_printf("%-*s", (int)(TEXTS - strlen(source)), WRITER);
  const guint before = to->len;
  double values[KEYS];
  find_values(encoder, &encoder->type, values);
  for (const char *const *text =
           (const char *[]){"HEADER_START", "rawdatafile", writer, keys[KEYS], source, NULL};
       *text; text++)
    add_text(to, *text);
  for (Key key = 0; key < KEYS; key++) {
    add_text(to, keys[key]);
    if (key < TSTART)
      g_byte_array_append(to, (const guint8 *)&(gint32){(gint32)values[key]}, sizeof(gint32));
    else
      g_byte_array_append(to, (const guint8 *)&values[key], sizeof(double));
  }
  add_text(to, "HEADER_END");
  g_assert(to->len - before == HEADER);
}

typedef struct {
  guint8 bytes[LONGEST_HEADER];
  gsize at, size;
  double values[KEYS];
  gboolean is_own, is_signed;
} Header;

static gboolean take_bytes(Header *self, gpointer to, gsize size) {
  if (size > self->size - self->at)
    return FALSE;
  memcpy(to, self->bytes + self->at, size);
  self->at += size;
  return TRUE;
}

static gboolean take_text(Header *self, char text[LONGEST_HEADER]) {
  guint32 length;
  if (!take_bytes(self, &length, sizeof length) || !take_bytes(self, text, length))
    return FALSE;
  text[length] = 0;
  return TRUE;
}

/* A value does not tell its type, so no unknown key can be passed over. */
static gboolean take_value(Header *self, const char *name) {
  const Key key = find_key(name);
  char text[LONGEST_HEADER];
  gint32 whole = 0;
  if (g_str_equal(name, "rawdatafile") || g_str_equal(name, keys[KEYS])) {
    const gboolean is_read = take_text(self, text);
    self->is_own |= is_read && g_str_has_prefix(text, WRITER);
    return is_read;
  }
  if (key >= TSTART && key < KEYS)
    return take_bytes(self, &self->values[key], sizeof(double)) && isfinite(self->values[key]);
  if (g_str_equal(name, "refdm") || g_str_equal(name, "period"))
    return take_bytes(self, text, sizeof(double));
  if (g_str_equal(name, "signed"))
    return take_bytes(self, &self->is_signed, 1);
  if ((key == KEYS && !g_str_equal(name, "nsamples") && !g_str_equal(name, "pulsarcentric")) ||
      !take_bytes(self, &whole, sizeof whole))
    return FALSE;
  if (key < KEYS)
    self->values[key] = MAX(whole, 0);
  return TRUE;
}

static gboolean read_header(Header *self, const DqFile *file) {
  const gssize size = pread(file->fd, self->bytes, sizeof self->bytes, 0);
  char name[LONGEST_HEADER];
  self->size = MAX(size, 0);
  self->values[NIFS] = 1;
  gboolean is_read = take_text(self, name) && g_str_equal(name, "HEADER_START");
  while (is_read && (is_read = take_text(self, name)) && !g_str_equal(name, "HEADER_END"))
    is_read = take_value(self, name);
  return is_read &&
         (self->values[NBITS] == 8 || self->values[NBITS] == 16 || self->values[NBITS] == 32);
}

static DqFrameIndex *list_frames(const DqReplayInput *input, GError **error) {
  Header header = {0};
  const double *values = header.values;
  DqFrameType step;
  if (!read_header(&header, input->file)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "\"%s\" has no filterbank header with known keys and samples of 8, 16 or 32 bits. "
                "Set format=raw for its bytes.",
                input->file->path);
    return NULL;
  }
  dq_frame_type_init_as(&step,
                        values[NBITS] == 32 ? DQ_SAMPLE_FLOAT
                        : header.is_signed  ? DQ_SAMPLE_SIGNED
                                            : DQ_SAMPLE_UNSIGNED,
                        (guint)values[NBITS], FALSE);
  step.shape =
      values[NIFS] == 1
          ? (DqShape){.axes = 1, .lengths = {(guint64)values[NCHANS]}}
          : (DqShape){.axes = 2, .lengths = {(guint64)values[NIFS], (guint64)values[NCHANS]}};
  step.bin_width = values[FOFF] * 1e6;
  step.bandwidth = step.bin_width * values[NCHANS];
  step.frequency = values[FCH1] * 1e6 + step.bandwidth / 2;
  step.spectrum_period = MAX(values[TSAMP], 0);
  const double time = (values[TSTART] - DQ_MJD_OF_1970) * DQ_DAY;
  return dq_unbroken_list_frames(
      input, &step, header.at, time > 0 && time < 0x1p62 ? (gint64)time : 0, header.is_own, error);
}

const DqFileFormat dq_filterbank_format = {.name = "filterbank",
                                           .blurb = "Spectra with SIGPROC's header",
                                           .title = "A filterbank file",
                                           .ending = ".fil",
                                           .signature = {sizeof "HEADER_START" - 1},
                                           .is_unbroken = TRUE,
                                           .measure_step = measure_step,
                                           .check_metadata = check_metadata,
                                           .encoder_size = sizeof(DqUnbroken),
                                           .add_header = add_header,
                                           .header_size = HEADER,
                                           .add_frame = add_frame,
                                           .needs_next_file = dq_unbroken_needs_next_file,
                                           .look_ahead = dq_unbroken_look_ahead,
                                           .list_frames = list_frames};
