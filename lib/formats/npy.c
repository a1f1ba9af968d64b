/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/npy.h"

#include "base/text.h"

#define MAGIC "\x93NUMPY"
#define PREAMBLE 10

gboolean dq_npy_check(const DqFrameType *type, GError **error) {
  DqFrameType swapped = *type;
  swapped.big_endian = FALSE;
  return (dq_frame_type_is_native(&swapped) && type->kind != DQ_SAMPLE_BRAIN_FLOAT) ||
         dq_refuse(error,
                   "NumPy has no type for %s samples. Set cudareorder's output-format, to f32 for "
                   "example, or record to a raw file.",
                   type->format);
}

void dq_npy_write_header(char header[DQ_NPY_HEADER], const DqFrameType *type, guint64 frames) {
  DqFrameType bytes;
  dq_frame_type_init(&bytes, "bytes");
  type = type ? type : &bytes;
  const gboolean is_pair = type->is_complex && type->kind == DQ_SAMPLE_FLOAT && type->bits >= 32;
  const char order = type->bits == 8 ? '|' : type->big_endian ? '>' : '<';
  const char kind = is_pair ? 'c' : type->kind == DQ_SAMPLE_SIGNED ? 'i' : (char)type->kind;
  g_autoptr(GString) text = g_string_new(NULL);
  g_string_printf(text, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (%lu,", order, kind,
                  type->bits / (is_pair ? 4 : 8), frames);
  for (guint i = 0; i < type->shape.axes; i++)
    g_string_append_printf(text, " %lu,", type->shape.lengths[i]);
  g_string_append(text, type->is_complex && !is_pair ? " 2)}" : ")}");

  const guint8 rest[] = {1, 0, (DQ_NPY_HEADER - PREAMBLE) & 0xFF, (DQ_NPY_HEADER - PREAMBLE) >> 8};
  memset(header, ' ', DQ_NPY_HEADER);
  mempcpy(mempcpy(mempcpy(header, MAGIC, strlen(MAGIC)), rest, sizeof rest), text->str, text->len);
  header[DQ_NPY_HEADER - 1] = '\n';
}

/* What the group in @pattern matches, as the value of @key. */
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

gboolean dq_npy_read_header(const char *bytes, gsize size, DqFrameType *type, guint64 *rows,
                            guint64 *start, GError **error) {
  guint32 length = 0;
  if (size < PREAMBLE + 2 || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0 || bytes[6] < 1 ||
      bytes[6] > 3)
    return dq_fail(error, DQ_ERROR_READ, "it does not begin as a .npy file does");
  const gsize preamble = bytes[6] == 1 ? PREAMBLE : PREAMBLE + 2;
  memcpy(&length, bytes + 8, preamble - 8);
  *start = preamble + GUINT32_FROM_LE(length);
  if (*start > size)
    return dq_fail(error, DQ_ERROR_READ, "its header is cut off or too long");
  g_autofree char *text = g_strndup(bytes + preamble, *start - preamble);
  return read_type(text, type, error) && read_shape(text, &type->shape, rows, error);
}

gboolean dq_npy_is_own(const DqFile *file) {
  g_auto(DqFile) readable = dq_file_peek(file->path);
  char header[DQ_NPY_HEADER];
  DqFrameType type;
  guint64 rows, start = 0;
  return dq_file_read(&readable, (guint8 *)header, sizeof header, 0, NULL) &&
         dq_npy_read_header(header, sizeof header, &type, &rows, &start, NULL) &&
         start == DQ_NPY_HEADER;
}
