/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What only a program can give to a recorder, or ask of a replay. */
#include "elements/support/pipeline.h"
#include "private/buffer.h"

#include <glib/gstdio.h>

#define FRAMES 40
/* Odd, so that the frames lie at every alignment. */
#define FRAME_SIZE ((gsize)300001)

static char *make_path(const char *name) {
  g_assert_no_errno(g_mkdir_with_parents(g_get_user_cache_dir(), 0700));
  return g_build_filename(g_get_user_cache_dir(), name, NULL);
}

/* An owner that is no block and no region, as an application's tensor is. It counts references. */
static gpointer ref_owner(gpointer count) {
  g_atomic_int_inc((int *)count);
  return count;
}

static void unref_owner(gpointer count) {
  g_atomic_int_add((int *)count, -1);
}

static void record_from(DqGpu *gpu, guint8 *data, const char *path) {
  static const DqOwnerOps owner_ops = {.ref = ref_owner, .unref = unref_owner};
  int references = 0;
  GstElement *pipeline =
      pipeline_new("appsrc name=src caps=application/x-daqiri-frames,format=u8,shape=(string)%zu"
                   " ! filesink-gds name=sink location=%s",
                   FRAME_SIZE, path);
  GstFlowReturn flow;
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  for (guint i = 0; i < FRAMES; i++) {
    DqFrame frame = {.info = i % 2 ? dq_frame_info_new(0) : NULL,
                     .data = data + i * FRAME_SIZE,
                     .size = FRAME_SIZE,
                     .gpu = gpu,
                     .owner = ref_owner(&references),
                     .owner_ops = &owner_ops};
    g_autoptr(GstBuffer) buffer = gst_daqiri_buffer_new_frame(&frame);
    g_signal_emit_by_name(pipeline_element(pipeline, "src"), "push-buffer", buffer, &flow);
  }
  g_signal_emit_by_name(pipeline_element(pipeline, "src"), "end-of-stream", &flow);
  pipeline_wait_for_eos(pipeline);
  g_assert_cmpuint(pipeline_counter(pipeline, "sink", "frames"), ==, FRAMES);
  pipeline_free(pipeline);
  g_assert_cmpint(references, ==, 0);
}

static void test_foreign_device_memory(void) {
  const gsize size = FRAMES * FRAME_SIZE;
  DqGpu *gpu = dq_gpu_get(0, NULL);
  if (!gpu) {
    g_test_skip("there is no GPU");
    return;
  }
  DqRegion *host =
      dq_region_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu}, size, NULL);
  DqRegion *device =
      dq_region_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu}, size + 1, NULL);
  for (gsize i = 0; i < size; i++)
    host->data[i] = g_test_rand_int();
  g_autoptr(DqStream) stream = dq_stream_new(gpu, NULL);
  dq_stream_copy(stream, device->data + 1, host->data, size);
  g_assert_true(dq_stream_finish(stream, NULL));

  g_autofree char *path = make_path("a.npy"), *file = NULL;
  gsize length;
  record_from(gpu, device->data + 1, path);
  g_assert_true(g_file_get_contents(path, &file, &length, NULL));
  g_assert_cmpmem(file + 4096, length - 4096, host->data, size);
  dq_region_unref(device);
  dq_region_unref(host);
}

static void assert_duration(const char *name, const char *source, gint64 expected) {
  g_autofree char *path = make_path(name);
  GstElement *pipeline = pipeline_new("%s ! filesink-gds location=%s", source, path);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  pipeline_free(pipeline);

  gint64 duration;
  pipeline = pipeline_new("filesrc-gds location=%s ! fakesink", path);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  g_assert_true(gst_element_query_duration(pipeline, GST_FORMAT_TIME, &duration));
  g_assert_cmpint(duration, ==, expected);
  pipeline_free(pipeline);
}

static void test_duration(void) {
  assert_duration("video.npy",
                  "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8,framerate=25/1",
                  40 * GST_MSECOND);
  /* These buffers have no PTS, and the last is short. */
  g_autofree char *samples = make_path("samples");
  g_assert_true(g_file_set_contents(samples, (char[250]){0}, 250, NULL));
  g_autofree char *source =
      g_strdup_printf("filesrc location=%s blocksize=100"
                      " ! audio/x-raw,format=S8,channels=1,rate=1000,layout=interleaved",
                      samples);
  assert_duration("audio.raw", source, 250 * GST_MSECOND);
}

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_test_add_func("/recording/foreign-device-memory", test_foreign_device_memory);
  g_test_add_func("/recording/duration", test_duration);
  return run_tests();
}
