/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A short hash of a packet, which tells a copy from another packet for the same slot. It is plain C
 * that the kernels compile too, so the CPU and the GPU give the same value. */
#pragma once

#include "packet/field.h"

#include <string.h>

/* The bits of a fingerprint that depend only on the samples and the length. */
#define DQ_FINGERPRINT_SAMPLES 0xFFFFFC00U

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

/* Each word has its own factor, and its high half is folded in so that no bit is shifted out. */
DQ_SHARED uint64_t dq_fingerprint_word(const uint8_t *payload, uint32_t offset, uint32_t last,
                                       uint64_t factor) {
  const uint64_t word = dq_fingerprint_load(payload + (offset < last ? offset : last));
  return (word ^ word >> 32) * factor;
}

DQ_SHARED uint32_t dq_fingerprint_fold(uint64_t sum) {
  return (uint32_t)((sum ^ sum >> 32) * 0xBF58476D1CE4E5B9 >> 32);
}

/* It covers the length, the first 32 and the last 8 bytes, and the first 16 and the last 8 bytes of
 * the samples. Each further cache line would cost the host as much as all its other work on a
 * packet. It is never 0, which stands for an empty slot. */
DQ_SHARED uint32_t dq_fingerprint(const uint8_t *payload, uint32_t length, DqMargins margins) {
  const uint32_t last = length - 8;
  uint64_t samples = length, rest = 0;
  for (uint32_t i = 0; length < 8 && i < length; i++)
    samples = samples << 8 | payload[i];
  if (length >= 8) {
    samples += dq_fingerprint_word(payload, margins.header, last, 0xDB4F0B9175AE2165) +
               dq_fingerprint_word(payload, margins.header + 8, last, 0xBBE0563303A4615F) +
               dq_fingerprint_word(payload, last - margins.trailer, last, 0x89E182857D9ED689);
    rest = dq_fingerprint_word(payload, 0, last, 0x9E3779B97F4A7C15) +
           dq_fingerprint_word(payload, 8, last, 0xD1B54A32D192ED03) +
           dq_fingerprint_word(payload, 16, last, 0xABC98388FB8FAC03) +
           dq_fingerprint_word(payload, 24, last, 0x8CB92BA72F3D8DD7) +
           dq_fingerprint_word(payload, last, last, 0xE19B01AA9D42C633);
  }
  const uint32_t both = (dq_fingerprint_fold(samples) & DQ_FINGERPRINT_SAMPLES) |
                        (dq_fingerprint_fold(samples + rest) & ~DQ_FINGERPRINT_SAMPLES);
  return both ? both : 1;
}

#ifndef __CUDACC__
/* Fetches the cache lines that a fingerprint reads. The samples begin after @header bytes. */
static inline void dq_fingerprint_prefetch(const uint8_t *payload, uint32_t length,
                                           uint32_t header) {
  __builtin_prefetch(payload, 0, 2);
  __builtin_prefetch(payload + (header > 16 ? header + 15 : 31), 0, 2);
  __builtin_prefetch(payload + length - 8, 0, 2);
}
#endif
