/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of elements that take packets in, and give buffers out at a pace of their own.
 *
 * Its virtual functions are called one at a time, under the stream lock once the element runs. A
 * flush stops and starts the subclass, and keeps the counters. */
#pragma once

#include "base/waker.h"
#include "data/burst.h"
#include "private/output.h"
#include "private/properties.h"

typedef struct {
  GstElement parent;
  GstPad *sinkpad, *srcpad;
  GstDaqiriStats stats;
  DqWaker waker;
  GstDaqiriOutput output;

  /* The GPU that will read the packets, or NULL. The subclass sets it, with the object lock. */
  DqGpu *gpu;
  gboolean follows_gap; /* For process(): its burst came with DISCONT. */

  /* The rest is the base's own. */
  gboolean started, broken;

  GstDaqiriChanges changes;
  GstDaqiriTimer timer;
  gint64 deadline;
  gint64 epoch;
  gboolean timed;
  gint64 pts_offset; /* A PTS is a packet's time plus this, if the input is @timed. */

} GstDaqiriFilter;

typedef struct {
  GstElementClass parent;
  const char *const *counters;
  DqStatus (*process)(GstDaqiriFilter *filter, DqBurst *burst, GError **error);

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
/* Gives @buffer the PTS of a packet's @time, and never one below the last. */
void gst_daqiri_filter_stamp(GstDaqiriFilter *filter, GstBuffer *buffer, gint64 time);
