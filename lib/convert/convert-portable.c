/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Conversion in plain C, which the compiler makes into vector code for any processor.
 *
 * Samples of a few bits are looked up, a byte at a time. Others are unpacked into a block of
 * integers by one loop, and converted from there by another. */
#include "convert/convert.h"

/* Samples. It is a whole number of groups of any format. */
#define BLOCK 384

/* Each use gets its own loop, with its widths as constants. */
#define INLINE static inline __attribute__((always_inline))

INLINE void look_up(const guint8 *restrict table, const guint8 *restrict from, guint8 *restrict to,
                    gsize size, gsize entry) {
#pragma GCC unroll 4
  for (gsize i = 0; i < size; i++)
    memcpy(to + i * entry, table + from[i] * entry, entry);
}

static void convert_by_table(const DqConverter *self, const guint8 *from, guint8 *to, guint size) {
  switch (dq_conversion_size(&self->how, 1)) {
  case 2: look_up(self->table, from, to, size, 2); break;
  case 4: look_up(self->table, from, to, size, 4); break;
  case 8: look_up(self->table, from, to, size, 8); break;
  case 16: look_up(self->table, from, to, size, 16); break;
  case 32: look_up(self->table, from, to, size, 32); break;
  default: look_up(self->table, from, to, size, DQ_LONGEST_ENTRY);
  }
}

INLINE void unpack_words(const guint8 *restrict from, guint32 *restrict codes, gsize count,
                         guint bytes, gboolean big_endian) {
  for (gsize i = 0; i < count; i++) {
    guint16 half;
    guint32 word;
    if (bytes == 2) {
      memcpy(&half, from + 2 * i, 2);
      codes[i] = big_endian ? (guint16)(half << 8 | half >> 8) : half;
    } else if (bytes == 4) {
      memcpy(&word, from + 4 * i, 4);
      codes[i] = big_endian ? GUINT32_FROM_BE(word) : word;
    } else {
      codes[i] = from[i];
    }
  }
}

/* Eight samples take as many bytes as one has bits. It loads up to 8 bytes past them. */
INLINE void unpack_eights(const guint8 *restrict from, guint32 *restrict codes, gsize eights,
                          guint bits, gboolean big_endian) {
  const guint together = bits <= 14 ? 4 : bits <= 28 ? 2 : 1;
  const guint32 mask = G_MAXUINT32 >> (32 - bits);
  for (gsize i = 0; i < eights; i++, from += bits, codes += 8)
#pragma GCC unroll 8
    for (guint k = 0; k < 8; k++) {
      const guint first = k / together * together * bits / 8, skip = k * bits - 8 * first;
      guint64 word;
      memcpy(&word, from + first, sizeof word);
      codes[k] =
          (guint32)(big_endian ? GUINT64_FROM_BE(word) >> (64 - skip - bits) : word >> skip) & mask;
    }
}

INLINE void unpack_in_order(const guint8 *from, guint32 *codes, gsize count, guint bits,
                            gboolean big_endian) {
  switch (bits) {
  case 8: unpack_words(from, codes, count, 1, big_endian); break;
  case 16: unpack_words(from, codes, count, 2, big_endian); break;
  case 32: unpack_words(from, codes, count, 4, big_endian); break;
  case 9: unpack_eights(from, codes, count / 8, 9, big_endian); break;
  case 10: unpack_eights(from, codes, count / 8, 10, big_endian); break;
  case 12: unpack_eights(from, codes, count / 8, 12, big_endian); break;
  case 14: unpack_eights(from, codes, count / 8, 14, big_endian); break;
  case 24: unpack_eights(from, codes, count / 8, 24, big_endian); break;
  default: unpack_eights(from, codes, count / 8, bits, big_endian);
  }
}

/* @count is a multiple of 8. */
static void unpack(const guint8 *from, guint32 *codes, gsize count, guint bits,
                   gboolean big_endian) {
  if (big_endian)
    unpack_in_order(from, codes, count, bits, TRUE);
  else
    unpack_in_order(from, codes, count, bits, FALSE);
}

