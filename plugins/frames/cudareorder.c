/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cudareorder: bursts to dense frames with a mask, converting samples, on the GPU or the CPU.
 *
 *   gst-launch-1.0 daqirisrc location=audio.pcap \
 *     ! cudareorder sequence=u16be@2 payload-offset=12 packets-per-frame=50 \
 *     ! filesink-gds location=run.raw
 */
#include "elements.h"

#include "frames/reorder-properties.h"
#include "reorder/reorder.h"

#include <math.h>

/* Bursts that are batched for the GPU wait up to this long for the next one. That deadline moves in
 * steps, so that most bursts need not set the timer. */
#define CATCH_UP (200 * DQ_MICROSECOND)
#define CATCH_UP_STEP (50 * DQ_MICROSECOND)
/* If a timeout is handled this late, the process has stood still, and the stream may not have. */
#define STALL (100 * DQ_MILLISECOND)
/* The packets of several inputs wait this long for one that is silent. A file may just be slow. */
#define LIVE_INPUT_TIMEOUT (500 * DQ_MILLISECOND)
#define INPUT_TIMEOUT (5 * DQ_SECOND)
/* A scan that a recorder has declared over ends if the stream is then silent for so long. That must
 * show within twice this time, while the recorder still waits. */
#define SCAN_END_SILENCE (100 * DQ_MILLISECOND)
#define LONGEST_LATENCY (3600 * GST_SECOND)

struct _GstCudaReorder {
  GstDaqiriFilter parent;
  DqReorderSettings settings;
  GstDaqiriConfig config;

  DqReorder *reorder;
  GstCaps *caps;
  DqFrameType *type;       /* That the caps are for. An atomic GRcBox, or NULL. */
  gboolean is_stock_media; /* The caps are audio, video or tensors. */
  GstClockTime duration;   /* Of a frame, where the sample rate is known. */

  gboolean asked_live, is_live, was_paused;
  gint64 upstream_latency;
  gint64 seen_data; /* The value of dq_reorder_last_data() that @idle_since goes by. */
  /* These two are on the clock of the timeouts. */
  gint64 last_burst;
  gint64 idle_since; /* The last data, or the end of a pause after it. DQ_NEVER before any data. */
  gint64 starved_since;   /* When packets began to wait for a silent input, or DQ_NEVER. */
  guint64 progress;       /* What dq_reorder_is_starved() said then. */
  int has_scan_end_event; /* Atomic. */
  gint64 scan_ended;      /* When that event came, or DQ_NEVER once it has been acted on. */
  guint idle_handled;     /* A bit for each DqIdle that has been acted on since then. */
};
G_DEFINE_TYPE(GstCudaReorder, gst_cuda_reorder, gst_daqiri_filter_get_type())

static void negotiate(GstCudaReorder *self) {
  const DqFrameType type = *self->type;
  GError *error = NULL;
  gst_caps_take(&self->caps, gst_daqiri_media_negotiate(self->parent.srcpad, &type, &error));
  if (!self->caps) {
    self->parent.output.flow = gst_daqiri_flow(self, DQ_FAILED, error);
    return;
  }
  gst_daqiri_output_set_caps(&self->parent.output, gst_caps_ref(self->caps));
  self->is_stock_media =
      !gst_structure_has_name(gst_caps_get_structure(self->caps, 0), GST_DAQIRI_FRAME_CAPS);
  const double seconds = dq_frame_type_duration(&type);
  self->duration = seconds > 0 && seconds < 1e9 ? (GstClockTime)llround(seconds * GST_SECOND)
                                                : GST_CLOCK_TIME_NONE;
  /* A frame's time is that of its first packet, and it is complete one frame later. */
  if (gst_daqiri_output_set_latency(&self->parent.output,
                                    seconds > 0 ? MIN(self->duration, LONGEST_LATENCY) : 0))
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

static void mark(GstCudaReorder *self, GstBuffer *buffer) {
  GError *error = NULL;
  if (self->caps && self->parent.output.flow != GST_FLOW_ERROR &&
      !gst_daqiri_media_mark(buffer, self->caps, &error))
    self->parent.output.flow = gst_daqiri_flow(self, DQ_FAILED, error);
}

static gboolean deliver(DqFrame *frame, gpointer user_data) {
  GstCudaReorder *self = user_data;
  GstDaqiriFilter *filter = user_data;
  const gboolean is_new = frame->type != self->type;
  g_clear_pointer(&self->type, g_atomic_rc_box_release);
  self->type = g_steal_pointer(&frame->type);
  if (is_new || (self->caps && gst_daqiri_output_needs_caps(&filter->output)))
    negotiate(self);
  const gint64 time = frame->info->time;
  GstBuffer *buffer = gst_daqiri_buffer_new_frame(frame);
  if (self->is_stock_media)
    mark(self, buffer);
  GST_BUFFER_DURATION(buffer) = self->duration;
  gst_daqiri_filter_stamp(filter, buffer, time);
  gst_daqiri_output_push(&filter->output, buffer);
  return filter->output.flow != GST_FLOW_FLUSHING;
}

static void renegotiate(GstDaqiriFilter *filter, GstBuffer *buffer) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  negotiate(self);
  mark(self, buffer);
  GST_BUFFER_DURATION(buffer) = self->duration;
}

