/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a frame's samples are: the settings from input-format to shape, checked. */
#pragma once

#include "convert/sample.h"
#include "data/type.h"
#include "reorder/settings.h"

typedef struct {
  DqConversion conversion;
  char name[8]; /* Of the output: "f32", "s12be", or "bytes" where no format was given. */
  gboolean complex_samples;
  guint channels;
  DqShape shape;      /* It has no axes where none was given. */
  double sample_rate; /* 0: unknown. */
} DqFormat;

gboolean dq_format_init(DqFormat *format, const DqReorderSettings *settings, GError **error);
