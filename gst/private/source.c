/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/source.h"

#include "private/caps.h"
#include "private/descriptors.h"
#include "private/properties.h"

#define CLASS(self) ((GstDaqiriSourceClass *)G_OBJECT_GET_CLASS(self))

static GstPushSrcClass *parent_class;

/* Takes @error if the source may go on without what it asked for. */
static gboolean falls_back(GstDaqiriSource *self, GError **error, const char *instead) {
  if (!self->fallback)
    return FALSE;
  dq_report_notice(&self->stats.report, DQ_NOTICE_WARNING, "%s Going on %s, because fallback=true.",
                   (*error)->message, instead);
  g_clear_error(error);
  return TRUE;
}

static gboolean choose_core(GstDaqiriSource *self, int *node, GError **error) {
  DqAffinity trial = {0};
  self->core = self->cpu_core;
  if (!dq_affinity_check(self->core, node, error) || !dq_affinity_pin(&trial, self->core, error))
    self->core = *node = -1;
  dq_affinity_restore(&trial);
  return !*error || falls_back(self, error, "with any core");
}

static gboolean start_with_memory(GstDaqiriSource *self, int node, GError **error) {
  const DqMemory host = {DQ_MEMORY_HOST, node};
  DqMemory memory;
  if (gst_daqiri_choose_memory(&self->memory, GST_BASE_SRC_PAD(self), node, &memory, error)) {
    if (CLASS(self)->start(self, memory, error))
      return TRUE;
    if (memory.kind != DQ_MEMORY_HUGE || !g_error_matches(*error, DQ_ERROR, DQ_ERROR_NO_SPACE))
      return FALSE;
  }
  return falls_back(self, error, "in host memory") && CLASS(self)->start(self, host, error);
}

/* A source is the last of its pipeline to start, so it leaves descriptors for the application. */
static gboolean open_source(GstDaqiriSource *self, GError **error) {
  int node;
  if (!gst_daqiri_descriptors_check(error))
    return FALSE;
  dq_waker_open(&self->waker);
  if (!choose_core(self, &node, error) || !start_with_memory(self, node, error))
    return FALSE;
  if (gst_daqiri_descriptors_check(error))
    return TRUE;
  CLASS(self)->stop(self);
  return FALSE;
}

static gboolean start(GstBaseSrc *base) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  GError *error = NULL;
  dq_waker_lower(&self->waker, DQ_WAKE_UNLOCK | DQ_WAKE_FINISH);
  self->last_pts = 0;
  self->follows_gap = TRUE;
  self->has_made_all = self->downstream.has_lost = FALSE;
  self->first_time = -1;
  gst_daqiri_stats_start(&self->stats);
  const gboolean started = open_source(self, &error);
  gst_daqiri_memory_choice_clear(&self->memory);
  if (started)
    return TRUE;
  gst_daqiri_stats_stop(&self->stats);
  gst_daqiri_post_error(self, error);
  return FALSE;
}

static void set_eos(GstDaqiriSource *self, GstEvent *event) {
  GST_OBJECT_LOCK(self);
  gst_event_take(&self->eos, event);
  GST_OBJECT_UNLOCK(self);
}

static gboolean stop(GstBaseSrc *base) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  gst_daqiri_stats_stop(&self->stats);
  gst_clear_buffer(&self->unsent);
  gst_clear_buffer(&self->pushed);
  set_eos(self, NULL);
  CLASS(self)->stop(self);
  return TRUE;
}

static gboolean unlock(GstBaseSrc *base) {
  dq_waker_raise(&((GstDaqiriSource *)base)->waker, DQ_WAKE_UNLOCK);
  return TRUE;
}

static gboolean unlock_stop(GstBaseSrc *base) {
  dq_waker_lower(&((GstDaqiriSource *)base)->waker, DQ_WAKE_UNLOCK);
  return TRUE;
}

gint64 gst_daqiri_source_running_time(GstDaqiriSource *self, gint64 time) {
  if (!gst_base_src_is_live(GST_BASE_SRC(self))) {
    self->first_time = self->first_time < 0 ? time : self->first_time;
    return time - self->first_time;
  }
  GstClockTime now = gst_element_get_current_running_time(GST_ELEMENT(self));
  gint64 age = dq_wall_time() - time;
  return GST_CLOCK_TIME_IS_VALID(now) ? (gint64)now - MAX(age, 0) : 0;
}

void gst_daqiri_source_stamp(GstDaqiriSource *self, GstBuffer *buffer, gint64 pts) {
  self->last_pts = MAX(pts, self->last_pts);
  GST_BUFFER_PTS(buffer) = GST_BUFFER_DTS(buffer) = self->last_pts;
}

static GstFlowReturn renegotiate(GstElement *element, GstBuffer *buffer) {
  GstDaqiriSource *self = (GstDaqiriSource *)element;
  GError *error = NULL;
  if (!CLASS(self)->renegotiate)
    return GST_FLOW_NOT_NEGOTIATED;
  return CLASS(self)->renegotiate(self, buffer, &error) ? GST_FLOW_OK
                                                        : gst_daqiri_flow(self, DQ_FAILED, error);
}

