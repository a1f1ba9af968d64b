/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The conversion of one sample. Plain C that the kernels compile too. It handles the formats
 * without faster code, and on the GPU also the edges of a packet. */
#pragma once

#include "packet/field.h"

#include <math.h>
#include <string.h>

typedef enum {
  DQ_OUTPUT_SAME,
  DQ_OUTPUT_F16,
  DQ_OUTPUT_BF16,
  DQ_OUTPUT_F32,
  DQ_OUTPUT_F64,
  DQ_OUTPUT_U8,
  DQ_OUTPUT_U16,
  DQ_OUTPUT_S16,
  DQ_OUTPUT_S32,
} DqOutput;

typedef enum {
  DQ_INPUT_INTEGER,
  DQ_INPUT_F16,
  DQ_INPUT_F32,
  DQ_INPUT_F64,
  DQ_INPUT_U12_PACKED, /* GigE Vision's Mono12Packed. */
  DQ_INPUT_BFP,        /* O-RAN's block floating point. */
} DqInput;

#define DQ_MAX_LEVELS 16
/* The mantissas that share one exponent byte. */
#define DQ_BFP_SAMPLES 24

typedef struct {
  DqOutput output;
  uint32_t bits; /* Of an input sample, or of its mantissa in block floating point. */
  bool is_signed, big_endian, has_levels;
  bool wide; /* Computed in f64. */
  float bias32, scale32, levels32[DQ_MAX_LEVELS];
  DqInput input;
  double bias, scale, levels[DQ_MAX_LEVELS];
} DqConversion;

/* One packet's samples, and their slot. Without @from the slot is zeroed. */
typedef struct {
  const uint8_t *from;
  uint8_t *to;
} DqMove;

/* Packets for slots that are @stride bytes apart. A slot whose packet is NULL is left as it is. */
typedef struct {
  const uint8_t *const *from;
  uint8_t *to;
  uint64_t stride;
  uint16_t count, moves; /* The slots, and those of them with a packet. */
  uint32_t first_move;   /* The back end's own. */
} DqMoveRow;

DQ_SHARED unsigned dq_output_size(DqOutput output) {
  switch (output) {
  case DQ_OUTPUT_SAME:
  case DQ_OUTPUT_U8: return 1;
  case DQ_OUTPUT_F32:
  case DQ_OUTPUT_S32: return 4;
  case DQ_OUTPUT_F64: return 8;
  default: return 2;
  }
}

/* The fewest input bytes that hold a whole number of samples, and can be converted by themselves.
 */
DQ_SHARED uint32_t dq_conversion_group_size(const DqConversion *how) {
  if (how->input == DQ_INPUT_BFP)
    return 1 + DQ_BFP_SAMPLES / 8 * how->bits;
  const uint32_t shared = how->bits & -how->bits;
  return how->bits / (shared < 8 ? shared : 8);
}

/* The samples in @size bytes of whole groups. */
DQ_SHARED uint64_t dq_conversion_samples(const DqConversion *how, uint64_t size) {
  return how->input == DQ_INPUT_BFP ? size / dq_conversion_group_size(how) * DQ_BFP_SAMPLES
                                    : size * 8 / how->bits;
}

/* The output bytes for @size bytes of whole groups. */
DQ_SHARED uint64_t dq_conversion_size(const DqConversion *how, uint64_t size) {
  return how->output == DQ_OUTPUT_SAME
             ? size
             : dq_conversion_samples(how, size) * dq_output_size(how->output);
}

/* Reads only the bytes that hold sample @index, which has up to 32 bits. */
DQ_SHARED uint32_t dq_sample_code(const DqConversion *how, const uint8_t *from, uint32_t index) {
  uint32_t bit = index * how->bits, skip = bit % 8, bytes = (skip + how->bits + 7) / 8;
  uint64_t word = 0;
  for (uint32_t i = 0; i < bytes; i++)
    word = word << 8 | from[bit / 8 + (how->big_endian ? i : bytes - 1 - i)];
  word >>= how->big_endian ? 8 * bytes - skip - how->bits : skip;
  return (uint32_t)word & UINT32_MAX >> (32 - how->bits);
}

