/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirisrc: one receive queue, or a capture file, as bursts.
 *
 *   gst-launch-1.0 daqirisrc uri=udp://127.0.0.1:4096 num-packets=1000 ! fakesink
 *   gst-launch-1.0 daqirisrc location=capture.pcap flows=udp-dst=7502 ! fakesink
 */
#include "elements.h"

#include "base/lock.h"
#include "base/text.h"
#include "engines/engine.h"
#include "engines/port.h"
#include "net/link.h"
#include "net/uri.h"

struct _GstDaqiriSrc {
  GstDaqiriSource parent;
  DqRxSettings settings;
  char *location;
  GstDaqiriConfig config;
  guint port;

  DqReservation *reservation;
  GRecMutex lock; /* Keeps @queue alive for other threads. */
  DqQueue *queue;
};
G_DEFINE_TYPE_WITH_CODE(GstDaqiriSrc, gst_daqiri_src, gst_daqiri_source_get_type(),
                        G_IMPLEMENT_INTERFACE(GST_TYPE_URI_HANDLER, init_uri_handler))

static char *choose_uri(GstDaqiriSrc *self, GError **error) {
  gboolean has_uri = dq_text_is_set(self->settings.link.uri);
  if (has_uri && dq_text_is_set(self->location))
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "uri=%s and location=%s are both set. Keep one.", self->settings.link.uri,
                self->location);
  else if (has_uri)
    return dq_uri_from_text(self->settings.link.uri);
  else if (dq_text_is_set(self->location))
    return gst_filename_to_uri(self->location, error);
  else
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "There is nothing to read. Set uri=udp://HOST:PORT, or location to a capture.");
  return NULL;
}

static gboolean check(GstElement *element, GError **error) {
  DqRxSettings settings = GST_DAQIRI_SRC(element)->settings;
  g_autofree char *uri = settings.link.uri = choose_uri(GST_DAQIRI_SRC(element), error);
  return uri && dq_rx_check(&settings, error);
}

static void set_queue(GstDaqiriSrc *self, DqQueue *queue) {
  g_rec_mutex_lock(&self->lock);
  DqQueue *old = self->queue;
  self->queue = queue;
  g_rec_mutex_unlock(&self->lock);
  g_clear_pointer(&old, dq_queue_close);
  gst_daqiri_publish_uint(self, &self->port, "port", queue ? dq_queue_local_port(queue) : 0);
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(source);
  g_autofree char *uri = choose_uri(self, error);
  DqRxSettings settings = self->settings;
  if (!uri)
    return FALSE;
  settings.link.uri = uri;
  settings.cpu_core = source->core;
  settings.memory_was_given = source->memory.kind != DQ_MEMORY_AUTO;
  if (settings.header_size && memory.gpu && !settings.memory_was_given) {
    GST_DAQIRI_INFO(self, "using device memory instead, because header-size is set");
    memory.kind = DQ_MEMORY_DEVICE;
  }
  set_queue(self, dq_queue_open(&settings, memory, &source->stats.report, &source->waker, error));
  if (self->queue)
    report_unused_properties(GST_ELEMENT(self), uri, &source->stats.report);
  return self->queue != NULL;
}

static void stop(GstDaqiriSource *source) {
  set_queue(GST_DAQIRI_SRC(source), NULL);
}

static void refresh(GstElement *element) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(element);
  DQ_LOCK_RECURSIVE(&self->lock);
  if (self->queue)
    dq_queue_refresh(self->queue);
}

/* A rule that is refused only gets a warning, so that the stream goes on. Returns @done. */
static gboolean warn_if_refused(GstDaqiriSrc *self, gboolean done, GError *error) {
  if (!done)
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING, "%s",
                     error ? error->message
                           : "Rules can only be changed from PAUSED on. Before that, set flows.");
  g_clear_error(&error);
  return done;
}

static int add_flow(GstDaqiriSrc *self, const char *rule) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&self->lock);
  GError *error = NULL;
  guint id = 0;
  gboolean done = self->queue && dq_queue_add_flow(self->queue, rule, &id, &error);
  return warn_if_refused(self, done, error) ? (int)id : -1;
}

static gboolean remove_flow(GstDaqiriSrc *self, int id) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&self->lock);
  GError *error = NULL;
  gboolean done = self->queue && dq_queue_remove_flow(self->queue, id, &error);
  return warn_if_refused(self, done, error);
}

static gboolean set_drop_all(GstDaqiriSrc *self, gboolean drop) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&self->lock);
  GError *error = NULL;
  gboolean done = self->queue && dq_queue_set_drop_all(self->queue, drop, &error);
  return warn_if_refused(self, done, error);
}