/* The analyzer cannot tell that unpack() fills every code that is read.
 * NOLINTBEGIN(clang-analyzer-core.CallAndMessage,clang-analyzer-core.UndefinedBinaryOperatorResult)
 */

/* Gives the codes of @count samples, a multiple of 24. Returns the bit that is their sign, or 0. */
static guint32 decode(const DqConversion *how, const guint8 *from, guint32 *restrict codes,
                      gsize count) {
  const guint32 sign = how->is_signed ? 1U << (how->bits - 1) : 0;
  if (how->input == DQ_INPUT_BFP) {
    const guint32 top = 1U << (how->bits - 1);
    for (gsize at = 0; at < count; at += DQ_BFP_SAMPLES, from += dq_conversion_group_size(how)) {
      const guint exponent = *from & 15;
      unpack(from + 1, codes + at, DQ_BFP_SAMPLES, how->bits, TRUE);
      for (gsize i = 0; i < DQ_BFP_SAMPLES; i++)
        codes[at + i] = ((codes[at + i] ^ top) - top) << exponent;
    }
    return 0;
  }
  unpack(from, codes, count, how->bits, how->input == DQ_INPUT_INTEGER && how->big_endian);
  for (gsize i = 0; how->input == DQ_INPUT_U12_PACKED && i < count; i += 2)
    codes[i] = dq_sample_mend_u12_packed(codes[i]);
  return sign;
}

INLINE guint32 bits_of(float value) {
  guint32 bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* Adding a large number makes the processor round a value to that number's last place. */
INLINE guint16 to_f16(float value) {
  const gint32 size = (gint32)(bits_of(value) & G_MAXINT32), least_normal = 113 << 23,
               too_large = 143 << 23;
  const guint32 small = bits_of(fabsf(value) + 0.5F) - bits_of(0.5F);
  const guint32 normal = ((guint32)size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const guint32 is_small = -(guint32)(size < least_normal);
  const guint32 finite = (small & is_small) | (normal & ~is_small);
  return (size >= too_large ? 0x7C00 : finite) | (bits_of(value) >> 16 & 0x8000);
}

INLINE guint32 saturate(float value, float low, float high) {
  value = value > low ? value : low;
  value = value < high ? value : high;
  return bits_of(value + 0x1.8p23F);
}

INLINE void store_narrow(const DqConversion *how, const guint32 *restrict codes, guint32 sign,
                         guint8 *restrict to, gsize count, DqOutput output) {
  const float bias = how->bias32, scale = how->scale32;
  for (gsize i = 0; i < count; i++) {
    const float value = ((float)(gint32)((codes[i] ^ sign) - sign) + bias) * scale;
    switch (output) {
    case DQ_OUTPUT_F32: ((float *)to)[i] = value; break;
    case DQ_OUTPUT_F16: ((guint16 *)to)[i] = to_f16(value); break;
    case DQ_OUTPUT_BF16:
      ((guint16 *)to)[i] = (bits_of(value) + 0x7FFF + (bits_of(value) >> 16 & 1)) >> 16;
      break;
    case DQ_OUTPUT_U16: ((guint16 *)to)[i] = saturate(value, 0, G_MAXUINT16); break;
    case DQ_OUTPUT_S16: ((guint16 *)to)[i] = saturate(value, G_MININT16, G_MAXINT16); break;
    default: to[i] = saturate(value, 0, G_MAXUINT8);
    }
  }
}

INLINE void store_wide(const DqConversion *how, const guint32 *restrict codes, guint32 sign,
                       guint8 *restrict to, gsize count, DqOutput output) {
  /* Unsigned samples of 32 bits are lowered so that they fit a signed integer, and raised again. */
  const guint32 lowered = how->bits == 32 && !how->is_signed ? 1U << 31 : 0;
  const double bias = how->bias, scale = how->scale, raised = lowered;
  for (gsize i = 0; i < count; i++) {
    double value = ((double)(gint32)((codes[i] ^ sign) - sign - lowered) + raised + bias) * scale;
    if (output == DQ_OUTPUT_F64) {
      ((double *)to)[i] = value;
    } else if (output == DQ_OUTPUT_F32) {
      ((float *)to)[i] = (float)value;
    } else if (output == DQ_OUTPUT_S32) {
      value = value > G_MININT32 ? value : G_MININT32;
      value = value < G_MAXINT32 ? value : G_MAXINT32;
      ((gint32 *)to)[i] = (gint32)(value + 0x1.8p52 - 0x1.8p52);
    } else {
      dq_sample_store(how, value, to, i);
    }
  }
}

/* NOLINTEND(clang-analyzer-core.CallAndMessage,clang-analyzer-core.UndefinedBinaryOperatorResult)
 */

static void store(const DqConversion *how, const guint32 *codes, guint32 sign, guint8 *to,
                  gsize count) {
  if (how->wide) {
    switch (how->output) {
    case DQ_OUTPUT_F32: store_wide(how, codes, sign, to, count, DQ_OUTPUT_F32); break;
    case DQ_OUTPUT_F64: store_wide(how, codes, sign, to, count, DQ_OUTPUT_F64); break;
    case DQ_OUTPUT_S32: store_wide(how, codes, sign, to, count, DQ_OUTPUT_S32); break;
    default: store_wide(how, codes, sign, to, count, DQ_OUTPUT_SAME);
    }
    return;
  }
  switch (how->output) {
  case DQ_OUTPUT_F32: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_F32); break;
  case DQ_OUTPUT_F16: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_F16); break;
  case DQ_OUTPUT_BF16: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_BF16); break;
  case DQ_OUTPUT_U16: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_U16); break;
  case DQ_OUTPUT_S16: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_S16); break;
  default: store_narrow(how, codes, sign, to, count, DQ_OUTPUT_U8);
  }
}

