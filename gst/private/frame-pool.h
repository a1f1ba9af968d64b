/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A GstBufferPool for frames.
 *
 * A stock pool recycles a buffer when that comes back. This one recycles memory when the memory is
 * freed, because shallow copies of a buffer, tensors and queued kernels can outlive the buffer. */
#pragma once

#include "daqiri/pool.h"
#include "data/frame.h"

G_DECLARE_FINAL_TYPE(GstDaqiriFramePool, gst_daqiri_frame_pool, GST, DAQIRI_FRAME_POOL,
                     GstBufferPool)

GstBufferPool *gst_daqiri_frame_pool_new_in(DqMemory memory);

/* Gives the empty @frame @size bytes of an active @pool, without making a buffer. It waits while
 * all of the pool is in use. @report, if there is one, gets a warning when that takes long. */
gboolean gst_daqiri_frame_pool_allocate(GstBufferPool *pool, DqFrame *frame, gsize size,
                                        DqReport *report, GError **error);

/* Answers an allocation @query with a new pool of host or pinned @memory, if its caps describe
 * frames of one size. */
void gst_daqiri_frame_pool_propose(GstQuery *query, DqMemory memory);
/* The pool that downstream of @srcpad offers for host frames with @caps, or NULL. */
GstBufferPool *gst_daqiri_frame_pool_ask(GstPad *srcpad, GstCaps *caps);
