/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Hands buffers to a thread of its own, and skips those for which that has no time. */
#pragma once

#include <gst/gst.h>

typedef struct GstDaqiriLeakyQueue GstDaqiriLeakyQueue;
/* @follows_gap: buffers before this one were skipped. */
typedef void (*GstDaqiriLeakyFunc)(GstBuffer *buffer, gboolean follows_gap, gpointer user_data);

/* @skip is called for each buffer that is not read, on either thread, one call at a time. */
GstDaqiriLeakyQueue *gst_daqiri_leaky_queue_new(GstDaqiriLeakyFunc read, GDestroyNotify skip,
                                                gpointer user_data);
/* Both wait until all that was taken has been read or skipped. */
void gst_daqiri_leaky_queue_free(GstDaqiriLeakyQueue *leaky_queue);
void gst_daqiri_leaky_queue_wait(GstDaqiriLeakyQueue *leaky_queue);

/* From one thread. It takes a reference of its own. */
void gst_daqiri_leaky_queue_offer(GstDaqiriLeakyQueue *leaky_queue, GstBuffer *buffer);
