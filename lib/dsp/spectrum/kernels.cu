/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The steps before and after the FFT: windowing the samples, and summing the power. */
#include "dsp/spectrum/sample.h"
#include "gpu/launch.h"

DQ_KERNEL(dq_load_signal, DqSpectrumLoad) {
  const uint32_t i = blockIdx.x * DQ_BLOCK_THREADS + threadIdx.x;
  if (i < launch.count)
    dq_spectrum_load(&launch, i);
}

DQ_KERNEL(dq_sum_power, DqSpectrumSum) {
  const uint32_t i = blockIdx.x * DQ_BLOCK_THREADS + threadIdx.x, sum = i / launch.size;
  if (sum >= launch.sums)
    return;
  const uint32_t end = dq_spectrum_sum_start(&launch, sum + 1);
  float power = 0;
#pragma unroll 8
  for (uint32_t at = dq_spectrum_sum_start(&launch, sum); at < end; at++) {
    const DqComplex bin = launch.work[at * launch.size + i % launch.size];
    power += launch.usable[at] ? bin.real * bin.real + bin.imaginary * bin.imaginary : 0;
  }
  launch.power[i] = power;
}
