/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames in device memory that no pool holds, from a roceasink to a roceasrc. It needs a GPU and an
 * RDMA device, or their doubles, which tests/system provides. */
#include "elements/support/pipeline.h"
#include "private/buffer.h"

#define SIZE 70001
#define FRAMED "uri=roce://127.0.0.1:5000"

static guint8 samples[SIZE];
static int released;
/* The properties for wire=fpga. Its socket is real, so DAQIRI_TEST_PORT must name a free port. */
static char fpga[64];

static void free_tensor(gpointer tensor) {
  dq_region_unref(*(DqRegion **)tensor);
  g_atomic_int_inc(&released);
}

static void unref_tensor(gpointer tensor) {
  g_atomic_rc_box_release_full(tensor, free_tensor);
}

/* The frame knows its memory only by its owner. With @fails, the work before its fence fails. */
static GstBuffer *make_frame(gsize size, gboolean fails) {
  static const DqOwnerOps ops = {.ref = g_atomic_rc_box_acquire, .unref = unref_tensor};
  DqGpu *gpu = dq_gpu_get(0, NULL);
  g_autoptr(DqRegion) host =
      dq_region_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu}, SIZE, NULL);
  DqRegion *device =
      dq_region_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu}, SIZE, NULL);
  g_autoptr(DqStream) stream = dq_stream_new(gpu, NULL);
  dq_stream_copy(stream, device->data, memcpy(host->data, samples, SIZE),
                 fails ? device->size + 1 : SIZE);
  DqFrame frame = {.info = dq_frame_info_new(0),
                   .data = device->data,
                   .size = size,
                   .gpu = gpu,
                   .ready = dq_stream_record_event(stream),
                   .owner = g_atomic_rc_box_dup(sizeof(gpointer), &device),
                   .owner_ops = &ops};
  frame.info->index = 41;
  frame.info->time = 1234;
  frame.info->is_renumbered = TRUE;
  return gst_daqiri_buffer_new_frame(&frame);
}

static void push(GstElement *sender, GstBuffer *buffer) {
  GstFlowReturn flow;
  g_signal_emit_by_name(pipeline_element(sender, "in"), "push-buffer", buffer, &flow);
  gst_buffer_unref(buffer);
  g_assert_cmpint(flow, ==, GST_FLOW_OK);
}

static void check_frame(GstElement *receiver, gsize size, gboolean is_framed) {
  g_autoptr(GstBuffer) buffer = pipeline_pull(receiver, 60 * GST_SECOND);
  g_assert_cmpuint(gst_buffer_get_size(buffer), ==, size);
  g_assert_cmpint(gst_buffer_memcmp(buffer, 0, samples, size), ==, 0);
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  if (!is_framed)
    return;
  g_assert_cmpuint(info->slots, ==, 0);
  g_assert_cmpuint(info->index, ==, 41);
  g_assert_cmpint(info->time, ==, 1234);
  g_assert_true(info->is_renumbered);
}

/* The small frame would go inline, and the last word of each is padded for wire=fpga. */
static void test_crossing(gconstpointer properties) {
  const gboolean is_framed = g_str_has_prefix(properties, FRAMED);
  GstElement *receiver =
      pipeline_new("roceasrc %s ! appsink name=sink sync=false", is_framed ? FRAMED : fpga);
  GstElement *sender = pipeline_new("appsrc name=in ! roceasink name=out %s", (char *)properties);
  GstFlowReturn flow;
  released = 0;
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  pipeline_set_state(sender, GST_STATE_PLAYING);
  push(sender, make_frame(SIZE, FALSE));
  push(sender, make_frame(13, FALSE));
  g_signal_emit_by_name(pipeline_element(sender, "in"), "end-of-stream", &flow);
  check_frame(receiver, SIZE, is_framed);
  check_frame(receiver, 13, is_framed);
  pipeline_wait_for_eos(sender);
  g_assert_cmpuint(pipeline_counter(sender, "out", "copied"), ==, 2);
  pipeline_free(sender);
  pipeline_free(receiver);
  g_assert_cmpint(released, ==, 2);
}

static void assert_sink_posts(GstBuffer *buffer, GstMessageType type, const char *text) {
  GstElement *sender = pipeline_new("appsrc name=in ! roceasink %s", fpga);
  g_autoptr(GstBus) bus = gst_element_get_bus(sender);
  g_autoptr(GError) error = NULL;
  pipeline_set_state(sender, GST_STATE_PLAYING);
  push(sender, buffer);
  g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(bus, 60 * GST_SECOND, type);
  (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(message, &error,
                                                                                    NULL);
  g_assert_nonnull(strstr(error->message, text));
  pipeline_free(sender);
}

static void test_unknown_holes_are_a_warning_on_a_ring(void) {
  assert_sink_posts(make_frame(SIZE, FALSE), GST_MESSAGE_WARNING, "may have holes");
}

static void test_a_failed_fence_is_an_error(void) {
  assert_sink_posts(make_frame(SIZE, TRUE), GST_MESSAGE_ERROR, "GPU 0");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_snprintf(fpga, sizeof fpga, "uri=udp://127.0.0.1:%lu frame-size=%d", test_setting("PORT", 4791),
             SIZE);
  for (guint i = 0; i < SIZE; i++)
    samples[i] = g_test_rand_int();
  g_test_add_data_func("/roce-frames/write", FRAMED " mode=write", test_crossing);
  g_test_add_data_func("/roce-frames/send", FRAMED " mode=send", test_crossing);
  g_test_add_data_func("/roce-frames/read", FRAMED " mode=read", test_crossing);
  g_test_add_data_func("/roce-frames/fpga", fpga, test_crossing);
  g_test_add_func("/roce-frames/unknown-holes", test_unknown_holes_are_a_warning_on_a_ring);
  g_test_add_func("/roce-frames/failed-fence", test_a_failed_fence_is_an_error);
  return run_tests();
}
