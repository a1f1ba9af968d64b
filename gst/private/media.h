/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames as other people's media: audio, grey video, and nnstreamer's tensors. */
#pragma once

#include "private/caps.h"
#include "private/cuda-memory.h"

#define GST_DAQIRI_MEDIA_CAPS                                                                      \
  GST_DAQIRI_FRAME_CAPS "; audio/x-raw, layout=interleaved; "                                      \
                        "video/x-raw, format={GRAY16_LE,GRAY16_BE,GRAY8}; other/tensors"
/* Elements give those, and also this. */
#define GST_DAQIRI_OUTPUT_CAPS GST_DAQIRI_MEDIA_CAPS "; " GST_DAQIRI_CUDA_MEMORY_CAPS

/* Caps for such frames that fit the @wanted ones: the project's own if those do. */
GstCaps *gst_daqiri_media_fit(const GstCaps *wanted, const DqFrameType *type, GError **error);
/* The same for what the peer of @srcpad wants. */
GstCaps *gst_daqiri_media_negotiate(GstPad *srcpad, const DqFrameType *type, GError **error);
/* Makes the writable frame @buffer what stock elements expect with those @caps, in place of earlier
 * marks. It can fail only for CUDA memory. */
gboolean gst_daqiri_media_mark(GstBuffer *buffer, const GstCaps *caps, GError **error);

/* The samples and their shape, from such caps, for a buffer of @size bytes. */
gboolean gst_daqiri_media_read(const GstStructure *fields, gsize size, DqFrameType *type);
