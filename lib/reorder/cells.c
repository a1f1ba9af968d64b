/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/cells.h"

#include "base/vector.h"

DQ_VECTORIZED gboolean dq_cells_collide(const guint32 *one, const guint32 *other, guint count) {
  guint32 both = 0;
  for (guint i = 0; i < count; i++)
    both |= MIN(one[i], other[i]);
  return both != 0;
}

DQ_VECTORIZED guint dq_cells_merge(guint32 *restrict cells, const guint32 *restrict more,
                                   guint count) {
  guint filled = 0;
  for (guint i = 0; i < count; i++) {
    cells[i] |= more[i];
    filled += more[i] != 0;
  }
  return filled;
}

DQ_VECTORIZED guint dq_cells_find_earliest(const guint16 *packets, guint count) {
  guint16 earliest = G_MAXUINT16;
  for (guint i = 0; i < count; i++)
    earliest = MIN(earliest, packets[i]);
  return earliest;
}
