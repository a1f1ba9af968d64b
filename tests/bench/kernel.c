/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reorder kernel alone, or with an argument the GB/s of a copy to the GPU.
 * docs/reference/performance.md gives the method. */
#include "bench/bench.h"
#include "convert/scatter-kernel.h"
#include "elements/support/reference.h"
#include "memory/region.h"

#include <stdio.h>

#define IN_SIZE (768 * DQ_MIB)
#define OUT_SIZE (2 * DQ_GIB)
#define MAX_PACKETS ((gsize)4 << 20)
#define CHECKED 256

typedef struct {
  DqGpu *gpu;
  DqStream *stream;
  DqRegion *host_in, *host_moves, *in, *moves, *out;
} Rig;

typedef struct {
  const char *name;
  Reference how;
} Conversion;

static void check(gboolean succeeded, const GError *error) {
  if (!succeeded)
    g_error("%s", error->message);
}

static DqRegion *allocate(DqGpu *gpu, DqMemoryKind kind, gsize size) {
  GError *error = NULL;
  DqRegion *region = dq_region_new((DqMemory){kind, -1, gpu}, size, &error);
  check(region != NULL, error);
  return region;
}

/* Seconds between two fences. */
static double interval(DqFence *first, DqFence *second) {
  GError *error = NULL;
  double seconds = 0;
  gboolean timed = dq_fence_interval(first, second, &seconds, &error);
  check(timed, error);
  dq_fence_unref(first);
  dq_fence_unref(second);
  return seconds;
}

static void verify(const Rig *rig, const Reference *how, guint size, guint count) {
  static guint8 got[128 * 1024], wanted[sizeof got];
  for (guint i = 0; i < CHECKED; i++) {
    DqMove move = ((DqMove *)rig->host_moves->data)[(gsize)i * (count - 1) / (CHECKED - 1)];
    gsize out =
        reference_convert(how, rig->host_in->data + (move.from - rig->in->data), size, wanted);
    if (!dq_gpu_download(rig->gpu, got, move.to, out, NULL) || memcmp(got, wanted, out) != 0)
      g_error("The output is wrong.");
  }
}

/* With @is_sorted the moves are as a tile's are: in the order of their slots, from packets that
 * were shuffled in groups. */
static double measure(const Rig *rig, guint size, guint count, const Conversion *conversion,
                      guint offset, gboolean is_sorted) {
  const DqConversion how = reference_to_conversion(&conversion->how);
  const gsize out = dq_conversion_size(&how, size);
  GError *error = NULL;
  DqScatterKernel scatter;
  gboolean found = dq_scatter_kernel_init(&scatter, rig->gpu, &how, &error);
  check(found, error);
  shuffle_moves((DqMove *)rig->host_moves->data, count,
                (DqMove){rig->in->data + offset, rig->out->data}, dq_round_up(size + 64, 128), out);
  for (guint i = 0; is_sorted && i < count; i++)
    ((DqMove *)rig->host_moves->data)[i] = (DqMove){
        .from = rig->in->data + offset + (i / 64 * 64 + i * 37 % 64) * dq_round_up(size + 64, 128),
        .to = rig->out->data + i * out};
  dq_stream_copy(rig->stream, rig->moves->data, rig->host_moves->data, count * sizeof(DqMove));

  double times[RUNS];
  for (int run = -2; run < RUNS; run++) {
    DqFence *begin = dq_stream_record_timed_event(rig->stream);
    dq_scatter_kernel_launch(&scatter, rig->stream, (DqMove *)rig->moves->data, count, size,
                             out % 16 == 0);
    times[MAX(run, 0)] = interval(begin, dq_stream_record_timed_event(rig->stream));
  }
  verify(rig, &conversion->how, size, count);
  double seconds = median(times), rate = (double)((size + out) * count) / seconds / 1e9;
  printf("%7u %8u  %-13s %6u %7.0f %6.0f (%.0f to %.0f)\n", size, count, conversion->name, offset,
         seconds * 1e6, rate, rate * seconds / times[RUNS - 1], rate * seconds / times[0]);
  return rate;
}

