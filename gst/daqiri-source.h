/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of elements that make bursts. */
#pragma once

#include "base/affinity.h"
#include "base/waker.h"
#include "daqiri-device.h"
#include "daqiri-stats.h"
#include "memory/burst.h"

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
  DqAffinity affinity;
} GstDaqiriSource;

typedef struct {
  GstPushSrcClass parent;
  const char *const *counters;
  gboolean (*start)(GstDaqiriSource *source, DqMemory memory, GError **error);
  void (*stop)(GstDaqiriSource *source);
  /* After DQ_WAKE_FINISH it comes to DQ_END. */
  DqStatus (*next)(GstDaqiriSource *source, DqBurst **burst, GstClockTime *pts, GError **error);
} GstDaqiriSourceClass;

GType gst_daqiri_source_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriSource, gst_object_unref)
