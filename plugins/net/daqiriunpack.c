/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiriunpack: gives each packet of a burst a buffer of its own, without a copy.
 *
 *   gst-launch-1.0 daqirisrc location=audio.pcap ! daqiriunpack \
 *     ! application/x-rtp,media=audio,clock-rate=48000,encoding-name=L24 ! rtpL24depay ! fakesink
 */
#include "elements.h"

enum { PACKETS, BYTES, BURSTS };
static const char *const counters[] = {"packets", "bytes", "bursts", NULL};

struct _GstDaqiriUnpack {
  GstDaqiriFilter parent;
};
G_DEFINE_TYPE(GstDaqiriUnpack, gst_daqiri_unpack, gst_daqiri_filter_get_type())

/* Only downstream can say what the packets are. */
static void negotiate(GstDaqiriFilter *filter, GstBuffer *refused) {
  GstCaps *caps = gst_pad_peer_query_caps(filter->srcpad, NULL);
  if (gst_caps_is_any(caps) || gst_caps_is_empty(caps))
    gst_caps_take(&caps, gst_caps_new_empty_simple("application/octet-stream"));
  gst_daqiri_output_set_caps(&filter->output, gst_caps_fixate(caps));
}

static GstBuffer *wrap_packet(GstDaqiriFilter *filter, DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  GstBuffer *buffer = gst_buffer_new_wrapped_full(
      GST_MEMORY_FLAG_READONLY, (gpointer)packet->data, packet->length, 0, packet->length,
      dq_burst_ref(burst), (GDestroyNotify)dq_burst_unref);
  if (index == 0 && filter->follows_gap)
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  gst_daqiri_filter_stamp(filter, buffer, packet->time);
  return buffer;
}

static void push_packets(GstDaqiriFilter *filter, DqBurst *burst) {
  if (gst_daqiri_downstream_splits_lists(filter->srcpad)) {
    for (guint i = 0; i < burst->count; i++)
      gst_daqiri_output_push(&filter->output, wrap_packet(filter, burst, i));
    return;
  }
  GstBufferList *list = gst_buffer_list_new_sized(burst->count);
  for (guint i = 0; i < burst->count; i++)
    gst_buffer_list_add(list, wrap_packet(filter, burst, i));
  gst_daqiri_output_push(&filter->output, list);
}

static DqStatus process(GstDaqiriFilter *filter, DqBurst *burst, GError **error) {
  DqReport *report = &filter->stats.report;
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  if (!readable)
    return DQ_FAILED;
  if (gst_daqiri_output_needs_caps(&filter->output))
    negotiate(filter, NULL);
  dq_report_add(report, PACKETS, readable->count);
  dq_report_add(report, BYTES, readable->bytes);
  dq_report_add(report, BURSTS, 1);
  dq_report_publish(report);
  push_packets(filter, readable);
  return DQ_OK;
}

static void gst_daqiri_unpack_class_init(GstDaqiriUnpackClass *klass) {
  klass->parent_class.counters = counters;
  klass->parent_class.process = process;
  klass->parent_class.renegotiate = negotiate;
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, "ANY");
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Burst unpacker",
                                        "Filter/Network",
                                        "Gives each packet of a burst a buffer of its own", AUTHOR);
}

static void gst_daqiri_unpack_init(GstDaqiriUnpack *self) {
}
