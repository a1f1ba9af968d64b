/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/filter-inputs.h"

#include "private/buffer.h"
#include "private/caps.h"
#include "private/config.h"
#include "private/cuda-memory.h"
#include "private/log.h"
#include "private/memory.h"
#include "private/source.h"

#define SPIN (100 * DQ_MICROSECOND)
#define SPIN_STEP (DQ_MICROSECOND / 2)
#define TIMER_STEP (100 * DQ_MICROSECOND)
#define TIMER_TRIES 20
#define CLASS(self) GST_DAQIRI_FILTER_CLASS_OF(self)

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

static void send_eos(GstDaqiriFilter *self, GstEvent *eos) {
  if (self->has_sent_eos) {
    gst_event_unref(eos);
    return;
  }
  self->has_sent_eos = TRUE;
  gst_daqiri_stats_post(&self->stats);
  gst_daqiri_output_take_event(&self->output, eos);
  gst_pad_push_event(self->srcpad, eos);
}

/* A subclass that has all it wants ends the stream itself, because an input may be silent by then.
 */
static void record_status(GstDaqiriFilter *self, DqStatus status, GError *error) {
  if (status != DQ_OK) {
    self->broken = TRUE;
    self->output.flow = status == DQ_END && self->output.flow < GST_FLOW_EOS
                            ? self->output.flow
                            : gst_daqiri_flow(self, status, error);
  }
  if (status == DQ_END)
    send_eos(self, gst_event_new_eos());
  gst_daqiri_filter_review_room(self);
}

static DqStatus take_packets(GstDaqiriFilter *self, GstDaqiriInput *input, GstBuffer *buffer,
                             GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &input->epoch, error);
  if (burst && GST_BUFFER_DTS_OR_PTS(buffer) <= G_MAXINT64 / 2 &&
      (!self->timed || input->number <= self->timed_input)) {
    self->timed = TRUE;
    self->timed_input = input->number;
    self->pts_offset = (gint64)GST_BUFFER_DTS_OR_PTS(buffer) - burst->packets[0].time;
  }
  return burst ? CLASS(self)->process(self, burst, error) : DQ_FAILED;
}

/* Another input holds the lock for less time than it takes to sleep and wake. */
static void lock_for_burst(GstDaqiriFilter *self) {
  for (gint64 end = 0; !g_rec_mutex_trylock(&self->lock);) {
    const gint64 now = dq_now();
    end = end ? end : now + SPIN;
    if (now > end) {
      g_rec_mutex_lock(&self->lock);
      return;
    }
    /* Each try takes the lock's cache line from its holder. */
    while (dq_now() < now + SPIN_STEP)
      ;
  }
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)parent;
  GstDaqiriInput *input = (GstDaqiriInput *)pad;
  GError *error = NULL;
  if (CLASS(self)->prepare)
    CLASS(self)->prepare(input, gst_daqiri_memory_peek_burst(buffer));
  lock_for_burst(self);
  if (!self->broken) {
    gst_daqiri_changes_apply(&self->changes);
    gst_daqiri_filter_update_inputs(self);
    self->input = input;
    self->follows_gap = GST_BUFFER_IS_DISCONT(buffer);
    const DqStatus status = CLASS(self)->process_buffer
                                ? CLASS(self)->process_buffer(self, buffer, &error)
                                : take_packets(self, input, buffer, &error);
    record_status(self, status, error);
  }
  const GstFlowReturn flow = self->output.flow;
  const gboolean is_full = input->is_full;
  g_rec_mutex_unlock(&self->lock);
  gst_buffer_unref(buffer);
  if (is_full)
    gst_daqiri_filter_wait_for_room(self, input);
  return flow;
}

/* A deadline often passes while a burst is being dealt with. If the timer slept on the lock then,
 * the streaming thread would have to wake it, which takes as long as several bursts. */
static void lock_for_timer(GstDaqiriFilter *self) {
  for (guint tries = 0; tries < TIMER_TRIES; tries++) {
    if (g_rec_mutex_trylock(&self->lock))
      return;
    g_usleep(TIMER_STEP / DQ_MICROSECOND);
  }
  g_rec_mutex_lock(&self->lock);
}

