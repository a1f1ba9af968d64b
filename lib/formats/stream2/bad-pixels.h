/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Marking a detector's gaps and bad pixels as holes of its frames. */
#pragma once

#include "formats/stream2/table.h"

/* The pixel mask of a start message. All zeros is none. */
typedef struct {
  guint64 pixels;   /* Of one channel. */
  GHashTable *runs; /* For each channel's name, its DqHoles. They count pixels, and not bytes. */
} DqPixelMask;

/* Fills the empty @mask from the decoded @table. */
gboolean dq_pixel_mask_init(DqPixelMask *mask, const DqStream2Table *table, GError **error);
void dq_pixel_mask_clear(DqPixelMask *mask);

/* Gives the decoded @frame, which is in host memory, a slot for each pixel. It marks those that
 * have the value for no data, and those that @mask rejects. FALSE if @mask is for images of another
 * size, and was not used. */
gboolean dq_bad_pixels_mark(DqFrame *frame, const DqStream2Pixels *pixels, const DqPixelMask *mask);
