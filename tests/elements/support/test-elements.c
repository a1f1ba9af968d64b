/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* `testcopy`, an element on the public base class. It copies frames, which the stand-in for a GPU
 * can do too, and tells the tests on the bus which stream it works on. */
#include "gpu/gpu.h"

#include <gst/daqiri/daqiri.h>

G_DECLARE_FINAL_TYPE(TestCopy, test_copy, TEST, COPY, GstDaqiriTransform)

struct _TestCopy {
  GstDaqiriTransform parent;
  guint repeat;
  gboolean has_cuda;
  gboolean has_told;
};

G_DEFINE_TYPE(TestCopy, test_copy, GST_TYPE_DAQIRI_TRANSFORM)

static gboolean process(GstDaqiriTransform *base, GstDaqiriFrame *input, GError **error) {
  TestCopy *self = TEST_COPY(base);
  const int ordinal = gst_daqiri_transform_get_gpu(base);
  DqGpu *gpu = ordinal < 0 ? NULL : dq_gpu_get(ordinal, NULL);
  gpointer stream = gst_daqiri_transform_get_stream(base);
  gsize size = gst_daqiri_frame_get_size(input);
  g_assert_cmpint(gst_daqiri_frame_get_gpu(input), ==, ordinal);
  g_assert_false(gst_daqiri_frame_is_writable(input));
  if (!self->has_told)
    GST_ELEMENT_WARNING(self, STREAM, FAILED, ("stream=%p", stream), (NULL));
  self->has_told = TRUE;
  for (guint i = 0; i < self->repeat; i++) {
    GstDaqiriFrame *output =
        gst_daqiri_transform_new_frame(base, input, NULL, FALSE, NULL, 0, error);
    if (!output)
      return FALSE;
    gpointer to = gst_daqiri_frame_get_writable_address(output);
    if (gpu)
      g_assert_cmpint(
          gpu->ops->copy(gpu, stream, to, gst_daqiri_frame_get_device_address(input), size), ==, 0);
    else
      memcpy(to, gst_daqiri_frame_get_data(input, &(gsize){0}), size);
    gst_daqiri_transform_count(base, 0, size);
    gst_daqiri_transform_push(base, output);
  }
  return TRUE;
}

static gboolean check_cuda(GstDaqiriTransform *base, GError **error) {
  return TEST_COPY(base)->has_cuda || dq_refuse(error, "its library is missing");
}

static void test_copy_class_init(TestCopyClass *klass) {
  static const char *const counters[] = {"bytes", NULL};
  GstDaqiriTransformClass *transform = &klass->parent_class;
  transform->counters = counters;
  transform->process_cpu = transform->process_cuda = process;
  transform->check_cuda = check_cuda;
  gst_daqiri_transform_class_install_property(
      transform, offsetof(TestCopy, repeat),
      g_param_spec_uint("repeat", NULL, "Copies of each frame", 1, 1000, 1,
                        G_PARAM_READWRITE | GST_PARAM_MUTABLE_PLAYING));
  gst_daqiri_transform_class_install_property(
      transform, offsetof(TestCopy, has_cuda),
      g_param_spec_boolean("has-cuda", NULL, "Whether it can use a GPU", TRUE, G_PARAM_READWRITE));
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Copier", "Filter",
                                        "Copies frames", "The gst-daqiri authors");
}

static void test_copy_init(TestCopy *self) {
}

static gboolean register_element(GstPlugin *plugin) {
  return gst_element_register(plugin, "testcopy", GST_RANK_NONE, test_copy_get_type());
}

#define PACKAGE "testelements"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, testelements, "For the tests",
                  register_element, "1.0", "LGPL", PACKAGE, "gst-daqiri")
