/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How fast a running kernel posts writes, and how soon they reach a roceasrc, over UDP on loopback.
 * Every frame that arrives is compared. */
#include "daqiri/rdma.h"
extern "C" {
#include "elements/support/pipeline.h"
}

#include <algorithm>

#define PAGES 64
#define PINGS 2000

struct Shared {
  uint64_t arrived, wrong;
  uint64_t posting[PINGS], completion[PINGS], arrival[PINGS]; /* Cycles. */
};

static __host__ __device__ uint64_t word_of(uint64_t frame, uint64_t word) {
  return frame + word * 0x9E3779B97F4A7C15;
}

/* A block has a page, and each of its first threads posts a piece of it. UDP has no credits, so
 * blocks wait while the receiver is @ahead frames behind. */
static __global__ void flood(GstDaqiriRdmaHandle handle, Shared *shared, uint64_t frames,
                             uint32_t piece, uint64_t ahead) {
  const uint64_t words = handle.frame_size / 8, page = blockIdx.x * handle.page_stride;
  uint64_t *local = (uint64_t *)handle.memory + blockIdx.x * words;
  const uint64_t offset = (uint64_t)threadIdx.x * piece;
  for (uint64_t frame = blockIdx.x; frame < frames; frame += gridDim.x) {
    for (uint64_t word = threadIdx.x; word < words; word += blockDim.x)
      local[word] = word_of(frame, word);
    __syncthreads();
    if (offset < handle.frame_size)
      gst_daqiri_rdma_write(&handle, local + offset / 8, page + offset, piece, 0);
    __syncthreads();
    if (threadIdx.x == 0 &&
        gst_daqiri_rdma_wait(
            &handle, gst_daqiri_rdma_write_immediate(&handle, local, page, 0, blockIdx.x, 0)))
      while (*(volatile uint64_t *)&shared->arrived + ahead < frame)
        __nanosleep(2000);
    __syncthreads();
  }
}

static __global__ void ping(GstDaqiriRdmaHandle handle, Shared *shared) {
  uint64_t *local = (uint64_t *)handle.memory;
  for (uint64_t frame = 0; frame < PINGS; frame++) {
    for (uint64_t word = 0; word < handle.frame_size / 8; word++)
      local[word] = word_of(frame, word);
    const uint64_t start = clock64();
    const uint64_t ticket =
        gst_daqiri_rdma_write_immediate(&handle, local, 0, handle.frame_size, 0, 0);
    const uint64_t posted = clock64();
    if (!gst_daqiri_rdma_wait(&handle, ticket))
      return;
    const uint64_t completed = clock64();
    while (*(volatile uint64_t *)&shared->arrived <= frame)
      ;
    shared->arrival[frame] = clock64() - start;
    shared->posting[frame] = posted - start;
    shared->completion[frame] = completed - start;
  }
}

/* The GPU's clock against its timer, which ticks too coarsely to use alone. */
static __global__ void count_cycles(Shared *shared) {
  uint64_t start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  const uint64_t first = clock64();
  do
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < 100000000);
  shared->arrived = clock64() - first;
}

static void check_frame(GstElement *sink, GstBuffer *buffer, GstPad *pad, Shared *shared) {
  GstMapInfo map;
  g_assert_true(gst_buffer_map(buffer, &map, GST_MAP_READ));
  const uint64_t *words = (const uint64_t *)map.data;
  uint64_t difference = 0;
  for (uint64_t word = 0; word < map.size / 8; word++)
    difference |= words[word] ^ word_of(words[0], word);
  gst_buffer_unmap(buffer, &map);
  shared->wrong += difference != 0;
  __atomic_store_n(&shared->arrived, shared->arrived + 1, __ATOMIC_RELEASE);
}

