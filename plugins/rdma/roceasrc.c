/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* roceasrc: receives buffers by RDMA, from a roceasink, another program or an FPGA.
 *
 *   gst-launch-1.0 roceasrc uri=roce://192.0.2.1:5000 ! filesink-gds location=out.raw
 *   gst-launch-1.0 -m roceasrc uri=udp://127.0.0.1:4791 frame-size=4096 ! fakesink
 */
#include "elements.h"

#include "base/lock.h"
#include "engines/engine.h"
#include "hsb/hsb.h"
#include "private/rdma-buffer.h"
#include "rdma/receiver.h"
#include "rdma/roce.h"

struct _GstRoceaSrc {
  GstDaqiriSource parent;
  DqRdmaSettings settings;
  guint port;
  guint64 page_stride;

  char *uri; /* Where the property is a path. */
  DqRdmaReceiver *receiver;
  GMutex lock;                       /* It keeps @on_engine alive for other threads. */
  DqReceiveProtocol *on_engine;      /* The receiver's protocol, if that reads an engine's queue. */
  guint given_qp_number, given_rkey; /* While the properties tell those in use. */
  GstCaps *caps;          /* The sender's or the ring's. NULL: a caps filter adds them. */
  guint64 described_size; /* Of the ring's frames, by the caps. */
};
G_DEFINE_TYPE(GstRoceaSrc, gst_rocea_src, gst_daqiri_source_get_type())

static void publish(GstRoceaSrc *self, guint port, guint qp_number, guint rkey, guint64 stride) {
  GST_OBJECT_LOCK(self);
  self->page_stride = stride;
  GST_OBJECT_UNLOCK(self);
  g_object_notify(G_OBJECT(self), "page-stride");
  gst_daqiri_publish_uint(self, &self->settings.qp_number, "qp-number", qp_number);
  gst_daqiri_publish_uint(self, &self->settings.rkey, "rkey", rkey);
  gst_daqiri_publish_uint(self, &self->port, "port", port);
}

static void post_ring(GstRoceaSrc *self, const DqReceiveProtocol *protocol) {
  /* clang-format off */
  GstStructure *ring = gst_structure_new("daqiri-ring",
      "address", G_TYPE_STRING, dq_address_text(&protocol->address).text,
      "port", G_TYPE_UINT, protocol->port,
      "qp-number", G_TYPE_UINT, protocol->qp_number,
      "rkey", G_TYPE_UINT, protocol->rkey,
      "base-address", G_TYPE_UINT64, protocol->ring.base,
      "page-stride", G_TYPE_UINT64, protocol->ring.stride,
      "page-count", G_TYPE_UINT, protocol->ring.count,
      "frame-size", G_TYPE_UINT64, protocol->ring.frame_size, NULL);
  /* clang-format on */
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), ring));
}

static void set_on_engine(GstRoceaSrc *self, DqReceiveProtocol *protocol) {
  DQ_LOCK(&self->lock);
  self->on_engine = protocol;
}

static DqReceiveProtocolNew *choose_protocol(const DqRdmaSettings *settings) {
  if (settings->wire == DQ_WIRE_FPGA)
    return dq_rdma_uses_device(settings) ? dq_hsb_device_receive_new : dq_hsb_receive_new;
  return settings->wire == DQ_WIRE_FRAMED ? dq_framed_receive_new : dq_plain_receive_new;
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  DqRdmaSettings settings = self->settings;
  DqReport *report = &source->stats.report;
  settings.link.uri = self->uri;
  if (!settle_roce_properties(GST_ELEMENT(self), &settings, report, error) ||
      !(self->receiver = dq_rdma_receiver_new(&settings, choose_protocol(&settings), memory, report,
                                              &source->waker, error)))
    return FALSE;
  DqReceiveProtocol *protocol = dq_rdma_receiver_protocol(self->receiver);
  self->given_qp_number = settings.qp_number;
  self->given_rkey = settings.rkey;
  self->described_size = 0;
  set_on_engine(self, dq_rdma_uses_device(&settings) ? NULL : protocol);
  if (settings.wire == DQ_WIRE_FPGA && !dq_rdma_uses_file(&settings)) {
    publish(self, protocol->port, protocol->qp_number, protocol->rkey, protocol->ring.stride);
    post_ring(self, protocol);
  } else {
    gst_daqiri_publish_uint(self, &self->port, "port", protocol->port);
  }
  return TRUE;
}

static void stop(GstDaqiriSource *source) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  set_on_engine(self, NULL);
  gst_clear_caps(&self->caps);
  g_clear_pointer(&self->receiver, dq_rdma_receiver_free);
  publish(self, 0, self->given_qp_number, self->given_rkey, 0);
}

/* A ring's frames are only bytes, so a caps filter may say what they are. */
static void describe_ring(GstRoceaSrc *self, guint64 frame_size) {
  g_autoptr(GstCaps) caps = gst_daqiri_caps_new_bytes(frame_size, DQ_RING_UNIT);
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(GST_BASE_SRC_PAD(self), NULL);
  self->described_size = frame_size;
  gst_caps_replace(&self->caps, gst_caps_can_intersect(caps, wanted) ? caps
                                : gst_caps_is_fixed(wanted)          ? wanted
                                                                     : NULL);
}

static gboolean take_caps(GstRoceaSrc *self, const char *text, GError **error) {
  GstPad *pad = GST_BASE_SRC_PAD(self);
  self->described_size = 0;
  gst_caps_take(&self->caps, gst_daqiri_rdma_buffer_parse_caps(text, error));
  return self->caps &&
         (gst_pad_peer_query_accept_caps(pad, self->caps) || GST_PAD_IS_FLUSHING(pad) ||
          dq_refuse(error,
                    "Downstream does not take the sender's caps, %.500s. Put a converter in.",
                    text));
}

