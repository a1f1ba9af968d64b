/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/reorder.h"

#include "base/clock.h"
#include "data/burst.h"
#include "reorder/batcher.h"
#include "reorder/field-extractor.h"
#include "reorder/merger.h"
#include "reorder/sources.h"

/* Packets whose headers are read together. */
#define CHUNK 256
#define STAGING_SIZE (64 * DQ_MIB)
/* If data comes this near to either end of a capture or of the listening, it was cut there. */
#define CUT_TIME (100 * DQ_MILLISECOND)

const char *const dq_reorder_counters[] = {
    "packets",   "placed",    "duplicate",         "late",          "stray",
    "filtered",  "malformed", "missing",           "frames",        "incomplete-frames",
    "resyncs",   "edge",      "discarded",         "sparse",        "new-runs",
    "unmatched", "unseen",    "malformed-context", "absent-frames", "held",
    NULL,
};

struct DqReorder {
  const DqReorderSettings *settings;
  DqRules rules;
  DqFormat format;
  DqBuilder builder;
  DqSenders senders;
  DqStartup startup;
  DqContext context;
  GPtrArray *inputs;
  DqMerger merger;

  DqAllocator staging; /* For packets that the GPU cannot reach. */
  DqFieldExtractor *extractor;
  DqBatcher batcher;
  DqScan gathering, waiting; /* The GPU is reading the fields of @waiting. */
  GPtrArray *unflushed;      /* The bursts whose moves are not all queued, or NULL. */

  gint64 first_burst;
  gint64 listened, listened_wall; /* When a live source began. 0 for any other. */
  gboolean has_data, has_new_data;
  gint64 last_data; /* When the last data packet was dealt with. */
  guint64 values[DQ_MAX_FIELDS * CHUNK];
  guint32 fingerprints[CHUNK];
  DqArrival arrivals[CHUNK];
  DqHeaderValues header_values[CHUNK];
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
  dq_senders_init(&self->senders);
  self->context = (DqContext){.settings = settings,
                              .rules = &self->rules,
                              .report = report,
                              .deliver = deliver,
                              .user_data = user_data};
  dq_context_init(&self->context);
  self->inputs = dq_inputs_new();
  self->merger = (DqMerger){.inputs = self->inputs, .startup = &self->startup};
  self->startup = (DqStartup){.settings = settings,
                              .rules = &self->rules,
                              .format = &self->format,
                              .builder = &self->builder,
                              .senders = &self->senders};
  dq_startup_init(&self->startup);
  return g_steal_pointer(&self);
}

