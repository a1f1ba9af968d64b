/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The source pad of an element that learns its caps only from its data, and pushes at a pace of its
 * own. It belongs to the thread that pushes. */
#pragma once

#include "private/downstream.h"

typedef struct {
  GstDaqiriDownstream downstream;
  GstFlowReturn flow;    /* Downstream's last answer. After a failure nothing more is pushed. */
  GQueue early_events;   /* Sticky events that came before the caps, and must follow them. */
  GstClockTime last_pts; /* In this segment. */
  GstClockTime latency;  /* That the element adds. It is read with the object lock. */
} GstDaqiriOutput;

/* At a start, at a stop, and after a flush. */
void gst_daqiri_output_reset(GstDaqiriOutput *output);

/* Whether it has none yet, or downstream now wants others. Ask before making each buffer. */
gboolean gst_daqiri_output_needs_caps(GstDaqiriOutput *output);
/* Takes @caps. It posts an error if downstream refuses them. */
void gst_daqiri_output_set_caps(GstDaqiriOutput *output, GstCaps *caps);

/* Gives @buffer this @pts, or the last one if that is later. */
void gst_daqiri_output_stamp(GstDaqiriOutput *output, GstBuffer *buffer, gint64 pts);
/* Takes a buffer or a buffer list. */
void gst_daqiri_output_push(GstDaqiriOutput *output, gpointer data);

/* Call it after the last push of a stream, with the flow that upstream was last told. No buffer
 * follows that could tell upstream of a later refusal, so this posts that as an error. */
void gst_daqiri_output_check_end(GstDaqiriOutput *output, GstFlowReturn told);

/* Sees each @event of the sink pad, once the element has pushed what comes before it. Returns TRUE
 * if it has taken the event, and FALSE if the caller is to forward it. */
gboolean gst_daqiri_output_take_event(GstDaqiriOutput *output, GstEvent *event);

/* Returns whether that is a change. */
gboolean gst_daqiri_output_set_latency(GstDaqiriOutput *output, GstClockTime latency);
/* On any thread. Adds it to a latency @query that upstream has answered. Others stay as they are.
 */
void gst_daqiri_output_add_latency(GstDaqiriOutput *output, GstQuery *query);

/* Whether what arrives at @sinkpad is live. It gives the @latency of upstream too. */
gboolean gst_daqiri_upstream_is_live(GstPad *sinkpad, GstClockTime *latency);

/* A live source answers a custom query of this name if it loses nothing while it is held back. */
#define GST_DAQIRI_CAN_WAIT_QUERY "daqiri-can-wait"
gboolean gst_daqiri_upstream_can_wait(GstPad *sinkpad);

/* A recorder answers a custom query of this name. */
#define GST_DAQIRI_RECORDS_QUERY "daqiri-records"
/* Whether the frames of @srcpad go to a recorder as they are, and not as pictures. */
gboolean gst_daqiri_downstream_records(GstPad *srcpad);