static gboolean drop_all(GstDaqiriSrc *self) {
  return set_drop_all(self, TRUE);
}

static gboolean allow_all(GstDaqiriSrc *self) {
  return set_drop_all(self, FALSE);
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(source);
  DqBurst *burst;
  DqStatus status = dq_queue_next(self->queue, &burst, error);
  if (status == DQ_OK) {
    gint64 time = gst_daqiri_source_running_time(source, burst->packets[0].time);
    *buffer = gst_daqiri_buffer_new_burst(burst);
    gst_daqiri_source_stamp(source, *buffer, time);
  }
  return status;
}

static guint64 read_progress(GstDaqiriSource *source, gboolean all) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(source);
  DQ_LOCK_RECURSIVE(&self->lock);
  return self->queue ? dq_queue_progress(self->queue, all) : 0;
}

static gboolean handle_query(GstBaseSrc *base, GstQuery *query) {
  /* GStreamer makes a stream's id from this URI, and the queues of one port need different ids. */
  if (GST_QUERY_TYPE(query) == GST_QUERY_URI && GST_DAQIRI_SRC(base)->settings.link.queue != 0)
    return FALSE;
  if (GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM &&
      gst_structure_has_name(gst_query_get_structure(query), GST_DAQIRI_CAN_WAIT_QUERY)) {
    g_autofree char *uri = NULL;
    g_object_get(base, "uri", &uri, NULL);
    return uri && gst_uri_is_valid(uri) && gst_uri_has_protocol(uri, "tcp");
  }
  if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY || !gst_base_src_is_live(base))
    return GST_BASE_SRC_CLASS(gst_daqiri_src_parent_class)->query(base, query);
  /* A burst has the time of its first packet, and leaves at the latest one timeout after that. */
  GST_OBJECT_LOCK(base);
  const GstClockTime latency = GST_DAQIRI_SRC(base)->settings.timeout_us * GST_USECOND;
  GST_OBJECT_UNLOCK(base);
  gst_query_set_latency(query, TRUE, latency, GST_CLOCK_TIME_NONE);
  return TRUE;
}

static gboolean update_queue(GstElement *element, GError **error) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(element);
  dq_receiver_update(dq_queue_receiver(self->queue), &self->settings);
  return TRUE;
}

static gboolean apply_timeout(GstElement *element, GError **error) {
  if (gst_base_src_is_live(GST_BASE_SRC(element)))
    gst_daqiri_downstream_announce_latency(GST_BASE_SRC_PAD(element));
  return update_queue(element, error);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstDaqiriSrc *self = GST_DAQIRI_SRC(element);
  const DqLinkSettings *link = &self->settings.link;
  if (!gst_daqiri_config_follow(element, change))
    return GST_STATE_CHANGE_FAILURE;
  if (change == GST_STATE_CHANGE_NULL_TO_READY || change == GST_STATE_CHANGE_READY_TO_PAUSED ||
      change == GST_STATE_CHANGE_READY_TO_NULL)
    g_clear_pointer(&self->reservation, dq_reservation_free);
  if (change == GST_STATE_CHANGE_NULL_TO_READY || change == GST_STATE_CHANGE_READY_TO_PAUSED)
    self->reservation = dq_reservation_new(&self->settings);
  /* GstBaseSrc must know whether the source is live before it starts. */
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    const DqEngine *engine = link->uri ? dq_engine_find(link->uri, NULL) : NULL;
    gst_base_src_set_live(GST_BASE_SRC(element), engine && engine->live);
  }
  return GST_ELEMENT_CLASS(gst_daqiri_src_parent_class)->change_state(element, change);
}

static void finalize(GObject *object) {
  g_rec_mutex_clear(&GST_DAQIRI_SRC(object)->lock);
  G_OBJECT_CLASS(gst_daqiri_src_parent_class)->finalize(object);
}

#define AT(member) klass, offsetof(GstDaqiriSrc, member)