static gboolean check(GstElement *element, GError **error) {
  g_autoptr(GArray) inputs = gst_daqiri_filter_list_inputs((GstDaqiriFilter *)element, error);
  return inputs && dq_reorder_check(&GST_CUDA_REORDER(element)->settings,
                                    (const guint *)inputs->data, inputs->len, error);
}

static gboolean start(GstDaqiriFilter *filter, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  if (!check(GST_ELEMENT(self), error))
    return FALSE;
  self->asked_live = self->is_live = FALSE;
  self->idle_handled = 0;
  self->upstream_latency = self->seen_data = 0;
  self->idle_since = self->starved_since = self->scan_ended = DQ_NEVER;
  self->reorder =
      dq_reorder_new(&self->settings, &filter->stats.report, &filter->waker, deliver, self, error);
  GST_OBJECT_LOCK(self);
  filter->gpu = self->reorder ? dq_reorder_gpu(self->reorder) : NULL;
  GST_OBJECT_UNLOCK(self);
  return self->reorder != NULL;
}

static void stop(GstDaqiriFilter *filter) {
  g_clear_pointer(&GST_CUDA_REORDER(filter)->reorder, dq_reorder_free);
  g_clear_pointer(&GST_CUDA_REORDER(filter)->type, g_atomic_rc_box_release);
  gst_clear_caps(&GST_CUDA_REORDER(filter)->caps);
}

/* How long after the last data that step is due, or DQ_NEVER. The time for which upstream gathers a
 * burst is no silence, so its latency is added.
 *
 * Only a live stream falls silent: a file must give the same frames however slowly it is read. But
 * a source that is not live may be a program that waits for its first frame, so the probe of the
 * first packets ends after a while there too. */
static gint64 idle_time(const GstCudaReorder *self, DqIdle idle) {
  const gint64 timeout = self->settings.timeout_us * DQ_MICROSECOND;
  if (self->idle_handled & 1U << idle || self->idle_since == DQ_NEVER ||
      (idle == DQ_IDLE_TIMEOUT && !timeout))
    return DQ_NEVER;
  if (!self->is_live)
    return idle == DQ_IDLE_LULL && !dq_reorder_layout(self->reorder) ? DQ_QUIET_TIMEOUT : DQ_NEVER;
  return self->upstream_latency + (idle == DQ_IDLE_LULL    ? DQ_PROBE_TIME
                                   : idle == DQ_IDLE_QUIET ? DQ_QUIET_TIMEOUT
                                                           : timeout);
}

static DqIdle next_idle(const GstCudaReorder *self) {
  DqIdle next = DQ_IDLE_LULL;
  for (DqIdle idle = DQ_IDLE_QUIET; idle <= DQ_IDLE_TIMEOUT; idle++)
    next = idle_time(self, idle) < idle_time(self, next) ? idle : next;
  return next;
}

static gint64 idle_deadline(const GstCudaReorder *self) {
  const gint64 time = idle_time(self, next_idle(self));
  return time == DQ_NEVER ? DQ_NEVER : self->idle_since + time;
}

static void restart_idle_time(GstCudaReorder *self, gint64 now) {
  self->idle_since = now;
  self->idle_handled = 0;
}

static gint64 input_deadline(const GstCudaReorder *self) {
  return self->starved_since == DQ_NEVER
             ? DQ_NEVER
             : self->starved_since + (self->is_live ? LIVE_INPUT_TIMEOUT : INPUT_TIMEOUT);
}

static gint64 scan_deadline(const GstCudaReorder *self) {
  return self->is_live && self->scan_ended != DQ_NEVER &&
                 self->idle_since <= self->scan_ended + SCAN_END_SILENCE
             ? self->idle_since + SCAN_END_SILENCE
             : DQ_NEVER;
}

