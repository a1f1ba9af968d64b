/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/holes.h"

#include "data/validity.h"

/* A number is filled as a whole, even if only a part of it is missing. */
static GArray *find_filled(const DqFrame *frame, gsize *total) {
  const guint size = frame->type->bits / 8;
  GArray *holes = dq_validity_get_holes(frame);
  *total = 0;
  for (guint i = 0; i < holes->len; i++) {
    DqHole *hole = &g_array_index(holes, DqHole, i);
    hole->size = (hole->offset % size + hole->size + size - 1) / size * size;
    hole->offset -= hole->offset % size;
    *total += hole->size;
  }
  return holes;
}

GByteArray *dq_stream2_save_holes(const DqFrame *frame, GError **error) {
  const guint size = frame->type->bits / 8;
  gsize total;
  g_autoptr(GArray) holes = find_filled(frame, &total);
  if (!total)
    return g_byte_array_new();
  const DqHole *first = (const DqHole *)holes->data, *last = first + holes->len - 1;
  DqFrame span = *frame;
  span.data += first->offset;
  span.size = last->offset + last->size - first->offset;
  g_autofree guint8 *copy = frame->gpu ? g_malloc(span.size) : NULL;
  if (copy && !dq_frame_download(&span, copy, error))
    return NULL;
  GByteArray *bytes = g_byte_array_sized_new(total);
  for (const DqHole *hole = first; hole <= last; hole++)
    g_byte_array_append(bytes, (copy ? copy : span.data) + (hole->offset - first->offset),
                        hole->size);
  return g_byte_array_set_size(
      bytes, memcmp(bytes->data, bytes->data + size, total - size) == 0 ? size : total);
}

gboolean dq_stream2_restore_holes(DqFrame *frame, const DqStream2Pixels *pixels, GError **error) {
  const DqCbor saved = pixels->holes;
  const guint size = frame->type->bits / 8;
  gsize total;
  if (!saved.kind)
    return TRUE;
  g_autoptr(GArray) holes = find_filled(frame, &total);
  if (saved.kind != DQ_CBOR_BYTES || (saved.number != size && saved.number != total))
    return dq_fail(error, DQ_ERROR_READ, "Its user_data has wrong bytes for the holes.");
  const guint8 *from = saved.content;
  for (guint i = 0; i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    guint8 *to = frame->data + hole.offset;
    const gsize given = saved.number == size ? size : hole.size;
    memcpy(to, from, given);
    for (gsize done = given; done < hole.size; done *= 2)
      memcpy(to + done, to, MIN(done, hole.size - done));
    from += saved.number == size ? 0 : given;
  }
  return TRUE;
}
