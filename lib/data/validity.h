/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which of a frame's samples are valid. A frame stores this as a mask of slots, which are runs of
 * bytes. These calls translate between that and the two forms that processing uses: byte ranges,
 * and a mask with a shape of its own. Where a translation cannot be exact, it marks more as
 * missing, and never less.
 *
 * The frames need a type and an info. One that is changed must be their only owner. */
#pragma once

#include "data/frame.h"

typedef struct {
  guint64 offset, size;
} DqHole;

/* Puts an array of them in the order of their offsets. */
void dq_holes_sort(GArray *holes);

/* Its DqHoles, in order. */
GArray *dq_validity_get_holes(const DqFrame *frame);
/* Makes these the frame's only holes. They may be in any order, and may overlap. They spread
 * to whole slots of so many samples. */
gboolean dq_validity_set_holes(DqFrame *frame, const DqHole *holes, gsize count,
                               guint64 slot_samples, GError **error);

/* Adds @holes to the mask as it is, which has slots. */
void dq_validity_mark(DqFrame *frame, const DqHole *holes, gsize count);

/* A mask has a byte for each entry, which is 0 for a box of samples that is missing. Its @shape has
 * as many axes as the frame, and each of its lengths divides the frame's. */
guint8 *dq_validity_get_mask(const DqFrame *frame, const DqShape *shape, GError **error);
gboolean dq_validity_set_mask(DqFrame *frame, const guint8 *mask, const DqShape *shape,
                              GError **error);

/* Gives @frame, which has only a type, the index, times, header values and validity of @like. With
 * @is_sample_for_sample, each of its samples stands for the one at the same place in @like, and it
 * gets the lanes, rate, frequency and retunes too. Otherwise any hole makes all of it missing. With
 * NULL for
 * @like it is whole. */
void dq_validity_inherit(DqFrame *frame, const DqFrame *like, gboolean is_sample_for_sample);
