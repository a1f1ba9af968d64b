/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sample conversion on the CPU. */
#pragma once

#include "convert/sample.h"

#include <glib.h>

/* What a byte of eight samples can become. */
#define DQ_LONGEST_ENTRY (8 * sizeof(double))

typedef struct DqConverter DqConverter;

/* Converts a packet of @size bytes, which is a multiple of dq_conversion_group_size() and less than
 * 512 MiB. It reads and writes nothing outside the packet and its slot. */
typedef void (*DqConvertFunc)(const DqConverter *converter, const guint8 *from, guint8 *to,
                              guint size);

struct DqConverter {
  DqConvertFunc convert;
  DqConversion how;
  /* For vector code: the bytes that make up each 32-bit lane, and the shift that puts its sample
   * at the top. */
  guint8 gather[64];
  guint32 shifts[16];
  _Alignas(double)
      guint8 table[256 * DQ_LONGEST_ENTRY]; /* For portable code: the output of each byte. */
};

typedef enum { DQ_SIMD_PORTABLE, DQ_SIMD_AVX2, DQ_SIMD_AVX512 } DqSimd;

/* Picks the fastest code up to @limit that this processor runs, and says which it is. */
DqSimd dq_converter_init(DqConverter *converter, const DqConversion *how, DqSimd limit);

void dq_converter_use_portable(DqConverter *converter);
/* Each returns FALSE where the processor or the conversion does not suit it. */
gboolean dq_converter_use_avx2(DqConverter *converter);
gboolean dq_converter_use_avx512(DqConverter *converter);

/* Sets up 32-bit @lane for the sample that starts at @bit of the bytes loaded. Fails for a sample
 * that spans five bytes. */
gboolean dq_converter_set_lane(DqConverter *converter, guint lane, guint bit);
