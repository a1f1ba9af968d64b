/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of the sinks. They open their resources between READY and PAUSED. */
#pragma once

#include "base/waker.h"
#include "private/properties.h"

#include <gst/base/gstbasesink.h>

typedef struct {
  GstBaseSink parent;
  GstDaqiriStats stats;
  DqWaker waker;
  GstDaqiriChanges changes;
  gint64 epoch; /* For gst_daqiri_buffer_get_burst(). */
} GstDaqiriBaseSink;

typedef struct {
  GstBaseSinkClass parent;
  const char *const *counters;
  /* After DQ_INTERRUPTED it may be called again, with the @progress that it left, which starts at
   * 0. */
  DqStatus (*write)(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress, GError **error);
  /* Optional. */
  gboolean (*start)(GstDaqiriBaseSink *sink, GError **error);
  DqStatus (*finish)(GstDaqiriBaseSink *sink, GError **error); /* At end of stream. */
  void (*stop)(GstDaqiriBaseSink *sink);
} GstDaqiriBaseSinkClass;

GType gst_daqiri_base_sink_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriBaseSink, gst_object_unref)
