/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* NumPy's .npy: a header of text, and then the frames. */
#include "base/text.h"
#include "formats/fixed-framing.h"
#include "formats/format.h"
#include "reorder/layout.h"

#include <unistd.h>

#define MAGIC "\x93NUMPY"
#define PREAMBLE 10
/* The size of the headers that are written. Frames then lie at whole pages, for direct I/O. */
#define OWN_HEADER 4096
#define LONGEST_HEADER DQ_MIB

typedef struct {
  DqEncoder encoder;
  gboolean was_renumbered; /* The last frame was. */
  gboolean is_flat;        /* The frames differ in length, so the array has no axis for them. */
} NpyEncoder;

/* Whether its shape is only that of a piece of a signal: samples, or samples by channels. */
static gboolean is_signal(const DqFrameType *type) {
  return type->lanes == 1 && type->shape.axes == (type->channels > 1 ? 2 : 1);
}

static gboolean add_frame(DqEncoder *encoder, const DqRecord *record, guint64 offset,
                          GError **error) {
  NpyEncoder *self = (NpyEncoder *)encoder;
  const DqFrameType *last = &encoder->type, *next = record->frame.type;
  DqFrameType swapped = *next;
  swapped.big_endian = FALSE;
  if (!dq_frame_type_is_native(&swapped) || next->kind == DQ_SAMPLE_BRAIN_FLOAT)
    return dq_refuse(error,
                     "NumPy has no type for %s samples. Set cudareorder's output-format, to f32 "
                     "for example, or record to a raw file.",
                     next->format);
  const gboolean has_same_shape =
      last->shape.axes == next->shape.axes &&
      memcmp(last->shape.lengths, next->shape.lengths, next->shape.axes * sizeof(guint64)) == 0;
  /* Audio and replayed signals come in pieces of any length, which are marked as renumbered.
   * Padding a short piece would invent samples, so the array becomes flat instead. */
  const gboolean may_flatten = is_signal(last) && is_signal(next) &&
                               last->channels == next->channels &&
                               (record->frame.info->is_renumbered || self->was_renumbered);
  if (!dq_encoder_check_fit(encoder, record, has_same_shape || may_flatten, error))
    return FALSE;
  if (encoder->caps && !has_same_shape && !self->is_flat) {
    dq_report_notice(encoder->report, DQ_NOTICE_INFO,
                     "The frames differ in length, so the array's first axis counts samples, and "
                     "not frames.");
    self->is_flat = TRUE;
  }
  self->was_renumbered = record->frame.info->is_renumbered;
  return TRUE;
}

static void add_header(const DqEncoder *encoder, GByteArray *to, guint64 size) {
  DqFrameType row = encoder->type;
  if (((const NpyEncoder *)encoder)->is_flat)
    row.shape = (DqShape){.axes = row.shape.axes - 1, .lengths = {row.channels}};
  const gboolean is_pair = row.is_complex && row.kind == DQ_SAMPLE_FLOAT && row.bits >= 32;
  const char order = row.bits == 8 ? '|' : row.big_endian ? '>' : '<';
  const char kind = is_pair ? 'c' : row.kind == DQ_SAMPLE_SIGNED ? 'i' : (char)row.kind;
  g_autoptr(GString) text = g_string_new(NULL);
  g_string_printf(text, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (%lu,", order, kind,
                  row.bits / (is_pair ? 4 : 8),
                  encoder->caps ? (size - OWN_HEADER) / dq_frame_type_size(&row) : 0);
  for (guint i = 0; i < row.shape.axes; i++)
    g_string_append_printf(text, " %lu,", row.shape.lengths[i]);
  g_string_append(text, row.is_complex && !is_pair ? " 2)}" : ")}");
  g_string_append_printf(text, "%*s", (int)(OWN_HEADER - PREAMBLE - text->len), "\n");
  const guint8 version_and_length[] = {1, 0, text->len & 0xFF, text->len >> 8};
  g_byte_array_append(to, (const guint8 *)MAGIC, strlen(MAGIC));
  g_byte_array_append(to, version_and_length, sizeof version_and_length);
  g_byte_array_append(to, (const guint8 *)text->str, text->len);
}

/* The value of @key in the header's dictionary, as the group in @pattern matches it. */
static char *find_value(const char *text, const char *key, const char *pattern) {
  g_autofree char *whole = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, pattern);
  g_auto(GStrv) parts = g_regex_split_simple(whole, text, G_REGEX_RAW, 0);
  return g_strv_length(parts) > 1 ? g_strdup(parts[1]) : NULL;
}

static gboolean read_type(const char *text, DqFrameType *type, GError **error) {
  g_autofree char *name = find_value(text, "descr", "['\"]([<>|=][iufc][0-9]{1,2})['\"]");
  const gboolean is_pair = name && name[1] == 'c';
  if (!name || !dq_frame_type_init_as(type,
                                      is_pair          ? DQ_SAMPLE_FLOAT
                                      : name[1] == 'i' ? DQ_SAMPLE_SIGNED
                                                       : (DqSampleKind)name[1],
                                      g_ascii_strtoull(name + 2, NULL, 10) * (is_pair ? 4 : 8),
                                      name[0] == '>'))
    return dq_fail(error, DQ_ERROR_READ,
                   "its dtype is no integer, float or complex of up to 64 bits a part");
  type->is_complex = is_pair;
  return TRUE;
}

