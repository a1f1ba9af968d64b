/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An image has the value for missing pixels in its holes. These calls carry what the frame had
 * there: the bytes of all its holes end to end, or one number if they only repeat that. */
#pragma once

#include "formats/stream2/reader.h"

/* For a @frame in any memory. The result is empty if it has no holes. */
GByteArray *dq_stream2_save_holes(const DqFrame *frame, GError **error);
/* For the decoded @frame of those @pixels, in host memory. */
gboolean dq_stream2_restore_holes(DqFrame *frame, const DqStream2Pixels *pixels, GError **error);
