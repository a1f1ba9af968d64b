/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* roceasink: sends buffers by RDMA, or lets a kernel post requests itself.
 *
 *   gst-launch-1.0 filesrc location=in.raw blocksize=1048576 ! roceasink uri=roce://192.0.2.1:5000
 *   gst-launch-1.0 fakesrc sizetype=fixed ! roceasink uri=udp://127.0.0.1:4791 frame-size=4096
 */
#include "elements.h"

#include "hsb/hsb.h"
#include "private/allocator.h"
#include "private/poster.h"
#include "private/rdma-buffer.h"
#include "rdma/roce.h"
#include "rdma/sender.h"

#include <poll.h>

struct _GstRoceaSink {
  GstDaqiriBaseSink parent;
  DqRdmaSettings settings;
  guint port;
  GstDaqiriRdmaPoster *poster;

  DqRdmaSender *sender;    /* Unless mode=post. */
  GstAllocator *allocator; /* With the object lock. */
  char *caps;              /* A GRefString. */
  gboolean has_played;     /* With the object lock, like @early. */
  GError *early;
};
G_DEFINE_TYPE(GstRoceaSink, gst_rocea_sink, gst_daqiri_base_sink_get_type())

static void end_posting(gpointer data, GError *error) {
  GstRoceaSink *self = data;
  if (error) {
    gst_daqiri_post_error(self, error);
    return;
  }
  gst_daqiri_stats_post(&self->parent.stats);
  gst_element_post_message(data, gst_message_new_eos(data));
}

static void set_allocator(GstRoceaSink *self, GstAllocator *allocator) {
  GST_OBJECT_LOCK(self);
  gst_clear_object(&self->allocator);
  self->allocator = allocator;
  GST_OBJECT_UNLOCK(self);
}

/* gst-launch-1.0 would wait for ever after an error that came before its main loop ran. */
static void report_failure(gpointer data, GError *error) {
  GstRoceaSink *self = data;
  GST_OBJECT_LOCK(self);
  if (!self->has_played)
    self->early = g_steal_pointer(&error);
  GST_OBJECT_UNLOCK(self);
  if (error)
    gst_daqiri_post_error(self, error);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstRoceaSink *self = GST_ROCEA_SINK(element);
  if (change == GST_STATE_CHANGE_PAUSED_TO_PLAYING) {
    GST_OBJECT_LOCK(self);
    GError *error = g_steal_pointer(&self->early);
    self->has_played = TRUE;
    GST_OBJECT_UNLOCK(self);
    if (error)
      gst_daqiri_post_error(self, error);
  }
  return GST_ELEMENT_CLASS(gst_rocea_sink_parent_class)->change_state(element, change);
}

static gboolean start(GstDaqiriBaseSink *sink, GError **error) {
  GstRoceaSink *self = GST_ROCEA_SINK(sink);
  DqRdmaSettings settings = self->settings;
  DqReport *report = &sink->stats.report;
  guint port;
  if (!settle_roce_properties(GST_ELEMENT(self), &settings, report, error))
    return FALSE;
  if (settings.mode == DQ_MODE_POST) {
    if (!dq_poster_attach(gst_daqiri_poster_core(self->poster), &settings, report, end_posting,
                          self, &port, error))
      return FALSE;
  } else {
    DqSendProtocolNew *new_protocol = settings.wire == DQ_WIRE_FRAMED  ? dq_framed_send_new
                                      : settings.wire == DQ_WIRE_PLAIN ? dq_plain_send_new
                                                                       : dq_hsb_send_new;
    self->sender = dq_rdma_sender_new(&settings, new_protocol, report, report_failure, self, error);
    if (!self->sender)
      return FALSE;
    port = dq_rdma_sender_port(self->sender);
    set_allocator(self, gst_daqiri_allocator_new(settings.pool_size));
  }
  gst_daqiri_publish_uint(self, &self->port, "port", port);
  return TRUE;
}

static void stop(GstDaqiriBaseSink *sink) {
  GstRoceaSink *self = GST_ROCEA_SINK(sink);
  dq_poster_detach(gst_daqiri_poster_core(self->poster));
  g_clear_pointer(&self->sender, dq_rdma_sender_free);
  g_clear_error(&self->early);
  self->has_played = FALSE;
  g_clear_pointer(&self->caps, g_ref_string_release);
  set_allocator(self, NULL);
  gst_daqiri_publish_uint(self, &self->port, "port", 0);
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  GstRoceaSink *self = GST_ROCEA_SINK(base);
  g_autofree char *text = gst_caps_to_string(caps);
  g_clear_pointer(&self->caps, g_ref_string_release);
  self->caps = g_ref_string_new(text);
  return TRUE;
}

