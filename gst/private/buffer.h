/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Bursts and frames as buffers. What describes them is in a meta, and so survives a deep copy. */
#pragma once

#include "private/memory.h"

/* Both take what they are given. */
GstBuffer *gst_daqiri_buffer_new_burst(DqBurst *burst);
GstBuffer *gst_daqiri_buffer_new_frame(DqFrame *frame);

/* Adds a reference timestamp, in nanoseconds since 1970. */
void gst_daqiri_buffer_add_unix_time(GstBuffer *buffer, gint64 time);

/* A reference to the packets of @buffer. Any buffer that is no burst is one packet, whose time is
 * its PTS after @epoch; start that at 0, and it is set by the first such buffer. */
DqBurst *gst_daqiri_buffer_get_burst(GstBuffer *buffer, gint64 *epoch, GError **error);

/* That of its frame or its first packet, since 1970. */
gint64 gst_daqiri_buffer_get_time(GstBuffer *buffer, gint64 *epoch);

gboolean gst_daqiri_buffer_is_burst(GstBuffer *buffer);
/* Lent. NULL for a buffer that is no frame. */
const DqFrameInfo *gst_daqiri_buffer_peek_frame_info(GstBuffer *buffer);

/* Maps @buffer to be read, or says why not. */
gboolean gst_daqiri_buffer_map(GstBuffer *buffer, GstMapInfo *map, GError **error);
/* The same for longer: it gives the empty @frame the bytes, and an owner that keeps them mapped. */
gboolean gst_daqiri_buffer_keep_mapped(GstBuffer *buffer, DqFrame *frame, GError **error);
