/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The public face of DqBurst. */
#include "daqiri/burst.h"

#include "base/clock.h"
#include "private/buffer.h"
#include "private/stats.h"

struct _GstDaqiriBurst {
  DqBurst core;
};

G_DEFINE_BOXED_TYPE(GstDaqiriBurst, gst_daqiri_burst, gst_daqiri_burst_ref, gst_daqiri_burst_unref)

GstDaqiriBurst *gst_daqiri_burst_from_buffer(GstBuffer *buffer, GError **error) {
  g_return_val_if_fail(GST_IS_BUFFER(buffer), NULL);
  gint64 epoch = 0;
  DqBurst *burst = gst_daqiri_buffer_get_burst(buffer, &epoch, error);
  if (burst && !dq_fence_check(burst->ready, error))
    g_clear_pointer(&burst, dq_burst_unref);
  return gst_daqiri_public_result(burst, error);
}

GstDaqiriBurst *gst_daqiri_burst_ref(GstDaqiriBurst *burst) {
  return (GstDaqiriBurst *)dq_burst_ref(&burst->core);
}

void gst_daqiri_burst_unref(GstDaqiriBurst *burst) {
  dq_burst_unref(&burst->core);
}

guint gst_daqiri_burst_get_n_packets(GstDaqiriBurst *burst) {
  return burst->core.count;
}

int gst_daqiri_burst_get_gpu(GstDaqiriBurst *burst) {
  const DqMemory *memory = &burst->core.memory;
  return memory->kind == DQ_MEMORY_DEVICE ? (int)memory->gpu->ordinal : -1;
}

static const guint8 *find_payload(GstDaqiriBurst *burst, guint packet, gboolean on_gpu,
                                  gsize *size) {
  *size = 0;
  g_return_val_if_fail(packet < burst->core.count, NULL);
  if (on_gpu != (gst_daqiri_burst_get_gpu(burst) >= 0))
    return NULL;
  *size = burst->core.packets[packet].length;
  return burst->core.packets[packet].data;
}

const guint8 *gst_daqiri_burst_get_payload(GstDaqiriBurst *burst, guint packet, gsize *size) {
  return find_payload(burst, packet, FALSE, size);
}

gconstpointer gst_daqiri_burst_get_device_address(GstDaqiriBurst *burst, guint packet,
                                                  gsize *size) {
  return find_payload(burst, packet, TRUE, size);
}

const guint8 *gst_daqiri_burst_get_headers(GstDaqiriBurst *burst, guint packet, gsize *size) {
  const DqBurst *core = &burst->core;
  const guint8 *payload = find_payload(burst, packet, FALSE, size);
  if (packet < core->count && core->heads)
    payload = core->heads[packet];
  *size = payload ? dq_burst_kept(core, &core->packets[packet]) : 0;
  return *size ? payload - *size : NULL;
}

guint gst_daqiri_burst_get_flow(GstDaqiriBurst *burst, guint packet) {
  g_return_val_if_fail(packet < burst->core.count, 0);
  return burst->core.packets[packet].flow;
}

gint64 gst_daqiri_burst_get_time(GstDaqiriBurst *burst, guint packet) {
  g_return_val_if_fail(packet < burst->core.count, 0);
  return burst->core.packets[packet].time;
}

gpointer gst_daqiri_burst_get_ready_event(GstDaqiriBurst *burst) {
  return dq_fence_event(burst->core.ready);
}

GstDaqiriBurst *gst_daqiri_burst_to_host(GstDaqiriBurst *burst, GError **error) {
  return gst_daqiri_public_result(dq_burst_on_host(&burst->core, error), error);
}

static gboolean add_packets(DqBurst *burst, const guint8 *data, gsize size, const guint32 *lengths,
                            guint count, gsize stride, GError **error) {
  const gint64 now = dq_wall_time();
  gsize at = 0;
  if (count == 0 || count > DQ_MAX_BURST)
    return dq_refuse(error, "A burst cannot have %u packets. Give it from 1 to %d.", count,
                     DQ_MAX_BURST);
  for (guint i = 0; i < count; i++) {
    if (at > size || lengths[i] > size - at)
      return dq_refuse(error, "Packet %u of %u bytes ends after the %zu bytes that are given.", i,
                       lengths[i], size);
    if (stride && lengths[i] > stride)
      return dq_refuse(error, "Packet %u has %u bytes, which is more than the stride of %zu.", i,
                       lengths[i], stride);
    dq_burst_add(burst, (DqPacket){data + at, now, lengths[i], DQ_PLAIN_IPV4_HEADERS});
    at += stride ? MIN(stride, size + 1) : lengths[i];
  }
  return TRUE;
}

GstBuffer *gst_daqiri_wrap_packets(gconstpointer data, gsize size, const guint32 *lengths,
                                   guint n_packets, gsize stride, int gpu, GDestroyNotify release,
                                   gpointer user_data, GError **error) {
  g_autoptr(DqBurst) burst = dq_burst_new(MIN(n_packets, DQ_MAX_BURST));
  dq_burst_set_owner(burst, release, user_data);
  if (gpu >= 0)
    burst->memory = (DqMemory){DQ_MEMORY_DEVICE, -1, dq_gpu_get(gpu, error)};
  if ((gpu >= 0 && !burst->memory.gpu) ||
      !add_packets(burst, size ? data : "", size, lengths, n_packets, stride, error))
    return gst_daqiri_public_result(NULL, error);
  return gst_daqiri_buffer_new_burst(g_steal_pointer(&burst));
}

GstBuffer *gst_daqiri_wrap_bytes(GBytes *bytes, const guint32 *lengths, guint n_packets,
                                 GError **error) {
  gsize size;
  gconstpointer data = g_bytes_get_data(bytes, &size);
  return gst_daqiri_wrap_packets(data, size, lengths, n_packets, 0, -1,
                                 (GDestroyNotify)g_bytes_unref, g_bytes_ref(bytes), error);
}
