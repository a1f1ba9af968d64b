/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the C API has beyond the reach of Python. */
#include "elements/support/pipeline.h"
#include "gpu/stream.h"
#include "memory/region.h"

#include <gst/daqiri/daqiri.h>

enum { PACKETS = 8, STRIDE = 50 };
static const guint32 lengths[PACKETS] = {14, 14, 14, 14, 14, 14, 14, 14};

static void count_release(gpointer count) {
  g_atomic_int_inc((int *)count);
}

static void test_refusals(void) {
  static const guint8 data[PACKETS * STRIDE];
  const struct {
    gsize size, stride;
    guint count;
    int gpu;
    const char *cause;
  } cases[] = {
      {sizeof data, 0, 0, -1, "0 packets"},
      {sizeof data, 0, 70000, -1, "70000 packets"},
      {111, 0, PACKETS, -1, "Packet 7 of 14 bytes"},
      {sizeof data, 13, PACKETS, -1, "stride of 13"},
      {sizeof data, G_MAXSIZE, PACKETS, -1, "Packet 1 of"},
      {sizeof data, 0, PACKETS, 9999, ""},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    int releases = 0;
    g_assert_null(gst_daqiri_wrap_packets(data, cases[i].size, lengths, cases[i].count,
                                          cases[i].stride, cases[i].gpu, count_release, &releases,
                                          &error));
    g_assert_true(error->domain == GST_RESOURCE_ERROR && strstr(error->message, cases[i].cause));
    g_assert_cmpint(releases, ==, 1);
  }
}

/* Packet i has the counter 7 - i, and that number plus one in each sample. */
static DqRegion *make_packets(DqGpu *gpu) {
  DqRegion *host = dq_region_new((DqMemory){gpu ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST, -1, gpu},
                                 (gsize)PACKETS * STRIDE, NULL);
  for (gsize i = 0; i < PACKETS; i++) {
    memset(host->data + i * STRIDE, (int)(PACKETS - i), STRIDE);
    memcpy(host->data + i * STRIDE, (guint8[]){0, 0, 0, PACKETS - 1 - i}, 4);
  }
  if (!gpu)
    return host;
  DqRegion *device = dq_region_new((DqMemory){DQ_MEMORY_DEVICE, -1, gpu}, host->size, NULL);
  DqStream *stream = dq_stream_new(gpu, NULL);
  dq_stream_copy(stream, device->data, host->data, host->size);
  dq_stream_free(stream);
  dq_region_unref(host);
  return device;
}

static void check_burst(GstBuffer *buffer, const DqRegion *region, int gpu) {
  g_autoptr(GstDaqiriBurst) burst = gst_daqiri_burst_from_buffer(buffer, NULL);
  gsize host_size, device_size;
  gconstpointer on_host = gst_daqiri_burst_get_payload(burst, 1, &host_size);
  gconstpointer on_device = gst_daqiri_burst_get_device_address(burst, 1, &device_size);
  g_assert_cmpint(gst_daqiri_burst_get_gpu(burst), ==, gpu);
  g_assert_true((gpu < 0 ? on_host : on_device) == region->data + STRIDE);
  g_assert_null(gpu < 0 ? on_device : on_host);
  g_assert_cmpuint(host_size + device_size, ==, lengths[1]);
}

static void check_frame(GstElement *sink, int gpu) {
  g_autoptr(GstSample) sample = NULL;
  g_signal_emit_by_name(sink, "try-pull-sample", 20 * GST_SECOND, &sample);
  g_autoptr(GstDaqiriFrame) frame = gst_daqiri_frame_from_sample(sample, NULL);
  g_autoptr(GstDaqiriFrame) copy = gst_daqiri_frame_to_host(frame, NULL);
  gsize size;
  g_assert_cmpint(gst_daqiri_frame_get_gpu(frame), ==, gpu);
  g_assert_cmpint(gst_daqiri_frame_get_ready_event(frame) != NULL, ==, gpu >= 0);
  const guint8 *samples = gst_daqiri_frame_get_data(copy, &size);
  g_assert_cmpuint(size, ==, 80);
  for (gsize i = 0; i < size; i++)
    g_assert_cmpuint(samples[i], ==, i / 10 + 1);
}

static void test_wrapped_packets(gconstpointer backend) {
  const int gpu = g_str_equal(backend, "cuda") ? 0 : -1;
  if (gpu == 0 && !dq_gpu_get(0, NULL)) {
    g_test_skip("there is no GPU");
    return;
  }
  g_autoptr(DqRegion) region = make_packets(gpu ? NULL : dq_gpu_get(0, NULL));
  int releases = 0;
  GstFlowReturn flow;
  GstBuffer *buffer = gst_daqiri_wrap_packets(region->data, region->size, lengths, PACKETS, STRIDE,
                                              gpu, count_release, &releases, NULL);
  GstElement *pipeline = pipeline_new(
      "appsrc name=source caps=application/x-daqiri-burst ! cudareorder sequence=u32be@0 "
      "payload-offset=4 packets-per-frame=8 backend=%s ! appsink name=sink sync=false",
      (const char *)backend);
  check_burst(buffer, region, gpu);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  g_signal_emit_by_name(pipeline_element(pipeline, "source"), "push-buffer", buffer, &flow);
  g_signal_emit_by_name(pipeline_element(pipeline, "source"), "end-of-stream", &flow);
  check_frame(pipeline_element(pipeline, "sink"), gpu);
  pipeline_free(pipeline);
  g_assert_cmpint(releases, ==, 0);
  gst_buffer_unref(buffer);
  g_assert_cmpint(releases, ==, 1);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_func("/api/refusals", test_refusals);
  g_test_add_data_func("/api/wrapped-packets/cpu", "cpu", test_wrapped_packets);
  g_test_add_data_func("/api/wrapped-packets/cuda", "cuda", test_wrapped_packets);
  return run_tests();
}
