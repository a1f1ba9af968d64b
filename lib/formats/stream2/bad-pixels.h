/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Marking a detector's gaps and bad pixels as holes of its frames. */
#pragma once

#include "formats/stream2/reader.h"

/* Gives the decoded @frame, which is in host memory, a slot for each pixel. It marks those that
 * have the value for no data. */
void dq_bad_pixels_mark(DqFrame *frame);