static void set_deadline(GstCudaReorder *self, gint64 now) {
  const guint64 progress = self->progress;
  if (!dq_reorder_is_starved(self->reorder, &self->progress))
    self->starved_since = DQ_NEVER;
  else if (self->starved_since == DQ_NEVER || self->progress != progress)
    self->starved_since = now;
  if (dq_reorder_last_data(self->reorder) != self->seen_data) {
    self->seen_data = dq_reorder_last_data(self->reorder);
    restart_idle_time(self, now);
  }
  gst_daqiri_filter_set_deadline(
      &self->parent,
      dq_reorder_is_behind(self->reorder)
          ? (self->last_burst + CATCH_UP) / CATCH_UP_STEP * CATCH_UP_STEP
          : MIN(MIN(idle_deadline(self), input_deadline(self)), scan_deadline(self)));
}

/* A live source sends its first event once it listens, so the first call marks that time. */
static void query_upstream(GstCudaReorder *self) {
  GstClockTime latency = 0;
  gboolean is_live = FALSE;
  for (guint i = 0; i < self->parent.inputs->len; i++) {
    GstClockTime own = 0;
    const gboolean is_own_live = gst_daqiri_upstream_is_live(self->parent.inputs->pdata[i], &own);
    latency = is_own_live ? MAX(latency, own) : latency;
    is_live |= is_own_live;
  }
  if (is_live)
    self->upstream_latency = (gint64)MIN(latency, LONGEST_LATENCY);
  if (self->asked_live)
    return;
  self->asked_live = TRUE;
  self->is_live = is_live;
  GST_DAQIRI_INFO(self, "upstream is %s",
                  is_live ? "live, so frames also leave after a silence"
                          : "not live, so no frame times out");
  if (is_live)
    dq_reorder_listen(self->reorder);
}

static void add_input(GstDaqiriFilter *filter, GstDaqiriInput *input) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  const gboolean can_wait = gst_daqiri_upstream_can_wait(GST_PAD(input));
  self->asked_live &= self->is_live || !gst_daqiri_upstream_is_live(GST_PAD(input), NULL);
  GST_DAQIRI_DEBUG(filter, "input %u %s", input->number,
                   can_wait ? "can be held back" : "cannot wait");
  dq_reorder_add_input(self->reorder, input->number, can_wait);
}

static DqStatus end_input(GstDaqiriFilter *filter, guint input, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  const DqStatus status = dq_reorder_end_input(self->reorder, input, error);
  set_deadline(self, gst_daqiri_filter_now(filter));
  return status;
}

static gboolean is_full(GstDaqiriFilter *filter, guint input) {
  return dq_reorder_is_full(GST_CUDA_REORDER(filter)->reorder, input);
}

static void conclude(GstDaqiriFilter *filter) {
  dq_reorder_conclude(GST_CUDA_REORDER(filter)->reorder);
}

static void prepare(GstDaqiriInput *input, const DqBurst *burst) {
  if (!input->own) {
    input->own = dq_summarizer_new();
    input->free_own = (GDestroyNotify)dq_summarizer_free;
  }
  dq_reorder_prepare(input->own, burst);
}

static DqStatus process(GstDaqiriFilter *filter, DqBurst *burst, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  if (!self->asked_live)
    query_upstream(self);
  self->was_paused = FALSE;
  const DqStatus status =
      dq_reorder_push(self->reorder, filter->input->number, burst, filter->input->own, error);
  self->last_burst = gst_daqiri_filter_now(filter);
  set_deadline(self, self->last_burst);
  return status;
}

static DqStatus drain(GstDaqiriFilter *filter, gboolean end, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  if (end) {
    gst_daqiri_filter_set_deadline(filter, DQ_NEVER);
    return dq_reorder_end(self->reorder, error);
  }
  /* The event may be one that announces another latency. */
  if (!self->asked_live || self->is_live)
    query_upstream(self);
  const DqStatus status = dq_reorder_catch_up(self->reorder, error);
  set_deadline(self, gst_daqiri_filter_now(filter));
  return status;
}

