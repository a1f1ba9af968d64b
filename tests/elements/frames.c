/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making frames from C: what Python cannot reach, and pools. */
#include "elements/support/pipeline.h"

#include <dlpack/dlpack.h>
#include <gst/daqiri/daqiri.h>

static void assert_holes(GstDaqiriFrame *frame, const guint64 *wanted, gsize n_wanted) {
  gsize count;
  g_autofree guint64 *found = gst_daqiri_frame_get_holes(frame, &count);
  g_assert_cmpmem(found, count * sizeof *found, wanted, n_wanted * sizeof *wanted);
}

static void test_refusals(void) {
  const struct {
    const char *format;
    guint64 shape[9];
    guint axes;
    int gpu;
    const char *cause;
  } cases[] = {
      {"float", {4}, 1, -1, "no sample format"},
      {NULL, {4}, 1, -1, "no sample format"},
      {"f32", {4}, 0, -1, "1 to 8 axes"},
      {"f32", {1, 1, 1, 1, 1, 1, 1, 1, 1}, 9, -1, "1 to 8 axes"},
      {"f32", {4, 0}, 2, -1, "4x0"},
      {"s12be", {3}, 1, -1, "whole number"},
      {"f32", {1UL << 40, 1UL << 40}, 2, -1, "too large"},
      {"u8", {1UL << 60}, 1, -1, "Cannot allocate"},
      {"f32", {4}, 1, 9999, "GPU 9999"},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_null(gst_daqiri_frame_new(cases[i].format, FALSE, cases[i].shape, cases[i].axes,
                                       cases[i].gpu, &error));
    g_assert_true(error->domain == GST_RESOURCE_ERROR);
    g_assert_nonnull(strstr(error->message, cases[i].cause));
  }
}

/* Bytes 4 and 5 of 12-bit samples are parts of samples 2 and 3. */
static void test_holes_follow_their_samples(void) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GstDaqiriFrame) packed =
      gst_daqiri_frame_new("s12be", FALSE, (guint64[]){2, 4}, 2, -1, NULL);
  g_assert_cmpint(gst_daqiri_frame_get_n_missing(packed), ==, 0);
  g_assert_true(gst_daqiri_frame_set_holes(packed, (guint64[]){4, 2}, 2, NULL));
  g_assert_false(gst_daqiri_frame_set_holes(packed, (guint64[]){11, 2}, 2, &error));
  g_assert_nonnull(strstr(error->message, "outside"));
  assert_holes(packed, (guint64[]){4, 2}, 2);

  g_autoptr(GstDaqiriFrame) wide = gst_daqiri_frame_new_like(packed, "f32", FALSE, NULL, 0, NULL);
  assert_holes(wide, (guint64[]){8, 8}, 2);
  g_autoptr(GBytes) rows = gst_daqiri_frame_get_valid(wide, (guint64[]){2, 1}, 2, NULL);
  g_assert_cmpmem(g_bytes_get_data(rows, NULL), g_bytes_get_size(rows), "\0\1", 2);

  g_autoptr(GstDaqiriFrame) turned =
      gst_daqiri_frame_new_like(wide, NULL, FALSE, (guint64[]){4, 2}, 2, NULL);
  assert_holes(turned, (guint64[]){0, 32}, 2);
}

static void test_a_frame_survives_its_buffer(void) {
  GstDaqiriFrame *made = gst_daqiri_frame_new("s16le", TRUE, (guint64[]){3}, 1, -1, NULL);
  memcpy(gst_daqiri_frame_get_writable_address(made), "abcdefghijkl", 12);
  gst_daqiri_frame_set_index(made, 77);
  gst_daqiri_frame_set_time(made, 1000);
  gst_daqiri_frame_set_sensor_time(made, 2000);
  gst_daqiri_frame_set_pts(made, 3000);
  gst_daqiri_frame_set_rate(made, 6);
  gst_daqiri_frame_set_discont(made, TRUE);
  g_assert_true(
      gst_daqiri_frame_set_valid(made, (const guint8 *)"\1\0\1", 3, (guint64[]){3}, 1, NULL));
  g_autoptr(GstSample) sample = gst_daqiri_frame_to_sample(made, NULL, NULL);
  g_assert_false(gst_daqiri_frame_is_writable(made));
  g_assert_cmpuint(GST_BUFFER_DURATION(gst_sample_get_buffer(sample)), ==, GST_SECOND / 2);

  /* An element that works in place must not change what the frame shows. */
  g_autoptr(GstBuffer) changed = gst_daqiri_frame_to_buffer(made, NULL);
  g_assert_cmpuint(gst_buffer_memset(changed, 0, 'x', 12), ==, 12);
  gst_daqiri_frame_unref(made);

  g_autoptr(GstDaqiriFrame) read = gst_daqiri_frame_from_sample(sample, NULL);
  g_autoptr(GstDaqiriFrame) frame = gst_daqiri_frame_copy_to(read, -1, NULL);
  gsize size;
  const guint8 *data = gst_daqiri_frame_get_data(frame, &size);
  g_assert_cmpmem(data, size, "abcdefghijkl", 12);
  g_assert_true(gst_daqiri_frame_is_complex(frame) && gst_daqiri_frame_is_discont(frame));
  g_assert_cmpuint(gst_daqiri_frame_get_index(frame), ==, 77);
  g_assert_cmpint(gst_daqiri_frame_get_time(frame), ==, 1000);
  g_assert_cmpint(gst_daqiri_frame_get_sensor_time(frame), ==, 2000);
  g_assert_cmpuint(gst_daqiri_frame_get_pts(frame), ==, 3000);
  g_assert_cmpfloat(gst_daqiri_frame_get_rate(frame), ==, 6);
  assert_holes(frame, (guint64[]){4, 4}, 2);
}

