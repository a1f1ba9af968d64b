/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The inside of GstDaqiriTransform. daqiri/transform.c has the element, transform-input.c gives
 * frames to the subclass, and transform-output.c takes them from it. */
#pragma once

#include "daqiri/transform.h"
#include "private/frame.h"
#include "private/leaky-queue.h"
#include "private/output.h"
#include "private/properties.h"
#include "reorder/settings.h"

typedef enum { GST_DAQIRI_LEAKY_NO, GST_DAQIRI_LEAKY_AUTO, GST_DAQIRI_LEAKY_YES } GstDaqiriLeaky;

/* The base's counters, which come before those of the subclass. */
enum { GST_DAQIRI_TRANSFORM_FRAMES, GST_DAQIRI_TRANSFORM_SKIPPED, GST_DAQIRI_TRANSFORM_COUNTERS };

typedef struct {
  GstDaqiriStats stats;
  GstDaqiriChanges changes;
  const char *counters[DQ_MAX_COUNTERS + 1];
  DqBackendChoice backend;
  guint ordinal;
  GstDaqiriLeaky leaky;

  /* With the object lock. Only the working thread replaces the pool. */
  GstBufferPool *pool;
  gboolean is_flushing;

  /* The streaming thread's. */
  gboolean has_begun;
  GstDaqiriLeakyQueue *leaky_queue;
  guint64 skipped; /* With the lock of that queue. */

  /* The working thread's: that of the leaky queue while that holds buffers, or else the streaming
   * thread. */
  gboolean is_started, has_failed;
  GstDaqiriFrameReader reader;
  guint64 count, last_index; /* Of the frames so far. */
  gint64 epoch;

  gboolean has_chosen;
  DqGpu *input_gpu, *gpu; /* Where the frames lie, and where the work is done. NULL: the host. */
  GstContext *context;
  DqStream *stream;     /* The context's. */
  DqFence *was_read[4]; /* For each of the last inputs, by its count. */

  GstDaqiriOutput output;
  GstCaps *caps;
  DqFrameType type; /* Of the last frame that was pushed. */
  gboolean has_type;
  gsize pool_size;
  GstBufferPool *offered_pool; /* By downstream, for the next frame. */
} GstDaqiriTransformPrivate;

GstDaqiriTransformPrivate *gst_daqiri_transform_get_private(GstDaqiriTransform *self);

/* These call the subclass. After a failure, which they post, they call it no more until a stop. */
void gst_daqiri_transform_start_subclass(GstDaqiriTransform *self);
void gst_daqiri_transform_process(GstBuffer *buffer, gboolean follows_gap, gpointer self);
void gst_daqiri_transform_drain(GstDaqiriTransform *self);
void gst_daqiri_transform_stop_subclass(GstDaqiriTransform *self);

/* On any thread. Ends a wait for the pool, or allows waits again. */
void gst_daqiri_transform_set_flushing(GstDaqiriTransform *self, gboolean is_flushing);
/* Forgets the pools and the caps. */
void gst_daqiri_transform_clear_output(GstDaqiriTransform *self);
/* For GstDaqiriDownstream. */
GstFlowReturn gst_daqiri_transform_renegotiate(GstElement *element, GstBuffer *buffer);
