/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Memory for the frames that applications make without a pool. Allocating on a GPU takes up to a
 * millisecond, and freeing waits for all of its work. So the process keeps the memory of the few
 * sizes that were used last. Any thread may make these calls. */
#pragma once

#include "data/frame.h"

/* Gives the empty @frame memory on @gpu, or with NULL on the host. It never waits. */
gboolean gst_daqiri_frame_cache_allocate(DqFrame *frame, DqGpu *gpu, gsize size, GError **error);

/* The stream on which such frames are copied, which lasts as long as the process. */
DqStream *gst_daqiri_frame_cache_get_stream(DqGpu *gpu, GError **error);
