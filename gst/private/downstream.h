/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Following a peer that is relinked, or that changes its caps, while the stream runs.
 *
 * Such a peer may refuse the buffer that is on its way. That buffer is pushed again under the new
 * caps, and the branches of a tee that have taken it do not get it twice. */
#pragma once

#include "base/report.h"

#include <gst/gst.h>

/* It belongs to the thread that pushes. */
typedef struct {
  GstPad *pad;
  DqReport *report;
  /* Optional. Gives @pad caps that its peer takes now, and fits @buffer to them. @buffer is
   * writable, or NULL for a list. It posts its own error. */
  GstFlowReturn (*renegotiate)(GstElement *element, GstBuffer *buffer);

  gboolean has_lost; /* The last buffer was lost, so the next one needs DISCONT. */
} GstDaqiriDownstream;

/* Whether @srcpad has caps, and its peer still takes them. This makes a query. */
gboolean gst_daqiri_downstream_agrees(GstPad *srcpad);

/* Whether the peer would take a list apart, and could then refuse it halfway. Such a peer is to be
 * given single buffers. */
gboolean gst_daqiri_downstream_splits_lists(GstPad *srcpad);

/* Takes a writable buffer or buffer list, and pushes it until it is delivered. */
GstFlowReturn gst_daqiri_downstream_push(GstDaqiriDownstream *downstream, gpointer data);

/* Takes a buffer that was refused when a base class pushed it, and delivers it. */
GstFlowReturn gst_daqiri_downstream_resend(GstDaqiriDownstream *downstream, GstBuffer *buffer);

#define GST_DAQIRI_LATENCY_EVENT "daqiri-latency"

/* Says that the latency of @srcpad has changed. The application gets a message. cudareorder gets
 * that event, because its timeouts depend on the latency and cannot wait for the application. */
void gst_daqiri_downstream_announce_latency(GstPad *srcpad);

/* A recorder sends this upstream when it has been stopped and is about to close its file. If the
 * stream is silent, cudareorder then passes on the frames that it still has open. */
#define GST_DAQIRI_SCAN_END_EVENT "daqiri-scan-end"
