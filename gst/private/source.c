/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/source.h"

#include "private/caps.h"
#include "private/cuda-memory.h"
#include "private/descriptors.h"
#include "private/log.h"

#define CLASS(self) ((GstDaqiriSourceClass *)G_OBJECT_GET_CLASS(self))

static GstPushSrcClass *parent_class;

/* With fallback=true, turns @error into a warning and returns TRUE. */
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
  const DqMemory host = {.kind = DQ_MEMORY_HOST, .node = node};
  DqMemory memory;
  if (gst_daqiri_choose_memory(&self->memory, GST_BASE_SRC_PAD(self), node, &memory, error)) {
    if (CLASS(self)->start(self, memory, error))
      return TRUE;
    if (memory.kind != DQ_MEMORY_HUGE || !g_error_matches(*error, DQ_ERROR, DQ_ERROR_NO_SPACE))
      return FALSE;
  }
  return falls_back(self, error, "in host memory") && CLASS(self)->start(self, host, error);
}

/* A source is the last of its pipeline to start, so it checks afterwards too that the application
 * has descriptors left. */
static gboolean open_source(GstDaqiriSource *self, GError **error) {
  int node;
  if (!gst_daqiri_prepare_properties(self, error) || !gst_daqiri_descriptors_check(error))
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
  self->workarounds.has_made_all = self->downstream.has_lost = FALSE;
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

static gboolean stop(GstBaseSrc *base) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  gst_daqiri_silence_stop(&self->silence);
  gst_daqiri_stats_stop(&self->stats);
  gst_daqiri_source_workarounds_clear(&self->workarounds, base);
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

static GstFlowReturn end_stream(GstDaqiriSource *self) {
  return dq_waker_is_finishing(&self->waker)
             ? gst_daqiri_push_deferred_eos(&self->workarounds, GST_BASE_SRC(self))
             : GST_FLOW_EOS;
}

static DqStatus wait_for_input(GstDaqiriSource *self, GstBuffer **buffer, GError **error) {
  gst_daqiri_silence_begin_wait(&self->silence);
  const DqStatus status = CLASS(self)->next(self, buffer, error);
  gst_daqiri_silence_end_wait(&self->silence, status == DQ_OK);
  return status;
}

static GstFlowReturn make_buffer(GstDaqiriSource *self, GstBuffer **buffer) {
  GError *error = NULL;
  DqStatus status = DQ_FAILED;
  if (self->workarounds.has_made_all)
    return end_stream(self);
  gst_daqiri_changes_apply(&self->changes);
  if (self->affinity.pinned || dq_affinity_pin(&self->affinity, self->core, &error))
    status = wait_for_input(self, buffer, &error);
  if (status == DQ_OK && self->follows_gap) {
    GST_BUFFER_FLAG_SET(*buffer, GST_BUFFER_FLAG_DISCONT);
    self->follows_gap = FALSE;
  }
  if (status == DQ_OK)
    gst_daqiri_keep_until_pushed(&self->workarounds, GST_BASE_SRC(self), *buffer);
  if (status == DQ_FAILED)
    gst_pad_push_event(GST_BASE_SRC_PAD(self),
                       gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                            gst_structure_new_empty(GST_DAQIRI_DRAIN_EVENT)));
  return status == DQ_END ? end_stream(self) : gst_daqiri_flow(self, status, error);
}

static GstFlowReturn create(GstPushSrc *base, GstBuffer **buffer) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  /* A buffer from before a flush must not follow it. */
  if (self->follows_gap)
    gst_clear_buffer(&self->workarounds.unsent);
  if (self->workarounds.unsent) {
    *buffer = gst_buffer_ref(self->workarounds.unsent);
    return GST_FLOW_OK;
  }
  const GstFlowReturn flow = gst_daqiri_resend_if_refused(&self->workarounds, &self->downstream);
  self->follows_gap |= self->downstream.has_lost;
  return flow == GST_FLOW_OK ? make_buffer(self, buffer) : flow;
}

/* Buffers leave as soon as they are made, so there is no time to wait for. */
static void get_times(GstBaseSrc *base, GstBuffer *buffer, GstClockTime *start, GstClockTime *end) {
  gst_daqiri_mark_as_pushed(&((GstDaqiriSource *)base)->workarounds, base, buffer);
  *start = *end = GST_CLOCK_TIME_NONE;
}

