/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sample conversion as the manual words it, a bit at a time. It shares no code with the product. */
#pragma once

#include "reorder/format.h"

typedef struct {
  guint bits;
  gboolean is_signed, big_endian;
  const char *output; /* NULL: bytes are untouched. */
  double bias, scale;
  const double *levels;
} Reference;

/* Returns the bytes written. */
gsize reference_convert(const Reference *how, const guint8 *from, gsize size, guint8 *to);

/* The product's conversion for the same settings. */
DqConversion reference_to_conversion(const Reference *how);
