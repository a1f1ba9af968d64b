/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The public face of a frame. */
#include "daqiri/frame.h"

#include "data/tensor.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "private/stats.h"

/* The mask's words are given out as bytes. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

struct _GstDaqiriFrame {
  GstBuffer *buffer;
  DqFrameType type;
  const DqFrameInfo *info; /* Or NULL. */
  const DqFrame *device;   /* Or NULL, and then there is @map. */
  GstMapInfo map;
};

G_DEFINE_BOXED_TYPE(GstDaqiriFrame, gst_daqiri_frame, gst_daqiri_frame_ref, gst_daqiri_frame_unref)

static GstDaqiriFrame *new_frame(GstBuffer *buffer, const DqFrameType *type, const DqFrame *device,
                                 GError **error) {
  GstDaqiriFrame self = {buffer, *type, gst_daqiri_buffer_peek_frame_info(buffer), device};
  if (device ? !dq_fence_check(device->ready, error)
             : !gst_daqiri_buffer_map(buffer, &self.map, error))
    return gst_daqiri_public_result(NULL, error);
  gst_buffer_ref(buffer);
  return g_atomic_rc_box_dup(sizeof self, &self);
}

GstDaqiriFrame *gst_daqiri_frame_from_sample(GstSample *sample, GError **error) {
  g_return_val_if_fail(GST_IS_SAMPLE(sample) && gst_sample_get_buffer(sample), NULL);
  GstBuffer *buffer = gst_sample_get_buffer(sample);
  DqFrameType type;
  /* With a size of 0, the caps would be believed. */
  const gsize size = gst_buffer_get_size(buffer);
  if (size ? gst_daqiri_caps_read(gst_sample_get_caps(sample), size, &type, error)
           : dq_refuse(error, "An empty buffer is no frame."))
    return new_frame(buffer, &type, gst_daqiri_memory_peek_frame(buffer), error);
  return gst_daqiri_public_result(NULL, error);
}

GstDaqiriFrame *gst_daqiri_frame_ref(GstDaqiriFrame *frame) {
  return g_atomic_rc_box_acquire(frame);
}

static void clear_frame(gpointer data) {
  GstDaqiriFrame *self = data;
  if (!self->device)
    gst_buffer_unmap(self->buffer, &self->map);
  gst_buffer_unref(self->buffer);
}

void gst_daqiri_frame_unref(GstDaqiriFrame *frame) {
  g_atomic_rc_box_release_full(frame, clear_frame);
}

const char *gst_daqiri_frame_get_format(GstDaqiriFrame *frame) {
  return frame->type.format;
}

gboolean gst_daqiri_frame_is_complex(GstDaqiriFrame *frame) {
  return frame->type.is_complex;
}

const guint64 *gst_daqiri_frame_get_shape(GstDaqiriFrame *frame, guint *n_axes) {
  *n_axes = frame->type.shape.axes;
  return frame->type.shape.lengths;
}

guint64 gst_daqiri_frame_get_index(GstDaqiriFrame *frame) {
  return frame->info ? frame->info->index : GST_BUFFER_OFFSET(frame->buffer);
}

gint64 gst_daqiri_frame_get_time(GstDaqiriFrame *frame) {
  return frame->info ? frame->info->time : 0;
}

guint gst_daqiri_frame_get_n_slots(GstDaqiriFrame *frame) {
  return frame->info ? frame->info->slots : 0;
}

int gst_daqiri_frame_get_n_missing(GstDaqiriFrame *frame) {
  return frame->info ? (int)frame->info->missing : -1;
}

const guint8 *gst_daqiri_frame_get_mask(GstDaqiriFrame *frame, gsize *size) {
  *size = (gst_daqiri_frame_get_n_slots(frame) + 7) / 8;
  return *size ? (const guint8 *)frame->info->mask : NULL;
}

const guint8 *gst_daqiri_frame_get_data(GstDaqiriFrame *frame, gsize *size) {
  *size = frame->map.size;
  return frame->map.data;
}

int gst_daqiri_frame_get_gpu(GstDaqiriFrame *frame) {
  return frame->device ? (int)frame->device->gpu->ordinal : -1;
}

gsize gst_daqiri_frame_get_size(GstDaqiriFrame *frame) {
  return gst_buffer_get_size(frame->buffer);
}

gconstpointer gst_daqiri_frame_get_device_address(GstDaqiriFrame *frame) {
  return frame->device ? frame->device->data : NULL;
}

gpointer gst_daqiri_frame_get_ready_event(GstDaqiriFrame *frame) {
  return frame->device ? dq_fence_event(frame->device->ready) : NULL;
}

GstDaqiriFrame *gst_daqiri_frame_to_host(GstDaqiriFrame *frame, GError **error) {
  return frame->device ? new_frame(frame->buffer, &frame->type, NULL, error)
                       : gst_daqiri_frame_ref(frame);
}

gpointer gst_daqiri_frame_to_dlpack(GstDaqiriFrame *frame, gpointer stream, GError **error) {
  DqBytes bytes = gst_daqiri_buffer_lend_frame(frame->buffer, frame->device);
  bytes.data = frame->device ? bytes.data : frame->map.data;
  bytes.owner = frame;
  bytes.ref = (gpointer(*)(gpointer))gst_daqiri_frame_ref;
  bytes.unref = (GDestroyNotify)gst_daqiri_frame_unref;
  return gst_daqiri_public_result(dq_tensor_export(&bytes, &frame->type, stream, error), error);
}
