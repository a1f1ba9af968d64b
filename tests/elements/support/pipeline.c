/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "elements/support/pipeline.h"

#include "base/clock.h"
#include "sensor/pattern.h"

#include <netinet/in.h>
#include <unistd.h>

GstElement *pipeline_new(const char *format, ...) {
  g_autoptr(GError) error = NULL;
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  GstElement *pipeline = gst_parse_launch_full(text, NULL, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  g_assert_no_error(error);
  return gst_object_ref_sink(pipeline);
}

void pipeline_free(GstElement *pipeline) {
  pipeline_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

gboolean pipeline_ends_within(GstElement *pipeline, GstClockTime timeout) {
  g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), timeout,
                                                             GST_MESSAGE_ERROR | GST_MESSAGE_EOS);
  g_autoptr(GError) error = NULL;
  if (message && GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    gst_message_parse_error(message, &error, NULL);
  g_assert_no_error(error);
  return message != NULL;
}

void pipeline_set_state(GstElement *pipeline, GstState state) {
  if (gst_element_set_state(pipeline, state) != GST_STATE_CHANGE_FAILURE)
    return;
  pipeline_ends_within(pipeline, 0);
  g_error("The change of state failed, and no element said why.");
}

void pipeline_wait_for_eos(GstElement *pipeline) {
  g_assert_true(pipeline_ends_within(pipeline, 120 * GST_SECOND));
}

guint pipeline_count_warnings(GstElement *pipeline, const char *text) {
  guint count = 0;
  GstMessage *message;
  while ((message = gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_WARNING))) {
    g_autoptr(GError) warning = NULL;
    gst_message_parse_warning(message, &warning, NULL);
    count += strstr(warning->message, text) != NULL;
    gst_message_unref(message);
  }
  return count;
}

GstElement *pipeline_element(GstElement *pipeline, const char *name) {
  GstElement *element = gst_bin_get_by_name(GST_BIN(pipeline), name);
  g_assert_nonnull(element);
  gst_object_unref(element);
  return element;
}

guint pipeline_port(GstElement *pipeline, const char *name) {
  guint port = 0;
  g_object_get(pipeline_element(pipeline, name), "port", &port, NULL);
  g_assert_cmpuint(port, >, 0);
  return port;
}

guint64 pipeline_counter(GstElement *pipeline, const char *name, const char *counter) {
  g_autoptr(GstStructure) stats = NULL;
  guint64 value = 0;
  g_object_get(pipeline_element(pipeline, name), "stats", &stats, NULL);
  g_assert_true(gst_structure_get_uint64(stats, counter, &value));
  return value;
}

const char *pipeline_label(GstElement *pipeline, const char *name, const char *label) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(pipeline_element(pipeline, name), "stats", &stats, NULL);
  return g_intern_string(gst_structure_get_string(stats, label));
}

void pipeline_print_stats(GstElement *pipeline, const char *name, const char *factory) {
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(pipeline_element(pipeline, name), "stats", &stats, NULL);
  g_autofree char *text = gst_structure_to_string(stats);
  g_print("element \"%s0\" (element): %s\n", factory, text);
}

GstBuffer *pipeline_pull(GstElement *pipeline, GstClockTime timeout) {
  g_autoptr(GstSample) sample = NULL;
  g_signal_emit_by_name(pipeline_element(pipeline, "sink"), "try-pull-sample", timeout, &sample);
  return sample ? gst_buffer_ref(gst_sample_get_buffer(sample)) : NULL;
}

void send_pattern(guint port, guint32 first, guint count, guint size) {
  const struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  g_autofree guint8 *packet = g_malloc(DQ_PATTERN_HEADER + size);
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  for (guint i = 0; i < count; i++) {
    dq_pattern_write(packet, first + i, size);
    gssize sent =
        sendto(fd, packet, DQ_PATTERN_HEADER + size, 0, (const struct sockaddr *)&to, sizeof to);
    g_assert_cmpint(sent, ==, DQ_PATTERN_HEADER + size);
  }
  close(fd);
}

int run_tests(void) {
  const int result = g_test_run();
  gst_deinit();
  return result;
}

guint64 test_setting(const char *name, guint64 otherwise) {
  g_autofree char *variable = g_strconcat("DAQIRI_TEST_", name, NULL);
  g_autoptr(GError) error = NULL;
  const char *text = g_getenv(variable);
  if (text)
    g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, &otherwise, &error);
  g_assert_no_error(error);
  return otherwise;
}

guint count_entries(const char *path) {
  g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
  guint count = 0;
  while (g_dir_read_name(folder))
    count++;
  return count;
}

void pipeline_assert_stops_quickly(GstElement *pipeline) {
  gint64 begin = dq_now();
  pipeline_set_state(pipeline, GST_STATE_NULL);
  g_assert_cmpint(dq_now() - begin, <, DQ_SECOND);
  pipeline_free(pipeline);
}
