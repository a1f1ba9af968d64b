/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/reorder-state.h"
#include "reorder/sources.h"

const char *const dq_reorder_counters[] = {
    "packets",   "placed",    "duplicate",         "late",          "stray",
    "filtered",  "malformed", "missing",           "frames",        "incomplete-frames",
    "resyncs",   "edge",      "discarded",         "sparse",        "new-runs",
    "unmatched", "unseen",    "malformed-context", "absent-frames", "held",
    NULL,
};

static DqBackend *open_backend(DqReorder *self, GError **error) {
  const DqReorderSettings *settings = self->settings;
  DqReport *report = self->builder.report;
  g_autoptr(GError) reason = NULL;
  DqGpu *gpu = settings->backend == DQ_BACKEND_CPU ? NULL : dq_gpu_get(settings->gpu, &reason);
  dq_log_info(report, "frames are built on the %s, because %s", gpu ? "GPU" : "CPU",
              gpu      ? "there is one"
              : reason ? reason->message
                       : "backend=cpu");
  if (gpu) {
    dq_report_label(report, "backend", "cuda");
    dq_report_label(report, "headers", "host");
    return dq_cuda_backend_new(gpu, &self->format.conversion, error);
  }
  if (reason && (settings->backend == DQ_BACKEND_CUDA || settings->gpu != 0)) {
    g_set_error(error, DQ_ERROR, reason->code,
                "backend=cuda cannot use GPU %u: %s. Mend that, or set backend=cpu.", settings->gpu,
                reason->message);
    return NULL;
  }
  if (reason)
    dq_report_notice(report,
                     reason->code == DQ_ERROR_NOT_FOUND ? DQ_NOTICE_INFO : DQ_NOTICE_WARNING,
                     "Reordering on the CPU, because %s.", reason->message);
  return dq_cpu_backend_new(&self->format.conversion, report);
}

static gboolean read_settings(DqReorder *self, GError **error) {
  const DqReorderSettings *settings = self->settings;
  return dq_rules_init(&self->rules, settings, error) &&
         dq_format_init(&self->format, settings, self->rules.lanes, error) &&
         dq_layout_check(settings, &self->rules, &self->format, error);
}

gboolean dq_reorder_check(const DqReorderSettings *settings, const guint *numbers, guint count,
                          GError **error) {
  g_autoptr(DqReorder) self = g_new0(DqReorder, 1);
  self->settings = settings;
  return read_settings(self, error) &&
         dq_rules_check_inputs(&self->rules, settings, numbers, count, error);
}

/* Whether a frame's shard follows from its headers alone. */
static gboolean shards_agree(const DqReorder *self) {
  const DqRules *rules = &self->rules;
  const guint64 bytes = MAX(self->settings->frame_size / rules->lanes, 1);
  const DqWide frames =
      dq_rules_frames_per_wrap(rules, rules->by_bytes ? bytes : self->settings->packets_per_frame);
  return rules->shards == 1 ||
         (self->settings->origin == DQ_ORIGIN_ZERO && dq_rules_have_counter(rules) && frames >= 0 &&
          frames % rules->shards == 0);
}

