/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/pipeline.h"

#include "base/lock.h"
#include "private/buffer.h"
#include "tools/run/meter.h"
#include "tools/selftest/child.h"

#define FIRST_PORT 49200
#define SMALL_POOL (32 * DQ_MIB)
#define BURST_TIMEOUT_US 200

static GstBusSyncReply take_message(GstBus *bus, GstMessage *message, gpointer data) {
  Pipeline *self = data;
  g_autoptr(GError) error = NULL;
  DQ_LOCK(&self->lock);
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR && !self->error)
    gst_message_parse_error(message, &self->error, NULL);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING)
    gst_message_parse_warning(message, &error, NULL);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_INFO)
    gst_message_parse_info(message, &error, NULL);
  if (error && !g_ptr_array_find_with_equal_func(self->notices, error->message, g_str_equal, NULL))
    g_ptr_array_add(self->notices, g_utf8_make_valid(error->message, -1));
  gst_message_unref(message);
  return GST_BUS_DROP;
}

void pipeline_init(Pipeline *self, const Link *link, const Setup *setup, Verifier *verifier) {
  static const guint streams[] = {[STEER_NOTHING] = 1,
                                  [STEER_DROP] = 3,
                                  [STEER_QUEUES] = MAX_SOURCES,
                                  [STEER_RSS] = MAX_STREAMS};
  const Steering steering = setup->steering;
  *self = (Pipeline){.link = link,
                     .setup = *setup,
                     .verifier = verifier,
                     .queues = steering == STEER_QUEUES || steering == STEER_RSS ? MAX_SOURCES : 1,
                     .streams = streams[steering],
                     .wanted_streams = steering == STEER_DROP ? 1 : streams[steering],
                     .bin = gst_object_ref_sink(gst_pipeline_new(NULL)),
                     .notices = g_ptr_array_new_with_free_func(g_free)};
  /* 198.18.0.0/15 is reserved for benchmarks. Random addresses keep other runs out of the rules. */
  g_snprintf(self->from, sizeof self->from, "198.18.%d.%d", g_random_int_range(0, 256),
             g_random_int_range(1, 255));
  g_snprintf(self->to, sizeof self->to, "198.19.%d.%d", g_random_int_range(0, 256),
             g_random_int_range(1, 255));
  g_mutex_init(&self->lock);
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(self->bin), take_message, self, NULL);
}

gboolean pipeline_check(Pipeline *self, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->error)
    g_propagate_error(error, g_error_copy(self->error));
  return !self->error;
}

/* An element that fails has posted the cause. */
static gboolean check_call(Pipeline *self, gboolean succeeded, GError **error) {
  return pipeline_check(self, error) &&
         (succeeded || dq_fail(error, DQ_ERROR_FAILED,
                               "An element stopped and gave no reason. GST_DEBUG=2 may show one."));
}

static gboolean set_state(Pipeline *self, GstElement *element, GstState state, GError **error) {
  return check_call(self, gst_element_set_state(element, state) != GST_STATE_CHANGE_FAILURE, error);
}

static GstElement *add_element(Pipeline *self, const char *factory, GError **error) {
  GstElement *element = gst_element_factory_make(factory, NULL);
  if (element)
    gst_bin_add(GST_BIN(self->bin), element);
  else
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "GStreamer does not find the element %s. Set GST_PLUGIN_PATH, as `gst-daqiri "
                "doctor` shows.",
                factory);
  return element;
}

/* On a raw link there is always a rule, so that other traffic stays with the kernel. A socket has
 * only the port that the user named, so its streams differ in their payloads. */
static char *write_flows(const Pipeline *self, guint queue) {
  const Steering steering = self->setup.steering;
  if (!self->ports.receiver)
    return steering == STEER_QUEUES ? g_strdup_printf("u32be@%d=%u", STREAM_OFFSET, queue) : NULL;
  g_autofree char *ours = g_strdup_printf("ip-src=%s,ip-dst=%s", self->from, self->to);
  if (steering == STEER_DROP)
    return g_strdup_printf("%s,udp-dst=%d,id=%d;%s,udp-dst=%d,drop", ours, FIRST_PORT, RULE_FLOW_ID,
                           ours, FIRST_PORT + 1);
  if (steering == STEER_RSS && queue == 0)
    return g_strdup_printf("%s,udp-dst=%d,queue=0-%u", ours, FIRST_PORT, self->queues - 1);
  return g_strdup_printf("%s,udp-dst=%u", ours, FIRST_PORT + queue);
}

