/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The tables of a start message, which have an entry for each pixel of each channel. */
#pragma once

#include "formats/stream2/reader.h"

enum { DQ_STREAM2_PIXEL_MASK, DQ_STREAM2_FLATFIELD, DQ_STREAM2_TABLES };
extern const char *const dq_stream2_table_keys[DQ_STREAM2_TABLES];

/* It borrows its message. */
typedef struct {
  DqFrameType type; /* Its channels are stacked as those of an image are. */
  DqStream2Pixels pixels;
  GBytes *file;          /* In NumPy's .npy format. The caller owns it. */
  const guint8 *entries; /* In @file. */
} DqStream2Table;

/* Decodes the table @which of @start, as dq_stream2_read_image() reads an image. Without that table
 * or @channel it succeeds too, and gives no file. */
gboolean dq_stream2_read_table(const DqStream2Message *start, guint which, const char *channel,
                               gsize largest, DqStream2Table *table, GError **error);
