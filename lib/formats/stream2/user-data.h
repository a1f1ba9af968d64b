/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What Stream V2 has no field for: a frame's own shape, index, times, header values and mask. It
 * goes in the `user_data` of each image, so that a consumer needs no earlier message. */
#pragma once

#include "data/frame.h"
#include "formats/stream2/cbor-reader.h"

/* Appends one map, for a @frame that has a type and an info, and whose holes have that @fill. */
void dq_user_data_write(GByteArray *to, const DqFrame *frame, guint64 fill);

/* Reads that @map into @frame, which has only a size and the type of the image's array. It changes
 * the type and adds an info. Clear @frame whether or not this succeeds. */
gboolean dq_user_data_read(DqCbor map, DqFrame *frame, GError **error);
