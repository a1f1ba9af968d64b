/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/bad-pixels.h"

#include "data/validity.h"
#include "reorder/rules.h"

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
    dq_validity_mark(frame, &(DqHole){.offset = first, .size = at - first}, 1);
  }
}

void dq_bad_pixels_mark(DqFrame *frame) {
  const guint64 pixels = frame->size / (frame->type->bits / 8);
  dq_validity_set_holes(frame, NULL, 0, pixels / (DQ_MAX_SLOTS - DQ_STREAM2_MAX_CHANNELS) + 1,
                        NULL);
  if (frame->type->kind != DQ_SAMPLE_FLOAT)
    mark_no_data(frame);
}
