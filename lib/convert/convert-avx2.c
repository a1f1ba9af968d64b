/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Eight samples of any width at a time: they take as many bytes as one has bits. */
#include "convert/convert.h"

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,f16c")))
#define INLINE static inline __attribute__((always_inline)) TARGET

typedef struct {
  __m256i gather, shifts, sign;
  __m128i down;
  __m256 bias, scale, low_levels, high_levels;
  __m256d wide_bias, wide_scale, wide_lift;
  guint bits;
  gboolean has_levels;
} Constants;

/* The samples plus @sign, so that one shift serves signed and unsigned ones. */
INLINE __m256i unpack(const Constants *c, const guint8 *from) {
  __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(from + c->bits / 2), (const __m128i *)from);
  __m256i top = _mm256_sllv_epi32(_mm256_shuffle_epi8(bytes, c->gather), c->shifts);
  return _mm256_sub_epi32(_mm256_xor_si256(_mm256_srl_epi32(top, c->down), c->sign), c->sign);
}

INLINE __m128i saturate(__m256 values, float low, float high) {
  __m256i whole = _mm256_cvtps_epi32(
      _mm256_min_ps(_mm256_max_ps(values, _mm256_set1_ps(low)), _mm256_set1_ps(high)));
  __m128i first = _mm256_castsi256_si128(whole), second = _mm256_extracti128_si256(whole, 1);
  return low < 0 ? _mm_packs_epi32(first, second) : _mm_packus_epi32(first, second);
}