/* Both compilers are told not to fuse the addition and the multiplication. */
DQ_SHARED double dq_sample_value(const DqConversion *how, uint32_t code) {
  int64_t sign = how->is_signed ? (int64_t)1 << (how->bits - 1) : 0;
  int64_t number = ((int64_t)code ^ sign) - sign;
  if (how->wide)
    return ((how->has_levels ? how->levels[code] : (double)number) + how->bias) * how->scale;
  return ((how->has_levels ? how->levels32[code] : (float)number) + how->bias32) * how->scale32;
}

/* Rounds once, to a 16-bit float with @fraction bits of fraction. */
DQ_SHARED uint16_t dq_sample_narrow(double value, int fraction) {
  const int bias = (1 << (14 - fraction)) - 1;
  const uint64_t one = 1, infinity = (uint64_t)(2 * bias + 1) << fraction;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  int exponent = (int)(bits >> 52 & 0x7FF) - 1023 + bias;
  int cut = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
  uint64_t rounded = 0;
  if (cut <= 53) {
    uint64_t whole = (bits & ((one << 52) - 1)) | one << 52;
    rounded = (whole + (one << (cut - 1)) - 1 + (whole >> cut & 1)) >> cut;
    rounded += exponent < 1 ? 0 : (uint64_t)(exponent - 1) << fraction;
  }
  return (uint16_t)(bits >> 63 << 15 | (rounded < infinity ? rounded : infinity));
}

DQ_SHARED int32_t dq_sample_saturate(double value, double low, double high) {
  return (int32_t)rint(value < low ? low : value > high ? high : value);
}

/* Writes @value, which is not NaN, as sample @index of the slot at @to. */
DQ_SHARED void dq_sample_store(const DqConversion *how, double value, uint8_t *to, uint32_t index) {
  switch (how->output) {
  case DQ_OUTPUT_F16: ((uint16_t *)to)[index] = dq_sample_narrow(value, 10); break;
  case DQ_OUTPUT_BF16: ((uint16_t *)to)[index] = dq_sample_narrow(value, 7); break;
  case DQ_OUTPUT_F32: ((float *)to)[index] = (float)value; break;
  case DQ_OUTPUT_F64: ((double *)to)[index] = value; break;
  case DQ_OUTPUT_U16:
    ((uint16_t *)to)[index] = (uint16_t)dq_sample_saturate(value, 0, UINT16_MAX);
    break;
  case DQ_OUTPUT_S16:
    ((int16_t *)to)[index] = (int16_t)dq_sample_saturate(value, INT16_MIN, INT16_MAX);
    break;
  case DQ_OUTPUT_S32:
    ((int32_t *)to)[index] = dq_sample_saturate(value, INT32_MIN, INT32_MAX);
    break;
  default: to[index] = (uint8_t)dq_sample_saturate(value, 0, UINT8_MAX);
  }
}

/* Processors differ in the sign and payload of a NaN that they compute, so its bits are given. */
DQ_SHARED void dq_sample_store_nan(const DqConversion *how, uint8_t *to, uint32_t index) {
  switch (how->output) {
  case DQ_OUTPUT_F16: ((uint16_t *)to)[index] = 0x7E00; break;
  case DQ_OUTPUT_BF16: ((uint16_t *)to)[index] = 0x7FC0; break;
  case DQ_OUTPUT_F32: ((uint32_t *)to)[index] = 0x7FC00000; break;
  case DQ_OUTPUT_F64: ((uint64_t *)to)[index] = 0x7FF8000000000000; break;
  default: dq_sample_store(how, 0, to, index);
  }
}

