/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Rows of fingerprints, in which a 0 is a hole. */
#pragma once

#include <glib.h>
#include <wchar.h>

/* The first hole from @cell on, or @end. */
static inline const guint32 *dq_cells_find_hole(const guint32 *cell, const guint32 *end) {
  G_STATIC_ASSERT(sizeof(wchar_t) == sizeof *cell);
  const guint32 *hole =
      cell == end || !*cell ? cell : (const guint32 *)wmemchr((const wchar_t *)cell, 0, end - cell);
  return hole ? hole : end;
}

/* Whether any cell is filled in both rows. */
static inline gboolean dq_cells_collide(const guint32 *one, const guint32 *other, guint count) {
  guint32 both = 0;
  for (guint i = 0; i < count; i++)
    both |= -(guint32)(one[i] != 0) & other[i];
  return both != 0;
}

/* Fills the holes of @cells that @more has filled. Returns how many that is. */
static inline guint dq_cells_merge(guint32 *restrict cells, const guint32 *restrict more,
                                   guint count) {
  guint filled = 0;
  for (guint i = 0; i < count; i++) {
    cells[i] |= more[i];
    filled += more[i] != 0;
  }
  return filled;
}
