/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/filter.h"

#include "private/buffer.h"
#include "private/caps.h"
#include "private/config.h"
#include "private/cuda-memory.h"
#include "private/log.h"
#include "private/source.h"

#define CLASS(self) ((GstDaqiriFilterClass *)G_OBJECT_GET_CLASS(self))

static GstElementClass *parent_class;

void gst_daqiri_filter_set_deadline(GstDaqiriFilter *self, gint64 deadline) {
  if (deadline != self->deadline)
    gst_daqiri_timer_set(&self->timer, deadline);
  self->deadline = deadline;
}

void gst_daqiri_filter_stamp(GstDaqiriFilter *self, GstBuffer *buffer, gint64 time) {
  if (self->timed)
    gst_daqiri_output_stamp(&self->output, buffer, time + self->pts_offset);
}

static GstFlowReturn renegotiate(GstElement *element, GstBuffer *buffer) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)element;
  if (!CLASS(self)->renegotiate)
    return GST_FLOW_NOT_NEGOTIATED;
  CLASS(self)->renegotiate(self, buffer);
  return self->output.flow == GST_FLOW_ERROR ? GST_FLOW_ERROR : GST_FLOW_OK;
}

static void record_status(GstDaqiriFilter *self, DqStatus status, GError *error) {
  if (status == DQ_OK)
    return;
  self->broken = TRUE;
  self->output.flow = gst_daqiri_flow(self, status, error);
}

static DqStatus take_packets(GstDaqiriFilter *self, GstBuffer *buffer, GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &self->epoch, error);
  if (burst && GST_BUFFER_DTS_OR_PTS(buffer) <= G_MAXINT64 / 2) {
    self->timed = TRUE;
    self->pts_offset = (gint64)GST_BUFFER_DTS_OR_PTS(buffer) - burst->packets[0].time;
  }
  self->follows_gap = GST_BUFFER_IS_DISCONT(buffer);
  return burst ? CLASS(self)->process(self, burst, error) : DQ_FAILED;
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)parent;
  GError *error = NULL;
  if (!self->broken) {
    gst_daqiri_changes_apply(&self->changes);
    const DqStatus status = take_packets(self, buffer, &error);
    record_status(self, status, error);
  }
  gst_buffer_unref(buffer);
  return self->output.flow;
}

static void expire(gpointer data) {
  GstDaqiriFilter *self = data;
  GError *error = NULL;
  GST_PAD_STREAM_LOCK(self->sinkpad);
  if (self->started && !self->broken)
    gst_daqiri_changes_apply(&self->changes);
  if (self->started && !self->broken && gst_daqiri_filter_now(self) >= self->deadline) {
    self->deadline = DQ_NEVER;
    DqStatus status = CLASS(self)->expire(self, &error);
    record_status(self, status, error);
  }
  GST_PAD_STREAM_UNLOCK(self->sinkpad);
}

/* No buffer may come for a long time, so the timer's thread applies a changed property. */
static void wake_for_changes(GstElement *element) {
  gst_daqiri_timer_wake(&((GstDaqiriFilter *)element)->timer);
}

static void drain(GstDaqiriFilter *self, gboolean end) {
  GError *error = NULL;
  if (self->broken || !CLASS(self)->drain)
    return;
  const GstFlowReturn told = self->output.flow;
  DqStatus status = CLASS(self)->drain(self, end, &error);
  record_status(self, status, error);
  if (end)
    gst_daqiri_output_check_end(&self->output, told);
}

static gboolean start(GstDaqiriFilter *self) {
  GError *error = NULL;
  dq_waker_lower(&self->waker, DQ_WAKE_UNLOCK);
  self->broken = self->timed = FALSE;
  self->epoch = 0;
  gst_daqiri_output_reset(&self->output);
  self->started = !CLASS(self)->start || CLASS(self)->start(self, &error);
  record_status(self, self->started ? DQ_OK : DQ_FAILED, error);
  return self->started;
}

static void stop(GstDaqiriFilter *self) {
  gst_daqiri_filter_set_deadline(self, DQ_NEVER);
  if (self->started && CLASS(self)->stop)
    CLASS(self)->stop(self);
  self->started = FALSE;
  gst_daqiri_output_reset(&self->output);
}

