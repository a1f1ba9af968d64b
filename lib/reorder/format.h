/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a frame's samples are: the settings from input-format to shape, checked. */
#pragma once

#include "convert/sample.h"
#include "data/type.h"
#include "reorder/settings.h"

typedef struct {
  DqConversion conversion;
  DqFrameType type; /* Of the output, without slots or lanes. Its shape has axes only if given. */
} DqFormat;

gboolean dq_format_init(DqFormat *format, const DqReorderSettings *settings, guint lanes,
                        GError **error);
