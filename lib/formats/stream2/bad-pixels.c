/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/bad-pixels.h"

#include "data/validity.h"
#include "reorder/rules.h"

/* As in NeXus. The upper bits only describe a pixel, such as a virtual one. */
#define REJECTING_BITS 0xFFFF

static char *name_channel(const DqStream2Pixels *pixels, guint channel) {
  const DqCbor name = pixels->channels[channel].name;
  return g_strndup((const char *)name.content, name.number);
}

static GArray *find_rejected(const guint32 *entries, guint64 count) {
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(DqHole));
  for (guint64 at = 0; at < count; at++) {
    const guint64 first = at;
    while (at < count && entries[at] & REJECTING_BITS)
      at++;
    if (at > first)
      g_array_append_vals(runs, &(DqHole){.offset = first, .size = at - first}, 1);
  }
  return runs;
}

gboolean dq_pixel_mask_init(DqPixelMask *self, const DqStream2Table *table, GError **error) {
  if (table->type.bits != 32 || table->type.big_endian || table->type.kind == DQ_SAMPLE_FLOAT)
    return dq_fail(error, DQ_ERROR_READ, "It holds %s, and not u32le.", table->type.format);
  self->pixels = dq_shape_samples(&table->type.shape) / table->pixels.count;
  self->runs =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
  for (guint i = 0; i < table->pixels.count; i++)
    g_hash_table_insert(
        self->runs, name_channel(&table->pixels, i),
        find_rejected((const guint32 *)table->entries + i * self->pixels, self->pixels));
  return TRUE;
}

void dq_pixel_mask_clear(DqPixelMask *self) {
  g_clear_pointer(&self->runs, g_hash_table_unref);
}

/* No data is an unsigned type's greatest value, or a signed one's least. Counts seldom have the top
 * byte of that, so the search is for that byte. */
static void mark_no_data(DqFrame *frame) {
  const DqFrameType *type = frame->type;
  const guint size = type->bits / 8, top = type->big_endian ? 0 : size - 1;
  const guint8 *data = frame->data, *found;
  guint8 value[sizeof(guint64)];
  memset(value, type->kind == DQ_SAMPLE_UNSIGNED ? 0xFF : 0, sizeof value);
  value[top] |= 0x80;
  for (gsize at = 0; (found = memchr(data + at, value[top], frame->size - at));) {
    const gsize first = (gsize)(found - data) / size * size;
    at = first + size;
    if (memcmp(data + first, value, size) != 0)
      continue;
    while (at < frame->size && data[at] == data[at - size])
      at++;
    at -= at % size;
    dq_validity_mark(frame, (DqHole){.offset = first, .size = at - first});
  }
}

gboolean dq_bad_pixels_mark(DqFrame *frame, const DqStream2Pixels *pixels,
                            const DqPixelMask *mask) {
  const guint size = frame->type->bits / 8;
  const guint64 all = frame->size / size, each = all / pixels->count;
  dq_validity_set_holes(frame, NULL, 0, all / (DQ_MAX_SLOTS - DQ_STREAM2_MAX_CHANNELS) + 1, NULL);
  if (frame->type->kind != DQ_SAMPLE_FLOAT)
    mark_no_data(frame);
  if (!mask->runs || mask->pixels != each)
    return !mask->runs;
  for (guint channel = 0; channel < pixels->count; channel++) {
    g_autofree char *name = name_channel(pixels, channel);
    const GArray *runs = g_hash_table_lookup(mask->runs, name);
    for (guint i = 0; runs && i < runs->len; i++) {
      const DqHole run = g_array_index(runs, DqHole, i);
      dq_validity_mark(
          frame, (DqHole){.offset = (channel * each + run.offset) * size, .size = run.size * size});
    }
  }
  return TRUE;
}
