/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* bench-latency MEMORY prints the median and the 99th percentile of the seconds from pushing the
 * last packet of a frame into cudareorder, until the GPU has built the frame.
 *
 * With the MEMORY "bare", it times only CUDA's part of that for device memory: two small kernels,
 * each of which is waited for. */
#include "base/clock.h"
#include "bench/bench.h"
#include "convert/backend.h"
#include "elements/support/pipeline.h"
#include "private/buffer.h"
#include "sensor/pattern.h"

#include <stdio.h>

#define SLOTS 64
#define SIZE 1024
#define LOOP_FRAMES 16
#define FRAMES 5000
#define WARM_UP 200
/* The link is idle for so long before the last packet. */
#define PAUSE (200 * DQ_MICROSECOND)

typedef struct {
  gint64 pushed;
  guint packets, frames;
  double times[FRAMES];
} Timing;

static void begin_after_pause(Timing *timing) {
  for (const gint64 end = dq_now() + PAUSE; dq_now() < end;)
    ;
  timing->pushed = dq_now();
}

static void note_time(Timing *timing) {
  timing->times[MAX(timing->frames, WARM_UP) - WARM_UP] =
      (double)(dq_now() - timing->pushed) / DQ_SECOND;
}

static GstPadProbeReturn note_packet(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Timing *timing = data;
  if (++timing->packets % SLOTS)
    return GST_PAD_PROBE_OK;
  begin_after_pause(timing);
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn note_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  const DqFrame *frame = gst_daqiri_memory_peek_frame(GST_PAD_PROBE_INFO_BUFFER(info));
  Timing *timing = data;
  guint8 last[SIZE];
  g_assert_true(dq_fence_wait(frame->ready, NULL));
  g_assert_cmpuint(timing->packets, ==, (guint64)(timing->frames + 1) * SLOTS);
  note_time(timing);
  g_assert_true(dq_gpu_download(frame->gpu, last, frame->data + frame->size - SIZE, SIZE, NULL));
  g_assert_true(
      dq_pattern_holds_samples(last, (timing->frames++ % LOOP_FRAMES + 1) * SLOTS - 1, SIZE));
  return GST_PAD_PROBE_OK;
}

static void time_pipeline(Timing *timing, const char *memory) {
  GstElement *pipeline = pipeline_new(
      "daqiritestsrc memory=%s burst-size=1 loop=%d num-packets=%d ! cudareorder name=reorder "
      "backend=cuda sequence=u32be@0 sequence-modulus=%d payload-offset=8 packets-per-frame=%d ! "
      "fakesink",
      memory, LOOP_FRAMES * SLOTS, (FRAMES + WARM_UP) * SLOTS, LOOP_FRAMES * SLOTS, SLOTS);
  GstElement *reorder = pipeline_element(pipeline, "reorder");
  gst_pad_add_probe(reorder->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, note_packet, timing, NULL);
  gst_pad_add_probe(reorder->srcpads->data, GST_PAD_PROBE_TYPE_BUFFER, note_frame, timing, NULL);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  pipeline_free(pipeline);
}

static void time_kernels(Timing *timing) {
  DqGpu *gpu = dq_gpu_get(0, NULL);
  DqBackend *backend = dq_cuda_backend_new(gpu, &(DqConversion){.bits = 8}, NULL);
  g_autoptr(DqRegion) region = dq_region_new(backend->memory, (gsize)2 * SIZE, NULL);
  for (; timing->frames < FRAMES + WARM_UP; timing->frames++) {
    begin_after_pause(timing);
    for (guint i = 0; i < 2; i++) {
      backend->copy(backend, &(DqMove){.from = region->data, .to = region->data + SIZE}, 1, SIZE);
      g_assert_true(dq_stream_finish(backend->stream, NULL));
    }
    note_time(timing);
  }
  backend->free(backend);
}

int main(int argc, char **argv) {
  static Timing timing;
  gst_init(&argc, &argv);
  g_assert_cmpint(argc, ==, 2);
  if (g_str_equal(argv[1], "bare"))
    time_kernels(&timing);
  else
    time_pipeline(&timing, argv[1]);
  g_assert_cmpuint(timing.frames, ==, FRAMES + WARM_UP);
  qsort(timing.times, FRAMES, sizeof(double), compare_times);
  printf("[%.9f, %.9f]\n", timing.times[FRAMES / 2], timing.times[FRAMES * 99 / 100]);
  return 0;
}
