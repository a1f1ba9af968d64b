/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/output.h"

#include "private/caps.h"
#include "private/log.h"

static GstElement *get_element(const GstDaqiriOutput *self) {
  return GST_PAD_PARENT(self->downstream.pad);
}

void gst_daqiri_output_reset(GstDaqiriOutput *self) {
  g_queue_clear_full(&self->early_events, (GDestroyNotify)gst_event_unref);
  gst_pad_mark_reconfigure(self->downstream.pad);
  self->flow = GST_FLOW_OK;
  self->downstream.has_lost = FALSE;
  self->last_pts = 0;
}

static void push_early_events(GstDaqiriOutput *self) {
  for (GstEvent *event; (event = g_queue_pop_head(&self->early_events));)
    gst_pad_push_event(self->downstream.pad, event);
}

gboolean gst_daqiri_output_needs_caps(GstDaqiriOutput *self) {
  GstPad *pad = self->downstream.pad;
  return !gst_pad_has_current_caps(pad) ||
         (gst_pad_check_reconfigure(pad) && !gst_daqiri_downstream_agrees(pad));
}

void gst_daqiri_output_set_caps(GstDaqiriOutput *self, GstCaps *caps) {
  GstPad *pad = self->downstream.pad;
  if (gst_pad_peer_query_accept_caps(pad, caps) || GST_PAD_IS_FLUSHING(pad)) {
    GST_DAQIRI_INFO(get_element(self), "negotiated %" GST_PTR_FORMAT, caps);
    gst_pad_set_caps(pad, caps);
  } else if (self->flow != GST_FLOW_ERROR) {
    g_autofree char *text = gst_caps_to_string(caps);
    GST_ELEMENT_ERROR(get_element(self), CORE, NEGOTIATION,
                      ("Downstream does not accept %s. Change its caps to fit.", text), (NULL));
    self->flow = GST_FLOW_ERROR;
  }
  gst_caps_unref(caps);
  push_early_events(self);
}

void gst_daqiri_output_stamp(GstDaqiriOutput *self, GstBuffer *buffer, gint64 pts) {
  self->last_pts = MAX(pts, (gint64)self->last_pts);
  GST_BUFFER_PTS(buffer) = GST_BUFFER_DTS(buffer) = self->last_pts;
}

void gst_daqiri_output_push(GstDaqiriOutput *self, gpointer data) {
  /* Another branch of a tee may be linked by the next push. */
  if (self->flow == GST_FLOW_OK || self->flow == GST_FLOW_NOT_LINKED)
    self->flow = gst_daqiri_downstream_push(&self->downstream, data);
  else
    gst_mini_object_unref(data);
}

void gst_daqiri_output_check_end(GstDaqiriOutput *self, GstFlowReturn told) {
  if (told == GST_FLOW_OK &&
      (self->flow == GST_FLOW_NOT_LINKED || self->flow == GST_FLOW_NOT_NEGOTIATED))
    GST_ELEMENT_FLOW_ERROR(get_element(self), self->flow);
}

gboolean gst_daqiri_output_take_event(GstDaqiriOutput *self, GstEvent *event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  const gboolean is_early =
      type > GST_EVENT_CAPS && !gst_pad_has_current_caps(self->downstream.pad);
  if (type == GST_EVENT_SEGMENT)
    self->last_pts = 0;
  if (type == GST_EVENT_STREAM_START && self->flow == GST_FLOW_EOS)
    self->flow = GST_FLOW_OK;
  if (type == GST_EVENT_EOS) {
    push_early_events(self);
  } else if (type == GST_EVENT_CAPS || (is_early && type == GST_EVENT_GAP)) {
    gst_event_unref(event);
    return TRUE;
  } else if (is_early && GST_EVENT_IS_STICKY(event)) {
    g_queue_push_tail(&self->early_events, event);
    return TRUE;
  }
  return FALSE;
}

gboolean gst_daqiri_output_set_latency(GstDaqiriOutput *self, GstClockTime latency) {
  GstElement *element = get_element(self);
  GST_OBJECT_LOCK(element);
  const gboolean has_changed = latency != self->latency;
  self->latency = latency;
  GST_OBJECT_UNLOCK(element);
  if (has_changed)
    GST_DAQIRI_INFO(element, "adding a latency of %" GST_TIME_FORMAT, GST_TIME_ARGS(latency));
  return has_changed;
}

void gst_daqiri_output_add_latency(GstDaqiriOutput *self, GstQuery *query) {
  GstClockTime least, most;
  gboolean is_live;
  if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
    return;
  GST_OBJECT_LOCK(get_element(self));
  const GstClockTime latency = self->latency;
  GST_OBJECT_UNLOCK(get_element(self));
  gst_query_parse_latency(query, &is_live, &least, &most);
  gst_query_set_latency(query, is_live, least + latency,
                        GST_CLOCK_TIME_IS_VALID(most) ? most + latency : most);
}

gboolean gst_daqiri_upstream_is_live(GstPad *sinkpad, GstClockTime *latency) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean is_live = FALSE;
  if (gst_pad_peer_query(sinkpad, query))
    gst_query_parse_latency(query, &is_live, latency, NULL);
  return is_live;
}

gboolean gst_daqiri_upstream_can_wait(GstPad *sinkpad) {
  g_autoptr(GstQuery) query =
      gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(GST_DAQIRI_CAN_WAIT_QUERY));
  return !gst_daqiri_upstream_is_live(sinkpad, NULL) || gst_pad_peer_query(sinkpad, query);
}

gboolean gst_daqiri_downstream_records(GstPad *srcpad) {
  g_autoptr(GstCaps) frames = gst_caps_new_empty_simple(GST_DAQIRI_FRAME_CAPS);
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(srcpad, frames);
  g_autoptr(GstQuery) query =
      gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(GST_DAQIRI_RECORDS_QUERY));
  return !gst_caps_is_empty(wanted) && gst_pad_peer_query(srcpad, query);
}
