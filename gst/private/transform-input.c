/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Giving frames to a subclass of GstDaqiriTransform, on the CPU or on a GPU. */
#include "private/transform.h"

#include "private/buffer.h"
#include "private/log.h"
#include "private/stream-context.h"

#define CLASS(self) GST_DAQIRI_TRANSFORM_GET_CLASS(self)

/* A subclass that fails during a flush has only been interrupted. */
void gst_daqiri_transform_fail(GstDaqiriTransform *self, GError *error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  GST_OBJECT_LOCK(self);
  const gboolean is_flushing = priv->is_flushing;
  GST_OBJECT_UNLOCK(self);
  if (!error)
    error = g_error_new(GST_LIBRARY_ERROR, GST_LIBRARY_ERROR_FAILED,
                        "%s has failed, and does not say why.", G_OBJECT_TYPE_NAME(self));
  priv->has_failed = TRUE;
  priv->output.flow = is_flushing ? GST_FLOW_FLUSHING : GST_FLOW_ERROR;
  if (is_flushing)
    g_error_free(error);
  else
    gst_daqiri_post_error(self, error);
}

static void enter_gpu(DqGpu *gpu) {
  if (gpu)
    gpu->ops->enter(gpu);
}

static void leave_gpu(DqGpu *gpu) {
  if (gpu)
    gpu->ops->leave(gpu);
}

static gboolean refuse_cuda(const GError *reason, GError **error) {
  return dq_refuse(error, "backend=cuda cannot be used: %s. Mend that, or set backend=cpu.",
                   reason->message);
}

static gboolean must_use_cuda(GstDaqiriTransform *self) {
  return gst_daqiri_transform_get_private(self)->backend == DQ_BACKEND_CUDA ||
         !CLASS(self)->process_cpu;
}

static gboolean start_subclass(GstDaqiriTransform *self, GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  priv->is_started = !CLASS(self)->start || CLASS(self)->start(self, error);
  return priv->is_started;
}

void gst_daqiri_transform_start_subclass(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  GError *error = NULL;
  g_autoptr(GError) reason = NULL;
  priv->has_failed = FALSE;
  if (must_use_cuda(self) && !dq_gpu_get(priv->ordinal, &reason))
    refuse_cuda(reason, &error);
  if (error || !start_subclass(self, &error))
    gst_daqiri_transform_fail(self, error);
}

void gst_daqiri_transform_stop_subclass(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  if (priv->stream)
    dq_stream_finish(priv->stream, NULL);
  gst_daqiri_transform_drop_batch(self);
  enter_gpu(priv->gpu);
  if (priv->is_started && CLASS(self)->stop)
    CLASS(self)->stop(self);
  leave_gpu(priv->gpu);
  for (guint i = 0; i < G_N_ELEMENTS(priv->was_read); i++)
    g_clear_pointer(&priv->was_read[i], dq_fence_unref);
  g_clear_pointer(&priv->context, gst_context_unref);
  priv->is_started = priv->has_chosen = FALSE;
  priv->gpu = NULL;
  priv->stream = NULL;
}

static gboolean drain_subclass(GstDaqiriTransform *self, GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  enter_gpu(priv->gpu);
  const gboolean is_done = !CLASS(self)->drain || CLASS(self)->drain(self, error);
  leave_gpu(priv->gpu);
  gst_daqiri_transform_launch(self);
  dq_report_publish(&priv->stats.report);
  return is_done;
}

void gst_daqiri_transform_drain(GstDaqiriTransform *self) {
  GError *error = NULL;
  if (!gst_daqiri_transform_get_private(self)->has_failed && !drain_subclass(self, &error))
    gst_daqiri_transform_fail(self, error);
}