static void expire(gpointer data) {
  GstDaqiriFilter *self = data;
  GError *error = NULL;
  lock_for_timer(self);
  if (self->started && !self->broken)
    gst_daqiri_changes_apply(&self->changes);
  const gboolean is_poked = g_atomic_int_exchange(&self->is_poked, FALSE);
  if (self->started && !self->broken &&
      (is_poked || gst_daqiri_filter_now(self) >= self->deadline)) {
    self->deadline = DQ_NEVER;
    DqStatus status = CLASS(self)->expire(self, &error);
    record_status(self, status, error);
  }
  g_rec_mutex_unlock(&self->lock);
}

void gst_daqiri_filter_poke(GstDaqiriFilter *self) {
  g_atomic_int_set(&self->is_poked, TRUE);
  gst_daqiri_timer_wake(&self->timer);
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
  self->broken = self->timed = self->has_sent_eos = FALSE;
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
  gst_daqiri_filter_reset_inputs(self);
  gst_daqiri_output_reset(&self->output);
}

/* One input stops while others go on. */
static void drain_input(GstDaqiriFilter *self, const GstDaqiriInput *input) {
  GError *error = NULL;
  const DqStatus status =
      self->broken ? DQ_OK : CLASS(self)->end_input(self, input->number, &error);
  record_status(self, status, error);
}

static gboolean any_has_ended(const GstDaqiriFilter *self) {
  for (guint i = 0; i < self->inputs->len; i++)
    if (((GstDaqiriInput *)self->inputs->pdata[i])->has_ended)
      return TRUE;
  return FALSE;
}

void gst_daqiri_filter_end_input(GstDaqiriFilter *self, GstDaqiriInput *input, GstEvent *eos) {
  g_autoptr(GstEvent) event = eos;
  /* An application that releases its only pad may go on to link another. */
  const gboolean goes_on =
      gst_daqiri_filter_has_other_inputs(self, input) || (!eos && !any_has_ended(self));
  input->has_ended = TRUE;
  if (goes_on) {
    drain_input(self, input);
    return;
  }
  drain(self, TRUE);
  if (!self->broken && CLASS(self)->conclude)
    CLASS(self)->conclude(self);
  send_eos(self, eos ? g_steal_pointer(&event) : gst_event_new_eos());
}

/* The first input's flush begins one, and the last input's ends it. Returns whether @event is that.
 */
static gboolean follow_flush(GstDaqiriFilter *self, GstDaqiriInput *input, GstEvent *event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START) {
    gst_daqiri_filter_unlock(self);
    return g_atomic_int_compare_and_exchange(&input->is_flushing, FALSE, TRUE) &&
           g_atomic_int_add(&self->flushing, 1) == 0;
  }
  if (g_atomic_int_compare_and_exchange(&input->is_flushing, TRUE, FALSE))
    g_atomic_int_add(&self->flushing, -1);
  if (g_atomic_int_get(&self->flushing))
    return FALSE;
  GST_DAQIRI_FILTER_LOCK(self);
  GST_DAQIRI_INFO(self, "starting afresh after a flush");
  stop(self);
  start(self);
  return TRUE;
}

/* Returns whether @event is to go downstream. Of several inputs, only the first that speaks is
 * heard. */
static gboolean follow_stream(GstDaqiriFilter *self, GstDaqiriInput *input, GstEvent *event) {
  const gboolean is_drain = gst_event_has_name(event, GST_DAQIRI_DRAIN_EVENT);
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    /* Its source may not have been running when another input made it known. */
    input->has_ended = input->is_known = FALSE;
    g_atomic_int_set(&self->has_new_links, TRUE);
    self->has_sent_eos &= self->broken;
  }
  gst_daqiri_filter_update_inputs(self);
  drain(self, is_drain);
  /* A source sends its segment only with its first data, and may never have any. */
  GstDaqiriInput **leader = &self->leaders[GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START ? 0
                                           : GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT    ? 1
                                                                                           : 2];
  if (!*leader || !gst_pad_is_linked(GST_PAD(*leader)))
    *leader = input;
  return !self->has_sent_eos && (*leader == input || !GST_EVENT_IS_STICKY(event));
}

