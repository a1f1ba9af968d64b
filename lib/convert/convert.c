/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "convert/convert.h"

static void copy(const DqConverter *converter, const guint8 *from, guint8 *to, guint size) {
  memcpy(to, from, size);
}

gboolean dq_converter_set_lane(DqConverter *converter, guint lane, guint bit) {
  const DqConversion *how = &converter->how;
  for (guint i = 0; i < 4; i++)
    converter->gather[4 * lane + i] = bit / 8 + (how->big_endian ? 3 - i : i);
  converter->shifts[lane] = how->big_endian ? bit % 8 : 32 - how->bits - bit % 8;
  return bit % 8 + how->bits <= 32;
}

DqSimd dq_converter_init(DqConverter *converter, const DqConversion *how, DqSimd limit) {
  *converter = (DqConverter){.convert = copy, .how = *how};
  if (how->output == DQ_OUTPUT_SAME)
    return DQ_SIMD_PORTABLE;
#ifdef __x86_64__
  if (limit >= DQ_SIMD_AVX512 && dq_converter_use_avx512(converter))
    return DQ_SIMD_AVX512;
  if (limit >= DQ_SIMD_AVX2 && dq_converter_use_avx2(converter))
    return DQ_SIMD_AVX2;
#endif
  dq_converter_use_portable(converter);
  return DQ_SIMD_PORTABLE;
}