static guint64 count_unsent(const DqReorder *self) {
  const DqStartup *startup = &self->startup;
  if (!self->builder.backend || self->builder.status == DQ_FAILED || self->builder.status == DQ_END)
    return 0;
  return self->gathering.count + self->waiting.count + dq_merger_held(&self->merger) +
         dq_startup_held(startup) + self->context.undelivered +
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
  dq_scan_clear(&self->waiting);
  dq_scan_clear(&self->gathering);
  g_clear_pointer(&self->extractor, dq_field_extractor_free);
  if (backend)
    backend->free(backend);
  g_clear_pointer(&self->unflushed, g_ptr_array_unref);
  g_clear_pointer(&self->inputs, g_ptr_array_unref);
  dq_merger_clear(&self->merger);
  dq_context_clear(&self->context);
  dq_startup_clear(&self->startup);
  dq_senders_clear(&self->senders);
  dq_allocator_clear(&self->staging);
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

static gboolean is_merged(const DqReorder *self, const DqReorderInput *input) {
  return input->can_wait && self->inputs->len > 1;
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

/* Packets may have waited in a socket, and a NIC's own clock may have any time. */
static gboolean came_after_start(const DqReorder *self, const DqReorderInput *input,
                                 const DqBurst *burst, gint64 time) {
  if (!self->listened)
    return time - input->first_time > CUT_TIME;
  return dq_now() - self->listened > CUT_TIME &&
         (burst->hardware_time || time - self->listened_wall > CUT_TIME);
}

static void see_data(DqReorder *self, DqReorderInput *input, const DqPacket *last, guint gap) {
  dq_unmatched_see_data(&input->unmatched, last, gap);
  input->data_time = last->time;
  self->has_data = self->has_new_data = TRUE;
}

/* The packets of a merged input are sequenced once their burst may have gone, so their senders'
 * names are learned now. */
static void mark_input(DqReorder *self, const DqReorderInput *input, guint count) {
  for (DqArrival *arrival = self->arrivals;
       self->senders.input >= 0 && arrival < self->arrivals + count; arrival++) {
    arrival->sender = dq_sender_on_input(arrival->sender, self->senders.input);
    if (input->can_wait && (arrival == self->arrivals || arrival->sender != arrival[-1].sender))
      dq_senders_learn(&self->senders, arrival->sender);
  }
}

static void take_packets(DqReorder *self, DqReorderInput *input, const DqBurst *burst, guint first,
                         guint count, DqColumns columns) {
  const DqPacket *packets = burst->packets + first;
  const DqDecoded data =
      dq_placement_decode(&self->rules, burst, first, count, columns, self->arrivals,
                          self->header_values, self->builder.report);
  if (data.count && !input->unmatched.has_data)
    input->came_after_start = came_after_start(self, input, burst, self->arrivals->time);
  if (data.count && !self->has_data && input->came_after_start && !is_merged(self, input))
    dq_startup_saw_start(&self->startup);
  if (data.first)
    dq_unmatched_see_others(&input->unmatched, packets, data.first);
  if (data.end)
    see_data(self, input, &packets[data.end - 1], data.longest_gap);
  mark_input(self, input, data.count);
  if (is_merged(self, input))
    dq_merger_add(&self->merger, input, self->arrivals, data.count);
  else
    dq_startup_take(&self->startup, self->arrivals, data.count);
  if (data.count && !is_merged(self, input))
    dq_input_see_data(input, self->builder.opened_frames);
  if (data.end < count)
    dq_unmatched_see_others(&input->unmatched, packets + data.end, count - data.end);
}

static DqStatus flush(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  dq_merger_run(&self->merger);
  dq_startup_flush(&self->startup);
  dq_merger_keep(&self->merger);
  if (self->builder.status == DQ_END)
    dq_context_release(&self->context, TRUE);
  if (self->unflushed) {
    g_autoptr(DqFence) read = dq_stream_record_event(stream);
    dq_stream_release_after(stream, read, (GDestroyNotify)g_ptr_array_unref,
                            g_steal_pointer(&self->unflushed));
  }
  if (self->builder.error)
    g_propagate_error(error, g_steal_pointer(&self->builder.error));
  return self->builder.status;
}

/* The fast path stops at each frame boundary. Retry it after a few packets, and back off if it
 * keeps stopping. */
static void take_chunk(DqReorder *self, DqReorderInput *input, const DqBurst *burst, guint first,
                       guint count, DqColumns columns) {
  const DqStartup *startup = &self->startup;
  self->senders.burst = burst;
  self->senders.first = first;
  self->senders.count = count;
  self->senders.input = self->inputs->len > 1 || input->number ? (int)input->number : -1;
  const gboolean is_plain =
      self->rules.is_plain && !self->rules.has_sources && self->senders.input < 0;
  if (self->rules.has_sources)
    dq_sources_read(&self->rules, &self->senders, columns);
  if (self->rules.context.count)
    dq_context_read(&self->context, burst, first, count, columns);
  for (guint done = 0, step = is_plain ? 2 : CHUNK; done < count; done += step, step *= 8) {
    const guint placed =
        is_plain && startup->sequencer && !startup->probe->len
            ? dq_sequencer_take_plain(startup->sequencer, burst->packets + first + done,
                                      dq_columns_from(columns, done), count - done)
            : 0;
    done += placed;
    if (placed)
      see_data(self, input, &burst->packets[first + done - 1], 0);
    step = MIN(step, count - done);
    if (step)
      take_packets(self, input, burst, first + done, step, dq_columns_from(columns, done));
  }
  self->senders.count = 0;
}

/* The GPU has written these rows, so they are in no cache of the CPU. */
static void prefetch_rows(DqColumns columns) {
  for (guint i = 0; i < CHUNK; i += 64 / sizeof(guint64))
    __builtin_prefetch(columns.values + i);
  for (guint i = 0; i < CHUNK; i += 64 / sizeof(guint32))
    __builtin_prefetch(columns.fingerprints + i);
}

/* @scanned has the fields of a burst that the CPU cannot read. Flush before the burst is freed. */
static DqStatus place_burst(DqReorder *self, DqReorderInput *input, DqBurst *burst,
                            const DqColumns *scanned, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  if (stream) {
    self->unflushed = self->unflushed ? self->unflushed
                                      : g_ptr_array_new_full(16, (GDestroyNotify)dq_burst_unref);
    g_ptr_array_add(self->unflushed, dq_burst_ref(burst));
    dq_stream_wait_event(stream, scanned ? NULL : burst->ready);
  }
  for (guint first = 0; first < burst->count && self->builder.status == DQ_OK; first += CHUNK) {
    guint count = MIN(burst->count - first, CHUNK);
    DqColumns columns = {
        .values = self->values, .stride = CHUNK, .fingerprints = self->fingerprints};
    if (scanned) {
      columns = dq_columns_from(*scanned, first);
      prefetch_rows(dq_columns_from(columns, CHUNK));
    } else {
      dq_placement_read(&self->rules, burst, first, count, columns);
    }
    take_chunk(self, input, burst, first, count, columns);
  }
  return stream && self->builder.status == DQ_OK ? DQ_OK : flush(self, error);
}

/* Starts the scan of what has been gathered, and meanwhile deals with the one before. */
static DqStatus advance(DqReorder *self, GError **error) {
  DqScan scan = self->waiting;
  if (self->gathering.bursts)
    dq_field_extractor_start(self->extractor, &self->gathering);
  self->waiting = self->gathering;
  self->gathering = (DqScan){0};
  DqStatus status = dq_fence_wait(scan.done, error) ? DQ_OK : DQ_FAILED;
  for (guint i = 0; scan.bursts && i < scan.bursts->len && status == DQ_OK; i++) {
    DqBurst *burst = scan.bursts->pdata[i];
    status = place_burst(self, scan.inputs->pdata[i], burst, &scan.columns, error);
    scan.columns = dq_columns_from(scan.columns, burst->count);
  }
  dq_scan_clear(&scan);
  dq_batcher_empty(&self->batcher);
  return status == DQ_OK ? flush(self, error) : status;
}

static DqStatus catch_up(DqReorder *self, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK && dq_reorder_is_behind(self))
    status = advance(self, error);
  return status;
}

static DqStatus scan(DqReorder *self, DqReorderInput *input, DqBurst *burst, GError **error) {
  if (!self->extractor) {
    dq_report_label(self->builder.report, "headers", "device");
    self->extractor = dq_field_extractor_new(dq_reorder_gpu(self), &self->rules, error);
  }
  if (!self->extractor)
    return DQ_FAILED;
  const DqStatus status =
      self->gathering.count + burst->count > DQ_MAX_BURST ? advance(self, error) : DQ_OK;
  return status != DQ_OK ||
                 dq_field_extractor_add(self->extractor, burst, input, &self->gathering, error)
             ? status
             : DQ_FAILED;
}

static gboolean open_staging(DqReorder *self, GError **error) {
  DqReport *report = self->builder.report;
  dq_report_label(report, "io", "staged");
  dq_report_notice(report, DQ_NOTICE_INFO,
                   "Packets are copied to pinned memory, because the GPU cannot reach theirs. Set "
                   "memory=pinned upstream to save the copy.");
  return dq_allocator_init_waiting(
      &self->staging, (DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = dq_reorder_gpu(self)},
      STAGING_SIZE, DQ_NEVER, report, self->builder.waker, error);
}

static DqStatus stage(DqReorder *self, DqReorderInput *input, const DqBurst *burst,
                      GError **error) {
  DqStatus status = self->staging.pool || open_staging(self, error) ? DQ_OK : DQ_FAILED;
  for (guint next = 0; next < burst->count && status == DQ_OK;) {
    g_autoptr(DqBurst) copy = dq_burst_new(burst->count - next);
    copy->has_headers = burst->has_headers;
    copy->ends = burst->ends ? g_array_ref(burst->ends) : NULL;
    for (; next < burst->count && status == DQ_OK; next += status == DQ_OK) {
      DqPacket packet = burst->packets[next];
      /* A packet that this shortens is still too long for any slot. */
      packet.length = MIN(packet.length, DQ_ALLOCATOR_BLOCK - G_MAXUINT16);
      status = dq_burst_add_copy(copy, &self->staging, packet, error);
    }
    if (status == DQ_OK || status == DQ_FULL)
      status = place_burst(self, input, copy, NULL, error);
    /* Without a flush, the copies of one large burst could use up the staging memory. */
    if (status == DQ_OK && next < burst->count)
      status = flush(self, error);
  }
  return status;
}

static DqStatus route(DqReorder *self, DqReorderInput *input, DqBurst *burst, GError **error) {
  DqGpu *gpu = dq_reorder_gpu(self);
  gboolean on_device = burst->memory.kind == DQ_MEMORY_DEVICE;
  gboolean in_reach = on_device && burst->memory.gpu == gpu;
  if (in_reach && !dq_placement_is_on_host(&self->rules, burst))
    return scan(self, input, burst, error);
  DqStatus status = self->gathering.bursts || self->waiting.bursts ? catch_up(self, error) : DQ_OK;
  if (status != DQ_OK)
    return status;
  if (in_reach)
    return place_burst(self, input, burst, NULL, error);
  if (on_device)
    dq_report_label(self->builder.report, "io", "staged");
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  if (!readable)
    return DQ_FAILED;
  return gpu && readable->memory.kind != DQ_MEMORY_PINNED
             ? stage(self, input, readable, error)
             : place_burst(self, input, readable, NULL, error);
}

static DqStatus publish_counters(DqReorder *self, DqStatus status, gboolean last) {
  DqReport *report = self->builder.report;
  self->builder.status = status;
  for (guint counter = DQ_REORDER_PLACED; counter <= DQ_REORDER_MALFORMED; counter++)
    dq_report_add(report, DQ_REORDER_PACKETS, report->unpublished[counter]);
  dq_report_publish(report);
  dq_report_set(report, DQ_REORDER_HELD,
                dq_startup_held(&self->startup) + dq_merger_held(&self->merger));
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

DqStatus dq_reorder_push(DqReorder *self, guint number, DqBurst *burst, GError **error) {
  DqReorderInput *input = get_input(self, number);
  self->first_burst = self->first_burst ? self->first_burst : dq_now();
  input->first_time = input->has_packets ? input->first_time : burst->packets[0].time;
  input->last_time = burst->packets[burst->count - 1].time;
  input->has_packets = TRUE;
  input->has_ended = FALSE;
  const DqPace pace = dq_reorder_gpu(self) ? dq_batcher_add(&self->batcher, burst) : DQ_PACE_GATHER;
  DqStatus status =
      dq_placement_check(&self->rules, burst, error) && dq_sources_check(&self->rules, burst, error)
          ? route(self, input, burst, error)
          : DQ_FAILED;
  if (status == DQ_OK && pace != DQ_PACE_GATHER)
    status = (pace == DQ_PACE_ADVANCE ? advance : catch_up)(self, error);
  status = publish_counters(self, status, FALSE);
  self->batcher.idle_since = dq_now();
  stamp_data(self, self->batcher.idle_since);
  if (!is_merged(self, input))
    dq_inputs_watch(self->inputs, self->builder.opened_frames, self->batcher.idle_since,
                    self->builder.report);
  return status;
}

DqStatus dq_reorder_catch_up(DqReorder *self, GError **error) {
  const DqStatus status = publish_counters(self, catch_up(self, error), FALSE);
  stamp_data(self, dq_now());
  return status;
}

DqStatus dq_reorder_end_input(DqReorder *self, guint number, GError **error) {
  const DqStatus status = catch_up(self, error);
  get_input(self, number)->has_ended = TRUE;
  return publish_counters(self, status == DQ_OK ? flush(self, error) : status, FALSE);
}

DqStatus dq_reorder_skip_silent(DqReorder *self, GError **error) {
  const DqStatus status = catch_up(self, error);
  if (status == DQ_OK && dq_merger_held(&self->merger))
    dq_merger_skip_silent(&self->merger);
  return publish_counters(self, status == DQ_OK ? flush(self, error) : status, FALSE);
}

DqStatus dq_reorder_idle(DqReorder *self, DqIdle idle, GError **error) {
  DqStatus status = catch_up(self, error);
  /* Packets that wait for a silent input are no silence of the stream. */
  if (status == DQ_OK && (!dq_merger_held(&self->merger) || idle == DQ_IDLE_TIMEOUT)) {
    dq_startup_idle(&self->startup, idle);
    status = flush(self, error);
    dq_context_release(&self->context, idle != DQ_IDLE_LULL);
  }
  return publish_counters(self, status, FALSE);
}

/* Ends all inputs. Returns whether data came up to the end of a capture or of the listening. */
static gboolean end_inputs(DqReorder *self) {
  gboolean was_cut = FALSE;
  for (guint i = 0; i < self->inputs->len; i++) {
    DqReorderInput *input = self->inputs->pdata[i];
    input->has_ended = TRUE;
    dq_unmatched_end(&input->unmatched);
    was_cut |= input->unmatched.has_data && input->last_time - input->data_time <= CUT_TIME;
    if (self->has_data && !input->unmatched.has_data)
      dq_input_name(input, "has given no data", self->builder.report);
  }
  dq_merger_run(&self->merger);
  return was_cut && (!self->listened || dq_now() - self->last_data <= CUT_TIME);
}

DqStatus dq_reorder_end(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  DqStatus status = catch_up(self, error);
  stamp_data(self, dq_now());
  if (status == DQ_OK) {
    dq_startup_end(&self->startup, end_inputs(self));
    status = flush(self, error);
    dq_context_release(&self->context, TRUE);
  }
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
