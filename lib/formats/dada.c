/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* PSRDADA's files: a header of lines with a key and a value, and then samples by time, polarisation
 * and channel. */
#include "base/text.h"
#include "formats/unbroken.h"

#include <unistd.h>

#define HEADER 4096
/* The keys that the sink writes take less than the rest. */
#define ROOM_FOR_METADATA 3072
#define LONGEST_HEADER DQ_MIB
#define WRITER "gst-daqiri"

static const char *const own_keys[] = {"HEADER",    "HDR_VERSION", "HDR_SIZE", "DADA_VERSION",
                                       "FILE_SIZE", "OBS_OFFSET",  "NBIT",     "NDIM",
                                       "NPOL",      "NCHAN",       "WRITER",   NULL};
static const char *const number_keys[] = {"TSAMP", "FREQ", "BW", "MJD_START", "PICOSECONDS", NULL};

static gboolean check_metadata(const DqMetadata *metadata, GError **error) {
  const DqNode *root = metadata->root;
  gsize size = 0;
  for (guint i = 0; i < root->keys->len; i++) {
    const DqNode *key = root->keys->pdata[i], *value = root->values->pdata[i];
    const char *rest;
    if (!g_regex_match_simple("\\A[A-Z][A-Z0-9_]*\\z", key->text, 0, 0))
      return dq_metadata_refuse(metadata, key, error,
                                "%s is no key of a DADA header. Use capital letters, digits and _.",
                                key->text);
    if (g_strv_contains(own_keys, key->text))
      return dq_metadata_refuse(metadata, key, error, "The sink writes %s itself. Leave it out.",
                                key->text);
    if (value->kind != DQ_NODE_TEXT ||
        !g_regex_match_simple("\\A[!-\"$-~]([ -\"$-~]*[!-\"$-~])?\\z", value->text, 0, 0))
      return dq_metadata_refuse(
          metadata, key, error,
          "The value of %s must be one line of ASCII without a #, which would begin a comment.",
          key->text);
    if (g_strv_contains(number_keys, key->text) &&
        (!dq_metadata_read_number(value, &(double){0}, &rest) || *rest))
      return dq_metadata_refuse(
          metadata, key, error,
          "%s: %s is no plain number. TSAMP is in microseconds, and FREQ and BW are in MHz.",
          key->text, value->text);
    size += MAX(strlen(key->text), 12) + strlen(value->text) + 2;
  }
  if (!dq_metadata_get(metadata, "UTC_START") != !dq_metadata_get(metadata, "MJD_START"))
    return dq_metadata_refuse(
        metadata, NULL, error,
        "Readers go by either UTC_START or MJD_START, so give both or neither.");
  return size <= ROOM_FOR_METADATA ||
         dq_metadata_refuse(metadata, NULL, error,
                            "A DADA header has room for %d bytes of these keys, and they take %zu.",
                            ROOM_FOR_METADATA, size);
}

/* No frame has so many polarisations. An axis that is as long is time, as it is where packets only
 * follow one another. */
#define SHORTEST_TIME_AXIS 16

static gboolean has_channel_axis(const DqFrameType *type) {
  const DqShape *shape = &type->shape;
  return shape->axes == 3 && (type->channels == 1 || type->channels != shape->lengths[2] ||
                              shape->lengths[1] < SHORTEST_TIME_AXIS);
}

static guint64 count_channels(const DqFrameType *type) {
  return type->has_spectra || has_channel_axis(type) ? type->shape.lengths[type->shape.axes - 1]
                                                     : 1;
}

static guint64 count_polarisations(const DqFrameType *type) {
  const DqShape *shape = &type->shape;
  if (has_channel_axis(type))
    return shape->lengths[1];
  if (type->channels > 1)
    return type->channels;
  return shape->axes == 2 && !type->has_spectra && shape->lengths[1] < SHORTEST_TIME_AXIS
             ? shape->lengths[1]
             : 1;
}

static DqSampleStep measure_step(const DqFrameType *type, const DqMetadata *metadata) {
  const guint64 samples = count_polarisations(type) * count_channels(type);
  const double rate = type->rate * type->lanes * (double)type->channels;
  return (DqSampleStep){
      .samples = samples,
      .period =
          dq_unbroken_get_number(metadata, "TSAMP", rate ? 1e6 * (double)samples / rate : 0) / 1e6};
}

