/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An element, `examplepower`, that gives the power of each I/Q sample, on the CPU or on a GPU.
 *
 *   GST_PLUGIN_PATH=build gst-launch-1.0 daqiritestsrc pattern=radio num-packets=4096 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 input-format=s16le complex=true \
 *       output-format=f32 ! examplepower gain=2 ! filesink-gds location=power.npy
 */
#include <gst/daqiri/daqiri.h>

G_DECLARE_FINAL_TYPE(ExamplePower, example_power, EXAMPLE, POWER, GstDaqiriTransform)

struct _ExamplePower {
  GstDaqiriTransform parent;
  double gain;
};

G_DEFINE_TYPE(ExamplePower, example_power, GST_TYPE_DAQIRI_TRANSFORM)

static __host__ __device__ float find_power(const float *pair, float gain) {
  return gain * (pair[0] * pair[0] + pair[1] * pair[1]);
}

static __global__ void power_kernel(const float *in, float *out, size_t count, float gain) {
  const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    out[i] = find_power(in + 2 * i, gain);
}

static gboolean fail(GError **error, const char *why) {
  g_set_error_literal(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, why);
  return FALSE;
}

/* The output has the shape of the input, so it also gets its index, its times and its holes. */
static GstDaqiriFrame *new_output(GstDaqiriTransform *base, GstDaqiriFrame *input, GError **error) {
  if (gst_daqiri_frame_is_complex(input) && g_str_equal(gst_daqiri_frame_get_format(input), "f32"))
    return gst_daqiri_transform_new_frame(base, input, "f32", FALSE, NULL, 0, error);
  fail(error, "The frames are not complex floats. Set complex=true and output-format=f32.");
  return NULL;
}

static gboolean process_cpu(GstDaqiriTransform *base, GstDaqiriFrame *input, GError **error) {
  GstDaqiriFrame *output = new_output(base, input, error);
  if (!output)
    return FALSE;
  gsize size;
  const float gain = (float)EXAMPLE_POWER(base)->gain;
  const float *in = (const float *)gst_daqiri_frame_get_data(input, &size);
  float *out = (float *)gst_daqiri_frame_get_writable_address(output);
  for (size_t i = 0; i < size / (2 * sizeof *in); i++)
    out[i] = find_power(in + 2 * i, gain);
  gst_daqiri_transform_push(base, output);
  return TRUE;
}

/* Nothing here waits for the GPU. The base class orders the kernel behind the one that made the
 * input, keeps the input until it has been read, and gives the output its ready event. */
static gboolean process_cuda(GstDaqiriTransform *base, GstDaqiriFrame *input, GError **error) {
  g_autoptr(GstDaqiriFrame) output = new_output(base, input, error);
  if (!output)
    return FALSE;
  const size_t count = gst_daqiri_frame_get_n_samples(input);
  const cudaStream_t stream = (cudaStream_t)gst_daqiri_transform_get_stream(base);
  power_kernel<<<(count + 255) / 256, 256, 0, stream>>>(
      (const float *)gst_daqiri_frame_get_device_address(input),
      (float *)gst_daqiri_frame_get_writable_address(output), count,
      (float)EXAMPLE_POWER(base)->gain);
  if (const cudaError_t result = cudaGetLastError())
    return fail(error, cudaGetErrorString(result));
  gst_daqiri_transform_push(base, gst_daqiri_frame_ref(output));
  return TRUE;
}

static void example_power_class_init(ExamplePowerClass *klass) {
  GstDaqiriTransformClass *transform = &klass->parent_class;
  transform->process_cpu = process_cpu;
  transform->process_cuda = process_cuda;
  gst_daqiri_transform_class_install_property(
      transform, offsetof(ExamplePower, gain),
      g_param_spec_double("gain", "Gain", "A factor for the power", 0, 1e6, 1,
                          (GParamFlags)(G_PARAM_READWRITE | GST_PARAM_MUTABLE_PLAYING)));
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Power detector", "Filter",
                                        "Gives the power of I/Q samples", "The gst-daqiri authors");
}

static void example_power_init(ExamplePower *) {
}

static gboolean register_element(GstPlugin *plugin) {
  return gst_element_register(plugin, "examplepower", GST_RANK_NONE, example_power_get_type());
}

#define PACKAGE "examplepower"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, examplepower, "An example of gst-daqiri",
                  register_element, "1.0", "LGPL", PACKAGE, "gst-daqiri")
