/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/rdma-buffer.h"

#include "base/clock.h"
#include "private/buffer.h"
#include "private/caps.h"

/* Those that say something of the data. */
#define CARRIED_FLAGS                                                                              \
  (~(guint32)(GST_MINI_OBJECT_FLAG_LAST - 1) & ~(guint32)GST_BUFFER_FLAG_TAG_MEMORY)

static gboolean take_memory(DqCargo *cargo, GstBuffer *buffer, gint64 *epoch, GError **error) {
  const DqFrame *frame = gst_daqiri_memory_peek_frame(buffer);
  if (frame) {
    dq_cargo_move(cargo, dq_block_ref(frame->block), dq_frame_data(frame));
    return dq_fence_wait(frame->ready, error);
  }
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, epoch, error);
  if (!burst || !dq_fence_wait(burst->ready, error))
    return FALSE;
  cargo->burst = burst->region ? dq_burst_ref(burst) : dq_burst_on_host(burst, error);
  if (!cargo->burst)
    return FALSE;
  cargo->has_packets = gst_daqiri_buffer_is_burst(buffer);
  cargo->data = cargo->burst->packets[0].data;
  cargo->region = burst->region ? burst->region : gst_daqiri_memory_peek_region(buffer);
  return TRUE;
}

gboolean gst_daqiri_cargo_from_buffer(DqCargo *cargo, GstBuffer *buffer, gint64 *epoch,
                                      GError **error) {
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  *cargo = (DqCargo){.size = gst_buffer_get_size(buffer),
                     .frame = info ? g_atomic_rc_box_acquire((gpointer)info) : NULL,
                     .pts = GST_BUFFER_PTS(buffer),
                     .dts = GST_BUFFER_DTS(buffer),
                     .duration = GST_BUFFER_DURATION(buffer),
                     .offset = GST_BUFFER_OFFSET(buffer),
                     .offset_end = GST_BUFFER_OFFSET_END(buffer),
                     .flags = GST_BUFFER_FLAGS(buffer) & CARRIED_FLAGS,
                     .discont = (info && info->discont) || GST_BUFFER_IS_DISCONT(buffer)};
  return take_memory(cargo, buffer, epoch, error);
}

static GstBuffer *new_burst(DqCargo *cargo) {
  DqBurst *burst = g_steal_pointer(&cargo->burst);
  const guint8 *data = cargo->block ? cargo->data : (const guint8 *)"";
  for (guint i = 0; i < burst->count; data += burst->packets[i++].length)
    burst->packets[i].data = data;
  if (cargo->block) {
    burst->memory = cargo->region->memory;
    burst->region = cargo->region;
    burst->ready = g_steal_pointer(&cargo->ready);
    dq_burst_set_owner(burst, (GDestroyNotify)dq_block_unref, g_steal_pointer(&cargo->block));
  }
  burst->discont = cargo->discont;
  return gst_daqiri_buffer_new_burst(burst);
}

static GstBuffer *new_frame(DqCargo *cargo) {
  const gsize offset = cargo->data - cargo->block->data;
  if (cargo->frame)
    cargo->frame->discont = cargo->discont;
  return gst_daqiri_buffer_new_frame(
      &(DqFrame){g_steal_pointer(&cargo->frame), g_steal_pointer(&cargo->block), offset,
                 cargo->size, cargo->region->memory, g_steal_pointer(&cargo->ready)});
}

GstBuffer *gst_daqiri_cargo_to_buffer(DqCargo *cargo) {
  GstBuffer *buffer = cargo->has_packets ? new_burst(cargo)
                      : cargo->size      ? new_frame(cargo)
                                         : gst_buffer_new();
  GST_BUFFER_PTS(buffer) = cargo->pts;
  GST_BUFFER_DTS(buffer) = cargo->dts;
  GST_BUFFER_DURATION(buffer) = cargo->duration;
  GST_BUFFER_OFFSET(buffer) = cargo->offset;
  GST_BUFFER_OFFSET_END(buffer) = cargo->offset_end;
  GST_BUFFER_FLAG_SET(buffer, (cargo->flags & CARRIED_FLAGS) |
                                  (cargo->discont ? GST_BUFFER_FLAG_DISCONT : 0));
  if (cargo->sensor_time) {
    static GstStaticCaps clock = GST_STATIC_CAPS("timestamp/x-ptp");
    g_autoptr(GstCaps) caps = gst_static_caps_get(&clock);
    gst_buffer_add_reference_timestamp_meta(buffer, caps, cargo->sensor_time, GST_CLOCK_TIME_NONE);
  }
  dq_cargo_clear(cargo);
  return buffer;
}

GstCaps *gst_daqiri_cargo_parse_caps(const char *text, GError **error) {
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
