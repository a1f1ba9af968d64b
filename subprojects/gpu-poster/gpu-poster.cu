/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One kernel computes a tone, frame after frame, and sends each frame itself.
 *
 *   gst-launch-1.0 roceasrc uri=udp://127.0.0.1:4791 frame-size=16384 idle-eos-ms=1000 \
 *     ! filesink-gds location=tone.raw
 *   gpu-poster udp://127.0.0.1:4791
 *
 * With an RDMA device both take roce://HOST:PORT, and roceasrc needs no other property. */
#include <gst/daqiri/rdma.h>

constexpr uint32_t SAMPLES = 4096, FRAME_SIZE = SAMPLES * sizeof(float), FRAMES = 1000;
/* Frames that are computed while earlier ones are on their way. */
constexpr uint32_t AHEAD = 8;

static __global__ void send_tone(GstDaqiriRdmaHandle handle) {
  uint64_t tickets[AHEAD] = {};
  for (uint32_t frame = 0; frame < FRAMES; frame++) {
    const uint32_t slot = frame % AHEAD, page = frame % handle.page_count;
    float *samples = (float *)handle.memory + slot * SAMPLES;
    const bool failed =
        threadIdx.x == 0 && frame >= AHEAD && !gst_daqiri_rdma_wait(&handle, tickets[slot]);
    if (__syncthreads_or(failed))
      return;
    for (uint32_t i = threadIdx.x; i < SAMPLES; i += blockDim.x)
      samples[i] = sinpif((frame * SAMPLES + i) % 100 / 50.0f);
    __syncthreads();
    if (threadIdx.x == 0)
      tickets[slot] = gst_daqiri_rdma_write_immediate(&handle, samples, page * handle.page_stride,
                                                      FRAME_SIZE, page, 0);
  }
}

static gboolean play(GstElement *pipeline, GError **error) {
  if (gst_element_set_state(pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE)
    return TRUE;
  g_autoptr(GstMessage) message =
      gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR);
  gst_message_parse_error(message, error, NULL);
  return FALSE;
}

static gboolean run_kernel(GstDaqiriRdmaHandle handle, GError **error) {
  send_tone<<<1, 256>>>(handle);
  cudaError_t result = cudaGetLastError();
  result = result == cudaSuccess ? cudaDeviceSynchronize() : result;
  if (result != cudaSuccess)
    g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED, "The kernel failed: %s.",
                cudaGetErrorString(result));
  return result == cudaSuccess;
}

static gboolean send_frames(GstElement *pipeline, GstElement *sink, GError **error) {
  g_autoptr(GstDaqiriRdmaPoster) poster = NULL;
  g_autoptr(GstDaqiriRdmaCompletionQueue) completions =
      gst_daqiri_rdma_completion_queue_new(0, 1, error);
  GstDaqiriRdmaHandle handle;
  g_object_get(sink, "poster", &poster, NULL);
  return completions &&
         gst_daqiri_rdma_poster_configure(poster, completions, AHEAD, AHEAD * FRAME_SIZE, TRUE,
                                          error) &&
         play(pipeline, error) && gst_daqiri_rdma_poster_start(poster, error) &&
         gst_daqiri_rdma_poster_get_handle(poster, GST_DAQIRI_RDMA_LAYOUT, &handle, error) &&
         run_kernel(handle, error) && gst_daqiri_rdma_poster_stop(poster, error);
}

int main(int argc, char **argv) {
  g_autoptr(GError) error = NULL;
  gst_init(&argc, &argv);
  if (argc != 2) {
    g_printerr("usage: gpu-poster roce://HOST:PORT | udp://HOST:PORT\n");
    return 2;
  }
  g_autoptr(GstElement) pipeline =
      gst_parse_launch("pipeline.( roceasink name=sink mode=post rate=1e9 )", &error);
  if (!error) {
    g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    g_object_set(sink, "uri", argv[1], "frame-size", (guint64)FRAME_SIZE, NULL);
    send_frames(pipeline, sink, &error);
    gst_element_set_state(pipeline, GST_STATE_NULL);
  }
  if (error)
    g_printerr("%s\n", error->message);
  else
    g_print("Sent %u frames.\n", FRAMES);
  return error ? 1 : 0;
}
