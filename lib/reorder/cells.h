/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Rows of fingerprints, in which a 0 is a hole. */
#pragma once

#include <glib.h>

/* The most cells whose holes are listed at once. */
#define DQ_CELL_STRETCH 4096

/* Gives the numbers of the holes among so many @cells, in order, and returns how many they are.
 * @holes has room for @count numbers. */
guint dq_cells_list_holes(const guint32 *cells, guint count, guint16 *holes);
/* Whether any cell is filled in both rows. */
gboolean dq_cells_collide(const guint32 *one, const guint32 *other, guint count);
/* Fills the holes of @cells that @more has filled. Returns how many that is. */
guint dq_cells_merge(guint32 *restrict cells, const guint32 *restrict more, guint count);
/* The lowest of the numbers of some cells' @packets. */
guint dq_cells_find_earliest(const guint16 *packets, guint count);
