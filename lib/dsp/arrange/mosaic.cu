/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A warp writes one strip of an image: its middle as aligned vectors, and its ends as samples. */
#include "dsp/arrange/strips.h"
#include "dsp/number.cuh"
#include "gpu/launch.h"

namespace {

constexpr int WARP = DQ_STRIP_THREADS, OWN = DQ_STRIP_BYTES / sizeof(uint4) / WARP;

template <class Sample, int WIDTH>
__device__ __forceinline__ DqWords<Sample, WIDTH> load(const Sample *from, int step) {
  DqWords<Sample, WIDTH> vector;
  const uint32_t *words = (const uint32_t *)from;
  if (step == 1 && (uintptr_t)from % sizeof(uint32_t) == 0) {
    const uint4 whole =
        (uintptr_t)from % sizeof(uint4) == 0
            ? __ldg((const uint4 *)from)
            : uint4{__ldg(words), __ldg(words + 1), __ldg(words + 2), __ldg(words + 3)};
    memcpy(&vector, &whole, sizeof whole);
    return vector;
  }
#pragma unroll
  for (int i = 0; i < WIDTH; i++)
    vector.each[i] = __ldg(from + i * step);
  return vector;
}

template <class Sample> __device__ __forceinline__ void assemble(const DqMosaicLaunch &launch) {
  constexpr int WIDTH = sizeof(uint4) / sizeof(Sample);
  using Vector = DqWords<Sample, WIDTH>;
  const uint32_t frame = blockIdx.x / launch.blocks, block = blockIdx.x - frame * launch.blocks;
  const uint32_t number = block * (DQ_BLOCK_THREADS / WARP) + threadIdx.x / WARP;
  if (number >= launch.count)
    return;
  const DqStrip strip = launch.strips[number];
  const Sample *from = (const Sample *)launch.frames.from[frame] + strip.from;
  Sample *to = (Sample *)launch.frames.to[frame] + strip.to;
  const int lane = threadIdx.x % WARP, step = (int)strip.step;
  const int length = (int)(launch.strips[number + 1].to - strip.to);
  const int head = min((int)(-strip.to & (WIDTH - 1)), length), whole = (length - head) / WIDTH;
  /* Each end is shorter than a vector, so half a warp is enough for it. */
  const int edge =
      lane < WARP / 2 ? (lane < head ? lane : length) : head + whole * WIDTH + lane - WARP / 2;
  Vector fill, vectors[OWN];
  memcpy(&fill, launch.fill, sizeof fill);
  const Sample single = step && edge < length ? __ldg(from + edge * step) : fill.each[0];
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const int vector = own * WARP + lane;
    vectors[own] = step && vector < whole
                       ? load<Sample, WIDTH>(from + (head + vector * WIDTH) * step, step)
                       : fill;
  }
#pragma unroll
  for (int own = 0; own < OWN; own++)
    if (own * WARP + lane < whole)
      ((Vector *)(to + head))[own * WARP + lane] = vectors[own];
  if (edge < length)
    to[edge] = single;
}

} // namespace

#define MOSAIC(size, Sample)                                                                       \
  DQ_KERNEL(dq_mosaic_##size, DqMosaicLaunch) {                                                    \
    assemble<Sample>(launch);                                                                      \
  }

MOSAIC(1, uint8_t)
MOSAIC(2, uint16_t)
MOSAIC(4, uint32_t)
MOSAIC(8, uint2)
MOSAIC(16, uint4)
