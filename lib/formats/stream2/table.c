/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/table.h"

#include "data/npy-header.h"

/* Room for the longest shape. */
#define HEADER 256

const char *const dq_stream2_table_keys[] = {"pixel_mask", "flatfield"};

static void write_header(guint8 *to, const DqFrameType *type) {
  g_autoptr(GString) text = g_string_new(DQ_NPY_MAGIC);
  const guint8 version_and_length[] = {1, 0, HEADER - DQ_NPY_PREAMBLE, 0};
  g_string_append_len(text, (const char *)version_and_length, sizeof version_and_length);
  g_string_append_printf(text, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
                         type->big_endian ? '>' : '<',
                         type->kind == DQ_SAMPLE_SIGNED ? 'i' : (char)type->kind, type->bits / 8);
  for (guint i = 0; i < type->shape.axes; i++)
    g_string_append_printf(text, "%lu,", type->shape.lengths[i]);
  g_string_append_printf(text, ")}%*s", (int)(HEADER - 2 - text->len), "\n");
  memcpy(to, text->str, HEADER);
}

gboolean dq_stream2_read_table(const DqStream2Message *start, guint which, const char *channel,
                               gsize largest, DqStream2Table *table, GError **error) {
  const DqCbor arrays = dq_cbor_member(start->map, dq_stream2_table_keys[which]);
  DqCbor rest = arrays;
  *table = (DqStream2Table){0};
  if (!(channel ? dq_cbor_member(arrays, channel) : dq_cbor_take(&rest)).kind)
    return TRUE;
  if (!dq_stream2_read_arrays(arrays, channel, largest, &table->type, &table->pixels, error))
    return FALSE;
  const gsize size = dq_frame_type_size(&table->type);
  g_autofree guint8 *bytes = g_malloc(HEADER + size);
  if (!dq_stream2_decode(&table->pixels, bytes + HEADER, size, error))
    return FALSE;
  write_header(bytes, &table->type);
  table->entries = bytes + HEADER;
  table->file = g_bytes_new_take(g_steal_pointer(&bytes), HEADER + size);
  return TRUE;
}
