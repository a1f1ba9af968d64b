/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which bytes of one lane of a frame have come, where packets have any length and offset.
 *
 * Most packets have the usual size and lie end to end. Those are cells of a grid, which cost as
 * little as slots do. The first such packet says where the grid begins. */
#pragma once

#include "data/validity.h"

/* What one packet has filled. */
typedef struct {
  guint64 offset;
  guint32 size, fingerprint;
} DqFilledExtent;

typedef struct {
  guint64 size; /* Of the lane. */
  guint unit;   /* Of a cell. */

  /* The rest is its own, and starts as zeros. */
  guint count;    /* Of all extents. */
  guint phase;    /* The offset of the first cell. */
  guint32 *cells; /* A fingerprint or 0 for each, or NULL while there is no grid. */
  GArray *others; /* Of DqFilledExtent, in order, or NULL. */
} DqExtents;

void dq_extents_clear(DqExtents *extents);

/* Whether any overlaps those bytes. If so, the first is put in @found. */
gboolean dq_extents_find(const DqExtents *extents, guint64 offset, guint64 size,
                         DqFilledExtent *found);
/* @extent overlaps none. */
void dq_extents_add(DqExtents *extents, DqFilledExtent extent);
/* Appends the gaps to @gaps, as DqHoles. */
void dq_extents_list_gaps(const DqExtents *extents, GArray *gaps);

/* Whether the @count units from @offset on are cells or can be, and meet no other extent. */
gboolean dq_extents_are_cells(const DqExtents *extents, guint64 offset, guint count);
/* For such units: the cell at @offset. The caller fills it and those after it, and raises the
 * count. */
guint32 *dq_extents_get_cells(DqExtents *extents, guint64 offset);
