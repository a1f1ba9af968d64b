/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Between buffers and what RDMA carries. */
#pragma once

#include "rdma/buffer.h"

#include <gst/gst.h>

/* Fills @cargo, but for its caps, with references to the memory of @buffer, and waits until that is
 * valid. Clear @cargo in any case. @epoch is as for gst_daqiri_buffer_get_burst(). */
gboolean gst_daqiri_cargo_from_buffer(DqCargo *cargo, GstBuffer *buffer, gint64 *epoch,
                                      GError **error);
/* Clears @cargo. */
GstBuffer *gst_daqiri_cargo_to_buffer(DqCargo *cargo);

/* Caps that a peer sent, as those of system memory. */
GstCaps *gst_daqiri_cargo_parse_caps(const char *text, GError **error);
