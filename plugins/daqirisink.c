/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirisink: sends bursts, or plain buffers as one packet each.
 *
 *   gst-launch-1.0 daqiritestsrc num-packets=100000 ! daqirisink uri=udp://127.0.0.1:4096 rate=1e9
 */
#include "elements.h"

#include "base/text.h"
#include "engines/sender.h"

struct _GstDaqiriSink {
  GstDaqiriBaseSink parent;
  DqTxSettings settings;
  DqSender *sender;
};
G_DEFINE_TYPE(GstDaqiriSink, gst_daqiri_sink, gst_daqiri_base_sink_get_type())

static gboolean start(GstDaqiriBaseSink *sink, GError **error) {
  GstDaqiriSink *self = GST_DAQIRI_SINK(sink);
  if (!dq_text_is_set(self->settings.uri))
    return dq_refuse(error, "There is nowhere to send to. Set uri=udp://HOST:PORT.");
  self->sender = dq_sender_new(&self->settings, &sink->stats.report, &sink->waker, error);
  return self->sender != NULL;
}

static void stop(GstDaqiriBaseSink *sink) {
  g_clear_pointer(&GST_DAQIRI_SINK(sink)->sender, dq_sender_free);
}

static DqStatus send_buffer(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress,
                            GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &sink->epoch, error);
  g_autoptr(DqBurst) readable = burst ? dq_burst_on_host(burst, error) : NULL;
  if (!readable)
    return DQ_FAILED;
  guint done = *progress;
  DqStatus status = dq_sender_send(GST_DAQIRI_SINK(sink)->sender, readable, &done, error);
  *progress = done;
  return status;
}

#define AT(member) klass, offsetof(GstDaqiriSink, settings.member)

static void gst_daqiri_sink_class_init(GstDaqiriSinkClass *klass) {
  GstDaqiriBaseSinkClass *sink = &klass->parent_class;
  sink->counters = dq_tx_counters;
  sink->start = start;
  sink->stop = stop;
  sink->write = send_buffer;
  G_OBJECT_CLASS(klass)->set_property = gst_daqiri_set_property;
  G_OBJECT_CLASS(klass)->get_property = gst_daqiri_get_property;
  gst_daqiri_add_string(AT(uri), "uri", NULL, "udp://HOST:PORT");
  gst_daqiri_add_double(AT(rate), "rate", 0, "Bits of payload a second (0: no pacing)");
  gst_daqiri_add_boolean(AT(gso), "gso", TRUE, "Use segmentation offload");
  gst_daqiri_add_uint(AT(ttl), "ttl", 0, "Hops that a packet may take (0: the system's default)");
  gst_daqiri_add_string(AT(multicast_iface), "multicast-iface", NULL,
                        "The interface on which to send to a group");
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Packet sink", "Sink/Network",
                                        "Sends packets in bursts, at a given rate", AUTHOR);
}

static void gst_daqiri_sink_init(GstDaqiriSink *self) {
}
