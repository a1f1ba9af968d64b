/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A short hash of a packet, which tells a copy from another packet for the same slot. It is plain C
 * that the kernels compile too, so the CPU and the GPU give the same value. */
#pragma once

#include "packet/field.h"

#include <string.h>

/* Where the samples lie in a payload, as the settings say. */
typedef struct {
  uint32_t header, trailer;
} DqMargins;

DQ_SHARED uint64_t dq_fingerprint_load(const uint8_t *at) {
#ifdef __CUDACC__
  const uint64_t *words = (const uint64_t *)((uintptr_t)at & ~(uintptr_t)7);
  const unsigned shift = (uintptr_t)at % 8 * 8;
  return shift ? words[0] >> shift | words[1] << (64 - shift) : words[0];
#else
  uint64_t word;
  memcpy(&word, at, sizeof word);
  return word;
#endif
}

DQ_SHARED uint64_t dq_fingerprint_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash << 29 | hash >> 35;
}

/* It covers the length, the first 32 and the last 8 bytes, and the start, the middle and the end of
 * the samples. It is never 0, which stands for an empty slot. */
DQ_SHARED uint32_t dq_fingerprint(const uint8_t *payload, uint32_t length, DqMargins margins) {
  uint64_t hash = length;
  if (length < 8) {
    for (uint32_t i = 0; i < length; i++)
      hash = dq_fingerprint_mix(hash, payload[i]);
  } else {
    const uint32_t last = length - 8;
    const uint32_t offsets[] = {0,
                                8,
                                16,
                                24,
                                margins.header,
                                margins.header + 8,
                                (margins.header + last) / 2,
                                last - margins.trailer,
                                last};
#ifndef __CUDACC__
#pragma GCC unroll 9
#endif
    for (unsigned i = 0; i < sizeof offsets / sizeof *offsets; i++)
      hash = dq_fingerprint_mix(
          hash, dq_fingerprint_load(payload + (offsets[i] < last ? offsets[i] : last)));
  }
  const uint32_t folded = (uint32_t)(hash ^ hash >> 32);
  return folded ? folded : 1;
}
