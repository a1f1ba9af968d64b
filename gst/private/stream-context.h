/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sharing a CUDA stream among elements, by GStreamer's rules for contexts. */
#pragma once

#include "gpu/stream.h"

#include <gst/gst.h>

/* Borrowed. NULL if @context is NULL, of another type, or for another GPU than @gpu. */
DqStream *gst_daqiri_stream_context_peek(GstContext *context, DqGpu *gpu);

/* Asks the neighbours of @element, its bins and the application for a context on @gpu. If none has
 * one, it makes one and announces it. */
GstContext *gst_daqiri_stream_context_find(GstElement *element, DqGpu *gpu, GError **error);

/* Answers a neighbour's @query for such a context, if @element has one. */
gboolean gst_daqiri_stream_context_answer(GstElement *element, GstQuery *query);