static gboolean add_frame(DqEncoder *encoder, const DqRecord *record, guint64 offset,
                          GError **error) {
  const DqFrameType *type = record->frame.type, *last = &encoder->type;
  const DqSampleStep step = measure_step(type, encoder->metadata);
  if (type->big_endian ||
      !((type->kind == DQ_SAMPLE_SIGNED && (type->bits == 8 || type->bits == 16)) ||
        (type->kind == DQ_SAMPLE_FLOAT && type->bits == 32)))
    return dq_refuse(error,
                     "DADA has no type for %s samples. It takes s8, s16 and f32, so set "
                     "cudareorder's output-format.",
                     type->format);
  if (!dq_unbroken_takes_lanes(type) || type->shape.axes > 3)
    return dq_refuse(error,
                     "DADA holds samples by time, polarisation and channel, and these frames are "
                     "%s. Put their axes in that order with daqiritranspose.",
                     record->caps);
  if (!(step.period > 0))
    return dq_refuse(error,
                     "DADA needs the time from one sample to the next, and these frames have no "
                     "rate. Set cudareorder's sample-rate, or give TSAMP in the metadata.");
  return dq_encoder_check_fit(encoder, record,
                              count_polarisations(type) == count_polarisations(last) &&
                                  count_channels(type) == count_channels(last),
                              error) &&
         dq_unbroken_add_frame((DqUnbroken *)encoder, record, step, error);
}

/* The metadata's value takes the place of the sink's own. */
G_GNUC_PRINTF(4, 5)
static void add_key(GString *text, const DqEncoder *encoder, const char *key, const char *format,
                    ...) {
  va_list arguments;
  if (dq_metadata_get(encoder->metadata, key))
    return;
  va_start(arguments, format);
  g_string_append_printf(text, "%-12s ", key);
  g_string_append_vprintf(text, format, arguments);
  g_string_append_c(text, '\n');
  va_end(arguments);
}

static void add_number(GString *text, const DqEncoder *encoder, const char *key, double number) {
  char digits[G_ASCII_DTOSTR_BUF_SIZE];
  add_key(text, encoder, key, "%s", g_ascii_dtostr(digits, sizeof digits, number));
}

static void add_time(GString *text, const DqEncoder *encoder, gint64 time) {
  g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(time / DQ_SECOND);
  const gint64 day = DQ_DAY;
  g_autofree char *utc = g_date_time_format(second, "%F-%T");
  if (dq_metadata_get(encoder->metadata, "UTC_START"))
    return;
  add_key(text, encoder, "UTC_START", "%s", utc);
  add_key(text, encoder, "PICOSECONDS", "%ld", time % DQ_SECOND * 1000);
  add_key(text, encoder, "MJD_START", "%ld.%018ld", DQ_MJD_OF_1970 + time / DQ_DAY,
          (gint64)((__int128)(time % DQ_DAY) * 1000000000000000000 / day));
}

static void add_header(const DqEncoder *encoder, GByteArray *to, guint64 size) {
  const DqUnbroken *self = (const DqUnbroken *)encoder;
  const DqFrameType *type = &encoder->type;
  g_autoptr(GString) text =
      g_string_new("HEADER       DADA\nHDR_VERSION  1.0\nHDR_SIZE     " G_STRINGIFY(
          HEADER) "\nDADA_VERSION 1.0\nWRITER       " WRITER "\nOBS_OFFSET   0\n");
  add_key(text, encoder, "FILE_SIZE", "%lu", size - HEADER);
  add_key(text, encoder, "NBIT", "%u", type->bits);
  add_key(text, encoder, "NDIM", "%d", type->is_complex ? 2 : 1);
  add_key(text, encoder, "NPOL", "%lu", count_polarisations(type));
  add_key(text, encoder, "NCHAN", "%lu", count_channels(type));
  add_number(text, encoder, "TSAMP", self->period * 1e6);
  add_number(text, encoder, "BW",
             self->period
                 ? (double)count_channels(type) / self->period / (type->is_complex ? 1e6 : 2e6)
                 : 0);
  add_number(text, encoder, "FREQ", type->frequency / 1e6);
  add_time(text, encoder, MAX(self->start, 0));
  for (const char *const *key =
           (const char *[]){"SOURCE", "TELESCOPE", "INSTRUMENT", "OBS_ID", NULL};
       *key; key++)
    add_key(text, encoder, *key, "unset");
  add_key(text, encoder, "FILE_NUMBER", "0");
  for (guint i = 0; encoder->metadata && i < encoder->metadata->root->keys->len; i++)
    g_string_append_printf(text, "%-12s %s\n",
                           ((DqNode *)encoder->metadata->root->keys->pdata[i])->text,
                           ((DqNode *)encoder->metadata->root->values->pdata[i])->text);
  g_byte_array_set_size(to, to->len + HEADER);
  strncpy((char *)to->data + to->len - HEADER, text->str, HEADER);
}

