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
gboolean dq_cells_collide(const guint32 *one, const guint32 *other, guint count);
/* Fills the holes of @cells that @more has filled. Returns how many that is. */
guint dq_cells_merge(guint32 *restrict cells, const guint32 *restrict more, guint count);
/* The lowest of the numbers of some cells' @packets. */
guint dq_cells_find_earliest(const guint16 *packets, guint count);