static gboolean read_shape(const char *text, DqShape *shape, guint64 *rows, GError **error) {
  g_autofree char *list = find_value(text, "shape", "\\(([0-9L,\\s]*)\\)");
  g_autofree char *order = find_value(text, "fortran_order", "(True|False)");
  g_auto(GStrv) lengths = dq_text_split(list ? list : "", ",L");
  const guint count = g_strv_length(lengths);
  gboolean is_read = list && order && count <= DQ_MAX_AXES + 1;
  *rows = 1;
  for (guint i = 0; is_read && i < count; i++)
    is_read = dq_text_to_number(lengths[i], G_MAXINT64, i ? &shape->lengths[shape->axes++] : rows);
  if (!is_read)
    return dq_fail(error, DQ_ERROR_READ, "its header gives no shape of up to %d axes",
                   DQ_MAX_AXES + 1);
  return count < 2 || g_str_equal(order, "False") ||
         dq_fail(error, DQ_ERROR_READ,
                 "it is in Fortran order, where numpy.ascontiguousarray() would give C's");
}

/* The array has @rows of @type, whose shape may have no axes, from the offset @start on. The text
 * of an error is a lower-case clause. */
static gboolean read_header(const DqFile *file, DqFrameType *type, guint64 *rows, guint64 *start,
                            GError **error) {
  g_autofree char *bytes = g_malloc(LONGEST_HEADER);
  const gssize size = pread(file->fd, bytes, LONGEST_HEADER, 0);
  guint32 length = 0;
  if (size < PREAMBLE + 2 || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0 || bytes[6] < 1 ||
      bytes[6] > 3)
    return dq_fail(error, DQ_ERROR_READ, "it does not begin as a .npy file does");
  const gsize preamble = bytes[6] == 1 ? PREAMBLE : PREAMBLE + 2;
  memcpy(&length, bytes + 8, preamble - 8);
  *start = preamble + GUINT32_FROM_LE(length);
  if (*start > (guint64)size)
    return dq_fail(error, DQ_ERROR_READ, "its header is cut off or too long");
  g_autofree char *text = g_strndup(bytes + preamble, *start - preamble);
  if (!read_type(text, type, error) || !read_shape(text, &type->shape, rows, error))
    return FALSE;
  const guint64 row_size = dq_frame_type_size(type);
  return (row_size && row_size <= DQ_MAX_FRAME && *rows <= G_MAXUINT64 / row_size) ||
         dq_fail(error, DQ_ERROR_READ, "its rows are empty, or larger than %zu GiB",
                 DQ_MAX_FRAME / DQ_GIB);
}

/* NumPy writes shorter headers. */
static gboolean has_own_header(const DqFile *file) {
  g_auto(DqFile) readable = dq_file_peek(file->path);
  DqFrameType type;
  guint64 rows, start;
  return read_header(&readable, &type, &rows, &start, NULL) && start == OWN_HEADER;
}

static DqFrameIndex *list_frames(const DqReplayInput *input, GError **error) {
  const DqFile *file = input->file;
  g_autoptr(GError) reason = NULL;
  DqFrameType type;
  DqRun run = {0};
  guint64 rows;
  if (!read_header(file, &type, &rows, &run.offset, &reason)) {
    g_set_error(
        error, DQ_ERROR, DQ_ERROR_READ,
        "Cannot read \"%s\" as an array: %s. Save it anew, or set format=raw for its bytes.",
        file->path, reason->message);
    return NULL;
  }
  const guint64 row_size = dq_frame_type_size(&type);
  const guint64 present = MIN(rows, (file->size - MIN(run.offset, file->size)) / row_size);
  if (type.shape.axes == 0)
    dq_fixed_framing_choose_shape(&type, input->settings->frame_samples);
  run.size = present * row_size;
  /* An array that a sink wrote may have holes, which only its index knew. */
  const gboolean is_own = run.offset == OWN_HEADER;
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(DqRun));
  GArray *holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole));
  g_array_append_vals(holes, &(DqFileHole){.end = file->size, .is_unknown = TRUE}, is_own);
  DqFrameIndex *frame_index = dq_fixed_framing_new(&type, g_array_append_val(runs, run), holes);
  if (present < rows)
    g_set_error(&frame_index->failure, DQ_ERROR, DQ_ERROR_READ,
                "\"%s\" is cut off: it has %lu of its %lu rows. Copy the file again.", file->path,
                present, rows);
  else if (run.offset + run.size < file->size)
    dq_report_loss(input->report, DQ_REPLAY_UNLISTED, file->size - run.offset - run.size,
                   "The last %lu bytes of \"%s\" are left out, because its header does not count "
                   "them. Put its index beside it, or set format=raw for all its bytes.",
                   file->size - run.offset - run.size, file->path);
  dq_report_notice(input->report, DQ_NOTICE_INFO,
                   "\"%s\" has no index, so its times are not known and %s.", file->path,
                   is_own ? "neither are its holes" : "its masks show no holes");
  return frame_index;
}

const DqFileFormat dq_npy_format = {.name = "npy",
                                    .blurb = "A NumPy array, whose first axis is the frame",
                                    .title = "A .npy file",
                                    .ending = ".npy",
                                    .encoder_size = sizeof(NpyEncoder),
                                    .add_header = add_header,
                                    .header_size = OWN_HEADER,
                                    .add_frame = add_frame,
                                    .has_own_header = has_own_header,
                                    .list_frames = list_frames};
