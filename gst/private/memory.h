/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Bursts and frames in device memory, as read-only GstMemory.
 *
 * A map never refuses, because stock sinks take a refusal for an empty buffer. The first one
 * gathers a burst's payloads end to end, or downloads a frame. */
#pragma once

#include "data/burst.h"
#include "data/frame.h"

#include <gst/gst.h>

/* Both take what they are given. A frame needs an owner. One in host memory becomes ordinary system
 * memory, which remembers its region. */
GstMemory *gst_daqiri_memory_new_burst(DqBurst *burst);
GstMemory *gst_daqiri_memory_new_frame(DqFrame *frame);

/* Lent, if @buffer is one such memory or a part of one. Otherwise NULL. */
DqRegion *gst_daqiri_memory_peek_region(GstBuffer *buffer);

/* What @buffer holds, lent, if it is one such memory, whole. Otherwise NULL. */
DqBurst *gst_daqiri_memory_peek_burst(GstBuffer *buffer);
const DqFrame *gst_daqiri_memory_peek_frame(GstBuffer *buffer);