static char *read_text(const char *header, const char *key) {
  g_autofree char *pattern = g_strconcat("^", key, "[ \\t]+([^\\s#]+)", NULL);
  g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  return g_regex_match(regex, header, 0, &match) ? g_match_info_fetch(match, 1) : g_strdup("");
}

/* One that is absent, negative or absurdly large gives @otherwise. */
static double read_number(const char *header, const char *key, double otherwise) {
  g_autofree char *text = read_text(header, key);
  const double number = g_ascii_strtod(text, NULL);
  return *text && number >= 0 && number < 0x1p62 ? number : otherwise;
}

/* That of the file's first sample, or 0. */
static gint64 read_time(const char *header, double bytes_a_second) {
  g_autofree char *text = read_text(header, "UTC_START");
  const double offset = read_number(header, "OBS_OFFSET", 0);
  const double later = read_number(header, "PICOSECONDS", 0) / 1e3 +
                       (offset ? offset / bytes_a_second * DQ_SECOND : 0);
  gint64 time;
  if (strlen(text) > strlen("2026-03-01"))
    text[strlen("2026-03-01")] = 'T';
  return dq_text_to_time(text, &time) && time > 0 && (double)time + later < 0x1p62
             ? time + llround(later)
             : 0;
}

static DqFrameIndex *list_frames(const DqReplayInput *input, GError **error) {
  g_autofree char *header = g_malloc0(LONGEST_HEADER + 1);
  const gssize length = pread(input->file->fd, header, LONGEST_HEADER, 0);
  const double size = read_number(header, "HDR_SIZE", 0), bits = read_number(header, "NBIT", 0),
               period = read_number(header, "TSAMP", 0);
  header[(gsize)MIN(size, LONGEST_HEADER)] = 0;
  const guint64 polarisations = (guint64)read_number(header, "NPOL", 1),
                channels = (guint64)read_number(header, "NCHAN", 1);
  g_autofree char *order = read_text(header, "ORDER"), *writer = read_text(header, "WRITER");
  DqFrameType step;
  if (size < 1 || size > (double)length || (bits != 8 && bits != 16 && bits != 32) ||
      polarisations > 16 || *order == 'F') {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "\"%s\" has no DADA header for samples of 8, 16 or 32 bits in the order of time. "
                "Set format=raw for its bytes.",
                input->file->path);
    return NULL;
  }
  dq_frame_type_init_as(&step, bits == 32 ? DQ_SAMPLE_FLOAT : DQ_SAMPLE_SIGNED, (guint)bits, FALSE);
  step.is_complex = read_number(header, "NDIM", 1) == 2;
  step.has_spectra = channels != 1;
  step.channels = step.has_spectra ? 1 : MAX(polarisations, 1);
  step.shape = polarisations == 1
                   ? (DqShape){.axes = step.has_spectra, .lengths = {channels}}
                   : (DqShape){.axes = 1 + step.has_spectra, .lengths = {polarisations, channels}};
  step.rate =
      period > 1e-9 ? 1e6 * (double)(step.has_spectra ? polarisations * channels : 1) / period : 0;
  step.frequency = read_number(header, "FREQ", 0) * 1e6;
  return dq_unbroken_list_frames(
      input, &step, (guint64)size,
      read_time(header, (double)dq_frame_type_size(&step) * 1e6 / period),
      g_str_equal(writer, WRITER), error);
}

const DqFileFormat dq_dada_format = {.name = "dada",
                                     .blurb = "Voltages with PSRDADA's header",
                                     .title = "A DADA file",
                                     .ending = ".dada",
                                     .signature = {'H', 'E', 'A', 'D'},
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
