/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A frame's sample as a float, and what the kernels of the spectrum are given. Plain C that they
 * compile too. */
#pragma once

#include "convert/sample.h"

typedef struct {
  float real, imaginary;
} DqComplex;

/* How one lane or channel lies in a frame. */
typedef struct {
  uint32_t bits;
  bool is_signed, is_float, is_brain_float, big_endian, is_complex;
  /* Sample i of it is sample first + i / run * stride + i % run of the frame. */
  uint64_t first, run, stride;
} DqSignal;

DQ_SHARED float dq_signal_widen(uint32_t half) {
  const uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
  const float size = exponent == 31 ? INFINITY
                     : exponent     ? ldexpf((float)(fraction + 1024), (int)exponent - 25)
                                    : ldexpf((float)fraction, -24);
  return half & 0x8000 ? -size : size;
}

/* Number @index of the frame: a real sample, or half of a complex one. */
DQ_SHARED float dq_signal_number(const DqSignal *how, const uint8_t *frame, uint64_t index) {
  const uint64_t bit = index * how->bits;
  const uint32_t skip = bit % 8, bytes = (skip + how->bits + 7) / 8;
  uint64_t word = 0;
  for (uint32_t i = 0; i < bytes; i++)
    word = word << 8 | frame[bit / 8 + (how->big_endian ? i : bytes - 1 - i)];
  word >>= how->big_endian ? 8 * bytes - skip - how->bits : skip;
  word &= UINT64_MAX >> (64 - how->bits);
  if (!how->is_float) {
    const uint64_t sign = (uint64_t)1 << (how->bits - 1);
    return how->is_signed ? (float)(int64_t)((word ^ sign) - sign) : (float)word;
  }
  const uint32_t narrow = (uint32_t)(how->is_brain_float ? word << 16 : word);
  double wide;
  float single;
  memcpy(&wide, &word, sizeof wide);
  memcpy(&single, &narrow, sizeof single);
  return how->bits == 64                          ? (float)wide
         : how->bits == 32 || how->is_brain_float ? single
                                                  : dq_signal_widen(narrow);
}

/* Puts @count samples of the signal, from @first on, at @at in @work, under the window. */
typedef struct {
  DqSignal how;
  const uint8_t *frame;
  uint64_t first;
  uint32_t count, at;
  uint32_t size; /* Of a transform: @work holds them end to end. */
  const float *window;
  DqComplex *work;
} DqSpectrumLoad;

DQ_SHARED void dq_spectrum_load(const DqSpectrumLoad *load, uint32_t i) {
  const DqSignal *how = &load->how;
  const uint64_t own = load->first + i;
  const uint64_t sample =
      how->first + (how->run == how->stride ? own : own / how->run * how->stride + own % how->run);
  const float weight = load->window[(load->at + i) % load->size];
  DqComplex *to = &load->work[load->at + i];
  to->real = weight * dq_signal_number(how, load->frame, how->is_complex ? 2 * sample : sample);
  to->imaginary = how->is_complex ? weight * dq_signal_number(how, load->frame, 2 * sample + 1) : 0;
}

/* Sums the power of the first @count transforms in @work, bin by bin, where they are @usable. The
 * first sum is of @first of them, and each later one of @average. */
typedef struct {
  uint32_t size, count, first, average, sums;
  const DqComplex *work;
  const uint8_t *usable;
  float *power; /* @sums times @size. */
} DqSpectrumSum;

/* Where @sum begins. */
DQ_SHARED uint32_t dq_spectrum_sum_start(const DqSpectrumSum *job, uint32_t sum) {
  const uint64_t start = sum ? job->first + (uint64_t)(sum - 1) * job->average : 0;
  return start < job->count ? (uint32_t)start : job->count;
}
