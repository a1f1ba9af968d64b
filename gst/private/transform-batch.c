/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* While the GPU is busy, a launch would only wait in its queue. So the frames that come meanwhile
 * are gathered, and one launch and one event serve them all. So are the frames of a flood, in which
 * a launch for each would keep the host so busy that the GPU never is. */
#include "private/transform.h"

#include "base/clock.h"

#define CLASS(self) GST_DAQIRI_TRANSFORM_GET_CLASS(self)
/* Upstream's pool has twice as much. */
#define MOST_BYTES (128 * DQ_MIB)
#define LONGEST_WAIT (500 * DQ_MICROSECOND)
/* A flood is so many frames in a row, each of which comes this soon after the last was dealt with.
 */
#define FLOOD 16
#define LONGEST_PAUSE (5 * DQ_MICROSECOND)

static void begin_batch(GstDaqiriTransformPrivate *priv) {
  if (priv->batch_inputs)
    return;
  const GDestroyNotify unref = (GDestroyNotify)gst_daqiri_frame_unref;
  priv->batch_inputs = g_ptr_array_new_full(2 * GST_DAQIRI_TRANSFORM_MOST_FRAMES, unref);
  priv->batch_outputs = g_ptr_array_new_full(GST_DAQIRI_TRANSFORM_MOST_FRAMES, unref);
  priv->batch_bytes = 0;
}

void gst_daqiri_transform_batch_note_arrival(GstDaqiriTransformPrivate *priv) {
  priv->streak =
      dq_now() - priv->idle_since < LONGEST_PAUSE ? MIN(priv->streak + 1, FLOOD) : priv->streak / 2;
}

void gst_daqiri_transform_batch_input(GstDaqiriTransform *self, GstDaqiriFrame *frame,
                                      gboolean may_wait) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  begin_batch(priv);
  g_ptr_array_add(priv->batch_inputs, gst_daqiri_frame_ref(frame));
  priv->batch_bytes += frame->core.size;
  if (!may_wait || priv->batch_inputs->len == GST_DAQIRI_TRANSFORM_MOST_FRAMES ||
      priv->batch_bytes >= MOST_BYTES ||
      (priv->streak < FLOOD && dq_fence_has_passed(priv->launched)))
    gst_daqiri_transform_launch(self);
  else if (priv->batch_inputs->len == 1)
    gst_daqiri_timer_set_after(&priv->timer, LONGEST_WAIT);
}

/* Half of the pool stays free for the outputs that are on their way. */
void gst_daqiri_transform_batch_output(GstDaqiriTransform *self, GstDaqiriFrame *frame) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  begin_batch(priv);
  g_ptr_array_add(priv->batch_outputs, frame);
  if (priv->batch_outputs->len >= MIN(priv->pool_frames / 2, GST_DAQIRI_TRANSFORM_MOST_FRAMES))
    gst_daqiri_transform_launch(self);
}

void gst_daqiri_transform_launch(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  GError *error = NULL;
  if (!priv->batch_inputs)
    return;
  GPtrArray *kept = g_steal_pointer(&priv->batch_inputs);
  g_autoptr(GPtrArray) outputs = g_steal_pointer(&priv->batch_outputs);
  priv->gpu->ops->enter(priv->gpu);
  const gboolean is_queued = CLASS(self)->launch_cuda(self, &error);
  dq_fence_unref(priv->launched);
  priv->launched = dq_stream_record_event(priv->stream);
  priv->gpu->ops->leave(priv->gpu);
  for (guint i = 0; i < outputs->len; i++) {
    GstDaqiriFrame *frame = outputs->pdata[i];
    g_ptr_array_add(kept, gst_daqiri_frame_ref(frame));
    if (!frame->is_writable || frame->core.gpu != priv->gpu)
      continue;
    dq_fence_unref(frame->core.ready);
    frame->core.ready = dq_fence_ref(priv->launched);
    frame->has_unfenced_writes = FALSE;
  }
  dq_stream_release_after(priv->stream, priv->launched, (GDestroyNotify)g_ptr_array_unref, kept);
  if (!is_queued || !dq_stream_check(priv->stream, &error)) {
    gst_daqiri_transform_fail(self, error);
    return;
  }
  for (guint i = 0; i < outputs->len; i++)
    gst_daqiri_transform_send(self, gst_daqiri_frame_ref(outputs->pdata[i]));
}

void gst_daqiri_transform_launch_late(gpointer self) {
  GST_PAD_STREAM_LOCK(GST_BASE_TRANSFORM_SINK_PAD(self));
  gst_daqiri_transform_launch(self);
  GST_PAD_STREAM_UNLOCK(GST_BASE_TRANSFORM_SINK_PAD(self));
}

void gst_daqiri_transform_drop_batch(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  g_clear_pointer(&priv->batch_inputs, g_ptr_array_unref);
  g_clear_pointer(&priv->batch_outputs, g_ptr_array_unref);
  g_clear_pointer(&priv->launched, dq_fence_unref);
}