static gboolean propose_allocation(GstBaseSink *base, GstQuery *query) {
  GstRoceaSink *self = GST_ROCEA_SINK(base);
  GST_OBJECT_LOCK(self);
  if (self->allocator)
    gst_query_add_allocation_param(query, self->allocator, NULL);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

/* Without @rdma_buffer it ends the stream. */
static DqStatus hand_over(GstRoceaSink *self, DqRdmaBuffer *rdma_buffer, GError **error) {
  DqStatus status;
  while ((status = rdma_buffer ? dq_rdma_sender_put(self->sender, rdma_buffer, error)
                               : dq_rdma_sender_finish(self->sender, error)) == DQ_AGAIN)
    if (dq_waker_wait(&self->parent.waker, dq_rdma_sender_fd(self->sender), POLLIN, DQ_NEVER) ==
        DQ_INTERRUPTED)
      return DQ_INTERRUPTED;
  return status;
}

static DqStatus send_buffer(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress,
                            GError **error) {
  GstRoceaSink *self = GST_ROCEA_SINK(sink);
  DqStatus status = DQ_FAILED;
  DqRdmaBuffer rdma_buffer;
  if (!self->sender) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "mode=post takes no buffers. Leave the pad unlinked, or set mode=write.");
    return DQ_FAILED;
  }
  if (gst_daqiri_rdma_buffer_from_buffer(&rdma_buffer, buffer, &sink->epoch, error)) {
    rdma_buffer.caps = self->caps ? g_ref_string_acquire(self->caps) : NULL;
    status = hand_over(self, &rdma_buffer, error);
  }
  dq_rdma_buffer_clear(&rdma_buffer);
  return status;
}

static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  GstRoceaSink *self = GST_ROCEA_SINK(sink);
  return self->sender ? hand_over(self, NULL, error) : DQ_OK;
}

static void finalize(GObject *object) {
  g_object_unref(GST_ROCEA_SINK(object)->poster);
  G_OBJECT_CLASS(gst_rocea_sink_parent_class)->finalize(object);
}

static gboolean check(GstElement *element, GError **error) {
  return check_roce_properties(GST_ROCEA_SINK(element)->settings, error);
}

#define AT(member) klass, offsetof(GstRoceaSink, member)

static void add_properties(GObjectClass *klass) {
  static const GEnumValue modes[] = {
      {DQ_MODE_WRITE, "Write into the receiver's memory", "write"},
      {DQ_MODE_SEND, "Send messages", "send"},
      {DQ_MODE_READ, "Let the receiver read", "read"},
      {DQ_MODE_POST, "Take no buffers, and serve the poster", "post"},
      {0},
  };
  add_roce_properties(AT(settings));
  gst_daqiri_add_enum(AT(settings.mode), "mode", "GstRoceaMode", modes, "How the bytes move");
  gst_daqiri_add_double(AT(settings.rate), "rate", 0, "Bits of payload a second (0: no pacing)");
  gst_daqiri_set_range(klass, "rate", 0, 1e15);
  gst_daqiri_add_boolean(AT(settings.gso), "gso", TRUE, "udp://: use segmentation offload");
  gst_daqiri_add_port(AT(port));
  g_object_class_install_property(
      AT(poster),
      g_param_spec_object("poster", "poster", "mode=post: for kernels and host code to post with",
                          GST_TYPE_DAQIRI_RDMA_POSTER, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS));
}

static void gst_rocea_sink_class_init(GstRoceaSinkClass *klass) {
  GstDaqiriBaseSinkClass *sink = &klass->parent_class;
  sink->counters = dq_rdma_sink_counters;
  sink->start = start;
  sink->stop = stop;
  sink->write = send_buffer;
  sink->finish = finish;
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  GST_BASE_SINK_CLASS(klass)->propose_allocation = propose_allocation;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  gst_daqiri_set_check(klass, check);
  add_properties(G_OBJECT_CLASS(klass));
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "RoCE sink", "Sink/Network",
                                        "Sends buffers by RDMA, from host or GPU memory", AUTHOR);
}

static void gst_rocea_sink_init(GstRoceaSink *self) {
  self->poster = g_object_new(GST_TYPE_DAQIRI_RDMA_POSTER, NULL);
}