static void take_buffer(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer data) {
  Pipeline *self = data;
  g_autoptr(GError) error = NULL;
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &(gint64){0}, &error);
  const guint queue = GPOINTER_TO_UINT(g_object_get_data(G_OBJECT(sink), "queue"));
  if (burst)
    verifier_take(self->verifier, burst, queue);
  else
    gst_element_post_message(sink, gst_message_new_error(GST_OBJECT(sink), error, NULL));
}

static gboolean add_source(Pipeline *self, guint queue, GError **error) {
  const Setup *setup = &self->setup;
  const gboolean is_roce = uri_is_roce(self->link->receive_uri);
  GstElement *source = add_element(self, is_roce ? "roceasrc" : "daqirisrc", error);
  GstElement *end = source ? add_element(self, "fakesink", error) : NULL;
  g_autofree char *flows = write_flows(self, queue);
  if (!end)
    return FALSE;
  self->sources[queue] = source;
  g_object_set(source, "uri", self->link->receive_uri, NULL);
  gst_util_set_object_arg(G_OBJECT(source), "memory",
                          dq_memory_name(MAX(setup->memory, DQ_MEMORY_HOST)));
  if (!setup->full_pool)
    g_object_set(source, "pool-size", (guint64)SMALL_POOL, NULL);
  if (!is_roce)
    g_object_set(source, "queue", queue, "flows", flows, "header-size", setup->header_size,
                 "timeout-us", BURST_TIMEOUT_US, NULL);
  if (setup->striding)
    g_object_set(source, "striding", TRUE, NULL);
  g_object_set(end, "signal-handoffs", TRUE, "async", FALSE, "enable-last-sample", FALSE, NULL);
  g_object_set_data(G_OBJECT(end), "queue", GUINT_TO_POINTER(queue));
  g_signal_connect(end, "handoff", G_CALLBACK(take_buffer), self);
  return check_call(self, gst_element_link(source, end), error);
}

static gboolean start_sources(Pipeline *self, GError **error) {
  child_report("step", "opening the ports");
  if (!ports_open(&self->ports, self->link, error))
    return FALSE;
  child_report("step", "starting the receiver");
  for (guint queue = 0; queue < self->queues; queue++)
    if (!add_source(self, queue, error))
      return FALSE;
  if (!set_state(self, self->bin, GST_STATE_PAUSED, error))
    return FALSE;
  if (self->ports.receiver && self->queues > 1)
    port_count_frames(self->ports.receiver);
  else if (self->ports.sender && self->setup.send_memory == DQ_MEMORY_DEVICE)
    port_count_frames(self->ports.sender);
  return set_state(self, self->bin, GST_STATE_PLAYING, error);
}

/* A NIC may filter by MAC address, so frames go to the receiver's own. */
static void address_sink(const Pipeline *self, GstElement *sink, guint stream) {
  const guint port = FIRST_PORT + (self->setup.steering == STEER_RSS ? 0 : stream);
  g_autofree char *source = g_strdup_printf("%s:%u", self->from, FIRST_PORT + stream);
  g_autofree char *destination = g_strdup_printf("%s:%u", self->to, port);
  g_autofree char *mac = ports_receiver_mac(&self->ports);
  g_object_set(sink, "source", source, "destination", destination, "destination-mac", mac, "ttl", 1,
               NULL);
}

static void begin_stream(GstPad *pad) {
  g_autoptr(GstCaps) caps = gst_caps_new_empty_simple("application/x-daqiri-burst");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_set_active(pad, TRUE);
  gst_pad_push_event(pad, gst_event_new_stream_start("selftest"));
  gst_pad_push_event(pad, gst_event_new_caps(caps));
  gst_pad_push_event(pad, gst_event_new_segment(&segment));
}

static gboolean start_sink(Pipeline *self, guint stream, double rate, GError **error) {
  const Link *link = self->link;
  const gboolean is_roce = uri_is_roce(link->send_uri);
  GstElement *sink = add_element(self, is_roce ? "roceasink" : "daqirisink", error);
  if (!sink)
    return FALSE;
  self->sinks[stream] = sink;
  g_object_set(sink, "uri", link->send_uri, "rate", rate, "async", FALSE, NULL);
  if (self->ports.sender)
    address_sink(self, sink, stream);
  if (is_roce)
    g_object_set(sink, "local-address", link->local_address, "connect-timeout-ms",
                 (guint)MAX((link->deadline - dq_now()) / 2 / DQ_MILLISECOND, 1), NULL);
  if (self->setup.roce_mode)
    gst_util_set_object_arg(G_OBJECT(sink), "mode", self->setup.roce_mode);
  g_autoptr(GstPad) input = gst_element_get_static_pad(sink, "sink");
  self->pads[stream] = gst_object_ref_sink(gst_pad_new("src", GST_PAD_SRC));
  gst_pad_link_full(self->pads[stream], input, GST_PAD_LINK_CHECK_NOTHING);
  if (!set_state(self, sink, GST_STATE_PLAYING, error))
    return FALSE;
  begin_stream(self->pads[stream]);
  return TRUE;
}

