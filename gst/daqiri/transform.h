/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base class for elements that process frames, on the CPU or on a GPU.
 *
 * A subclass gets each input as a GstDaqiriFrame, and pushes any number of frames for it. The base
 * does the rest: it moves the input to where the work is done, orders the work on the GPU, keeps
 * the pool for the output, negotiates, and has the properties `backend`, `gpu`, `stats` and
 * `stats-interval-ms`. docs/reference/processing.md has a whole example.
 *
 * The output's caps follow from the frames that are pushed, and not from the input's caps, since
 * those of audio do not tell a frame's length. So a subclass implements none of GstBaseTransform's
 * functions for caps, sizes and buffers. */
#pragma once

#include "frame-writing.h"

#include <gst/base/gstbasetransform.h>

G_BEGIN_DECLS

#define GST_TYPE_DAQIRI_TRANSFORM (gst_daqiri_transform_get_type())
G_DECLARE_DERIVABLE_TYPE(GstDaqiriTransform, gst_daqiri_transform, GST, DAQIRI_TRANSFORM,
                         GstBaseTransform)

#define GST_DAQIRI_TRANSFORM_MOST_FRAMES 16

/* Every function is optional, but a subclass needs process_cpu, process_cuda or both. They are
 * called one at a time. One that returns FALSE sets @error, which becomes an error on the bus. */
struct _GstDaqiriTransformClass {
  GstBaseTransformClass parent_class;

  /* The names of up to 16 counters for `stats`, ending in NULL. The base counts `frames` and
   * `skipped` itself. */
  const char *const *counters;

  /* Refuses settings that would be wrong on any machine. `gst-daqiri check` calls it too, so it
   * opens nothing. */
  gboolean (*check)(GstDaqiriTransform *self, GError **error);

  /* A flush stops the subclass and starts it again, and so does a move of the work between the CPU
   * and a GPU. Before stop(), all work on the stream has ended. */
  gboolean (*start)(GstDaqiriTransform *self, GError **error);
  void (*stop)(GstDaqiriTransform *self);

  /* Gets a frame in host memory, which is borrowed. */
  gboolean (*process_cpu)(GstDaqiriTransform *self, GstDaqiriFrame *input, GError **error);

  /* Gets a frame in device memory, and queues work on gst_daqiri_transform_get_stream(). The GPU's
   * primary context is current. That stream already waits for @input, and the base keeps @input
   * until the work has ended. */
  gboolean (*process_cuda)(GstDaqiriTransform *self, GstDaqiriFrame *input, GError **error);

  /* Says whether process_cuda() can run, as where it needs a library. If not, `backend=auto` warns
   * and uses the CPU. The text of @error is a lower-case clause. */
  gboolean (*check_cuda)(GstDaqiriTransform *self, GError **error);

  /* Pushes what the subclass still holds. It is called at the end of the stream, and before the
   * work moves. */
  gboolean (*drain)(GstDaqiriTransform *self, GError **error);

  /* With this, one launch can take several frames. process_cuda() then only notes its work, and
   * pushes the output at once. This function queues all the work that is noted, and only then do
   * the outputs leave. It is called as soon as the GPU is free, and at the latest after
   * GST_DAQIRI_TRANSFORM_MOST_FRAMES inputs or outputs. It may be called from within a push. */
  gboolean (*launch_cuda)(GstDaqiriTransform *self, GError **error);

  /* Puts a changed property into effect, between two frames. If it fails it must have changed
   * nothing: the property then gets its old value back, and @error becomes a warning. From the next
   * output on, a header value with the element's name counts the changes. */
  gboolean (*apply_change)(GstDaqiriTransform *self, GError **error);

  /* Does the slow part of such a change beforehand, such as reading a file. Unlike all the others,
   * it is called on the application's thread, while frames are processed. */
  gboolean (*prepare_change)(GstDaqiriTransform *self, GParamSpec *spec, const GValue *value,
                             GError **error);

  gpointer reserved[GST_PADDING_LARGE - 3];
};

/* Installs a property whose value is the member at @offset of the instance: a gboolean, int, guint,
 * guint64, double, enum or string. It takes @spec, and the class then needs no set_property() or
 * get_property().
 *
 * A value that is out of range is an error when the element starts, where GObject would go on with
 * the default. With GST_PARAM_MUTABLE_PLAYING, the member changes between two frames, and otherwise
 * only while the element is stopped. So the subclass reads it without a lock. */
void gst_daqiri_transform_class_install_property(GstDaqiriTransformClass *klass, gsize offset,
                                                 GParamSpec *spec);

/* Adds the property `leaky`, for an element that only shows a preview. In a live stream it then
 * works on a thread of its own, and skips frames while that is busy. The frame after a skipped one
 * is marked as a break. */
void gst_daqiri_transform_class_allow_leaking(GstDaqiriTransformClass *klass);

/* The calls below are for process_cpu(), process_cuda() and drain(). */

/* The CUDA device that the element works on, or -1 for the CPU. */
int gst_daqiri_transform_get_gpu(GstDaqiriTransform *self);

/* Its CUstream or cudaStream_t, or NULL on the CPU. */
gpointer gst_daqiri_transform_get_stream(GstDaqiriTransform *self);

/* As gst_daqiri_frame_new_like(), where the element works, from its pool. @like may be NULL. It
 * waits while downstream holds all of the pool, and fails at a flush. Return FALSE then, as for any
 * failure: the base tells the two apart. */
GstDaqiriFrame *gst_daqiri_transform_new_frame(GstDaqiriTransform *self, GstDaqiriFrame *like,
                                               const char *format, gboolean is_complex,
                                               const guint64 *shape, guint n_axes, GError **error);

/* Takes @frame, and sends it downstream as frames, audio, grey video or tensors. A writable frame
 * on the element's GPU is ready once the work now queued on its stream has ended. The base gives
 * downstream's answer to upstream. */
void gst_daqiri_transform_push(GstDaqiriTransform *self, GstDaqiriFrame *frame);

/* The same for any @buffer, which it takes, with fixed @caps of the subclass's own. The subclass
 * then needs a source pad template for those, and follows downstream's changes of mind itself. */
void gst_daqiri_transform_push_buffer(GstDaqiriTransform *self, GstBuffer *buffer, GstCaps *caps);

/* Adds @amount to the counter whose name is at @index in the class's list. */
void gst_daqiri_transform_count(GstDaqiriTransform *self, guint index, guint64 amount);

/* Reports how much later than its PTS an output leaves because the element waits for more input. */
void gst_daqiri_transform_set_latency(GstDaqiriTransform *self, GstClockTime latency);

/* The elements of a pipeline share one CUDA stream through a GstContext of this type, so that none
 * waits for another's events. The first that needs it makes it. An application that wants the
 * stream for its own work makes the context, and sets it on the pipeline. */
#define GST_DAQIRI_STREAM_CONTEXT_TYPE "gst.daqiri.stream"

/* A context with a new stream on that CUDA device, or NULL with @error set. */
GstContext *gst_daqiri_stream_context_new(guint gpu, GError **error);

/* Its CUstream or cudaStream_t, which lasts as long as the context. */
gpointer gst_daqiri_stream_context_get_stream(GstContext *context);

G_END_DECLS