/* The base class goes on without a refused buffer, if downstream has asked for other caps. */
static GstFlowReturn resend_if_refused(GstDaqiriSource *self) {
  g_autoptr(GstBuffer) pushed = g_steal_pointer(&self->pushed);
  if (!pushed || gst_pad_get_last_flow_return(GST_BASE_SRC_PAD(self)) != GST_FLOW_NOT_NEGOTIATED) {
    self->downstream.has_lost = FALSE;
    return GST_FLOW_OK;
  }
  const GstFlowReturn flow =
      gst_daqiri_downstream_resend(&self->downstream, g_steal_pointer(&pushed));
  self->follows_gap |= self->downstream.has_lost;
  return flow;
}

/* The base class would make an event with another sequence number, and after a segment seek none.
 * So the application's own event goes out, and the base class is only told to pause. */
static GstFlowReturn end_stream(GstDaqiriSource *self) {
  if (!dq_waker_is_finishing(&self->waker))
    return GST_FLOW_EOS;
  GST_OBJECT_LOCK(self);
  GstEvent *event = self->eos ? gst_event_ref(self->eos) : NULL;
  GST_OBJECT_UNLOCK(self);
  if (!event)
    return GST_FLOW_EOS;
  gst_pad_push_event(GST_BASE_SRC_PAD(self), event);
  return GST_FLOW_FLUSHING;
}

static GstFlowReturn make_buffer(GstDaqiriSource *self, GstBuffer **buffer) {
  GError *error = NULL;
  DqStatus status = DQ_FAILED;
  if (self->has_made_all)
    return end_stream(self);
  if (self->affinity.pinned || dq_affinity_pin(&self->affinity, self->core, &error))
    status = CLASS(self)->next(self, buffer, &error);
  if (status == DQ_OK && self->follows_gap) {
    GST_BUFFER_FLAG_SET(*buffer, GST_BUFFER_FLAG_DISCONT);
    self->follows_gap = FALSE;
  }
  if (status == DQ_OK && gst_base_src_is_live(GST_BASE_SRC(self)))
    self->unsent = gst_buffer_ref(*buffer);
  if (status == DQ_FAILED)
    gst_pad_push_event(GST_BASE_SRC_PAD(self),
                       gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                            gst_structure_new_empty(GST_DAQIRI_DRAIN_EVENT)));
  return status == DQ_END ? end_stream(self) : gst_daqiri_flow(self, status, error);
}

static GstFlowReturn create(GstPushSrc *base, GstBuffer **buffer) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  if (self->follows_gap)
    gst_clear_buffer(&self->unsent);
  /* The base class of GStreamer 1.28 discards a live source's buffer if a pause began meanwhile. */
  if (self->unsent) {
    *buffer = gst_buffer_ref(self->unsent);
    return GST_FLOW_OK;
  }
  const GstFlowReturn flow = resend_if_refused(self);
  return flow == GST_FLOW_OK ? make_buffer(self, buffer) : flow;
}

/* The base class asks once it has decided to push the buffer. There is no time to wait for. */
static void get_times(GstBaseSrc *base, GstBuffer *buffer, GstClockTime *start, GstClockTime *end) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  gst_clear_buffer(&self->unsent);
  gst_buffer_replace(&self->pushed, buffer);
  /* The last of num-buffers may be refused too, so create() must be called once more. */
  if (base->num_buffers_left == 0) {
    base->num_buffers_left = 1;
    self->has_made_all = TRUE;
  }
  *start = *end = GST_CLOCK_TIME_NONE;
}

static gboolean handle_query(GstBaseSrc *base, GstQuery *query) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  const gboolean all = GST_QUERY_TYPE(query) == GST_QUERY_DURATION;
  GstFormat format = GST_FORMAT_UNDEFINED;
  if (all || GST_QUERY_TYPE(query) == GST_QUERY_POSITION)
    (all ? gst_query_parse_duration : gst_query_parse_position)(query, &format, NULL);
  if (format != GST_FORMAT_BYTES || !CLASS(self)->read_progress ||
      !CLASS(self)->read_progress(self, TRUE))
    return GST_BASE_SRC_CLASS(parent_class)->query(base, query);
  (all ? gst_query_set_duration
       : gst_query_set_position)(query, format, (gint64)CLASS(self)->read_progress(self, all));
  return TRUE;
}

/* The base class would flush the stream first, and only then find that it cannot go there. */
static gboolean is_impossible_seek(GstBaseSrc *base, GstEvent *event) {
  const GstBaseSrcClass *klass = GST_BASE_SRC_GET_CLASS(base);
  GstFormat format;
  double rate;
  if (GST_EVENT_TYPE(event) != GST_EVENT_SEEK)
    return FALSE;
  gst_event_parse_seek(event, &rate, &format, NULL, NULL, NULL, NULL, NULL);
  return !klass->is_seekable || rate < 0 ||
         (format != GST_FORMAT_TIME && format != GST_FORMAT_DEFAULT);
}

static gboolean handle_event(GstBaseSrc *base, GstEvent *event) {
  return !is_impossible_seek(base, event) && GST_BASE_SRC_CLASS(parent_class)->event(base, event);
}