/* Without a @piece it pings. Returns the seconds until all frames had arrived. */
static double run(Shared *shared, GstDaqiriRdmaCompletionQueue *queue, gboolean on_device,
                  uint32_t frame_size, uint32_t piece, uint64_t frames) {
  GstElement *receiver =
      pipeline_new("roceasrc name=source uri=udp://127.0.0.1:0 frame-size=%u page-count=%d ! "
                   "fakesink name=sink signal-handoffs=true async=false",
                   frame_size, PAGES);
  g_signal_connect(pipeline_element(receiver, "sink"), "handoff", G_CALLBACK(check_frame), shared);
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  GstElement *sender = pipeline_new("pipeline.( roceasink name=sink uri=udp://127.0.0.1:%u "
                                    "mode=post frame-size=%u page-count=%d )",
                                    pipeline_port(receiver, "source"), frame_size, PAGES);
  g_autoptr(GstDaqiriRdmaPoster) poster = NULL;
  GstDaqiriRdmaHandle handle;
  g_object_get(pipeline_element(sender, "sink"), "poster", &poster, NULL);
  pipeline_set_state(sender, GST_STATE_PLAYING);
  g_assert_true(gst_daqiri_rdma_poster_configure(poster, queue, 8192, (gsize)PAGES * frame_size,
                                                 on_device, NULL) &&
                gst_daqiri_rdma_poster_start(poster, NULL) &&
                gst_daqiri_rdma_poster_get_handle(poster, GST_DAQIRI_RDMA_LAYOUT, &handle, NULL));
  shared->arrived = shared->wrong = 0;
  const gint64 start = g_get_monotonic_time();
  if (piece)
    flood<<<16, 256>>>(handle, shared, frames, piece, 32);
  else
    ping<<<1, 1>>>(handle, shared);
  while (__atomic_load_n(&shared->arrived, __ATOMIC_ACQUIRE) < frames) {
    g_assert_cmpint(g_get_monotonic_time() - start, <, 30 * G_USEC_PER_SEC);
    g_usleep(1000);
  }
  const double seconds = (g_get_monotonic_time() - start) / 1e6;
  g_assert_true(cudaDeviceSynchronize() == cudaSuccess &&
                gst_daqiri_rdma_poster_stop(poster, NULL));
  g_assert_cmpuint(shared->wrong + pipeline_counter(receiver, "source", "incomplete-frames"), ==,
                   0);
  pipeline_free(sender);
  pipeline_free(receiver);
  return seconds;
}

static void print_times(const char *name, uint64_t *cycles, double per_microsecond) {
  std::sort(cycles, cycles + PINGS);
  g_print("  %-34s median %6.1f us, 99%% %6.1f us\n", name, cycles[PINGS / 2] / per_microsecond,
          cycles[PINGS * 99 / 100] / per_microsecond);
}

int main() {
  const uint32_t floods[][3] = {{32768, 128, 8000}, {65536, 4096, 40000}, {65536, 65536, 40000}};
  g_autoptr(GError) error = NULL;
  Shared *shared;
  gst_init(NULL, NULL);
  g_autoptr(GstDaqiriRdmaCompletionQueue) queue =
      gst_daqiri_rdma_completion_queue_new(0, 1, &error);
  if (!queue) {
    g_print("Not measured: %s\n", error->message);
    return 0;
  }
  g_assert_true(cudaMallocHost(&shared, sizeof *shared) == cudaSuccess);
  count_cycles<<<1, 1>>>(shared);
  g_assert_true(cudaDeviceSynchronize() == cudaSuccess);
  const double per_microsecond = shared->arrived / 1e5;
  for (gboolean on_device = FALSE; on_device <= TRUE; on_device++) {
    g_print("A kernel posts from %s memory\n", on_device ? "device" : "pinned");
    for (const uint32_t *load : floods) {
      double times[3];
      for (double &time : times)
        time = run(shared, queue, on_device, load[0], load[1], load[2]);
      std::sort(times, times + 3);
      g_print("  writes of %5u bytes: %6.3f million a second, %5.1f Gb/s\n", load[1],
              (double)load[2] * (load[0] / load[1]) / times[1] / 1e6,
              8e-9 * load[2] * load[0] / times[1]);
    }
    run(shared, queue, on_device, 128, 0, PINGS);
    print_times("the call, for 128 bytes", shared->posting, per_microsecond);
    print_times("until it has completed", shared->completion, per_microsecond);
    print_times("until the frame has left roceasrc", shared->arrival, per_microsecond);
  }
  return 0;
}
