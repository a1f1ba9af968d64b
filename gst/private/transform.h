/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The inside of GstDaqiriTransform. daqiri/transform.c has the element, transform-input.c gives
 * frames to the subclass, and transform-output.c takes them from it. transform-batch.c holds both
 * until their work is launched. */
#pragma once

#include "daqiri/transform.h"
#include "private/frame.h"
#include "private/leaky-queue.h"
#include "private/output.h"
#include "private/properties.h"
#include "private/timer.h"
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

  guint64 revision,
      sent_revision; /* The changes by apply_change(), and those of the last output. */

  /* The frames whose work waits for launch_cuda(), or NULL. The timer's thread launches it if no
   * further input comes, and takes the stream lock for that. */
  GPtrArray *batch_inputs, *batch_outputs;
  gsize batch_bytes; /* Of the inputs. */
  gint64 idle_since; /* When it had dealt with the last frame. */
  guint streak;      /* The frames that have come without a pause. */
  DqFence *launched; /* The end of the last launch. */
  GstDaqiriTimer timer;

  GstDaqiriOutput output;
  GstCaps *caps;
  DqFrameType type; /* Of the last frame that was pushed. */
  gboolean has_type;
  gsize pool_size;
  guint pool_frames;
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
/* Takes @frame, and sends it downstream now. Its fence is recorded. */
void gst_daqiri_transform_send(GstDaqiriTransform *self, GstDaqiriFrame *frame);
/* Takes @error, and posts it. The subclass is called no more until a stop. */
void gst_daqiri_transform_fail(GstDaqiriTransform *self, GError *error);

/* transform-batch.c. */

void gst_daqiri_transform_batch_note_arrival(GstDaqiriTransformPrivate *priv);

/* These two are for a subclass with launch_cuda() that works on a GPU. */

/* Call it after process_cuda(). Unless the work @may_wait, it is launched at once. */
void gst_daqiri_transform_batch_input(GstDaqiriTransform *self, GstDaqiriFrame *frame,
                                      gboolean may_wait);
/* Takes @frame. */
void gst_daqiri_transform_batch_output(GstDaqiriTransform *self, GstDaqiriFrame *frame);
/* Launches the work that waits, if there is any, and sends its outputs. */
void gst_daqiri_transform_launch(GstDaqiriTransform *self);
/* For the timer. */
void gst_daqiri_transform_launch_late(gpointer self);
void gst_daqiri_transform_drop_batch(GstDaqiriTransform *self);