static gboolean negotiate(GstBaseSrc *base) {
  GstRoceaSrc *self = GST_ROCEA_SRC(base);
  if (self->described_size)
    describe_ring(self, self->described_size);
  return TRUE;
}

/* The sender's caps are kept, and only a ring's frames can be described anew. */
static gboolean renegotiate(GstDaqiriSource *source, GstBuffer *buffer, GError **error) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  negotiate(GST_BASE_SRC(self));
  if (self->caps)
    gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  return TRUE;
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  DqRdmaBuffer rdma_buffer;
  const DqStatus status = dq_rdma_receiver_next(self->receiver, &rdma_buffer, error);
  if (status != DQ_OK)
    return status;
  const guint64 frame_size = dq_rdma_receiver_protocol(self->receiver)->ring.frame_size;
  const gint64 arrival = rdma_buffer.arrival;
  if (frame_size && frame_size != self->described_size)
    describe_ring(self, frame_size);
  if (rdma_buffer.caps && !take_caps(self, rdma_buffer.caps, error)) {
    dq_rdma_buffer_clear(&rdma_buffer);
    return DQ_FAILED;
  }
  /* Each time, since a flush may have kept them back. */
  if (self->caps)
    gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  *buffer = gst_daqiri_rdma_buffer_to_buffer(&rdma_buffer);
  if (arrival)
    gst_daqiri_source_stamp(source, *buffer, gst_daqiri_source_running_time(source, arrival));
  return DQ_OK;
}

static gboolean check(GstElement *element, GError **error) {
  DqRdmaSettings settings = GST_ROCEA_SRC(element)->settings;
  g_autofree char *uri = dq_uri_from_text(settings.link.uri);
  settings.link.uri = uri;
  return check_roce_properties(settings, error);
}

static guint64 read_progress(GstDaqiriSource *source, gboolean all) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  DQ_LOCK(&self->lock);
  return self->on_engine ? dq_hsb_receive_progress(self->on_engine, all) : 0;
}

static void refresh(GstElement *element) {
  GstRoceaSrc *self = GST_ROCEA_SRC(element);
  DQ_LOCK(&self->lock);
  if (self->on_engine)
    dq_hsb_receive_refresh(self->on_engine);
}

/* The base class must know before it starts. */
static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstRoceaSrc *self = GST_ROCEA_SRC(element);
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    g_free(self->uri);
    self->uri = dq_uri_from_text(self->settings.link.uri);
    gst_base_src_set_live(GST_BASE_SRC(self), !self->uri || !g_str_has_prefix(self->uri, "file:"));
  }
  return GST_ELEMENT_CLASS(gst_rocea_src_parent_class)->change_state(element, change);
}

static void finalize(GObject *object) {
  g_free(GST_ROCEA_SRC(object)->uri);
  g_mutex_clear(&GST_ROCEA_SRC(object)->lock);
  G_OBJECT_CLASS(gst_rocea_src_parent_class)->finalize(object);
}

#define AT(member) klass, offsetof(GstRoceaSrc, member)

static void add_properties(GObjectClass *klass) {
  static const GEnumValue polls[] = {
      {DQ_POLL_SLEEP, "Sleep while there is nothing to do", "sleep"},
      {DQ_POLL_BUSY, "Keep a core spinning", "busy"},
      {0},
  };
  add_roce_properties(AT(settings));
  gst_daqiri_add_uint(AT(settings.idle_eos_ms), "idle-eos-ms", 0,
                      "End the stream after this much silence, once data has come (0: never)");
  gst_daqiri_add_uint(AT(settings.buffer_size), "buffer-size", 64 * DQ_MIB,
                      "udp://: bytes of socket buffer to ask for (0: the system's default)");
  gst_daqiri_set_range(klass, "buffer-size", 0, G_MAXINT >> 1);
  gst_daqiri_add_boolean(AT(settings.check_icrc), "check-icrc", TRUE,
                         "Without an RDMA device: drop packets whose invariant CRC is wrong");
  gst_daqiri_add_enum(AT(settings.link.poll), "poll", "GstDaqiriPoll", polls,
                      "Without an RDMA device: how to wait");
  gst_daqiri_add_string(AT(settings.link.eal_args), "eal-args", NULL,
                        "DPDK: arguments for its environment, which starts once a process");

  gst_daqiri_add_port(AT(port));
  g_object_class_install_property(
      AT(page_stride),
      g_param_spec_uint64("page-stride", "page-stride",
                          "wire=fpga: the bytes from page to page, from PAUSED on", 0, G_MAXUINT64,
                          0, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS));
}

static void gst_rocea_src_class_init(GstRoceaSrcClass *klass) {
  GstDaqiriSourceClass *source = &klass->parent_class;
  source->counters = dq_rdma_source_counters;
  source->start = start;
  source->stop = stop;
  source->next = next;
  source->renegotiate = renegotiate;
  source->read_progress = read_progress;
  GST_BASE_SRC_CLASS(klass)->negotiate = negotiate;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  gst_daqiri_set_check(klass, check);
  add_properties(G_OBJECT_CLASS(klass));
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, "ANY");
  gst_daqiri_source_add_silence_warning(klass);
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "RoCE source", "Source/Network",
                                        "Receives buffers by RDMA, into host or GPU memory",
                                        AUTHOR);
}

static void gst_rocea_src_init(GstRoceaSrc *self) {
  g_mutex_init(&self->lock);
  self->parent.stats.refresh = refresh;
  gst_base_src_set_live(GST_BASE_SRC(self), TRUE);
}
