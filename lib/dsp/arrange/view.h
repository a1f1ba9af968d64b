/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which of a frame's samples the settings of a transposition take, and in what order. */
#pragma once

#include "dsp/arrange/transpose.h"

/* One of the input's axes. */
typedef struct {
  gint64 length, stride;     /* In the input. */
  gint64 start, step, count; /* Of the places that are taken. */
  gint64 output_stride;
} DqViewAxis;

typedef struct {
  DqForm output;
  guint axes;
  DqViewAxis axis[DQ_FORM_AXES];
  guint order[DQ_FORM_AXES]; /* The input's axes, from the output's slowest on. */
} DqView;

gboolean dq_view_init(DqView *view, const DqTransposeSettings *settings, const DqForm *input,
                      GError **error);

/* As dq_operation_move_lanes(). */
DqLanes dq_view_move_lanes(const DqView *view, DqLanes lanes);

/* Calls @visit with the output's samples that come from @span, until it returns FALSE. */
void dq_view_follow(const DqView *view, DqSpan span,
                    gboolean (*visit)(DqOperation *operation, DqSpan found),
                    DqOperation *operation);
