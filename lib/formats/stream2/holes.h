/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An image has the value for missing pixels in its holes, where its frame had another. */
#pragma once

#include "data/frame.h"

/* Puts @fill, as dq_chunk_read_fill() gave it, into the holes of a @frame in host memory. */
void dq_stream2_restore_holes(DqFrame *frame, guint64 fill);