/* With backend=auto, the work is done where the frames lie. */
static gboolean choose_gpu(GstDaqiriTransform *self, DqGpu *input_gpu, DqGpu **gpu,
                           GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  g_autoptr(GError) reason = NULL;
  *gpu = NULL;
  if (priv->backend == DQ_BACKEND_CPU || !CLASS(self)->process_cuda ||
      (!input_gpu && !must_use_cuda(self)))
    return TRUE;
  if (!CLASS(self)->check_cuda || CLASS(self)->check_cuda(self, &reason))
    *gpu = input_gpu ? input_gpu : dq_gpu_get(priv->ordinal, &reason);
  if (*gpu)
    return TRUE;
  if (!reason)
    g_set_error_literal(&reason, DQ_ERROR, DQ_ERROR_FAILED, "the element gives no reason");
  if (must_use_cuda(self))
    return refuse_cuda(reason, error);
  dq_report_notice(&priv->stats.report, DQ_NOTICE_WARNING,
                   "The frames are processed on the CPU, because %s.", reason->message);
  return TRUE;
}

/* A preview must not hold up the other elements, so it shares no stream with them. */
static gboolean open_stream(GstDaqiriTransform *self, DqGpu *gpu, GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  priv->context = priv->leaky_queue ? gst_daqiri_stream_context_new(gpu->ordinal, error)
                                    : gst_daqiri_stream_context_find(GST_ELEMENT(self), gpu, error);
  priv->stream = gst_daqiri_stream_context_peek(priv->context, gpu);
  priv->gpu = priv->stream ? gpu : NULL;
  return priv->stream != NULL;
}

static gboolean follow_input(GstDaqiriTransform *self, DqGpu *input_gpu, GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  DqGpu *gpu;
  if (priv->has_chosen && input_gpu == priv->input_gpu)
    return TRUE;
  if (!choose_gpu(self, input_gpu, &gpu, error))
    return FALSE;
  GST_DAQIRI_INFO(self, "the frames are in %s memory, so they are processed on %s",
                  input_gpu ? "device" : "host", gpu ? gpu->name : "the CPU");
  if (priv->has_chosen && gpu != priv->gpu) {
    if (!drain_subclass(self, error))
      return FALSE;
    gst_daqiri_transform_stop_subclass(self);
    priv->pool_size = 0;
    if (!start_subclass(self, error))
      return FALSE;
  }
  priv->has_chosen = TRUE;
  priv->input_gpu = input_gpu;
  dq_report_label(&priv->stats.report, "backend", gpu ? "cuda" : "cpu");
  return !gpu || gpu == priv->gpu || open_stream(self, gpu, error);
}

/* A stock element's buffers are numbered as they come, since their offsets may count samples. Where
 * the index skips, as in a shard, the samples do not follow on, so that is marked as a break. */
static GstDaqiriFrame *read_frame(GstDaqiriTransformPrivate *priv, GstBuffer *buffer,
                                  gboolean follows_gap, GError **error) {
  GstDaqiriFrame *frame = gst_daqiri_frame_read(&priv->reader, buffer, error);
  if (!frame)
    return NULL;
  const gboolean is_plain = !gst_daqiri_buffer_peek_frame_info(buffer);
  const guint64 index = is_plain ? priv->count : frame->core.info->index;
  follows_gap |= priv->count++ && index - priv->last_index > 1;
  priv->last_index = index;
  if (!is_plain && !follows_gap)
    return frame;
  DqFrameInfo *info = dq_frame_info_copy(frame->core.info);
  info->discont |= follows_gap;
  info->index = index;
  info->time = gst_daqiri_buffer_get_time(buffer, &priv->epoch);
  g_atomic_rc_box_release(frame->core.info);
  frame->core.info = info;
  return frame;
}

static DqFence **find_read_fence(GstDaqiriTransformPrivate *priv) {
  return &priv->was_read[priv->count % G_N_ELEMENTS(priv->was_read)];
}