DqReorder *dq_reorder_new(const DqReorderSettings *settings, DqReport *report, DqWaker *waker,
                          DqDeliverFunc deliver, gpointer user_data, GError **error) {
  g_autoptr(DqReorder) self = g_new0(DqReorder, 1);
  self->settings = settings;
  self->builder = (DqBuilder){.format = &self->format,
                              .report = report,
                              .waker = waker,
                              .deliver = dq_context_take_frame,
                              .user_data = &self->context,
                              .most_frames = settings->num_frames,
                              .drop_incomplete = settings->incomplete == DQ_INCOMPLETE_DROP,
                              .is_sparse = settings->sparse};
  if (!read_settings(self, error))
    return NULL;
  if (!shards_agree(self))
    dq_report_notice(report, DQ_NOTICE_INFO,
                     "With shard=%s, start all ranks before the %s: one that joins later numbers "
                     "its frames differently.",
                     settings->shard,
                     settings->origin == DQ_ORIGIN_ZERO && dq_rules_have_counter(&self->rules)
                         ? "counter next wraps"
                         : "stream");
  self->builder.backend = open_backend(self, error);
  if (!self->builder.backend)
    return NULL;
  self->published_held = -1;
  dq_senders_init(&self->senders);
  self->context = (DqContext){.settings = settings,
                              .rules = &self->rules,
                              .report = report,
                              .deliver = deliver,
                              .user_data = user_data};
  dq_context_init(&self->context);
  self->inputs = dq_inputs_new();
  self->summarizer = dq_summarizer_new();
  self->merger = (DqMerger){.inputs = self->inputs, .gate = &self->gate, .startup = &self->startup};
  self->startup = (DqStartup){.settings = settings,
                              .rules = &self->rules,
                              .format = &self->format,
                              .builder = &self->builder,
                              .senders = &self->senders};
  dq_startup_init(&self->startup);
  self->gate = (DqRateGate){.schedule = &self->context.schedule, .startup = &self->startup};
  dq_rate_gate_init(&self->gate);
  return g_steal_pointer(&self);
}

static guint64 count_unsent(const DqReorder *self) {
  const DqStartup *startup = &self->startup;
  if (!self->builder.backend || self->builder.status == DQ_FAILED || self->builder.status == DQ_END)
    return 0;
  return self->gathering.count + self->waiting.count + dq_merger_held(&self->merger) +
         dq_rate_gate_held(&self->gate) + self->context.undelivered +
         (startup->sequencer ? dq_window_open_packets(&startup->window) +
                                   dq_builder_finished_packets(&self->builder)
                             : 0);
}

void dq_reorder_free(DqReorder *self) {
  DqBackend *backend = self->builder.backend;
  const guint64 unsent = count_unsent(self);
  if (unsent)
    dq_report_notice(self->builder.report, DQ_NOTICE_WARNING,
                     "%lu packets in unfinished frames were discarded, because the stream was cut "
                     "off. End it with end of stream (gst-launch-1.0 -e) to keep them.",
                     unsent);
  g_clear_pointer(&self->extractor, dq_field_extractor_free);
  dq_scan_clear(&self->waiting);
  dq_scan_clear(&self->gathering);
  if (backend)
    backend->free(backend);
  g_clear_pointer(&self->unflushed, g_ptr_array_unref);
  g_clear_pointer(&self->inputs, g_ptr_array_unref);
  g_clear_pointer(&self->summarizer, dq_summarizer_free);
  dq_merger_clear(&self->merger);
  dq_context_clear(&self->context);
  dq_rate_gate_clear(&self->gate);
  dq_startup_clear(&self->startup);
  dq_senders_clear(&self->senders);
  dq_allocator_clear(&self->pinned_copies);
  g_clear_error(&self->builder.error);
  dq_rules_clear(&self->rules);
  g_free(self);
}

DqGpu *dq_reorder_gpu(const DqReorder *self) {
  return self->builder.backend->memory.gpu;
}

const DqLayout *dq_reorder_layout(const DqReorder *self) {
  return self->startup.sequencer ? &self->startup.layout : NULL;
}

gboolean dq_reorder_is_behind(const DqReorder *self) {
  return self->gathering.bursts || self->waiting.bursts || self->unflushed;
}

void dq_reorder_listen(DqReorder *self) {
  self->listened = dq_now();
  self->listened_wall = dq_wall_time();
  self->merger.is_live = self->context.is_live = TRUE;
}

static DqReorderInput *get_input(DqReorder *self, guint number) {
  DqReorderInput *input = dq_inputs_find(self->inputs, number);
  if (input)
    return input;
  input = dq_inputs_add(self->inputs, number);
  self->senders.inputs = self->inputs->len;
  input->opened_frames = self->builder.opened_frames;
  input->unmatched = (DqUnmatched){.settings = self->settings,
                                   .report = self->builder.report,
                                   .senders = &self->senders,
                                   .input = (int)number};
  return input;
}