static void add_properties(GObjectClass *klass) {
  add_link_properties(AT(settings.link));
  gst_daqiri_add_config(AT(config), DQ_PART_SOURCE);
  gst_daqiri_add_string(AT(location), "location", NULL, "A pcap or pcapng file, in place of uri");
  gst_daqiri_add_string(AT(settings.flows), "flows", NULL,
                        "Keep only packets that match a rule, as in "
                        "udp-dst=4096-4099,ip-src=192.0.2.7;udp-dst=5000");
  gst_daqiri_add_uint(AT(settings.burst_size), "burst-size", 1024, "The most packets in a buffer");
  gst_daqiri_add_uint(AT(settings.timeout_us), "timeout-us", 1000,
                      "A part burst leaves this long after its first packet");
  gst_daqiri_add_uint64(AT(settings.num_packets), "num-packets", 0,
                        "End the stream after so many packets (0: never)");
  gst_daqiri_add_uint(
      AT(settings.idle_eos_ms), "idle-eos-ms", 0,
      "End a live stream after this much silence, once a packet has come (0: never)");
  gst_daqiri_source_add_silence_warning(klass);
  add_pool_size_property(AT(settings.pool_size));
  gst_daqiri_add_double(AT(settings.speed), "speed", 0,
                        "Replay a capture at this multiple of its recorded speed (0: at once)");
  gst_daqiri_add_uint(AT(settings.buffer_size), "buffer-size", 64 * DQ_MIB,
                      "Bytes of socket buffer to ask for (0: the system's default)");
  gst_daqiri_add_boolean(AT(settings.gro), "gro", TRUE, "Let the kernel merge datagrams");
  gst_daqiri_add_boolean(AT(settings.verify_checksums), "verify-checksums", TRUE,
                         "Drop packets whose UDP checksum shows damage, as a socket does");
  gst_daqiri_add_uint(AT(settings.segment_size), "segment-size", 0,
                      "Split longer UDP payloads into datagrams of this size, where GSO or GRO "
                      "merged them before they were captured (0: never)");
  gst_daqiri_add_uint(
      AT(settings.record_size), "record-size", 0,
      "TCP: the bytes of a packet (0: whatever has come). RoCE: the most (0: 65536)");
  gst_daqiri_add_boolean(AT(settings.isolate), "isolate", TRUE,
                         "Leave out packets that match no rule; otherwise they are flow 65535");
  gst_daqiri_add_uint(AT(settings.header_size), "header-size", 0,
                      "Keep so many bytes, from the Ethernet header on, in host memory, and put "
                      "the rest on the GPU (0: no split)");
  gst_daqiri_add_boolean(AT(settings.striding), "striding", FALSE,
                         "Verbs: have the NIC pack many packets into each receive buffer");
  gst_daqiri_add_string(AT(settings.multicast_source), "multicast-source", NULL,
                        "Join the group for these senders only, separated by commas");
  gst_daqiri_add_string(
      AT(settings.multicast_groups), "multicast-groups", NULL,
      "With uri=udp://0.0.0.0:PORT or on a raw link, join these groups, separated by commas");
  gst_daqiri_add_port(AT(port));
}

static void set_ranges(gpointer klass) {
  gst_daqiri_set_range(klass, "burst-size", 1, DQ_MAX_BURST);
  gst_daqiri_set_range(klass, "speed", 0, 1e9);
  gst_daqiri_set_range(klass, "buffer-size", 0, G_MAXINT >> 1);
  gst_daqiri_set_range(klass, "segment-size", 0, G_MAXUINT16);
  gst_daqiri_set_range(klass, "record-size", 0, DQ_ALLOCATOR_BLOCK);
}

static void add_signals(GType type) {
  const GSignalFlags flags = G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION;
  g_signal_new_class_handler("add-flow", type, flags, G_CALLBACK(add_flow), NULL, NULL, NULL,
                             G_TYPE_INT, 1, G_TYPE_STRING);
  g_signal_new_class_handler("remove-flow", type, flags, G_CALLBACK(remove_flow), NULL, NULL, NULL,
                             G_TYPE_BOOLEAN, 1, G_TYPE_INT);
  g_signal_new_class_handler("drop-all", type, flags, G_CALLBACK(drop_all), NULL, NULL, NULL,
                             G_TYPE_BOOLEAN, 0);
  g_signal_new_class_handler("allow-all", type, flags, G_CALLBACK(allow_all), NULL, NULL, NULL,
                             G_TYPE_BOOLEAN, 0);
}

static void gst_daqiri_src_class_init(GstDaqiriSrcClass *klass) {
  GstDaqiriSourceClass *source = &klass->parent_class;
  source->counters = dq_rx_counters;
  source->start = start;
  source->stop = stop;
  source->next = next;
  source->read_progress = read_progress;
  gst_daqiri_set_check(klass, check);
  GST_BASE_SRC_CLASS(klass)->query = handle_query;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  add_properties(G_OBJECT_CLASS(klass));
  set_ranges(klass);
  gst_daqiri_allow_changes(klass, "timeout-us", apply_timeout);
  gst_daqiri_allow_changes(klass, "speed", update_queue);
  add_signals(G_TYPE_FROM_CLASS(klass));
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Packet source", "Source/Network",
                                        "Receives packets in bursts, or replays a capture", AUTHOR);
}

static void gst_daqiri_src_init(GstDaqiriSrc *self) {
  g_rec_mutex_init(&self->lock);
  self->parent.stats.refresh = refresh;
}
