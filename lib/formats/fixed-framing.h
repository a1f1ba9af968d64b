/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The frame index of a recording that has no index file: its samples are cut into equal frames. */
#pragma once

#include "formats/frame-index.h"

/* Samples that follow one another without a break. */
typedef struct {
  guint64 offset, size; /* In the file. */
  guint64 index;        /* Of its first frame. */
  gint64 time;          /* Of its first frame, or 0 if that is not known. */
  gint64 sensor_time;   /* Of its first sample, with @has_sensor_time. */
  double frequency, rate;
  gboolean has_sensor_time;
  gboolean is_retune;  /* Its first frame announces its frequency and rate. */
  gboolean follows_on; /* Nothing but a retune parts it from the run before. */
  gboolean is_aligned; /* It begins where a frame of the sender's stream began. */

  /* The framing fills these in, for its first frame. */
  guint64 number;
  gint64 pts;
  double period; /* Of a whole frame, in nanoseconds. */
} DqRun;

/* Bytes of the file that did not arrive, or with @is_unknown, that may not have. */
typedef struct {
  guint64 begin, end;
  gboolean is_unknown;
} DqFileHole;

/* Frames of @type, but for a short one at the end of a run. It takes the arrays, which are in order
 * of their offsets. */
DqFrameIndex *dq_fixed_framing_new(const DqFrameType *type, GArray *runs, GArray *holes);
/* Pieces of @size bytes, @period apart, that are no frames. The last may be short. */
DqFrameIndex *dq_fixed_framing_new_bytes(guint64 total, guint64 size, gint64 period);

/* Shapes @type as a signal of so many @samples in each of its channels. */
void dq_fixed_framing_choose_shape(DqFrameType *type, guint64 samples);
