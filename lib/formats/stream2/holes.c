/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/holes.h"

#include "data/validity.h"

/* A number is filled as a whole, even if only a part of it is missing. */
void dq_stream2_restore_holes(DqFrame *frame, guint64 fill) {
  const guint size = frame->type->bits / 8;
  g_autoptr(GArray) holes = dq_validity_get_holes(frame);
  for (guint i = 0; i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    const gsize length = (hole.offset % size + hole.size + size - 1) / size * size;
    guint8 *to = memcpy(frame->data + hole.offset - hole.offset % size, &fill, size);
    for (gsize done = size; done < length; done *= 2)
      memcpy(to + done, to, MIN(done, length - done));
  }
}
