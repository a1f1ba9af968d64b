/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of elements that take packets or frames in, and give buffers out at a pace of their own.
 *
 * Its virtual functions are called one at a time, under the stream lock once the element runs. A
 * flush stops and starts the subclass, and keeps the counters. */
#pragma once

#include "base/waker.h"
#include "data/burst.h"
#include "private/downstream.h"
#include "private/properties.h"

typedef struct {
  GstElement parent;
  GstPad *sinkpad, *srcpad;
  GstDaqiriStats stats;
  DqWaker waker;
  /* Set by the subclass, and read with the object lock. */
  DqGpu *gpu;           /* The GPU that will read the packets, or NULL. */
  GstClockTime latency; /* What the element adds to that of upstream. */
  /* Set by take(): another thread pushes, until drain() or stop(), and upstream hears nothing of
   * it. */
  gboolean is_detached;
  gboolean follows_gap; /* For process(): its burst came with DISCONT. */

  /* The rest is the base's own. */
  gboolean started, broken;
  GstDaqiriDownstream downstream;
  GstFlowReturn flow;
  GstDaqiriChanges changes;
  GstDaqiriTimer timer;
  gint64 deadline;
  GQueue early_events; /* Sticky events that wait until the source pad has caps. */
  gint64 epoch;
  gboolean timed;
  gint64 pts_offset; /* A PTS is a packet's time plus this, if the input is @timed. */
  GstClockTime last_pts;
} GstDaqiriFilter;

typedef struct {
  GstElementClass parent;
  const char *const *counters;
  DqStatus (*process)(GstDaqiriFilter *filter, DqBurst *burst, GError **error);
  /* Or in its place, for those that take frames. */
  DqStatus (*take)(GstDaqiriFilter *filter, GstBuffer *buffer, GError **error);
  DqStatus (*take_caps)(GstDaqiriFilter *filter, GstCaps *caps, GError **error);
  /* Optional. */
  gboolean (*start)(GstDaqiriFilter *filter, GError **error);
  void (*stop)(GstDaqiriFilter *filter);
  /* Called before each serialized event. It passes on what it holds only to make a larger batch, or
   * with @end all that it holds. */
  DqStatus (*drain)(GstDaqiriFilter *filter, gboolean end, GError **error);
  /* The deadline has passed. */
  DqStatus (*expire)(GstDaqiriFilter *filter, GError **error);
  /* Downstream has refused @buffer, and wants other caps. It sets them, and fits @buffer to them.
   * @buffer is NULL for a list. */
  void (*renegotiate)(GstDaqiriFilter *filter, GstBuffer *buffer);
} GstDaqiriFilterClass;

GType gst_daqiri_filter_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriFilter, gst_object_unref)

/* All of these are for the virtual functions. */

/* The time on the clock of the element's timeouts. */
static inline gint64 gst_daqiri_filter_now(const GstDaqiriFilter *filter) {
  return gst_daqiri_timer_now(&filter->timer);
}
/* Has expire() called at that time. DQ_NEVER cancels the call. */
void gst_daqiri_filter_set_deadline(GstDaqiriFilter *filter, gint64 deadline);
/* Whether upstream is live. It gives the @latency of upstream too. */
gboolean gst_daqiri_filter_is_live(GstDaqiriFilter *filter, GstClockTime *latency);
/* Sets the latency that the element adds. Returns whether that has changed. */
gboolean gst_daqiri_filter_set_latency(GstDaqiriFilter *filter, GstClockTime latency);

/* Whether the source pad has no caps yet, or downstream now wants others. Ask before making each
 * buffer. */
gboolean gst_daqiri_filter_needs_caps(GstDaqiriFilter *filter);
/* Takes @caps. */
void gst_daqiri_filter_set_caps(GstDaqiriFilter *filter, GstCaps *caps);
/* Gives @buffer the PTS of a packet's @time, and never one below the last. */
void gst_daqiri_filter_stamp(GstDaqiriFilter *filter, GstBuffer *buffer, gint64 time);
/* Takes a buffer or a buffer list. The base returns the flow upstream. */
void gst_daqiri_filter_push(GstDaqiriFilter *filter, gpointer data);