static void convert_by_blocks(const DqConverter *self, const guint8 *from, guint8 *to, guint size) {
  const DqConversion *how = &self->how;
  const gsize step = DQ_BFP_SAMPLES / 8 * how->bits + (how->input == DQ_INPUT_BFP);
  const gsize unit = dq_output_size(how->output), reach = sizeof(guint64);
  guint32 codes[BLOCK];
  gsize left = size;
  while (left >= step + reach) {
    const gsize steps = MIN((left - reach) / step, BLOCK / DQ_BFP_SAMPLES),
                count = steps * DQ_BFP_SAMPLES;
    store(how, codes, decode(how, from, codes, count), to, count);
    from += steps * step;
    left -= steps * step;
    to += count * unit;
  }
  /* The loads for the rest would pass the packet's end. */
  guint8 rest[2 * sizeof(guint32) * DQ_BFP_SAMPLES + sizeof(guint64)] = {0};
  memcpy(rest, from, left);
  store(how, codes, decode(how, rest, codes, (left + step - 1) / step * DQ_BFP_SAMPLES), to,
        dq_conversion_samples(how, left));
}

static void convert_one_by_one(const DqConverter *self, const guint8 *from, guint8 *to,
                               guint size) {
  const DqConversion how = self->how;
  const guint samples = dq_conversion_samples(&how, size);
  for (guint i = 0; i < samples; i++)
    if (how.input == DQ_INPUT_INTEGER)
      dq_sample_convert_integer(&how, from, to, i);
    else
      dq_sample_convert_encoded(&how, from, to, i);
}

void dq_converter_use_portable(DqConverter *self) {
  const DqConversion *how = &self->how;
  const gboolean is_float = how->input >= DQ_INPUT_F16 && how->input <= DQ_INPUT_F64;
  if (how->input != DQ_INPUT_INTEGER || how->bits >= 8 || 8 % how->bits) {
    self->convert = is_float || how->has_levels ? convert_one_by_one : convert_by_blocks;
    return;
  }
  for (guint byte = 0; byte <= G_MAXUINT8; byte++)
    convert_one_by_one(self, &(guint8){byte}, self->table + byte * dq_conversion_size(how, 1), 1);
  self->convert = convert_by_table;
}
