/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calling a function, on a thread of its own, once a deadline has passed. */
#pragma once

#include "base/clock.h"

typedef struct {
  void (*expired)(gpointer user_data);
  gpointer user_data;
  GMutex lock;
  GCond changed;
  GThread *thread; /* Made by the first deadline. */
  gint64 deadline, sleeps_until;
  gboolean running;
} GstDaqiriTimer;

void gst_daqiri_timer_init(GstDaqiriTimer *timer, void (*expired)(gpointer), gpointer user_data);
void gst_daqiri_timer_clear(GstDaqiriTimer *timer);

/* Deadlines only count between these. Stopping waits for a call that has begun. */
void gst_daqiri_timer_start(GstDaqiriTimer *timer);
void gst_daqiri_timer_stop(GstDaqiriTimer *timer);

/* From any thread. @deadline is on dq_now()'s clock and replaces the last; DQ_NEVER cancels it.
 * Putting a deadline off wakes no thread. */
void gst_daqiri_timer_set(GstDaqiriTimer *timer, gint64 deadline);
