/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* roceasrc: receives buffers by RDMA, from a roceasink, another program or an FPGA.
 *
 *   gst-launch-1.0 roceasrc uri=roce://192.0.2.1:5000 ! filesink-gds location=out.raw
 *   gst-launch-1.0 -m roceasrc uri=udp://127.0.0.1:4791 frame-size=4096 ! fakesink
 */
#include "elements.h"

#include "engines/port.h"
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
  const DqQueue *file;               /* With the object lock. */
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

static void post_ring(GstRoceaSrc *self, const DqReceiveProtocol *wire) {
  /* clang-format off */
  GstStructure *ring = gst_structure_new("daqiri-ring",
      "address", G_TYPE_STRING, dq_address_text(&wire->address).text,
      "port", G_TYPE_UINT, wire->port,
      "qp-number", G_TYPE_UINT, wire->qp_number,
      "rkey", G_TYPE_UINT, wire->rkey,
      "base-address", G_TYPE_UINT64, wire->ring.base,
      "page-stride", G_TYPE_UINT64, wire->ring.stride,
      "page-count", G_TYPE_UINT, wire->ring.count,
      "frame-size", G_TYPE_UINT64, wire->ring.frame_size, NULL);
  /* clang-format on */
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), ring));
}

static void set_file(GstRoceaSrc *self, const DqQueue *file) {
  GST_OBJECT_LOCK(self);
  self->file = file;
  GST_OBJECT_UNLOCK(self);
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  DqRdmaSettings settings = self->settings;
  DqReport *report = &source->stats.report;
  settings.link.uri = self->uri;
  if (!settle_roce_properties(GST_ELEMENT(self), &settings, report, error) ||
      !(self->receiver = dq_rdma_receiver_new(&settings, memory, report, &source->waker, error)))
    return FALSE;
  const DqReceiveProtocol *wire = dq_rdma_receiver_protocol(self->receiver);
  self->given_qp_number = settings.qp_number;
  self->given_rkey = settings.rkey;
  self->described_size = 0;
  set_file(self, wire->file);
  if (settings.wire == DQ_WIRE_FPGA && !wire->file) {
    publish(self, wire->port, wire->qp_number, wire->rkey, wire->ring.stride);
    post_ring(self, wire);
  } else {
    gst_daqiri_publish_uint(self, &self->port, "port", wire->port);
  }
  return TRUE;
}

static void stop(GstDaqiriSource *source) {
  GstRoceaSrc *self = GST_ROCEA_SRC(source);
  set_file(self, NULL);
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
  GST_OBJECT_LOCK(self);
  const guint64 bytes = self->file ? dq_queue_progress(self->file, all) : 0;
  GST_OBJECT_UNLOCK(self);
  return bytes;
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
  G_OBJECT_CLASS(gst_rocea_src_parent_class)->finalize(object);
}

#define AT(member) klass, offsetof(GstRoceaSrc, member)

static void add_properties(GObjectClass *klass) {
  add_roce_properties(AT(settings));
  gst_daqiri_add_uint(AT(settings.idle_eos_ms), "idle-eos-ms", 0,
                      "End the stream after this much silence, once data has come (0: never)");
  gst_daqiri_add_uint(AT(settings.buffer_size), "buffer-size", 64 * DQ_MIB,
                      "udp://: bytes of socket buffer to ask for (0: the system's default)");
  gst_daqiri_add_boolean(AT(settings.check_icrc), "check-icrc", TRUE,
                         "udp://: drop packets whose invariant CRC is wrong");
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
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "RoCE source", "Source/Network",
                                        "Receives buffers by RDMA, into host or GPU memory",
                                        AUTHOR);
}

static void gst_rocea_src_init(GstRoceaSrc *self) {
  gst_base_src_set_live(GST_BASE_SRC(self), TRUE);
}