void dq_reorder_add_input(DqReorder *self, guint number, gboolean can_wait) {
  DqReorderInput *input = get_input(self, number);
  input->can_wait = can_wait || input->head < input->queue->len;
  input->has_ended = FALSE;
}

gboolean dq_reorder_is_full(const DqReorder *self, guint number) {
  const DqReorderInput *input = dq_inputs_find(self->inputs, number);
  return input && dq_merger_is_full(input);
}

gboolean dq_reorder_is_starved(const DqReorder *self, guint64 *progress) {
  *progress = self->merger.passed;
  return dq_merger_held(&self->merger) > 0;
}

gint64 dq_reorder_last_data(const DqReorder *self) {
  return self->last_data;
}

static DqStatus publish_counters(DqReorder *self, DqStatus status, gboolean last) {
  DqReport *report = self->builder.report;
  self->builder.status = status;
  for (guint counter = DQ_REORDER_PLACED; counter <= DQ_REORDER_MALFORMED; counter++)
    dq_report_add(report, DQ_REORDER_PACKETS, report->unpublished[counter]);
  dq_report_publish(report);
  const guint held = dq_rate_gate_held(&self->gate) + dq_merger_held(&self->merger);
  if (held != self->published_held)
    dq_report_set(report, DQ_REORDER_HELD, self->published_held = held);
  if (!self->has_data && self->inputs->len &&
      (last || dq_now() - self->first_burst > DQ_QUIET_TIMEOUT))
    dq_unmatched_warn_of_no_data(&((DqReorderInput *)self->inputs->pdata[0])->unmatched);
  return status;
}

/* Time spent waiting for downstream is no silence, so this comes after the frames have left. */
static void stamp_data(DqReorder *self, gint64 now) {
  self->last_data = self->has_new_data ? now : self->last_data;
  self->has_new_data = FALSE;
}

/* A summarizer gets a usable plan only where its input's bursts are read as they are. Offsets into
 * headers that a burst lacks must first be checked. */
void dq_reorder_prepare(DqSummarizer *summarizer, const DqBurst *burst) {
  dq_summarizer_forget(summarizer);
  const DqPlan *plan = dq_summarizer_plan(summarizer);
  if (burst && burst->count >= DQ_LEAST_HOST_TILE && plan->is_usable &&
      (!plan->from_link || burst->has_headers) &&
      (burst->memory.kind != DQ_MEMORY_DEVICE || dq_placement_has_heads(burst)))
    dq_summarizer_run(summarizer, burst);
}

DqStatus dq_reorder_push(DqReorder *self, guint number, DqBurst *burst, DqSummarizer *summarizer,
                         GError **error) {
  summarizer = summarizer ? summarizer : self->summarizer;
  const gint64 prepared = dq_summarizer_began(summarizer);
  DqReorderInput *input = get_input(self, number);
  self->first_burst = self->first_burst ? self->first_burst : dq_now();
  if (self->listened && self->inputs->len > 1)
    dq_input_measure_clock(input, burst);
  input->has_ended = FALSE;
  const DqPace pace = dq_reorder_gpu(self)
                          ? dq_batcher_add(&self->batcher, burst, prepared ? prepared : dq_now(),
                                           self->gathering.staged != NULL)
                          : DQ_PACE_GATHER;
  DqStatus status =
      dq_placement_check(&self->rules, burst, error) && dq_sources_check(&self->rules, burst, error)
          ? dq_intake_route(self, input, burst, summarizer, error)
          : DQ_FAILED;
  if (status == DQ_OK && pace != DQ_PACE_GATHER)
    status = (pace == DQ_PACE_ADVANCE ? dq_intake_advance : dq_intake_catch_up)(self, error);
  /* Nothing has been counted of a burst that only waits for the GPU to read it. */
  if (status != DQ_OK || pace != DQ_PACE_GATHER || self->gathering.count <= burst->count)
    status = publish_counters(self, status, FALSE);
  self->batcher.idle_since = dq_now();
  stamp_data(self, self->batcher.idle_since);
  if (!dq_is_merged(self, input))
    dq_inputs_watch(self->inputs, self->builder.opened_frames, self->batcher.idle_since,
                    self->builder.report);
  return status;
}

