/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where GStreamer's base classes would lose data, hang or report a false error, and what is done
 * about each case. source.c and sink.c call these from their virtual functions. */
#pragma once

#include "private/downstream.h"

#include <gst/base/gstbasesink.h>
#include <gst/base/gstbasesrc.h>

/* It belongs to the streaming thread, but for @eos. Start it as zeros. */
typedef struct {
  GstBuffer *unsent;     /* The last buffer made, until GstBaseSrc has decided to push it. */
  GstBuffer *pushed;     /* The same buffer from then on, until downstream is known to have it. */
  gboolean has_made_all; /* The source has made all that num-buffers asks for. */
  GstEvent *eos;         /* The application's event, with the object lock. */
} GstDaqiriSourceWorkarounds;

/* For a source that has stopped. */
void gst_daqiri_source_workarounds_clear(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source);

/* GstBaseSrc 1.28 discards the buffer of a live source if a pause began while it was being made.
 * So each new buffer is kept, and given again by the next create() unless it has been pushed. */
void gst_daqiri_keep_until_pushed(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                                  GstBuffer *buffer);

/* GstBaseSrc does not say that it is going to push a buffer, but it calls get_times() just then.
 * Call this from there. */
void gst_daqiri_mark_as_pushed(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                               GstBuffer *buffer);

/* If downstream refuses a buffer and asks for other caps, GstBaseSrc goes on without that buffer.
 * This sends it again. Call it in create(), before making the next one. */
GstFlowReturn gst_daqiri_resend_if_refused(GstDaqiriSourceWorkarounds *state,
                                           GstDaqiriDownstream *downstream);

/* When the application sends EOS, GstBaseSrc drops the buffer that is being made, and with it all
 * that waits in the socket. This takes such an @event from a running source and returns TRUE. The
 * source then delivers what has arrived, and calls gst_daqiri_push_deferred_eos(). */
gboolean gst_daqiri_defer_eos(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                              GstEvent *event);

/* GstBaseSrc would end the stream with an event that has another sequence number than the
 * application's, and after a segment seek with none at all. This pushes the application's own, and
 * returns the flow for create(). */
GstFlowReturn gst_daqiri_push_deferred_eos(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source);

/* GstBaseSrc flushes the stream before it finds that it cannot follow a seek, which loses the data
 * on its way. So a seek for which this returns TRUE must not reach it. */
gboolean gst_daqiri_is_impossible_seek(GstBaseSrc *source, GstEvent *event);

/* If a flush or a stop overtakes a sticky event, the pad returns a flow error though nothing has
 * failed, and GstBaseSrc posts that. Returns TRUE if @message is such an error, to be dropped. */
gboolean gst_daqiri_suppress_false_flow_error(GstBaseSrc *source, GstMessage *message);

/* If a buffer comes just as a GstBaseSink with async=false is told to play, the streaming thread
 * completes that change of state itself. It then writes the buffer under the lock that the caller
 * of set_state() needs, for as long as a peer takes. Call this after each change of state. */
void gst_daqiri_leave_playing_to_the_caller(GstBaseSink *sink, GstStateChange change,
                                            GstStateChangeReturn result);
