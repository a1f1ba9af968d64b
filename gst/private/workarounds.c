/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/workarounds.h"

#include "private/log.h"

static void set_eos(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source, GstEvent *event) {
  GST_OBJECT_LOCK(source);
  gst_event_take(&state->eos, event);
  GST_OBJECT_UNLOCK(source);
}

void gst_daqiri_source_workarounds_clear(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source) {
  gst_clear_buffer(&state->unsent);
  gst_clear_buffer(&state->pushed);
  set_eos(state, source, NULL);
}

void gst_daqiri_keep_until_pushed(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                                  GstBuffer *buffer) {
  if (gst_base_src_is_live(source))
    state->unsent = gst_buffer_ref(buffer);
}

void gst_daqiri_mark_as_pushed(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                               GstBuffer *buffer) {
  gst_clear_buffer(&state->unsent);
  gst_buffer_replace(&state->pushed, buffer);
  /* The last of num-buffers may be refused too, so create() must be called once more. */
  if (source->num_buffers_left == 0) {
    source->num_buffers_left = 1;
    state->has_made_all = TRUE;
  }
}

GstFlowReturn gst_daqiri_resend_if_refused(GstDaqiriSourceWorkarounds *state,
                                           GstDaqiriDownstream *downstream) {
  g_autoptr(GstBuffer) pushed = g_steal_pointer(&state->pushed);
  if (pushed && gst_pad_get_last_flow_return(downstream->pad) == GST_FLOW_NOT_NEGOTIATED)
    return gst_daqiri_downstream_resend(downstream, g_steal_pointer(&pushed));
  downstream->has_lost = FALSE;
  return GST_FLOW_OK;
}

gboolean gst_daqiri_defer_eos(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source,
                              GstEvent *event) {
  GST_OBJECT_LOCK(source);
  const gboolean is_running = GST_STATE(source) >= GST_STATE_PAUSED;
  GST_OBJECT_UNLOCK(source);
  if (GST_EVENT_TYPE(event) != GST_EVENT_EOS || !is_running)
    return FALSE;
  GST_DAQIRI_INFO(source, "the stream ends once all that has arrived is delivered");
  set_eos(state, source, event);
  return TRUE;
}

GstFlowReturn gst_daqiri_push_deferred_eos(GstDaqiriSourceWorkarounds *state, GstBaseSrc *source) {
  GST_OBJECT_LOCK(source);
  GstEvent *event = state->eos ? gst_event_ref(state->eos) : NULL;
  GST_OBJECT_UNLOCK(source);
  if (!event)
    return GST_FLOW_EOS;
  gst_pad_push_event(GST_BASE_SRC_PAD(source), event);
  /* With this flow, GstBaseSrc pauses its thread and sends no event of its own. */
  return GST_FLOW_FLUSHING;
}

gboolean gst_daqiri_is_impossible_seek(GstBaseSrc *source, GstEvent *event) {
  GstFormat format;
  double rate;
  if (GST_EVENT_TYPE(event) != GST_EVENT_SEEK)
    return FALSE;
  gst_event_parse_seek(event, &rate, &format, NULL, NULL, NULL, NULL, NULL);
  return !GST_BASE_SRC_GET_CLASS(source)->is_seekable || rate < 0 ||
         (format != GST_FORMAT_TIME && format != GST_FORMAT_DEFAULT);
}

/* A bin stops its source last, so the bins around @element show a stop before it does itself. */
static gboolean is_stopping(GstElement *element) {
  gboolean has_begun = FALSE;
  for (GstObject *level = gst_object_ref(element), *bin; level; level = bin) {
    GST_OBJECT_LOCK(level);
    has_begun |= GST_STATE_NEXT(level) == GST_STATE_READY;
    GST_OBJECT_UNLOCK(level);
    bin = gst_object_get_parent(level);
    gst_object_unref(level);
  }
  return has_begun;
}

/* Whether @message reports one of the two flows that a refused sticky event gives. Dropping it
 * hides nothing: an element that has really failed has posted an error of its own, and caps that
 * are really refused will be refused again. */
static gboolean may_be_from_sticky_event(GstMessage *message) {
  const GstStructure *details = NULL;
  int flow;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    gst_message_parse_error_details(message, &details);
  return details && gst_structure_get_int(details, "flow-return", &flow) &&
         (flow == GST_FLOW_ERROR || flow == GST_FLOW_NOT_NEGOTIATED);
}

gboolean gst_daqiri_suppress_false_flow_error(GstBaseSrc *source, GstMessage *message) {
  if (!may_be_from_sticky_event(message))
    return FALSE;
  GstPad *pad = GST_BASE_SRC_PAD(source);
  const gboolean stops = is_stopping(GST_ELEMENT(source));
  GST_OBJECT_LOCK(pad);
  /* A flushing pad lets out no EOS, at which a queue downstream would report the same error. */
  if (stops)
    GST_PAD_SET_FLUSHING(pad);
  const gboolean is_flushing = GST_PAD_IS_FLUSHING(pad);
  GST_OBJECT_UNLOCK(pad);
  if (is_flushing)
    GST_DAQIRI_DEBUG(source, "dropping a flow error that a flush or a stop has caused");
  return is_flushing;
}

void gst_daqiri_leave_playing_to_the_caller(GstBaseSink *sink, GstStateChange change,
                                            GstStateChangeReturn result) {
  if (result != GST_STATE_CHANGE_SUCCESS || gst_base_sink_is_async_enabled(sink) ||
      (change != GST_STATE_CHANGE_READY_TO_PAUSED && change != GST_STATE_CHANGE_PLAYING_TO_PAUSED))
    return;
  GST_BASE_SINK_PREROLL_LOCK(sink);
  sink->playing_async = FALSE;
  GST_BASE_SINK_PREROLL_UNLOCK(sink);
}