static void test_header_values_outlast_the_mask(void) {
  g_autoptr(GstDaqiriFrame) made = gst_daqiri_frame_new("u8", FALSE, (guint64[]){4}, 1, -1, NULL);
  guint64 value;
  g_assert_cmpint(gst_daqiri_frame_get_sensor_time(made), ==, GST_DAQIRI_NO_SENSOR_TIME);
  g_assert_null(gst_daqiri_frame_get_fields(made));
  g_assert_true(gst_daqiri_frame_set_fields(
      made, g_variant_new_parsed("{'bunch': [just %t, nothing]}", G_MAXUINT64), NULL));
  g_assert_false(gst_daqiri_frame_set_fields(made, g_variant_new_int32(1), NULL));
  gst_daqiri_frame_set_holes_unknown(made);

  g_autoptr(GstDaqiriFrame) frame =
      gst_daqiri_frame_new_like(made, "f32", FALSE, (guint64[]){9}, 1, NULL);
  g_assert_true(gst_daqiri_frame_get_field(frame, "bunch", 0, &value));
  g_assert_cmpuint(value, ==, G_MAXUINT64);
  g_assert_false(gst_daqiri_frame_get_field(frame, "bunch", 1, &value));
  g_assert_false(gst_daqiri_frame_get_field(frame, "bunch", 2, &value));
  g_assert_false(gst_daqiri_frame_get_field(frame, "other", 0, &value));
  g_assert_true(gst_daqiri_frame_set_fields(frame, NULL, NULL));
  g_assert_null(gst_daqiri_frame_get_fields(frame));
}

static void count_deletion(DLManagedTensor *tensor) {
  ++*(int *)tensor->manager_ctx;
}

static void test_a_tensor_is_deleted_once(void) {
  guint16 numbers[7] = {0};
  int deletions = 0;
  DLManagedTensor tensor = {.dl_tensor = {.data = numbers,
                                          .byte_offset = 2,
                                          .device = {.device_type = kDLCPU},
                                          .ndim = 2,
                                          .dtype = {.code = kDLUInt, .bits = 16, .lanes = 1},
                                          .shape = (int64_t[]){2, 3}},
                            .manager_ctx = &deletions,
                            .deleter = count_deletion};
  GstDaqiriFrame *frame = gst_daqiri_frame_from_dlpack(&tensor, NULL, NULL, NULL);
  g_assert_true(gst_daqiri_frame_get_writable_address(frame) == numbers + 1);
  GstBuffer *buffer = gst_daqiri_frame_to_buffer(frame, NULL);
  gst_daqiri_frame_unref(frame);
  g_assert_cmpint(deletions, ==, 0);
  gst_buffer_unref(buffer);
  g_assert_cmpint(deletions, ==, 1);

  g_autoptr(GError) error = NULL;
  tensor.dl_tensor.device.device_type = kDLROCM;
  g_assert_null(gst_daqiri_frame_from_dlpack(&tensor, NULL, NULL, &error));
  g_assert_nonnull(strstr(error->message, "device 10"));
  g_assert_cmpint(deletions, ==, 2);
}

static gpointer wait_for_frame(gpointer pool) {
  return gst_daqiri_frame_new_in_pool(pool, NULL, "u8", FALSE, (guint64[]){100}, 1, NULL);
}

static void test_a_pool_waits_for_copies_too(void) {
  GstBufferPoolAcquireParams at_once = {.flags = GST_BUFFER_POOL_ACQUIRE_FLAG_DONTWAIT};
  g_autoptr(GstBufferPool) pool = gst_daqiri_frame_pool_new(-1, NULL);
  g_autoptr(GError) error = NULL;
  GstStructure *config = gst_buffer_pool_get_config(pool);
  GstBuffer *buffer;
  gst_buffer_pool_config_set_params(config, NULL, 100, 0, 1);
  g_assert_true(gst_buffer_pool_set_config(pool, config) && gst_buffer_pool_set_active(pool, TRUE));
  g_assert_null(gst_daqiri_frame_new_in_pool(pool, NULL, "u8", FALSE, (guint64[]){101}, 1, &error));
  g_assert_nonnull(strstr(error->message, "does not fit"));

  g_assert_cmpint(gst_buffer_pool_acquire_buffer(pool, &buffer, &at_once), ==, GST_FLOW_OK);
  g_assert_cmpuint(gst_buffer_memset(buffer, 0, 9, 1000), ==, 100);
  GstBuffer *copy = gst_buffer_copy(buffer);
  gst_buffer_unref(buffer);
  g_assert_cmpint(gst_buffer_pool_acquire_buffer(pool, &buffer, &at_once), ==, GST_FLOW_EOS);
  GThread *waiter = g_thread_new(NULL, wait_for_frame, pool);
  gst_buffer_unref(copy);
  g_autoptr(GstDaqiriFrame) frame = g_thread_join(waiter);
  g_assert_nonnull(frame);

  waiter = g_thread_new(NULL, wait_for_frame, pool);
  g_assert_true(gst_buffer_pool_set_active(pool, FALSE));
  g_assert_null(g_thread_join(waiter));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_func("/frames/refusals", test_refusals);
  g_test_add_func("/frames/holes-follow-their-samples", test_holes_follow_their_samples);
  g_test_add_func("/frames/a-frame-survives-its-buffer", test_a_frame_survives_its_buffer);
  g_test_add_func("/frames/header-values-outlast-the-mask", test_header_values_outlast_the_mask);
  g_test_add_func("/frames/a-tensor-is-deleted-once", test_a_tensor_is_deleted_once);
  g_test_add_func("/frames/a-pool-waits-for-copies-too", test_a_pool_waits_for_copies_too);
  return run_tests();
}
