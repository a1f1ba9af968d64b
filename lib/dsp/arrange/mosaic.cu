/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A thread writes whole, aligned vectors of an image, and fetches their samples from the strips. */
#include "dsp/arrange/strips.h"
#include "dsp/number.cuh"
#include "gpu/launch.h"

namespace {

constexpr int OWN = DQ_MOSAIC_BLOCK_BYTES / sizeof(uint4) / DQ_BLOCK_THREADS;

/* That of sample @place, among those from @low to @high. */
__device__ __forceinline__ const DqStrip *find_strip(const DqStrip *strips, uint32_t low,
                                                     uint32_t high, int64_t place) {
  while (low < high) {
    const uint32_t middle = (low + high + 1) / 2;
    if (__ldg(&strips[middle].to) <= place)
      low = middle;
    else
      high = middle - 1;
  }
  return strips + low;
}

/* For a vector that has the end of a strip. No load waits for another's sample. Past the image's
 * @last sample, that one is repeated. */
template <class Sample, int WIDTH>
__device__ __noinline__ DqWords<Sample, WIDTH> gather(const DqStrip *strip, const Sample *from,
                                                      Sample fill, int64_t first, int64_t last) {
  DqWords<Sample, WIDTH> vector;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) {
    const int64_t place = min(first + i, last);
    strip += __ldg(&strip[1].to) == place;
    const int64_t step = __ldg(&strip->step),
                  at = __ldg(&strip->from) + (place - __ldg(&strip->to)) * step;
    vector.each[i] = step ? __ldg(from + at) : fill;
  }
  return vector;
}

template <class Sample> __device__ __forceinline__ void assemble(const DqMosaicLaunch &launch) {
  constexpr int WIDTH = sizeof(uint4) / sizeof(Sample);
  using Vector = DqWords<Sample, WIDTH>;
  const uint32_t frame = blockIdx.x / launch.blocks, block = blockIdx.x - frame * launch.blocks;
  const uint32_t low = launch.first_strips[block], high = launch.first_strips[block + 1];
  const Sample *from = (const Sample *)launch.frames.from[frame];
  Sample *to = (Sample *)launch.frames.to[frame];
  Vector fill, vectors[OWN];
  const DqStrip *partial[OWN];
  memcpy(&fill, launch.fill, sizeof fill);
  const int64_t start = ((int64_t)block * OWN * DQ_BLOCK_THREADS + threadIdx.x) * WIDTH;
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const int64_t first = start + own * DQ_BLOCK_THREADS * WIDTH;
    const DqStrip *strip = find_strip(launch.strips, low, high, first);
    const int step = (int)strip->step;
    const Sample *source = from + strip->from + (first - strip->to) * step;
    partial[own] = first + WIDTH > strip[1].to ? strip : nullptr;
    vectors[own] = fill;
    if (partial[own] || !step)
      continue;
    if (sizeof(Sample) < sizeof(uint32_t) && step == 1 &&
        (uintptr_t)source % sizeof(uint32_t) == 0) {
      const uint32_t *words = (const uint32_t *)source;
      const uint4 whole = {__ldg(words), __ldg(words + 1), __ldg(words + 2), __ldg(words + 3)};
      memcpy(&vectors[own], &whole, sizeof whole);
      continue;
    }
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      vectors[own].each[i] = __ldg(source + i * step);
  }
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const int64_t first = start + own * DQ_BLOCK_THREADS * WIDTH;
    if (partial[own])
      vectors[own] =
          gather<Sample, WIDTH>(partial[own], from, fill.each[0], first, launch.samples - 1);
    if (first + WIDTH <= launch.samples) {
      *(Vector *)(to + first) = vectors[own];
      continue;
    }
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      if (first + i < launch.samples)
        to[first + i] = vectors[own].each[i];
  }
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