DqStatus dq_reorder_catch_up(DqReorder *self, GError **error) {
  const DqStatus status = publish_counters(self, dq_intake_catch_up(self, error), FALSE);
  stamp_data(self, dq_now());
  return status;
}

DqStatus dq_reorder_end_input(DqReorder *self, guint number, GError **error) {
  const DqStatus status = dq_intake_catch_up(self, error);
  get_input(self, number)->has_ended = TRUE;
  return publish_counters(self, status == DQ_OK ? dq_intake_flush(self, error) : status, FALSE);
}

DqStatus dq_reorder_skip_silent(DqReorder *self, GError **error) {
  const DqStatus status = dq_intake_catch_up(self, error);
  if (status == DQ_OK && dq_merger_held(&self->merger))
    dq_merger_skip_silent(&self->merger);
  return publish_counters(self, status == DQ_OK ? dq_intake_flush(self, error) : status, FALSE);
}

DqStatus dq_reorder_idle(DqReorder *self, DqIdle idle, GError **error) {
  DqStatus status = dq_intake_catch_up(self, error);
  /* Packets that wait for a silent input are no silence of the stream. */
  if (status == DQ_OK && (!dq_merger_held(&self->merger) || idle == DQ_IDLE_TIMEOUT)) {
    dq_rate_gate_idle(&self->gate, idle);
    status = dq_intake_flush(self, error);
    dq_context_release(&self->context, idle != DQ_IDLE_LULL);
  }
  return publish_counters(self, status, FALSE);
}

DqStatus dq_reorder_end_scan(DqReorder *self, GError **error) {
  const DqStatus status = dq_reorder_idle(self, DQ_IDLE_QUIET, error);
  if (status != DQ_OK || self->rules.by_frame || dq_merger_held(&self->merger))
    return status;
  dq_rate_gate_end(&self->gate, FALSE);
  const DqStatus flushed = dq_intake_flush(self, error);
  dq_context_release(&self->context, TRUE);
  return publish_counters(self, flushed, FALSE);
}

/* Ends all inputs. Returns whether data came up to the end of a capture or of the listening. */
static gboolean end_inputs(DqReorder *self) {
  gboolean was_cut = FALSE;
  for (guint i = 0; i < self->inputs->len; i++) {
    DqReorderInput *input = self->inputs->pdata[i];
    input->has_ended = TRUE;
    dq_unmatched_end(&input->unmatched);
    was_cut |= input->unmatched.has_data && input->last_time - input->data_time <= DQ_CUT_TIME;
    if (self->has_data && !input->unmatched.has_data)
      dq_input_name(input, "has given no data", self->builder.report);
  }
  dq_merger_run(&self->merger);
  return was_cut && (!self->listened || dq_now() - self->last_data <= DQ_CUT_TIME);
}

DqStatus dq_reorder_end(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  DqStatus status = dq_intake_catch_up(self, error);
  stamp_data(self, dq_now());
  if (status == DQ_OK) {
    const gboolean was_cut = end_inputs(self);
    dq_schedule_end(&self->context.schedule);
    dq_rate_gate_end(&self->gate, was_cut);
    status = dq_intake_flush(self, error);
    dq_context_release(&self->context, TRUE);
  }
  dq_log_info(self->builder.report,
              "%lu packets were taken a tile at a time, %lu of them in joined tiles",
              self->tiled_packets, self->joined_packets);
  if (status == DQ_OK && stream && !dq_stream_finish(stream, error))
    status = DQ_FAILED;
  return publish_counters(self, status, TRUE);
}

void dq_reorder_conclude(DqReorder *self) {
  const guint64 wanted = self->settings->num_frames, made = self->builder.finished_frames;
  if (made >= wanted)
    return;
  dq_report_set(self->builder.report, DQ_REORDER_ABSENT_FRAMES, wanted - made);
  dq_report_notice(
      self->builder.report, DQ_NOTICE_WARNING,
      "The stream ended after %lu frames, and num-frames is %lu. The rest count as lost.", made,
      wanted);
}