static DqStatus expire(GstDaqiriFilter *filter, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  const gboolean was_paused = self->was_paused;
  const DqIdle idle = next_idle(self);
  const gint64 now = gst_daqiri_filter_now(filter), deadline = idle_deadline(self);
  DqStatus status = DQ_OK;
  GST_OBJECT_LOCK(self);
  self->was_paused = self->is_live && GST_STATE(self) != GST_STATE_PLAYING;
  GST_OBJECT_UNLOCK(self);
  if (g_atomic_int_exchange(&self->has_scan_end_event, FALSE))
    self->scan_ended = now;
  if (dq_reorder_is_behind(self->reorder)) {
    status = dq_reorder_catch_up(self->reorder, error);
  } else if (now >= scan_deadline(self)) {
    GST_DAQIRI_INFO(self, "a recorder has ended the scan, so the open frames leave");
    self->scan_ended = DQ_NEVER;
    status = self->was_paused ? DQ_OK : dq_reorder_end_scan(self->reorder, error);
  } else if (now >= input_deadline(self)) {
    const gboolean stood_still =
        self->was_paused || was_paused || now - input_deadline(self) > STALL;
    self->starved_since = now;
    status = stood_still ? DQ_OK : dq_reorder_skip_silent(self->reorder, error);
    if (self->idle_since != DQ_NEVER)
      restart_idle_time(self, now);
  } else if (now >= deadline && idle != DQ_IDLE_LULL &&
             (self->was_paused || was_paused || now - deadline > STALL)) {
    /* Packets may be waiting in the socket, so this was no silence of the stream. */
    GST_DAQIRI_DEBUG(self, "the pipeline was paused or stalled, so the silence is counted anew");
    self->idle_since = now;
  } else if (now >= deadline) {
    GST_DAQIRI_DEBUG(self, "no data for %" GST_TIME_FORMAT, GST_TIME_ARGS(now - self->idle_since));
    self->idle_handled |= 1U << idle;
    status = dq_reorder_idle(self->reorder, idle, error);
  }
  set_deadline(self, gst_daqiri_filter_now(filter));
  return status;
}

/* The silence is counted from the change on, so that a shorter timeout is never overdue at once. */
static gboolean apply_timeout(GstElement *element, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(element);
  const gint64 now = gst_daqiri_filter_now(&self->parent);
  if (self->idle_since != DQ_NEVER)
    restart_idle_time(self, now);
  set_deadline(self, now);
  return TRUE;
}

/* The next frame that leaves gets the new caps, unless downstream would refuse them. */
static gboolean apply_frequency(GstElement *element, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(element);
  if (dq_text_is_set(self->settings.frequency_from))
    return dq_refuse(error, "The frequency comes from the stream, because frequency-from is set.");
  if (!self->caps)
    return TRUE;
  DqFrameType type = *self->type;
  type.frequency = self->settings.frequency;
  g_autoptr(GstCaps) caps = gst_daqiri_media_negotiate(self->parent.srcpad, &type, error);
  return caps != NULL;
}

static void gst_cuda_reorder_class_init(GstCudaReorderClass *klass) {
  GstDaqiriFilterClass *filter = &klass->parent_class;
  filter->counters = dq_reorder_counters;
  filter->start = start;
  filter->stop = stop;
  filter->prepare = prepare;
  filter->process = process;
  filter->drain = drain;
  filter->expire = expire;
  filter->renegotiate = renegotiate;
  filter->conclude = conclude;
  filter->add_input = add_input;
  filter->end_input = end_input;
  filter->is_full = is_full;
  gst_daqiri_filter_allow_inputs(filter);
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_config(klass, offsetof(GstCudaReorder, config), DQ_PART_REORDER);
  add_reorder_properties(klass, offsetof(GstCudaReorder, settings));
  gst_daqiri_allow_changes(klass, "timeout-us", apply_timeout);
  gst_daqiri_allow_changes(klass, "frequency", apply_frequency);
  gst_daqiri_allow_changes(klass, "max-gap", NULL);
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_OUTPUT_CAPS);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Packet reorderer", "Filter/Network",
      "Puts packets in order as frames and converts their samples, on a GPU or the CPU", AUTHOR);
}

static GstPadProbeReturn note_scan_end(GstPad *pad, GstPadProbeInfo *info, gpointer element) {
  GstCudaReorder *self = element;
  if (!gst_event_has_name(GST_PAD_PROBE_INFO_EVENT(info), GST_DAQIRI_SCAN_END_EVENT))
    return GST_PAD_PROBE_OK;
  g_atomic_int_set(&self->has_scan_end_event, TRUE);
  gst_daqiri_filter_poke(&self->parent);
  return GST_PAD_PROBE_DROP;
}

static void gst_cuda_reorder_init(GstCudaReorder *self) {
  gst_pad_add_probe(self->parent.srcpad, GST_PAD_PROBE_TYPE_EVENT_UPSTREAM, note_scan_end, self,
                    NULL);
}
