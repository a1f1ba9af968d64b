/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A short hash of a packet, which tells a copy from another packet for the same slot. It is plain C
 * that the kernels compile too, so the CPU and the GPU give the same value. */
#pragma once

#include "packet/field.h"

#include <string.h>
#if defined(__SSE2__) && !defined(__CUDACC__)
#include <emmintrin.h>
#endif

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

/* Each word has its own key, which is added to its two halves. The halves are then multiplied. */
#define DQ_KEY_SAMPLES_0 0xDB4F0B9175AE2165
#define DQ_KEY_SAMPLES_8 0xBBE0563303A4615F
#define DQ_KEY_SAMPLES_END 0x89E182857D9ED689
#define DQ_KEY_0 0x9E3779B97F4A7C15
#define DQ_KEY_8 0xD1B54A32D192ED03
#define DQ_KEY_16 0xABC98388FB8FAC03
#define DQ_KEY_24 0x8CB92BA72F3D8DD7
#define DQ_KEY_END 0xE19B01AA9D42C633

/* Of the word at @offset, or else the @last one. */
DQ_SHARED uint64_t dq_fingerprint_word(const uint8_t *payload, uint32_t offset, uint32_t last,
                                       uint64_t key) {
  const uint64_t word = dq_fingerprint_load(payload + (offset < last ? offset : last));
  return (uint64_t)((uint32_t)word + (uint32_t)key) *
         ((uint32_t)(word >> 32) + (uint32_t)(key >> 32));
}

DQ_SHARED uint32_t dq_fingerprint_fold(uint64_t sum) {
  return (uint32_t)((sum ^ sum >> 32) * 0xBF58476D1CE4E5B9 >> 32);
}

DQ_SHARED uint32_t dq_fingerprint_finish(uint64_t samples, uint64_t rest) {
  const uint32_t both = (dq_fingerprint_fold(samples) & DQ_FINGERPRINT_SAMPLES) |
                        dq_fingerprint_fold(samples + rest) >> 22;
  return both ? both : 1;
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
    samples += dq_fingerprint_word(payload, margins.header, last, DQ_KEY_SAMPLES_0) +
               dq_fingerprint_word(payload, margins.header + 8, last, DQ_KEY_SAMPLES_8) +
               dq_fingerprint_word(payload, last - margins.trailer, last, DQ_KEY_SAMPLES_END);
    rest = dq_fingerprint_word(payload, 0, last, DQ_KEY_0) +
           dq_fingerprint_word(payload, 8, last, DQ_KEY_8) +
           dq_fingerprint_word(payload, 16, last, DQ_KEY_16) +
           dq_fingerprint_word(payload, 24, last, DQ_KEY_24) +
           dq_fingerprint_word(payload, last, last, DQ_KEY_END);
  }
  return dq_fingerprint_finish(samples, rest);
}

#ifndef __CUDACC__
/* From this length on, a payload has all those bytes. */
static inline uint32_t dq_fingerprint_long(DqMargins margins) {
  return (margins.header > 16 ? margins.header + 16 : 32) + margins.trailer;
}

#ifdef __SSE2__
DQ_SHARED __m128i dq_fingerprint_pair(__m128i words, uint64_t first_key, uint64_t second_key) {
  words = _mm_add_epi32(words, _mm_set_epi64x((int64_t)second_key, (int64_t)first_key));
  return _mm_mul_epu32(words, _mm_srli_epi64(words, 32));
}

/* The same as dq_fingerprint() for such a payload, and faster. */
DQ_SHARED uint32_t dq_fingerprint_of_long(const uint8_t *payload, uint32_t length,
                                          DqMargins margins) {
  const uint8_t *last = payload + length - 8;
  const __m128i start =
      dq_fingerprint_pair(_mm_loadu_si128((const __m128i *)(payload + margins.header)),
                          DQ_KEY_SAMPLES_0, DQ_KEY_SAMPLES_8);
  const __m128i header = _mm_add_epi64(
      dq_fingerprint_pair(_mm_loadu_si128((const __m128i *)payload), DQ_KEY_0, DQ_KEY_8),
      dq_fingerprint_pair(_mm_loadu_si128((const __m128i *)payload + 1), DQ_KEY_16, DQ_KEY_24));
  const __m128i ends = dq_fingerprint_pair(
      _mm_unpacklo_epi64(_mm_loadu_si64(last - margins.trailer), _mm_loadu_si64(last)),
      DQ_KEY_SAMPLES_END, DQ_KEY_END);
  const __m128i sums = _mm_add_epi64(
      ends, _mm_add_epi64(_mm_unpacklo_epi64(start, header), _mm_unpackhi_epi64(start, header)));
  return dq_fingerprint_finish(length + _mm_cvtsi128_si64(sums),
                               _mm_cvtsi128_si64(_mm_unpackhi_epi64(sums, sums)));
}
#else
#define dq_fingerprint_of_long dq_fingerprint
#endif
#endif
