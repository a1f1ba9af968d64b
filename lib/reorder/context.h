/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The last step of a frame's way out: it gets the frequency and the sample rate that were in force
 * for it, from the settings or from the stream's context packets. One thread at a time.
 *
 * A stream may send its first context after its first data. So frames wait for that, within a
 * limit. */
#pragma once

#include "reorder/builder.h"
#include "reorder/schedule.h"

/* Takes what @frame holds. Its type is at the same address as the last frame's unless it differs.
 * FALSE: the stream is being stopped, and the frame was thrown away. */
typedef gboolean (*DqDeliverFunc)(DqFrame *frame, gpointer user_data);

typedef struct {
  const DqReorderSettings *settings;
  const DqRules *rules;
  DqReport *report;
  DqDeliverFunc deliver;
  gpointer user_data;
  gboolean is_live;

  /* The rest is its own. */
  DqSchedule schedule; /* It reads the context packets. */
  gboolean is_waiting, is_announced, has_warned;
  GQueue held;                /* The frames that wait. */
  DqWide last_time;           /* Of the last frame, as dq_sensor_clock_count() gives it. */
  guint64 undelivered;        /* The packets in frames that wait, or were thrown away. */
  DqFrameType *given, *tuned; /* The last frame's type as it came, and as it left. */
} DqContext;

/* Call it with the first members set. */
void dq_context_init(DqContext *context);
void dq_context_clear(DqContext *context);

/* A DqTakeFrameFunc. */
void dq_context_take_frame(DqFrame *frame, guint packets, gpointer context);
/* Delivers the frames that wait, if context has come or with @gives_up. */
void dq_context_release(DqContext *context, gboolean gives_up);