static gboolean handle_query(GstBaseSrc *base, GstQuery *query) {
  GstDaqiriSource *self = (GstDaqiriSource *)base;
  const gboolean all = GST_QUERY_TYPE(query) == GST_QUERY_DURATION;
  GstFormat format = GST_FORMAT_UNDEFINED;
  if (gst_daqiri_cuda_memory_answer_query(GST_ELEMENT(self), query))
    return TRUE;
  if (all || GST_QUERY_TYPE(query) == GST_QUERY_POSITION)
    (all ? gst_query_parse_duration : gst_query_parse_position)(query, &format, NULL);
  if (format != GST_FORMAT_BYTES || !CLASS(self)->read_progress ||
      !CLASS(self)->read_progress(self, TRUE))
    return GST_BASE_SRC_CLASS(parent_class)->query(base, query);
  (all ? gst_query_set_duration
       : gst_query_set_position)(query, format, (gint64)CLASS(self)->read_progress(self, all));
  return TRUE;
}

static gboolean handle_event(GstBaseSrc *base, GstEvent *event) {
  return !gst_daqiri_is_impossible_seek(base, event) &&
         GST_BASE_SRC_CLASS(parent_class)->event(base, event);
}

static gboolean send_event(GstElement *element, GstEvent *event) {
  GstDaqiriSource *self = (GstDaqiriSource *)element;
  if (gst_daqiri_is_impossible_seek(GST_BASE_SRC(self), event)) {
    gst_event_unref(event);
    return FALSE;
  }
  if (!gst_daqiri_defer_eos(&self->workarounds, GST_BASE_SRC(self), event))
    return GST_ELEMENT_CLASS(parent_class)->send_event(element, event);
  dq_waker_raise(&self->waker, DQ_WAKE_FINISH);
  return TRUE;
}

static gboolean post_message(GstElement *element, GstMessage *message) {
  GstStreamStatusType type;
  if (gst_daqiri_suppress_false_flow_error(GST_BASE_SRC(element), message)) {
    gst_message_unref(message);
    return TRUE;
  }
  /* The streaming thread posts LEAVE as it returns to its pool, where other pipelines will use it.
   */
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
  else if (type == GST_EVENT_CAPS)
    GST_DAQIRI_INFO(self, "sending %" GST_PTR_FORMAT, GST_PAD_PROBE_INFO_EVENT(info));
  return GST_PAD_PROBE_OK;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  if (gst_base_src_is_live(GST_BASE_SRC(element)))
    gst_daqiri_silence_set_playing(&((GstDaqiriSource *)element)->silence,
                                   GST_STATE_TRANSITION_NEXT(change) == GST_STATE_PLAYING);
  return GST_ELEMENT_CLASS(parent_class)->change_state(element, change);
}

static void add_silence(GstElement *element, GstStructure *stats) {
  const gint64 length = gst_daqiri_silence_length(&((GstDaqiriSource *)element)->silence);
  if (gst_base_src_is_live(GST_BASE_SRC(element)))
    gst_structure_set(stats, "silent-ms", G_TYPE_UINT64, (guint64)(length / DQ_MILLISECOND), NULL);
}

void gst_daqiri_source_add_silence_warning(gpointer klass) {
  gst_daqiri_add_uint(klass, offsetof(GstDaqiriSource, silence.limit_ms), "silence-warning-ms",
                      30000, "Warn when a live input has been silent for so long (0: never)");
}

static void finalize(GObject *object) {
  gst_daqiri_silence_clear(&((GstDaqiriSource *)object)->silence);
  gst_clear_event(&((GstDaqiriSource *)object)->workarounds.eos);
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

static void class_init(gpointer klass, gpointer data) {
  parent_class = g_type_class_peek_parent(klass);
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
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
  gst_daqiri_set_range(klass, "cpu-core", -1, G_MAXINT);
  gst_daqiri_add_boolean(klass, offsetof(GstDaqiriSource, fallback), "fallback", FALSE,
                         "Where this machine lacks that cpu-core or memory, warn and go on");
}

static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriSource *self = (GstDaqiriSource *)instance;
  gst_daqiri_init_element(self, klass, &self->stats, ((GstDaqiriSourceClass *)klass)->counters,
                          &self->waker);
  gst_daqiri_silence_init(&self->silence, &self->stats.report);
  self->stats.extend = add_silence;
  gst_daqiri_changes_init(&self->changes, self, NULL);
  self->downstream = (GstDaqiriDownstream){
      .pad = GST_BASE_SRC_PAD(self), .report = &self->stats.report, .renegotiate = renegotiate};
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
  gst_pad_add_probe(GST_BASE_SRC_PAD(self),
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH,
                    watch_events, self, NULL);
}

GST_DAQIRI_DEFINE_BASE(GstDaqiriSource, gst_daqiri_source, GST_TYPE_PUSH_SRC)
