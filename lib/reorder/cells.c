/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/cells.h"

#include "base/vector.h"

#include <string.h>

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

/* A bit for each hole among 64 cells. */
DQ_INLINE guint64 mark_holes(const guint32 *cells) {
  guint8 flags[64];
  guint64 bits = 0, eight;
  for (guint i = 0; i < 64; i++)
    flags[i] = cells[i] == 0;
#pragma GCC unroll 8
  for (guint i = 0; i < 64; i += 8) {
    memcpy(&eight, flags + i, sizeof eight);
    bits |= GUINT64_FROM_LE(eight) * 0x0102040810204080 >> 56 << i;
  }
  return bits;
}

/* Nobody can predict where holes lie, so the first two of each 64 cells are listed without a
 * branch. */
DQ_VECTORIZED guint dq_cells_list_holes(const guint32 *cells, guint count, guint16 *holes) {
  guint found = 0, first = 0;
  for (; first + 64 <= count; first += 64) {
    guint64 bits = mark_holes(cells + first);
#pragma GCC unroll 2
    for (guint i = 0; i < 2; i++, bits &= bits - 1) {
      holes[found] = first + __builtin_ctzl(bits | (guint64)1 << 63);
      found += bits != 0;
    }
    for (; bits; bits &= bits - 1)
      holes[found++] = first + __builtin_ctzl(bits);
  }
  for (; first < count; first++) {
    holes[found] = first;
    found += cells[first] == 0;
  }
  return found;
}
