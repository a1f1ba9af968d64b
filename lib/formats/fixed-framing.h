/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Contents without an index: runs of samples, which are cut into equal frames. */
#pragma once

#include "formats/frame-index.h"

typedef struct {
  guint64 offset, size;
  guint64 index; /* Of its first frame. */
  gint64 time;   /* 0: unknown. */
  double frequency;
  gboolean is_aligned; /* With the frames of the sender's stream. */

  /* These are the grid's own. */
  guint64 number;
  gint64 pts;
} DqRun;

typedef struct {
  guint64 begin, end;
} DqHole;

/* Frames of @type, but for a short one at the end of a run. It takes the arrays, which are in order
 * of their offsets. @holes may be NULL. */
DqFrameIndex *dq_fixed_framing_new(const DqFrameType *type, GArray *runs, GArray *holes);

/* Gives @type, whose frames are any piece of a stream, a frame of about so many @samples. */
void dq_fixed_framing_choose_shape(DqFrameType *type, guint64 samples);
