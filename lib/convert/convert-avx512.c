/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sixteen samples of any width at a time, in f32. Masks take care of a packet's end. */
#include "convert/convert.h"

#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512vbmi")))
#define INLINE static inline __attribute__((always_inline)) TARGET

typedef struct {
  __m512i gather, shifts, down;
  __m512 bias, scale, levels;
  gboolean is_signed, has_levels;
} Constants;

INLINE __m512 evaluate(const Constants *c, __m512i bytes) {
  __m512i top = _mm512_sllv_epi32(_mm512_permutexvar_epi8(c->gather, bytes), c->shifts);
  __m512i codes = c->is_signed ? _mm512_srav_epi32(top, c->down) : _mm512_srlv_epi32(top, c->down);
  __m512 values =
      c->has_levels ? _mm512_permutexvar_ps(codes, c->levels) : _mm512_cvtepi32_ps(codes);
  return _mm512_mul_ps(_mm512_add_ps(values, c->bias), c->scale);
}

INLINE __m512i saturate(__m512 values, float low, float high) {
  return _mm512_cvtps_epi32(
      _mm512_min_ps(_mm512_max_ps(values, _mm512_set1_ps(low)), _mm512_set1_ps(high)));
}

INLINE __m256i to_16_bits(__m512 values, DqOutput output) {
  if (output == DQ_OUTPUT_F16)
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  if (output == DQ_OUTPUT_U16)
    return _mm512_cvtepi32_epi16(saturate(values, 0, UINT16_MAX));
  if (output == DQ_OUTPUT_S16)
    return _mm512_cvtepi32_epi16(saturate(values, INT16_MIN, INT16_MAX));
  __m512i bits = _mm512_castps_si512(values);
  __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
  bits = _mm512_add_epi32(bits, _mm512_add_epi32(odd, _mm512_set1_epi32(0x7FFF)));
  return _mm512_cvtepi32_epi16(_mm512_srli_epi32(bits, 16));
}

INLINE void store(guint8 *to, __mmask16 wanted, __m512 values, DqOutput output) {
  if (output == DQ_OUTPUT_F32)
    _mm512_mask_storeu_ps(to, wanted, values);
  else if (output == DQ_OUTPUT_U8)
    _mm_mask_storeu_epi8(to, wanted, _mm512_cvtepi32_epi8(saturate(values, 0, UINT8_MAX)));
  else
    _mm256_mask_storeu_epi16(to, wanted, to_16_bits(values, output));
}

INLINE void convert(const DqConverter *converter, const guint8 *from, guint8 *to, guint size,
                    DqOutput output) {
  const DqConversion *how = &converter->how;
  const Constants c = {.gather = _mm512_loadu_si512(converter->gather),
                       .shifts = _mm512_loadu_si512(converter->shifts),
                       .down = _mm512_set1_epi32(32 - (int)how->bits),
                       .bias = _mm512_set1_ps(how->bias32),
                       .scale = _mm512_set1_ps(how->scale32),
                       .levels = _mm512_loadu_ps(how->levels32),
                       .is_signed = how->is_signed,
                       .has_levels = how->has_levels};
  const guint bits = how->bits, group = 2 * bits;
  const __mmask64 whole = ((__mmask64)1 << group) - 1;
  for (; size >= group; size -= group, from += group, to += (gsize)16 * dq_output_size(output))
    store(to, 0xFFFF, evaluate(&c, _mm512_maskz_loadu_epi8(whole, from)), output);
  if (size)
    store(to, (1U << size * 8 / bits) - 1,
          evaluate(&c, _mm512_maskz_loadu_epi8(((__mmask64)1 << size) - 1, from)), output);
}

#define DEFINE(name, output)                                                                       \
  static TARGET void name(const DqConverter *self, const guint8 *from, guint8 *to, guint size) {   \
    convert(self, from, to, size, output);                                                         \
  }
DEFINE(f16, DQ_OUTPUT_F16)
DEFINE(bf16, DQ_OUTPUT_BF16)
DEFINE(f32, DQ_OUTPUT_F32)
DEFINE(u8, DQ_OUTPUT_U8)
DEFINE(u16, DQ_OUTPUT_U16)
DEFINE(s16, DQ_OUTPUT_S16)

gboolean dq_converter_use_avx512(DqConverter *converter) {
  static const DqConvertFunc functions[] = {
      [DQ_OUTPUT_F16] = f16, [DQ_OUTPUT_BF16] = bf16, [DQ_OUTPUT_F32] = f32,
      [DQ_OUTPUT_U8] = u8,   [DQ_OUTPUT_U16] = u16,   [DQ_OUTPUT_S16] = s16,
  };
  const DqConversion *how = &converter->how;
  if (how->input != DQ_INPUT_INTEGER || how->wide || !__builtin_cpu_supports("avx512vbmi") ||
      !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
    return FALSE;
  for (guint lane = 0; lane < 16; lane++)
    dq_converter_set_lane(converter, lane, lane * how->bits);
  converter->convert = functions[how->output];
  return TRUE;
}
