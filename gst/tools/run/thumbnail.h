/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A few of a frame's samples, from which the page draws a picture or some rows of a waterfall. */
#pragma once

#include "daqiri/frame.h"

/* Gives a line of JSON that describes them, and then the samples as f32, with NaN for a hole.
 * @frame is in host memory. @is_power says that it holds power spectra, whatever its caps say. */
GBytes *thumbnail_new(GstDaqiriFrame *frame, gboolean is_power, GError **error);
/* Only the line, with the reason why there are no samples. */
GBytes *thumbnail_new_failed(const GError *error);