/* At an EOS the base class would drop the burst that is being made, and all that waits in the
 * socket. */
static gboolean send_event(GstElement *element, GstEvent *event) {
  if (is_impossible_seek(GST_BASE_SRC(element), event)) {
    gst_event_unref(event);
    return FALSE;
  }
  GST_OBJECT_LOCK(element);
  gboolean started = GST_STATE(element) >= GST_STATE_PAUSED;
  GST_OBJECT_UNLOCK(element);
  if (GST_EVENT_TYPE(event) != GST_EVENT_EOS || !started)
    return GST_ELEMENT_CLASS(parent_class)->send_event(element, event);
  set_eos((GstDaqiriSource *)element, event);
  dq_waker_raise(&((GstDaqiriSource *)element)->waker, DQ_WAKE_FINISH);
  return TRUE;
}

/* A bin stops its source last. */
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

/* The base class's report of what a refused sticky event gives. An element that has really failed
 * has posted an error of its own, and caps that are really refused will be refused again. */
static gboolean may_be_false_alarm(GstMessage *message) {
  const GstStructure *details = NULL;
  int flow;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    gst_message_parse_error_details(message, &details);
  return details && gst_structure_get_int(details, "flow-return", &flow) &&
         (flow == GST_FLOW_ERROR || flow == GST_FLOW_NOT_NEGOTIATED);
}

/* Whether a flush or a stop is under way. The pad then lets out no EOS, at which a queue would
 * report the same error. */
static gboolean flush_if_interrupted(GstElement *element) {
  GstPad *pad = GST_BASE_SRC_PAD(element);
  const gboolean stops = is_stopping(element);
  GST_OBJECT_LOCK(pad);
  if (stops)
    GST_PAD_SET_FLUSHING(pad);
  const gboolean is_flushing = GST_PAD_IS_FLUSHING(pad);
  GST_OBJECT_UNLOCK(pad);
  return is_flushing;
}

static gboolean post_message(GstElement *element, GstMessage *message) {
  GstStreamStatusType type;
  if (may_be_false_alarm(message) && flush_if_interrupted(element)) {
    gst_message_unref(message);
    return TRUE;
  }
  /* This message is posted by the streaming thread, which other pipelines will use next. */
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_STREAM_STATUS) {
    gst_message_parse_stream_status(message, &type, NULL);
    if (type == GST_STREAM_STATUS_TYPE_LEAVE)
      dq_affinity_restore(&((GstDaqiriSource *)element)->affinity);
  }
  return GST_ELEMENT_CLASS(parent_class)->post_message(element, message);
}

static GstPadProbeReturn watch_events(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  GstDaqiriSource *self = data;
  const GstEventType type = GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info));
  if (type == GST_EVENT_EOS)
    gst_daqiri_stats_post(&self->stats);
  else if (type == GST_EVENT_FLUSH_STOP)
    self->follows_gap = TRUE;
  return GST_PAD_PROBE_OK;
}

static void finalize(GObject *object) {
  gst_clear_event(&((GstDaqiriSource *)object)->eos);
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

static void class_init(gpointer klass, gpointer data) {
  parent_class = g_type_class_peek_parent(klass);
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->send_event = send_event;
  GST_ELEMENT_CLASS(klass)->post_message = post_message;
  GST_BASE_SRC_CLASS(klass)->start = start;
  GST_BASE_SRC_CLASS(klass)->stop = stop;
  GST_BASE_SRC_CLASS(klass)->unlock = unlock;
  GST_BASE_SRC_CLASS(klass)->unlock_stop = unlock_stop;
  GST_BASE_SRC_CLASS(klass)->get_times = get_times;
  GST_BASE_SRC_CLASS(klass)->event = handle_event;
  GST_BASE_SRC_CLASS(klass)->query = handle_query;
  GST_PUSH_SRC_CLASS(klass)->create = create;
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_BURST_CAPS);
  gst_daqiri_add_stats(klass, offsetof(GstDaqiriSource, stats));
  gst_daqiri_add_memory_choice(klass, offsetof(GstDaqiriSource, memory));
  gst_daqiri_add_int(klass, offsetof(GstDaqiriSource, cpu_core), "cpu-core", -1,
                     "Run the streaming thread on this core, with memory near it (-1: any)");
  gst_daqiri_add_boolean(klass, offsetof(GstDaqiriSource, fallback), "fallback", FALSE,
                         "Where this machine lacks that cpu-core or memory, warn and go on");
}

static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriSource *self = (GstDaqiriSource *)instance;
  gst_daqiri_init_element(self, klass, &self->stats, ((GstDaqiriSourceClass *)klass)->counters,
                          &self->waker);
  self->downstream = (GstDaqiriDownstream){
      .pad = GST_BASE_SRC_PAD(self), .report = &self->stats.report, .renegotiate = renegotiate};
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
  gst_pad_add_probe(GST_BASE_SRC_PAD(self),
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH,
                    watch_events, self, NULL);
}

GST_DAQIRI_DEFINE_BASE(GstDaqiriSource, gst_daqiri_source, GST_TYPE_PUSH_SRC)