static void remove_sinks(Pipeline *self) {
  for (guint i = 0; i < self->streams && self->sinks[i]; i++) {
    gst_element_set_state(self->sinks[i], GST_STATE_NULL);
    gst_bin_remove(GST_BIN(self->bin), g_steal_pointer(&self->sinks[i]));
    gst_pad_set_active(self->pads[i], FALSE);
    gst_clear_object(&self->pads[i]);
  }
}

/* Each run gets new sinks. A RoCE source ends with its connection, so it is started again. */
static gboolean prepare_restart(Pipeline *self, GError **error) {
  if (!pipeline_finish(self, error))
    return FALSE;
  remove_sinks(self);
  return !uri_is_roce(self->link->send_uri) ||
         (set_state(self, self->bin, GST_STATE_NULL, error) &&
          set_state(self, self->bin, GST_STATE_PLAYING, error));
}

gboolean pipeline_start(Pipeline *self, double rate, GError **error) {
  if (!(self->sources[0] ? prepare_restart(self, error) : start_sources(self, error)))
    return FALSE;
  child_report("step", "starting the sender");
  for (guint stream = 0; stream < self->streams; stream++)
    if (!start_sink(self, stream, rate, error))
      return FALSE;
  return TRUE;
}

gboolean pipeline_send(Pipeline *self, guint stream, DqBurst *burst, GError **error) {
  const GstFlowReturn flow = gst_pad_push(self->pads[stream], gst_daqiri_buffer_new_burst(burst));
  return check_call(self, flow == GST_FLOW_OK, error);
}

gboolean pipeline_finish(Pipeline *self, GError **error) {
  child_report("step", "ending the stream");
  for (guint i = 0; i < self->streams; i++)
    if (!check_call(self, gst_pad_push_event(self->pads[i], gst_event_new_eos()), error))
      return FALSE;
  return TRUE;
}

const char *pipeline_find_notice(Pipeline *self, const char *pattern, const char *otherwise) {
  DQ_LOCK(&self->lock);
  for (guint i = self->notices->len; i-- > 0;)
    if (g_regex_match_simple(pattern, self->notices->pdata[i], 0, 0))
      return self->notices->pdata[i];
  return otherwise;
}

guint64 element_counter(GstElement *element, const char *name) {
  g_autoptr(GstStructure) stats = read_stats(element);
  return counter_of(stats, name);
}

const char *element_label(GstElement *element, const char *name) {
  g_autoptr(GstStructure) stats = read_stats(element);
  const char *label = gst_structure_get_string(stats, name);
  return g_intern_string(label ? label : "");
}

static gboolean add_stat(GQuark field, const GValue *value, gpointer object) {
  if (G_VALUE_HOLDS_STRING(value))
    set_text_member(object, g_quark_to_string(field), g_value_get_string(value));
  else
    json_object_set_int_member(object, g_quark_to_string(field), (gint64)g_value_get_uint64(value));
  return TRUE;
}

static void report_stats(const char *key, GstElement *element) {
  if (!element)
    return;
  g_autoptr(GstStructure) stats = read_stats(element);
  g_autoptr(JsonObject) object = json_object_new();
  gst_structure_foreach(stats, add_stat, object);
  child_report_node(key, json_node_init_object(json_node_alloc(), object));
}

void pipeline_clear(Pipeline *self) {
  g_autoptr(JsonArray) messages = json_array_new();
  report_stats("source", self->sources[0]);
  report_stats("sink", self->sinks[0]);
  child_report("step", "closing the ports");
  gst_element_set_state(self->bin, GST_STATE_NULL);
  remove_sinks(self);
  gst_object_unref(self->bin);
  ports_close(&self->ports);
  for (guint i = 0; i < self->notices->len; i++)
    json_array_add_string_element(messages, self->notices->pdata[i]);
  child_report_node("messages", json_node_init_array(json_node_alloc(), messages));
  g_ptr_array_unref(self->notices);
  g_clear_error(&self->error);
  g_mutex_clear(&self->lock);
}
