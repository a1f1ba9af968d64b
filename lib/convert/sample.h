/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The conversion of one sample. Plain C that the kernels compile too: it is the portable path on
 * the CPU, and handles the edges of a packet on the GPU. */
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

#define DQ_MAX_LEVELS 16

typedef struct {
  DqOutput output;
  uint32_t bits; /* Of an input sample. */
  bool is_signed, big_endian, has_levels;
  bool wide; /* Computed in f64. */
  float bias32, scale32, levels32[DQ_MAX_LEVELS];
  double bias, scale, levels[DQ_MAX_LEVELS];
} DqConversion;

/* One packet's samples, and their slot. Without @from the slot is zeroed. */
typedef struct {
  const uint8_t *from;
  uint8_t *to;
} DqMove;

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

/* Reads only the bytes that hold sample @index. */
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

/* Converts sample @index of the packet at @from into its place in the slot at @to. */
DQ_SHARED void dq_sample_convert(const DqConversion *how, const uint8_t *from, uint8_t *to,
                                 uint32_t index) {
  double value = dq_sample_value(how, dq_sample_code(how, from, index));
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

/* The fewest input bytes that hold a whole number of samples, and can be converted by themselves.
 */
DQ_SHARED uint32_t dq_conversion_group_size(const DqConversion *how) {
  const uint32_t shared = how->bits & -how->bits;
  return how->bits / (shared < 8 ? shared : 8);
}

/* The output bytes for @size bytes of whole input samples. */
DQ_SHARED uint64_t dq_conversion_size(const DqConversion *how, uint64_t size) {
  return how->output == DQ_OUTPUT_SAME ? size : size * 8 / how->bits * dq_output_size(how->output);
}