/* The fence of a frame that @was_uploaded is needed at once, so its work never waits. */
static gboolean process_on_gpu(GstDaqiriTransform *self, GstDaqiriFrame *frame,
                               gboolean was_uploaded, GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  dq_stream_wait_event(priv->stream, frame->core.ready);
  enter_gpu(priv->gpu);
  const gboolean is_done = CLASS(self)->process_cuda(self, frame, error);
  leave_gpu(priv->gpu);
  DqFence **was_read = find_read_fence(priv);
  dq_fence_unref(*was_read);
  if (CLASS(self)->launch_cuda) {
    gst_daqiri_transform_batch_input(self, frame, is_done && !was_uploaded && !priv->leaky_queue);
    *was_read = dq_fence_ref(priv->launched);
    return is_done;
  }
  *was_read = dq_stream_record_event(priv->stream);
  dq_stream_release_after(priv->stream, *was_read, (GDestroyNotify)gst_daqiri_frame_unref,
                          gst_daqiri_frame_ref(frame));
  return is_done && dq_stream_check(priv->stream, error);
}

static gboolean process(GstDaqiriTransform *self, GstBuffer *buffer, gboolean follows_gap,
                        GError **error) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  g_autoptr(GstDaqiriFrame) input = read_frame(priv, buffer, follows_gap, error);
  if (!input || !follow_input(self, input->core.gpu, error))
    return FALSE;
  /* No pool limits the uploaded frames, so they must not run far ahead of the kernels. */
  if (input->core.gpu != priv->gpu && !dq_fence_wait(*find_read_fence(priv), error))
    return FALSE;
  g_autoptr(GstDaqiriFrame) frame =
      input->core.gpu == priv->gpu
          ? gst_daqiri_frame_ref(input)
          : gst_daqiri_frame_copy_to(input, gst_daqiri_transform_get_gpu(self), error);
  if (!frame)
    return FALSE;
  frame->is_writable = FALSE;
  return priv->gpu ? process_on_gpu(self, frame, frame != input, error)
                   : CLASS(self)->process_cpu(self, frame, error);
}

/* The frames before the one that failed still leave. */
static void end_with_failure(GstDaqiriTransform *self, GError *error) {
  gst_daqiri_transform_launch(self);
  gst_daqiri_transform_fail(self, error);
}

void gst_daqiri_transform_process(GstBuffer *buffer, gboolean follows_gap, gpointer self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  GError *error = NULL;
  if (priv->has_failed || gst_buffer_get_size(buffer) == 0)
    return;
  gst_daqiri_transform_batch_note_arrival(priv);
  if (G_UNLIKELY(g_atomic_int_get(&priv->changes.has_pending))) {
    gst_daqiri_transform_launch(self);
    gst_daqiri_changes_apply(&priv->changes);
  }
  if (process(self, buffer, follows_gap, &error))
    dq_report_add(&priv->stats.report, GST_DAQIRI_TRANSFORM_FRAMES, 1);
  else
    end_with_failure(self, error);
  dq_report_publish(&priv->stats.report);
  priv->idle_since = dq_now();
}

int gst_daqiri_transform_get_gpu(GstDaqiriTransform *self) {
  const DqGpu *gpu = gst_daqiri_transform_get_private(self)->gpu;
  return gpu ? (int)gpu->ordinal : -1;
}

gpointer gst_daqiri_transform_get_stream(GstDaqiriTransform *self) {
  DqStream *stream = gst_daqiri_transform_get_private(self)->stream;
  return stream ? dq_stream_queue(stream) : NULL;
}

void gst_daqiri_transform_count(GstDaqiriTransform *self, guint index, guint64 amount) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  g_return_if_fail(index < DQ_MAX_COUNTERS - GST_DAQIRI_TRANSFORM_COUNTERS &&
                   priv->counters[GST_DAQIRI_TRANSFORM_COUNTERS + index]);
  dq_report_add(&priv->stats.report, GST_DAQIRI_TRANSFORM_COUNTERS + index, amount);
}
