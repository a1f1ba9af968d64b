/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of the sources, which make bursts unless they replace the pad template. */
#pragma once

#include "base/affinity.h"
#include "base/waker.h"
#include "data/burst.h"
#include "private/device.h"
#include "private/downstream.h"
#include "private/stats.h"

#include <gst/base/gstpushsrc.h>

/* Sent downstream ahead of an error, after which applications stop the pipeline: what has arrived
 * is to be passed on now. */
#define GST_DAQIRI_DRAIN_EVENT "daqiri-drain"

typedef struct {
  GstPushSrc parent;
  GstDaqiriStats stats;
  DqWaker waker;

  GstDaqiriMemoryChoice memory;
  int cpu_core;
  gboolean fallback;

  int core; /* In use. */
  DqAffinity affinity;
  gboolean follows_gap;
  GstBuffer *unsent; /* The last one made, until the base class is sure to push it. */
  GstBuffer *pushed; /* Then it is kept here, until downstream is known to have taken it. */
  GstDaqiriDownstream downstream;
  gboolean has_made_all; /* That num-buffers asks for. */
  GstEvent *eos;         /* The application's, with the object lock. */
  gint64 first_time, last_pts;
} GstDaqiriSource;

typedef struct {
  GstPushSrcClass parent;
  const char *const *counters;
  gboolean (*start)(GstDaqiriSource *source, DqMemory memory, GError **error);
  void (*stop)(GstDaqiriSource *source);
  /* After DQ_WAKE_FINISH it comes to DQ_END. */
  DqStatus (*next)(GstDaqiriSource *source, GstBuffer **buffer, GError **error);
  /* Optional, on any thread: as dq_queue_progress(). */
  guint64 (*read_progress)(GstDaqiriSource *source, gboolean all);
  /* Optional. Downstream has refused @buffer, and wants other caps. It sets them, and fits @buffer
   * to them. */
  gboolean (*renegotiate)(GstDaqiriSource *source, GstBuffer *buffer, GError **error);
} GstDaqiriSourceClass;

/* The running time at which something arrived, whose @time is since 1970. In a file, its time
 * after the first. */
gint64 gst_daqiri_source_running_time(GstDaqiriSource *source, gint64 time);
/* Gives @buffer that PTS and DTS, or the last one's if that is later. */
void gst_daqiri_source_stamp(GstDaqiriSource *source, GstBuffer *buffer, gint64 pts);

GType gst_daqiri_source_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriSource, gst_object_unref)
