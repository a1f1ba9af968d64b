/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A GstBufferPool for frames, for elements that do not build on GstDaqiriTransform. */
#pragma once

#include "frame.h"

G_BEGIN_DECLS

/**
 * gst_daqiri_frame_pool_new:
 * @gpu: the CUDA device whose memory is to hold the frames, or -1 for host memory
 * @error: return location for an error
 *
 * Makes a pool that recycles the memory of frames of one size. Configure and activate it as any
 * GstBufferPool. Its `max_buffers` limits the memory that is in use, also by copies of its buffers.
 *
 * Returns: (transfer full): the pool, or NULL with @error set
 */
GstBufferPool *gst_daqiri_frame_pool_new(int gpu, GError **error);

/**
 * gst_daqiri_frame_new_in_pool: (constructor)
 * @pool: an active pool of gst_daqiri_frame_pool_new(), or one that an element of this project
 *   offered in an allocation query
 * @like: (nullable): the frame that it is computed from
 * @format: (nullable): as for gst_daqiri_frame_new_like()
 * @is_complex: as for gst_daqiri_frame_new_like()
 * @shape: (array length=n_axes) (nullable): as for gst_daqiri_frame_new_like()
 * @n_axes: the length of @shape
 * @error: return location for an error
 *
 * It waits while all of the pool is in use, and fails if the pool is flushing.
 *
 * Returns: (transfer full): a writable frame, or NULL with @error set
 */
GstDaqiriFrame *gst_daqiri_frame_new_in_pool(GstBufferPool *pool, GstDaqiriFrame *like,
                                             const char *format, gboolean is_complex,
                                             const guint64 *shape, guint n_axes, GError **error);

G_END_DECLS
