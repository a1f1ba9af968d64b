/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Between buffers and what RDMA carries. */
#pragma once

#include "rdma/buffer.h"

#include <gst/gst.h>

/* Fills @rdma_buffer, but for its caps, with references to the memory of @buffer, and waits until
 * that is valid. Clear @rdma_buffer in any case. @epoch is as for gst_daqiri_buffer_get_burst(). */
gboolean gst_daqiri_rdma_buffer_from_buffer(DqRdmaBuffer *rdma_buffer, GstBuffer *buffer,
                                            gint64 *epoch, GError **error);
/* Clears @rdma_buffer. */
GstBuffer *gst_daqiri_rdma_buffer_to_buffer(DqRdmaBuffer *rdma_buffer);

/* Caps that a peer sent, as those of system memory. */
GstCaps *gst_daqiri_rdma_buffer_parse_caps(const char *text, GError **error);
