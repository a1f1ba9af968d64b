/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/sink.h"

#include "private/caps.h"
#include "private/config.h"
#include "private/descriptors.h"
#include "private/frame-pool.h"
#include "private/workarounds.h"

#define CLASS(self) ((GstDaqiriBaseSinkClass *)G_OBJECT_GET_CLASS(self))

static GstBaseSinkClass *parent_class;

static gboolean start(GstDaqiriBaseSink *self) {
  GError *error = NULL;
  self->epoch = 0;
  dq_waker_lower(&self->waker, DQ_WAKE_UNLOCK);
  gst_daqiri_stats_start(&self->stats);
  if (gst_daqiri_prepare_properties(self, &error) && gst_daqiri_descriptors_check(&error)) {
    dq_waker_open(&self->waker);
    if (!CLASS(self)->start || CLASS(self)->start(self, &error))
      return TRUE;
  }
  gst_daqiri_stats_stop(&self->stats);
  gst_daqiri_post_error(self, error);
  return FALSE;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstDaqiriBaseSink *self = (GstDaqiriBaseSink *)element;
  if (!gst_daqiri_config_follow(element, change) ||
      (change == GST_STATE_CHANGE_READY_TO_PAUSED && !start(self)))
    return GST_STATE_CHANGE_FAILURE;
  GstStateChangeReturn result = GST_ELEMENT_CLASS(parent_class)->change_state(element, change);
  gst_daqiri_leave_playing_to_the_caller(&self->parent, change, result);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (change == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE)) {
    gst_daqiri_stats_stop(&self->stats);
    if (CLASS(self)->stop)
      CLASS(self)->stop(self);
  }
  return result;
}

static gboolean unlock(GstBaseSink *base) {
  dq_waker_raise(&((GstDaqiriBaseSink *)base)->waker, DQ_WAKE_UNLOCK);
  return TRUE;
}

static gboolean unlock_stop(GstBaseSink *base) {
  dq_waker_lower(&((GstDaqiriBaseSink *)base)->waker, DQ_WAKE_UNLOCK);
  return TRUE;
}

/* Writes @buffer, or with NULL finishes the stream. A pause interrupts a wait just as a flush does,
 * so the write goes on from where it was once the pipeline plays again. */
static GstFlowReturn render(GstBaseSink *base, GstBuffer *buffer) {
  GstDaqiriBaseSink *self = (GstDaqiriBaseSink *)base;
  GError *error = NULL;
  gsize progress = 0;
  DqStatus status;
  gst_daqiri_changes_apply(&self->changes);
  while ((status = buffer ? CLASS(self)->write(self, buffer, &progress, &error)
                          : CLASS(self)->finish(self, &error)) == DQ_INTERRUPTED) {
    GstFlowReturn flow = gst_base_sink_wait_preroll(base);
    if (flow != GST_FLOW_OK)
      return flow;
  }
  return gst_daqiri_flow(self, status, error);
}

static gboolean handle_event(GstBaseSink *base, GstEvent *event) {
  GstDaqiriBaseSink *self = (GstDaqiriBaseSink *)base;
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    if (CLASS(self)->finish && render(base, NULL) != GST_FLOW_OK) {
      gst_event_unref(event);
      return FALSE;
    }
    gst_daqiri_stats_post(&self->stats);
  }
  return parent_class->event(base, event);
}

/* The pool's large frames begin on a page, so direct I/O takes them without a copy. */
static gboolean propose_allocation(GstBaseSink *base, GstQuery *query) {
  gst_daqiri_frame_pool_propose(query, DQ_HOST_MEMORY);
  return gst_query_get_n_allocation_pools(query) > 0;
}

static void class_init(gpointer klass, gpointer data) {
  parent_class = g_type_class_peek_parent(klass);
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  GST_BASE_SINK_CLASS(klass)->unlock = unlock;
  GST_BASE_SINK_CLASS(klass)->unlock_stop = unlock_stop;
  GST_BASE_SINK_CLASS(klass)->render = render;
  GST_BASE_SINK_CLASS(klass)->event = handle_event;
  GST_BASE_SINK_CLASS(klass)->propose_allocation = propose_allocation;
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK, "ANY");
  gst_daqiri_add_stats(klass, offsetof(GstDaqiriBaseSink, stats));
}

static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriBaseSink *self = (GstDaqiriBaseSink *)instance;
  gst_daqiri_init_element(self, klass, &self->stats, ((GstDaqiriBaseSinkClass *)klass)->counters,
                          &self->waker);
  gst_daqiri_changes_init(&self->changes, self, NULL);
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  /* Waiting for a first frame would stall a tee whose other branch is full. */
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_drop_out_of_segment(GST_BASE_SINK(self), FALSE);
}

GST_DAQIRI_DEFINE_BASE(GstDaqiriBaseSink, gst_daqiri_base_sink, GST_TYPE_BASE_SINK)