/* Reads a byte at a time, because a packet's samples may have any alignment. */
DQ_SHARED uint64_t dq_sample_word(const DqConversion *how, const uint8_t *from, uint32_t index,
                                  uint32_t bytes) {
  uint64_t word = 0;
  for (uint32_t i = 0; i < bytes; i++)
    word = word << 8 | from[index * bytes + (how->big_endian ? i : bytes - 1 - i)];
  return word;
}

DQ_SHARED double dq_sample_from_f64(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

DQ_SHARED double dq_sample_from_f32(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

DQ_SHARED double dq_sample_from_f16(uint32_t bits) {
  const uint32_t exponent = bits >> 10 & 31, fraction = bits & 0x3FF;
  const uint32_t wider = exponent == 31 ? 255 : exponent - 15 + 127;
  const double size =
      exponent ? dq_sample_from_f32(wider << 23 | fraction << 13) : fraction * 0x1p-24;
  return bits >> 15 ? -size : size;
}

/* Of three bytes, the outer two hold the high bits of two samples. The middle byte holds their low
 * bits, with those of the first sample in its low half. */
DQ_SHARED uint32_t dq_sample_read_u12_packed(const uint8_t *from, uint32_t index) {
  const uint32_t pair = index / 2 * 3, second = index % 2;
  return from[pair + 2 * second] << 4 | (from[pair + 1] >> 4 * second & 15);
}

/* Read as u12le, such a pair gives its second sample, and the first with its parts swapped. */
DQ_SHARED uint32_t dq_sample_mend_u12_packed(uint32_t first) {
  return (first & 0xFF) << 4 | first >> 8;
}

/* The result lies within 2^30 of zero, and has at most 16 significant bits. */
DQ_SHARED int32_t dq_sample_read_bfp(const DqConversion *how, const uint8_t *from, uint32_t index) {
  const uint32_t start = index / DQ_BFP_SAMPLES * dq_conversion_group_size(how);
  const int32_t code = (int32_t)dq_sample_code(how, from + start + 1, index % DQ_BFP_SAMPLES);
  const int32_t sign = 1 << (how->bits - 1);
  return ((code ^ sign) - sign) * (1 << (from[start] & 15));
}

/* The exact value of sample @index, for any input but DQ_INPUT_INTEGER. */
DQ_SHARED double dq_sample_decode(const DqConversion *how, const uint8_t *from, uint32_t index) {
  switch (how->input) {
  case DQ_INPUT_F16: return dq_sample_from_f16((uint32_t)dq_sample_word(how, from, index, 2));
  case DQ_INPUT_F32: return dq_sample_from_f32((uint32_t)dq_sample_word(how, from, index, 4));
  case DQ_INPUT_F64: return dq_sample_from_f64(dq_sample_word(how, from, index, 8));
  case DQ_INPUT_U12_PACKED: return dq_sample_read_u12_packed(from, index);
  default: return dq_sample_read_bfp(how, from, index);
  }
}

/* Converts sample @index of the packet at @from into its place in the slot at @to. The input is
 * DQ_INPUT_INTEGER. */
DQ_SHARED void dq_sample_convert_integer(const DqConversion *how, const uint8_t *from, uint8_t *to,
                                         uint32_t index) {
  dq_sample_store(how, dq_sample_value(how, dq_sample_code(how, from, index)), to, index);
}

/* The same for every other input. Unless the arithmetic is f64, the decoded value fits an f32. */
DQ_SHARED void dq_sample_convert_encoded(const DqConversion *how, const uint8_t *from, uint8_t *to,
                                         uint32_t index) {
  double value = dq_sample_decode(how, from, index);
  if (how->wide)
    value = (value + how->bias) * how->scale;
  else
    value = ((float)value + how->bias32) * how->scale32;
  if (isnan(value))
    dq_sample_store_nan(how, to, index);
  else
    dq_sample_store(how, value, to, index);
}
