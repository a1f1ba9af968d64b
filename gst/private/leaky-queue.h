/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Hands buffers to a thread of its own, and skips those for which that has no time. */
#pragma once

#include <gst/gst.h>

typedef struct GstDaqiriMailbox GstDaqiriMailbox;
/* @follows_gap: buffers before this one were skipped. */
typedef void (*GstDaqiriMailFunc)(GstBuffer *buffer, gboolean follows_gap, gpointer user_data);

/* @skip is called for each buffer that is not read, on either thread, one call at a time. */
GstDaqiriMailbox *gst_daqiri_mailbox_new(GstDaqiriMailFunc read, GDestroyNotify skip,
                                         gpointer user_data);
/* Both wait until all that was taken has been read or skipped. */
void gst_daqiri_mailbox_free(GstDaqiriMailbox *mailbox);
void gst_daqiri_mailbox_wait(GstDaqiriMailbox *mailbox);

/* From one thread. It takes a reference of its own. */
void gst_daqiri_mailbox_offer(GstDaqiriMailbox *mailbox, GstBuffer *buffer);