static gboolean handle_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)parent;
  GstEventType type = GST_EVENT_TYPE(event);
  if (type == GST_EVENT_FLUSH_START) {
    dq_waker_raise(&self->waker, DQ_WAKE_UNLOCK);
  } else if (type == GST_EVENT_FLUSH_STOP) {
    GST_DAQIRI_INFO(self, "starting afresh after a flush");
    stop(self);
    start(self);
  } else if (GST_EVENT_IS_SERIALIZED(event)) {
    drain(self, type == GST_EVENT_EOS || gst_event_has_name(event, GST_DAQIRI_DRAIN_EVENT));
  }
  if (type == GST_EVENT_EOS)
    gst_daqiri_stats_post(&self->stats);
  return (GST_EVENT_IS_SERIALIZED(event) && gst_daqiri_output_take_event(&self->output, event)) ||
         gst_pad_event_default(pad, parent, event);
}

static gboolean handle_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)parent;
  GST_OBJECT_LOCK(self);
  DqGpu *gpu = self->gpu;

  GST_OBJECT_UNLOCK(self);
  /* Without a GPU the query fails, so that a tee asks its other branches. */
  if (gst_daqiri_answer_memory_query(query, gpu, NULL))
    return gpu != NULL;
  if (gst_daqiri_cuda_memory_answer_query(GST_ELEMENT(self), query))
    return TRUE;
  if (!gst_pad_query_default(pad, parent, query))
    return FALSE;
  gst_daqiri_output_add_latency(&self->output, query);
  return TRUE;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)element;
  GstStateChangeReturn result = GST_STATE_CHANGE_FAILURE;
  if (!gst_daqiri_config_follow(element, change))
    return result;
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    GError *error = NULL;
    if (!gst_daqiri_prepare_properties(self, &error)) {
      gst_daqiri_post_error(self, error);
      return result;
    }
    dq_waker_open(&self->waker);
    gst_daqiri_stats_start(&self->stats);
    gst_daqiri_timer_start_for(&self->timer, element);
  } else if (change == GST_STATE_CHANGE_PAUSED_TO_READY) {
    dq_waker_raise(&self->waker, DQ_WAKE_UNLOCK);
  }
  if (change != GST_STATE_CHANGE_READY_TO_PAUSED || start(self))
    result = parent_class->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (change == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE)) {
    gst_daqiri_timer_stop(&self->timer);
    gst_daqiri_stats_stop(&self->stats);
    stop(self);
  }
  return result;
}

static void finalize(GObject *object) {
  gst_daqiri_timer_clear(&((GstDaqiriFilter *)object)->timer);
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

static void class_init(gpointer klass, gpointer data) {
  parent_class = g_type_class_peek_parent(klass);
  G_OBJECT_CLASS(klass)->finalize = finalize;

  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK, "ANY");
  gst_daqiri_add_stats(klass, offsetof(GstDaqiriFilter, stats));
}

static GstPad *add_pad(GstDaqiriFilter *self, gpointer klass, const char *name) {
  GstPad *pad = gst_pad_new_from_template(gst_element_class_get_pad_template(klass, name), name);
  gst_pad_set_query_function(pad, handle_query);
  gst_element_add_pad(GST_ELEMENT(self), pad);
  return pad;
}

static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)instance;
  gst_daqiri_init_element(self, klass, &self->stats, ((GstDaqiriFilterClass *)klass)->counters,
                          &self->waker);
  gst_daqiri_changes_init(&self->changes, self, wake_for_changes);
  gst_daqiri_timer_init(&self->timer, expire, self);
  self->deadline = DQ_NEVER;
  self->sinkpad = add_pad(self, klass, "sink");
  self->srcpad = add_pad(self, klass, "src");
  self->output.downstream = (GstDaqiriDownstream){
      .pad = self->srcpad, .report = &self->stats.report, .renegotiate = renegotiate};
  gst_pad_set_chain_function(self->sinkpad, chain);
  gst_pad_set_event_function(self->sinkpad, handle_event);
  gst_pad_use_fixed_caps(self->srcpad);
}

GST_DAQIRI_DEFINE_BASE(GstDaqiriFilter, gst_daqiri_filter, GST_TYPE_ELEMENT)
