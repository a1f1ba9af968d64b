/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A synchronous bus handler may wait for another thread that reads counters or changes rules. */
#include "elements/support/pipeline.h"

#define LISTEN "daqirisrc name=source uri=udp://127.0.0.1:0 "

typedef struct {
  const char *text; /* Of the notice. */
  GstElement *pipeline;
  GAsyncQueue *done;
  guint notices;
} Handler;

static gpointer use_source(gpointer data) {
  Handler *handler = data;
  int id = -1;
  pipeline_counter(handler->pipeline, "source", "packets");
  g_signal_emit_by_name(pipeline_element(handler->pipeline, "source"), "add-flow", "udp-src=7",
                        &id);
  g_assert_cmpint(id, >=, 0);
  g_async_queue_push(handler->done, handler);
  return NULL;
}

static GstBusSyncReply handle(GstBus *bus, GstMessage *message, gpointer data) {
  Handler *handler = data;
  g_autoptr(GError) notice = NULL;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING)
    gst_message_parse_warning(message, &notice, NULL);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_INFO)
    gst_message_parse_info(message, &notice, NULL);
  if (!notice || !strstr(notice->message, handler->text))
    return GST_BUS_PASS;
  GThread *thread = g_thread_new("user", use_source, handler);
  g_assert_nonnull(g_async_queue_timeout_pop(handler->done, (guint64)30 * G_USEC_PER_SEC));
  g_thread_join(thread);
  handler->notices++;
  return GST_BUS_PASS;
}

static Handler start_handler(const char *text) {
  const Handler handler = {
      .text = text, .pipeline = pipeline_new(LISTEN "! fakesink"), .done = g_async_queue_new()};
  pipeline_set_state(handler.pipeline, GST_STATE_PLAYING);
  return handler;
}

static void finish_handler(Handler *handler) {
  pipeline_free(handler->pipeline);
  g_async_queue_unref(handler->done);
  g_assert_cmpuint(handler->notices, ==, 1);
}

static void test_while_another_source_starts(void) {
  Handler handler = start_handler("keeps nothing apart");
  GstElement *other = pipeline_new(LISTEN "header-size=64 memory=host ! fakesink");
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(other), handle, &handler, NULL);
  pipeline_set_state(other, GST_STATE_PLAYING);
  pipeline_free(other);
  finish_handler(&handler);
}

static void test_while_a_rule_is_refused(void) {
  Handler handler = start_handler("nonsense");
  int id = 0;
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(handler.pipeline), handle, &handler, NULL);
  g_signal_emit_by_name(pipeline_element(handler.pipeline, "source"), "add-flow", "nonsense=1",
                        &id);
  g_assert_cmpint(id, ==, -1);
  finish_handler(&handler);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_func("/notices/start", test_while_another_source_starts);
  g_test_add_func("/notices/refused-rule", test_while_a_rule_is_refused);
  return run_tests();
}
