/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of the sources, which make bursts unless they replace the pad template. */
#pragma once

#include "base/affinity.h"
#include "base/waker.h"
#include "data/burst.h"
#include "private/device.h"
#include "private/properties.h"
#include "private/silence.h"
#include "private/workarounds.h"

#include <gst/base/gstpushsrc.h>

/* A failing source sends this event before it posts its error, because applications stop the
 * pipeline at an error. It tells the elements downstream to pass on all that they hold. */
#define GST_DAQIRI_DRAIN_EVENT "daqiri-drain"

typedef struct {
  GstPushSrc parent;
  GstDaqiriStats stats;
  DqWaker waker;
  GstDaqiriChanges changes;

  GstDaqiriMemoryChoice memory;
  int cpu_core;
  gboolean fallback;

  int core; /* The one in use, which after a fallback is not @cpu_core. */
  DqAffinity affinity;
  gboolean follows_gap; /* The next buffer gets DISCONT. */
  GstDaqiriSilence silence;
  GstDaqiriDownstream downstream;
  GstDaqiriSourceWorkarounds workarounds;
  gint64 first_time, last_pts;
} GstDaqiriSource;

typedef struct {
  GstPushSrcClass parent;
  const char *const *counters;
  gboolean (*start)(GstDaqiriSource *source, DqMemory memory, GError **error);
  void (*stop)(GstDaqiriSource *source);
  /* Makes a buffer. After DQ_WAKE_FINISH it gives what has arrived, and then returns DQ_END. */
  DqStatus (*next)(GstDaqiriSource *source, GstBuffer **buffer, GError **error);
  /* Optional, on any thread: as dq_queue_progress(). */
  guint64 (*read_progress)(GstDaqiriSource *source, gboolean all);
  /* Optional. Downstream has refused @buffer, and wants other caps. It sets them, and fits @buffer
   * to them. */
  gboolean (*renegotiate)(GstDaqiriSource *source, GstBuffer *buffer, GError **error);
} GstDaqiriSourceClass;

/* Converts an arrival @time, in nanoseconds since 1970, to a running time. For a source that is not
 * live, that is the time since the first arrival. */
gint64 gst_daqiri_source_running_time(GstDaqiriSource *source, gint64 time);
/* Gives @buffer that PTS and DTS, or the last one's if that is later. */
void gst_daqiri_source_stamp(GstDaqiriSource *source, GstBuffer *buffer, gint64 pts);

/* Adds `silence-warning-ms`, for a source that can be live. */
void gst_daqiri_source_add_silence_warning(gpointer klass);

GType gst_daqiri_source_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriSource, gst_object_unref)
