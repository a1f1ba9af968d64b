/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An operation makes one frame of each frame, and is planned for inputs of one form. On a GPU it
 * notes several frames, and then launches them together. One thread at a time. */
#pragma once

#include "dsp/form.h"

typedef struct DqOperation DqOperation;

typedef enum {
  DQ_HOLES_STAY, /* Each result stands for the sample at its own place. */
  DQ_HOLES_MOVE,
} DqHoleRule;

/* The caller keeps both frames until the stream has done the work. */
typedef struct {
  const guint8 *from;
  guint8 *to;
  guint64 index;
  const DqSpan *holes; /* Of the input, in order. */
  gsize n_holes;
} DqOperationJob;

void dq_operation_free(DqOperation *operation);

const DqForm *dq_operation_output(const DqOperation *operation);
DqHoleRule dq_operation_hole_rule(const DqOperation *operation);
/* Where the input's @lanes lie in an output whose samples have moved. There are none unless those
 * that it keeps are whole, and still in the order of time. */
DqLanes dq_operation_move_lanes(const DqOperation *operation, DqLanes lanes);

/* Does the work on the CPU, and notes it on a GPU. Returns the output's holes as DqSpans in any
 * order, which are valid until the next call, or NULL with @error set. */
const GArray *dq_operation_add(DqOperation *operation, const DqOperationJob *job, GError **error);
gboolean dq_operation_launch(DqOperation *operation, GError **error);
