/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames as `memory:CUDAMemory`, for GStreamer's own CUDA elements.
 *
 * Those take no grey video, and read their input as textures, whose rows must be aligned. So a
 * picture is copied within the GPU into such a layout, and a grey one gets a neutral chroma plane.
 *
 * GStreamer's CUDA library is loaded at run time, and only when a pipeline has such an element. */
#pragma once

#include "data/type.h"

#include <gst/gst.h>

#define GST_DAQIRI_CUDA_MEMORY_CAPS "video/x-raw(memory:CUDAMemory), format={NV12,P016_LE,RGB,RGBA}"

/* Whether the first structure of @caps asks for that memory by name. */
gboolean gst_daqiri_caps_are_cuda_memory(const GstCaps *caps);

/* The video format for frames of @type, or NULL. If there is none, it says @why. */
const char *gst_daqiri_cuda_memory_find_format(const DqFrameType *type, const char **why);

/* Replaces the memory of the writable frame @buffer by the picture that @caps describe. A frame in
 * host memory goes to the first GPU. */
gboolean gst_daqiri_cuda_memory_convert(GstBuffer *buffer, const GstCaps *caps, GError **error);
/* Undoes that, for a buffer that is to be sent again with other caps. Others stay as they are. */
void gst_daqiri_cuda_memory_restore(GstBuffer *buffer);

/* Answers a CUDA element's @query for a context, with that of the GPU that the property `gpu` of
 * @element names. In a context of its own, an encoder would copy each picture through the host. */
gboolean gst_daqiri_cuda_memory_answer_query(GstElement *element, GstQuery *query);