INLINE __m128i to_bf16(__m256 values) {
  __m256i bits = _mm256_castps_si256(values);
  __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  bits = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
  bits = _mm256_srli_epi32(bits, 16);
  return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

INLINE void store_narrow(const Constants *c, __m256i codes, guint8 *to, DqOutput output) {
  __m256 values = _mm256_cvtepi32_ps(codes);
  if (c->has_levels)
    values = _mm256_blendv_ps(_mm256_permutevar8x32_ps(c->low_levels, codes),
                              _mm256_permutevar8x32_ps(c->high_levels, codes),
                              _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
  values = _mm256_mul_ps(_mm256_add_ps(values, c->bias), c->scale);
  __m128i *half = (__m128i *)to;
  switch (output) {
  case DQ_OUTPUT_F32: _mm256_storeu_ps((float *)to, values); break;
  case DQ_OUTPUT_F16: _mm_storeu_si128(half, _mm256_cvtps_ph(values, 0)); break;
  case DQ_OUTPUT_BF16: _mm_storeu_si128(half, to_bf16(values)); break;
  case DQ_OUTPUT_U16: _mm_storeu_si128(half, saturate(values, 0, UINT16_MAX)); break;
  case DQ_OUTPUT_S16: _mm_storeu_si128(half, saturate(values, INT16_MIN, INT16_MAX)); break;
  default: _mm_storeu_si64(to, _mm_packus_epi16(saturate(values, 0, 255), _mm_setzero_si128()));
  }
}

INLINE void store_wide(const Constants *c, __m128i codes, guint8 *to, DqOutput output) {
  __m256d values = _mm256_cvtepi32_pd(codes);
  /* An unsigned sample of 32 bits was read as negative. */
  values = _mm256_add_pd(values, _mm256_blendv_pd(_mm256_setzero_pd(), c->wide_lift, values));
  values = _mm256_mul_pd(_mm256_add_pd(values, c->wide_bias), c->wide_scale);
  if (output == DQ_OUTPUT_F64) {
    _mm256_storeu_pd((double *)to, values);
  } else if (output == DQ_OUTPUT_F32) {
    _mm_storeu_ps((float *)to, _mm256_cvtpd_ps(values));
  } else {
    values = _mm256_max_pd(values, _mm256_set1_pd(INT32_MIN));
    values = _mm256_min_pd(values, _mm256_set1_pd(INT32_MAX));
    _mm_storeu_si128((__m128i *)to, _mm256_cvtpd_epi32(values));
  }
}

INLINE void convert_groups(const Constants *c, const guint8 *from, guint8 *to, guint groups,
                           DqOutput output, gboolean wide) {
  const gsize half = (gsize)4 * dq_output_size(output);
  for (guint i = 0; i < groups; i++, from += c->bits, to += 2 * half) {
    __m256i codes = unpack(c, from);
    if (wide) {
      store_wide(c, _mm256_castsi256_si128(codes), to, output);
      store_wide(c, _mm256_extracti128_si256(codes, 1), to + half, output);
    } else {
      store_narrow(c, codes, to, output);
    }
  }
}

INLINE void convert(const DqConverter *converter, const guint8 *from, guint8 *to, guint size,
                    DqOutput output, gboolean wide) {
  const DqConversion *how = &converter->how;
  const Constants c = {
      .gather = _mm256_loadu_si256((const __m256i *)converter->gather),
      .shifts = _mm256_loadu_si256((const __m256i *)converter->shifts),
      .sign = _mm256_set1_epi32(how->is_signed ? (int)(1U << (how->bits - 1)) : 0),
      .down = _mm_cvtsi32_si128(32 - (int)how->bits),
      .bias = _mm256_set1_ps(how->bias32),
      .scale = _mm256_set1_ps(how->scale32),
      .low_levels = _mm256_loadu_ps(how->levels32),
      .high_levels = _mm256_loadu_ps(how->levels32 + 8),
      .wide_bias = _mm256_set1_pd(how->bias),
      .wide_scale = _mm256_set1_pd(how->scale),
      .wide_lift = _mm256_set1_pd(how->is_signed ? 0 : 0x1p32),
      .bits = how->bits,
      .has_levels = how->has_levels,
  };
  const guint reach = c.bits / 2 + 16, unit = dq_output_size(output);
  const guint groups = size < reach ? 0 : (size - reach) / c.bits + 1;
  convert_groups(&c, from, to, groups, output, wide);

  /* The loads for the rest would pass the packet's end. */
  guint8 rest[64] = {0}, converted[8 * 32 * 8];
  const guint left = size - groups * c.bits, samples = left * 8 / c.bits;
  memcpy(rest, from + size - left, left);
  convert_groups(&c, rest, converted, (samples + 7) / 8, output, wide);
  memcpy(to + (gsize)groups * 8 * unit, converted, (gsize)samples * unit);
}

#define DEFINE(name, output, wide)                                                                 \
  static TARGET void name(const DqConverter *self, const guint8 *from, guint8 *to, guint size) {   \
    convert(self, from, to, size, output, wide);                                                   \
  }
DEFINE(f16, DQ_OUTPUT_F16, FALSE)
DEFINE(bf16, DQ_OUTPUT_BF16, FALSE)
DEFINE(f32, DQ_OUTPUT_F32, FALSE)
DEFINE(u8, DQ_OUTPUT_U8, FALSE)
DEFINE(u16, DQ_OUTPUT_U16, FALSE)
DEFINE(s16, DQ_OUTPUT_S16, FALSE)
DEFINE(wide_f32, DQ_OUTPUT_F32, TRUE)
DEFINE(wide_f64, DQ_OUTPUT_F64, TRUE)
DEFINE(wide_s32, DQ_OUTPUT_S32, TRUE)

gboolean dq_converter_use_avx2(DqConverter *converter) {
  static const DqConvertFunc functions[2][DQ_OUTPUT_S32 + 1] = {
      {[DQ_OUTPUT_F16] = f16,
       [DQ_OUTPUT_BF16] = bf16,
       [DQ_OUTPUT_F32] = f32,
       [DQ_OUTPUT_U8] = u8,
       [DQ_OUTPUT_U16] = u16,
       [DQ_OUTPUT_S16] = s16},
      {[DQ_OUTPUT_F32] = wide_f32, [DQ_OUTPUT_F64] = wide_f64, [DQ_OUTPUT_S32] = wide_s32},
  };
  const DqConversion *how = &converter->how;
  DqConvertFunc function = functions[how->wide][how->output];
  /* Every processor with AVX2 has F16C. */
  if (!__builtin_cpu_supports("avx2") || !function || (how->wide && how->has_levels))
    return FALSE;
  for (guint lane = 0; lane < 8; lane++)
    if (!dq_converter_set_lane(converter, lane,
                               lane * how->bits - (lane < 4 ? 0 : how->bits / 2 * 8)))
      return FALSE;
  converter->convert = function;
  return TRUE;
}
