/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls a function, on a thread of its own, once a deadline on a GstClock has passed.
 *
 * The clock is not the pipeline's. A timeout measures how long a link has really been silent, and
 * a pipeline's clock may be stepped (PTP, NTP) or stand still (audio). So a timer has a monotonic
 * system clock of its own, whose times are those of dq_now(). Only a GstTestClock replaces it. */
#pragma once

#include "base/clock.h"

#include <gst/gst.h>

typedef struct {
  void (*expired)(gpointer user_data);
  gpointer user_data;
  GstClock *test_clock; /* Or NULL. It is the same from start to stop. */

  GMutex lock;     /* Of all that follows. */
  GThread *thread; /* Made by the first deadline. */
  GstClockID wait; /* What the thread waits for, or NULL. */
  gint64 deadline;
  gboolean is_running, is_woken;
} GstDaqiriTimer;

void gst_daqiri_timer_init(GstDaqiriTimer *timer, void (*expired)(gpointer), gpointer user_data);
void gst_daqiri_timer_clear(GstDaqiriTimer *timer);

/* Deadlines only count between starting and stopping. */
void gst_daqiri_timer_start(GstDaqiriTimer *timer);
/* The same, but if @element has a GstTestClock now, the timer runs on that. */
void gst_daqiri_timer_start_for(GstDaqiriTimer *timer, GstElement *element);
/* It waits for a call that has begun. */
void gst_daqiri_timer_stop(GstDaqiriTimer *timer);

/* The time on the timer's clock. The timer must not be started or stopped meanwhile. */
static inline gint64 gst_daqiri_timer_now(const GstDaqiriTimer *timer) {
  return G_UNLIKELY(timer->test_clock) ? (gint64)gst_clock_get_time(timer->test_clock) : dq_now();
}

/* The rest work from any thread. */

/* @deadline replaces the last one, and DQ_NEVER cancels that. Putting a deadline off wakes no
 * thread and allocates nothing, so it can be done for each burst. */
void gst_daqiri_timer_set(GstDaqiriTimer *timer, gint64 deadline);
/* The same for a deadline that is @delay from now. */
void gst_daqiri_timer_set_after(GstDaqiriTimer *timer, gint64 delay);
/* Has the function called once as soon as possible, and leaves the deadline as it is. */
void gst_daqiri_timer_wake(GstDaqiriTimer *timer);