/* In GB/s. */
static double measure_copy(const Rig *rig, const guint8 *from, gsize size) {
  double times[RUNS];
  for (int run = -2; run < RUNS; run++) {
    DqFence *begin = dq_stream_record_timed_event(rig->stream);
    dq_stream_copy(rig->stream, rig->out->data + DQ_GIB, from, size);
    times[MAX(run, 0)] = interval(begin, dq_stream_record_timed_event(rig->stream));
  }
  return (double)size / median(times) / 1e9;
}

/* Packets are fewer where the output would not fit. */
static void measure_widths(const Rig *rig) {
  static const Conversion conversions[] = {
      {"s8 to f32", {8, TRUE, TRUE, "f32", 0, 1}},
      {"s12be to f32", {12, TRUE, TRUE, "f32", 0, 1}},
      {"s2 to f32", {2, TRUE, TRUE, "f32", 0, 1}},
  };
  static const guint sizes[] = {7968, 1008};
  for (guint set = 0; set < G_N_ELEMENTS(sizes); set++)
    for (guint i = 0; i < G_N_ELEMENTS(conversions); i++)
      measure(rig, sizes[set],
              MIN(OUT_SIZE / 32 * conversions[i].how.bits, IN_SIZE * 3 / 4) / sizes[set],
              &conversions[i], 64, FALSE);
}

static void measure_all(const Rig *rig) {
  static const guint sets[][2] = {{8000, 1 << 16}, {1024, 1 << 19}, {256, 1 << 21}, {64, 1 << 22}};
  static const Conversion conversions[] = {
      {"none", {8, .scale = 1}},
      {"s4 to f16", {4, TRUE, TRUE, "f16", 0, 1}},
      {"s8 to f32", {8, TRUE, TRUE, "f32", 0, 1}},
      {"s16be to f32", {16, TRUE, TRUE, "f32", 0, 1}},
  };
  double logarithms = 0;
  guint rows = 0;
  printf("Reorder kernel on %s\nPayload  Packets  Conversion    Offset      us   GB/s\n",
         rig->gpu->name);
  for (guint set = 0; set < G_N_ELEMENTS(sets); set++)
    for (guint offset = 64; offset >= 50; offset -= 14)
      for (guint i = 0; i < G_N_ELEMENTS(conversions); i++, rows++)
        logarithms += log(measure(rig, sets[set][0], sets[set][1], &conversions[i], offset, FALSE));
  printf("Geometric mean of the %u rows: %.0f GB/s. Device copy: %.0f GB/s.\n", rows,
         exp(logarithms / rows), 2 * measure_copy(rig, rig->out->data, DQ_GIB));
  printf("In the order of slots:\n");
  for (guint offset = 64; offset >= 50; offset -= 14)
    for (guint i = 0; i < G_N_ELEMENTS(conversions); i++)
      measure(rig, 64, MAX_PACKETS, &conversions[i], offset, TRUE);
  printf("Packed samples:\n");
  measure_widths(rig);
}

int main(int argc, char **argv) {
  g_autoptr(GError) error = NULL;
  DqGpu *gpu = dq_gpu_get(0, &error);
  if (!gpu) {
    printf("The reorder kernel is not measured, because %s.\n\n", error->message);
    return error->code != DQ_ERROR_NOT_FOUND;
  }
  g_autoptr(DqRegion) host_in = allocate(gpu, DQ_MEMORY_PINNED, IN_SIZE);
  g_autoptr(DqRegion) host_moves = allocate(gpu, DQ_MEMORY_PINNED, MAX_PACKETS * sizeof(DqMove));
  g_autoptr(DqRegion) in = allocate(gpu, DQ_MEMORY_DEVICE, IN_SIZE);
  g_autoptr(DqRegion) moves = allocate(gpu, DQ_MEMORY_DEVICE, MAX_PACKETS * sizeof(DqMove));
  g_autoptr(DqRegion) out = allocate(gpu, DQ_MEMORY_DEVICE, OUT_SIZE);
  g_autoptr(DqStream) stream = dq_stream_new(gpu, &error);
  check(stream != NULL, error);
  fill_with_noise(host_in->data, IN_SIZE);
  dq_stream_copy(stream, in->data, host_in->data, IN_SIZE);
  const Rig rig = {gpu, stream, host_in, host_moves, in, moves, out};
  if (argc > 1)
    printf("%f\n", measure_copy(&rig, host_in->data, IN_SIZE));
  else
    measure_all(&rig);
  return 0;
}
