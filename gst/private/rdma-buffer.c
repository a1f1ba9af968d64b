/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/rdma-buffer.h"

#include "base/clock.h"
#include "private/buffer-frame.h"
#include "private/buffer.h"
#include "private/caps.h"

/* Those that say something of the data. */
#define CARRIED_FLAGS                                                                              \
  (~(guint32)(GST_MINI_OBJECT_FLAG_LAST - 1) & ~(guint32)GST_BUFFER_FLAG_TAG_MEMORY)

static gboolean read_burst(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer, gint64 *epoch,
                           GError **error) {
  DqBurst *burst = gst_daqiri_buffer_get_burst(buffer, epoch, error);
  if (!burst)
    return FALSE;
  dq_rdma_buffer_set_burst(rdma_buffer, burst);
  if (!burst->region)
    rdma_buffer->frame.region = gst_daqiri_memory_peek_region(buffer);
  return dq_fence_wait(burst->ready, error);
}

/* The caps cross as text, so the reader is given none, and the frame gets no type. */
static gboolean read_frame(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer, GError **error) {
  DqFrame *frame = &rdma_buffer->frame;
  if (!gst_daqiri_frame_reader_read(&(GstDaqiriFrameReader){0}, buffer, 0, frame, error))
    return FALSE;
  frame->data = frame->size ? frame->data : (guint8 *)"";
  rdma_buffer->discont |= frame->info && frame->info->discont;
  return dq_fence_wait(frame->ready, error);
}

gboolean gst_daqiri_rdma_buffer_from_buffer(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer,
                                            gint64 *epoch, GError **error) {
  *rdma_buffer = (DqRdmaBuffer){.pts = GST_BUFFER_PTS(buffer),
                                .dts = GST_BUFFER_DTS(buffer),
                                .duration = GST_BUFFER_DURATION(buffer),
                                .offset = GST_BUFFER_OFFSET(buffer),
                                .offset_end = GST_BUFFER_OFFSET_END(buffer),
                                .flags = GST_BUFFER_FLAGS(buffer) & CARRIED_FLAGS,
                                .discont = GST_BUFFER_IS_DISCONT(buffer)};
  return gst_daqiri_buffer_is_burst(buffer) ? read_burst(rdma_buffer, buffer, epoch, error)
                                            : read_frame(rdma_buffer, buffer, error);
}

static GstBuffer *new_burst(DqRdmaBuffer *rdma_buffer) {
  DqBurst *burst = g_steal_pointer(&rdma_buffer->burst);
  DqFrame *frame = &rdma_buffer->frame;
  const guint8 *data = frame->owner ? frame->data : (const guint8 *)"";
  for (guint i = 0; i < burst->count; data += burst->packets[i++].length)
    burst->packets[i].data = data;
  if (frame->owner)
    dq_burst_set_block(burst, dq_frame_block(frame));
  burst->ready = g_steal_pointer(&frame->ready);
  burst->discont = rdma_buffer->discont;
  return gst_daqiri_buffer_new_burst(burst);
}

static GstBuffer *new_frame(DqRdmaBuffer *rdma_buffer) {
  DqFrameInfo *info = rdma_buffer->frame.info;
  if (info)
    info->discont = rdma_buffer->discont;
  if (rdma_buffer->frame.size)
    return gst_daqiri_buffer_new_frame(&rdma_buffer->frame);
  /* An empty buffer is no frame, so only the sensor's time is kept of its info. */
  GstBuffer *buffer = gst_buffer_new();
  if (info && info->sensor_time != DQ_NO_SENSOR_TIME)
    gst_daqiri_buffer_add_unix_time(buffer, info->sensor_time);
  return buffer;
}

GstBuffer *gst_daqiri_rdma_buffer_to_buffer(DqRdmaBuffer *rdma_buffer) {
  const DqFrameInfo *info = rdma_buffer->frame.info;
  const gint64 sensor_time = info ? info->sensor_time : DQ_NO_SENSOR_TIME;
  GstBuffer *buffer = rdma_buffer->burst ? new_burst(rdma_buffer) : new_frame(rdma_buffer);
  /* Of the protocols without a PTS, only the Sensor Bridge's has a time, and its clock is PTP's. */
  if (rdma_buffer->arrival && sensor_time != DQ_NO_SENSOR_TIME) {
    g_autoptr(GstCaps) clock = gst_caps_new_empty_simple("timestamp/x-ptp");
    gst_buffer_add_reference_timestamp_meta(buffer, clock, sensor_time, GST_CLOCK_TIME_NONE);
  }
  GST_BUFFER_PTS(buffer) = rdma_buffer->pts;
  GST_BUFFER_DTS(buffer) = rdma_buffer->dts;
  GST_BUFFER_DURATION(buffer) = rdma_buffer->duration;
  GST_BUFFER_OFFSET(buffer) = rdma_buffer->offset;
  GST_BUFFER_OFFSET_END(buffer) = rdma_buffer->offset_end;
  GST_BUFFER_FLAG_SET(buffer, (rdma_buffer->flags & CARRIED_FLAGS) |
                                  (rdma_buffer->discont ? GST_BUFFER_FLAG_DISCONT : 0));
  dq_rdma_buffer_clear(rdma_buffer);
  return buffer;
}

GstCaps *gst_daqiri_rdma_buffer_parse_caps(const char *text, GError **error) {
  GstCaps *caps = gst_daqiri_caps_parse(text);
  if (caps)
    return caps;
  g_autofree char *shown = g_strescape(text, NULL);
  g_set_error(
      error, DQ_ERROR, DQ_ERROR_READ,
      "The sender's caps cannot be read, or are not fixed: %.200s. Simplify them there, with "
      "capssetter.",
      shown);
  return NULL;
}
