/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/rdma-buffer.h"

#include "base/clock.h"
#include "private/buffer.h"
#include "private/caps.h"

/* Those that say something of the data. */
#define CARRIED_FLAGS                                                                              \
  (~(guint32)(GST_MINI_OBJECT_FLAG_LAST - 1) & ~(guint32)GST_BUFFER_FLAG_TAG_MEMORY)

static gboolean take_memory(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer, gint64 *epoch,
                            GError **error) {
  const DqFrame *frame = gst_daqiri_memory_peek_frame(buffer);
  if (frame && dq_frame_block(frame)) {
    dq_rdma_buffer_move(rdma_buffer, dq_block_ref(dq_frame_block(frame)), frame->data);
    return dq_fence_wait(frame->ready, error);
  }
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, epoch, error);
  if (!burst || !dq_fence_wait(burst->ready, error))
    return FALSE;
  rdma_buffer->burst = burst->region ? dq_burst_ref(burst) : dq_burst_on_host(burst, error);
  if (!rdma_buffer->burst)
    return FALSE;
  rdma_buffer->has_packets = gst_daqiri_buffer_is_burst(buffer);
  rdma_buffer->data = rdma_buffer->burst->packets[0].data;
  rdma_buffer->region = burst->region ? burst->region : gst_daqiri_memory_peek_region(buffer);
  return TRUE;
}

gboolean gst_daqiri_rdma_buffer_from_buffer(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer,
                                            gint64 *epoch, GError **error) {
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  *rdma_buffer =
      (DqRdmaBuffer){.size = gst_buffer_get_size(buffer),
                     .frame = info ? g_atomic_rc_box_acquire((gpointer)info) : NULL,
                     .pts = GST_BUFFER_PTS(buffer),
                     .dts = GST_BUFFER_DTS(buffer),
                     .duration = GST_BUFFER_DURATION(buffer),
                     .offset = GST_BUFFER_OFFSET(buffer),
                     .offset_end = GST_BUFFER_OFFSET_END(buffer),
                     .flags = GST_BUFFER_FLAGS(buffer) & CARRIED_FLAGS,
                     .discont = (info && info->discont) || GST_BUFFER_IS_DISCONT(buffer)};
  return take_memory(rdma_buffer, buffer, epoch, error);
}

static GstBuffer *new_burst(DqRdmaBuffer *rdma_buffer) {
  DqBurst *burst = g_steal_pointer(&rdma_buffer->burst);
  const guint8 *data = rdma_buffer->block ? rdma_buffer->data : (const guint8 *)"";
  for (guint i = 0; i < burst->count; data += burst->packets[i++].length)
    burst->packets[i].data = data;
  if (rdma_buffer->block) {
    burst->memory = rdma_buffer->region->memory;
    burst->region = rdma_buffer->region;
    burst->ready = g_steal_pointer(&rdma_buffer->ready);
    dq_burst_set_owner(burst, (GDestroyNotify)dq_block_unref, g_steal_pointer(&rdma_buffer->block));
  }
  burst->discont = rdma_buffer->discont;
  return gst_daqiri_buffer_new_burst(burst);
}

static GstBuffer *new_frame(DqRdmaBuffer *rdma_buffer) {

  if (rdma_buffer->frame)
    rdma_buffer->frame->discont = rdma_buffer->discont;
  DqFrame frame = {.info = g_steal_pointer(&rdma_buffer->frame),
                   .size = rdma_buffer->size,
                   .ready = g_steal_pointer(&rdma_buffer->ready)};
  dq_frame_set_block(&frame, g_steal_pointer(&rdma_buffer->block), (guint8 *)rdma_buffer->data);
  return gst_daqiri_buffer_new_frame(&frame);
}

GstBuffer *gst_daqiri_rdma_buffer_to_buffer(DqRdmaBuffer *rdma_buffer) {
  GstBuffer *buffer = rdma_buffer->has_packets ? new_burst(rdma_buffer)
                      : rdma_buffer->size      ? new_frame(rdma_buffer)
                                               : gst_buffer_new();
  GST_BUFFER_PTS(buffer) = rdma_buffer->pts;
  GST_BUFFER_DTS(buffer) = rdma_buffer->dts;
  GST_BUFFER_DURATION(buffer) = rdma_buffer->duration;
  GST_BUFFER_OFFSET(buffer) = rdma_buffer->offset;
  GST_BUFFER_OFFSET_END(buffer) = rdma_buffer->offset_end;
  GST_BUFFER_FLAG_SET(buffer, (rdma_buffer->flags & CARRIED_FLAGS) |
                                  (rdma_buffer->discont ? GST_BUFFER_FLAG_DISCONT : 0));
  if (rdma_buffer->sensor_time) {
    static GstStaticCaps clock = GST_STATIC_CAPS("timestamp/x-ptp");
    g_autoptr(GstCaps) caps = gst_static_caps_get(&clock);
    gst_buffer_add_reference_timestamp_meta(buffer, caps, rdma_buffer->sensor_time,
                                            GST_CLOCK_TIME_NONE);
  }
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
