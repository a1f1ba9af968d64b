/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An allocator for upstream's buffers, whose memory an RDMA device can keep registered. */
#pragma once

#include <gst/gst.h>

/* Beyond @budget bytes it gives system memory. */
GstAllocator *gst_daqiri_allocator_new(guint64 budget);
