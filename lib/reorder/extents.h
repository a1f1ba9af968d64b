/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which bytes of one lane of a frame have come, where packets have any length and offset. */
#pragma once

#include "data/validity.h"

/* What one packet has filled. */
typedef struct {
  guint64 offset;
  guint32 size, fingerprint;
} DqFilledExtent;

/* @extents is an array of DqFilledExtent in order, or NULL while there is none. */

/* The first that overlaps those bytes, or NULL. */
const DqFilledExtent *dq_extents_find(const GArray *extents, guint64 offset, guint64 size);
/* @extent overlaps none. */
void dq_extents_add(GArray **extents, DqFilledExtent extent);
/* Appends the gaps in the first @size bytes to @gaps, as DqHoles. */
void dq_extents_list_gaps(const GArray *extents, guint64 size, GArray *gaps);