static gboolean handle_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)parent;
  GstDaqiriInput *input = (GstDaqiriInput *)pad;
  const GstEventType type = GST_EVENT_TYPE(event);
  const gboolean is_flush = type == GST_EVENT_FLUSH_START || type == GST_EVENT_FLUSH_STOP;
  if (is_flush && !follow_flush(self, input, event)) {
    gst_event_unref(event);
    return TRUE;
  }
  if (!GST_EVENT_IS_SERIALIZED(event))
    return gst_pad_event_default(pad, parent, event);
  GST_DAQIRI_FILTER_LOCK(self);
  if (type == GST_EVENT_EOS) {
    gst_daqiri_filter_end_input(self, input, event);
    return TRUE;
  }
  if (!is_flush && !follow_stream(self, input, event)) {
    gst_event_unref(event);
    return TRUE;
  }
  return gst_daqiri_output_take_event(&self->output, event) ||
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

static gboolean forget_flush(GstElement *element, GstPad *pad, gpointer unused) {
  g_atomic_int_set(&((GstDaqiriInput *)pad)->is_flushing, FALSE);
  g_atomic_int_set(&((GstDaqiriFilter *)element)->flushing, 0);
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
    gst_daqiri_filter_unlock(self);
  }
  if (change != GST_STATE_CHANGE_READY_TO_PAUSED || start(self))
    result = parent_class->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (change == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE)) {
    gst_daqiri_timer_stop(&self->timer);
    gst_daqiri_stats_stop(&self->stats);
    gst_element_foreach_sink_pad(element, forget_flush, NULL);
    GST_DAQIRI_FILTER_LOCK(self);
    stop(self);
  }
  return result;
}

static void finalize(GObject *object) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)object;
  gst_daqiri_timer_clear(&self->timer);
  g_ptr_array_unref(self->inputs);
  g_cond_clear(&self->room.cond);
  g_mutex_clear(&self->room.lock);
  g_rec_mutex_clear(&self->lock);
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

static void class_init(gpointer klass, gpointer data) {
  parent_class = g_type_class_peek_parent(klass);
  G_OBJECT_CLASS(klass)->finalize = finalize;

  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK, "ANY");
  gst_daqiri_add_stats(klass, offsetof(GstDaqiriFilter, stats));
}

void gst_daqiri_filter_prepare_input(GstPad *pad) {
  gst_pad_set_query_function(pad, handle_query);
  gst_pad_set_chain_function(pad, chain);
  gst_pad_set_event_function(pad, handle_event);
}

static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)instance;
  gst_daqiri_init_element(self, klass, &self->stats, ((GstDaqiriFilterClass *)klass)->counters,
                          &self->waker);
  gst_daqiri_changes_init(&self->changes, self, wake_for_changes);
  gst_daqiri_timer_init(&self->timer, expire, self);
  self->deadline = DQ_NEVER;
  self->inputs = g_ptr_array_new_with_free_func(gst_object_unref);
  g_rec_mutex_init(&self->lock);
  g_mutex_init(&self->room.lock);
  g_cond_init(&self->room.cond);
  self->sinkpad = gst_daqiri_filter_new_input(
      self, gst_element_class_get_pad_template(klass, "sink"), "sink", 0);
  self->srcpad = gst_pad_new_from_template(gst_element_class_get_pad_template(klass, "src"), "src");
  gst_pad_set_query_function(self->srcpad, handle_query);
  gst_element_add_pad(GST_ELEMENT(self), self->srcpad);
  self->output.downstream = (GstDaqiriDownstream){
      .pad = self->srcpad, .report = &self->stats.report, .renegotiate = renegotiate};
  gst_pad_use_fixed_caps(self->srcpad);
}

GST_DAQIRI_DEFINE_BASE(GstDaqiriFilter, gst_daqiri_filter, GST_TYPE_ELEMENT)
