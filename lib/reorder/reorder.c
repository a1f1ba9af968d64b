/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/reorder.h"

#include "base/clock.h"
#include "data/burst.h"
#include "reorder/batcher.h"
#include "reorder/field-extractor.h"
#include "reorder/unmatched.h"

/* Packets whose headers are read together. */
#define CHUNK 256
#define STAGING_SIZE (64 * DQ_MIB)
/* If data comes this near to either end of a capture or of the listening, it was cut there. */
#define CUT_TIME (100 * DQ_MILLISECOND)

const char *const dq_reorder_counters[] = {
    "packets",   "placed",    "duplicate", "late",   "stray",
    "filtered",  "malformed", "missing",   "frames", "incomplete-frames",
    "resyncs",   "edge",      "discarded", "sparse", "new-runs",
    "unmatched", "unseen",    "held",      NULL,
};

struct DqReorder {
  const DqReorderSettings *settings;
  DqRules rules;
  DqFormat format;
  DqBuilder builder;
  DqSenders senders;
  DqStartup startup;
  DqUnmatched unmatched;

  DqAllocator staging; /* For packets that the GPU cannot reach. */
  DqFieldExtractor *extractor;
  DqBatcher batcher;
  DqScan gathering, waiting; /* The GPU is reading the fields of @waiting. */
  GPtrArray *unflushed;      /* The bursts whose moves are not all queued, or NULL. */

  gint64 first_burst;
  gint64 listened, listened_wall;          /* When a live source began. 0 for any other. */
  gint64 first_time, last_time, data_time; /* Of packets: the first, the last, the last data. */
  gboolean has_new_data;
  gint64 last_data; /* When the last data packet was dealt with. */
  guint64 values[DQ_MAX_FIELDS * CHUNK];
  guint32 fingerprints[CHUNK];
  DqArrival arrivals[CHUNK];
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
         dq_format_init(&self->format, settings, error) &&
         dq_layout_check(settings, &self->rules, &self->format, error);
}

gboolean dq_reorder_check(const DqReorderSettings *settings, GError **error) {
  g_autoptr(DqReorder) self = g_new0(DqReorder, 1);
  self->settings = settings;
  return read_settings(self, error);
}

/* Whether a frame's shard follows from its headers alone. */
static gboolean shards_agree(const DqReorder *self) {
  const DqRules *rules = &self->rules;
  const DqWide frames = dq_rules_frames_per_wrap(rules, self->settings->packets_per_frame);
  return rules->shards == 1 ||
         (self->settings->origin == DQ_ORIGIN_ZERO && dq_rules_have_counter(rules) && frames >= 0 &&
          frames % rules->shards == 0);
}

DqReorder *dq_reorder_new(const DqReorderSettings *settings, DqReport *report, DqWaker *waker,
                          DqDeliverFunc deliver, gpointer user_data, GError **error) {
  g_autoptr(DqReorder) self = g_new0(DqReorder, 1);
  self->settings = settings;
  self->builder = (DqBuilder){.report = report,
                              .waker = waker,
                              .deliver = deliver,
                              .user_data = user_data,
                              .drop_incomplete = settings->incomplete == DQ_INCOMPLETE_DROP,
                              .is_sparse = settings->sparse};
  if (!read_settings(self, error))
    return NULL;
  if (!shards_agree(self))
    dq_report_notice(report, DQ_NOTICE_INFO,
                     "With shard=%s, start all ranks before the %s: one that joins later numbers "
                     "its frames differently.",
                     settings->shard,
                     settings->origin == DQ_ORIGIN_ZERO && self->rules.field_count
                         ? "counter next wraps"
                         : "stream");
  self->builder.backend = open_backend(self, error);
  if (!self->builder.backend)
    return NULL;
  dq_senders_init(&self->senders);
  self->unmatched =
      (DqUnmatched){.settings = settings, .report = report, .senders = &self->senders};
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
  if (!self->builder.backend || self->builder.status == DQ_FAILED)
    return 0;
  return self->gathering.count + self->waiting.count + dq_startup_held(startup) +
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

DqFrameType dq_reorder_frame_type(const DqReorder *self) {
  DqFrameType type = dq_layout_type(&self->startup.layout, &self->format);
  type.frequency = self->settings->frequency;
  return type;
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
}

gint64 dq_reorder_last_data(const DqReorder *self) {
  return self->last_data;
}

/* Packets may have waited in a socket, and a NIC's own clock may have any time. */
static gboolean came_after_start(const DqReorder *self, const DqBurst *burst, gint64 time) {
  if (!self->listened)
    return time - self->first_time > CUT_TIME;
  return dq_now() - self->listened > CUT_TIME &&
         (burst->hardware_time || time - self->listened_wall > CUT_TIME);
}

static void see_data(DqReorder *self, const DqPacket *last, guint gap) {
  dq_unmatched_see_data(&self->unmatched, last, gap);
  self->data_time = last->time;
  self->has_new_data = TRUE;
}

static void take_packets(DqReorder *self, const DqBurst *burst, guint first, guint count,
                         DqColumns columns) {
  const DqPacket *packets = burst->packets + first;
  const DqDecoded data = dq_placement_decode(&self->rules, burst, first, count, columns,
                                             self->arrivals, self->builder.report);
  if (data.count && !self->unmatched.has_data &&
      came_after_start(self, burst, self->arrivals->time))
    dq_startup_saw_start(&self->startup);
  if (data.first)
    dq_unmatched_see_others(&self->unmatched, packets, data.first);
  if (data.end)
    see_data(self, &packets[data.end - 1], data.longest_gap);
  dq_startup_take(&self->startup, self->arrivals, data.count);
  if (data.end < count)
    dq_unmatched_see_others(&self->unmatched, packets + data.end, count - data.end);
}

static DqStatus flush(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  dq_startup_flush(&self->startup);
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
static void take_chunk(DqReorder *self, const DqBurst *burst, guint first, guint count,
                       DqColumns columns) {
  const DqStartup *startup = &self->startup;
  const gboolean is_plain = dq_rules_are_plain(&self->rules);
  self->senders.burst = burst;
  self->senders.first = first;
  self->senders.count = count;
  for (guint done = 0, step = is_plain ? 2 : CHUNK; done < count; done += step, step *= 8) {
    const guint placed =
        is_plain && startup->sequencer && !startup->probe->len
            ? dq_sequencer_take_plain(startup->sequencer, burst->packets + first + done,
                                      dq_columns_from(columns, done), count - done)
            : 0;
    done += placed;
    if (placed)
      see_data(self, &burst->packets[first + done - 1], 0);
    /* Places within numbered frames are rounded to a step, which any packet may make known. */
    step = startup->has_step ? MIN(step, count - done) : 1;
    if (step)
      take_packets(self, burst, first + done, step, dq_columns_from(columns, done));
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
static DqStatus place_burst(DqReorder *self, DqBurst *burst, const DqColumns *scanned,
                            GError **error) {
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
    take_chunk(self, burst, first, count, columns);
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
    status = place_burst(self, burst, &scan.columns, error);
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

static DqStatus scan(DqReorder *self, DqBurst *burst, GError **error) {
  if (!self->extractor) {
    dq_report_label(self->builder.report, "headers", "device");
    self->extractor = dq_field_extractor_new(dq_reorder_gpu(self), &self->rules, error);
  }
  if (!self->extractor)
    return DQ_FAILED;
  const DqStatus status =
      self->gathering.count + burst->count > DQ_MAX_BURST ? advance(self, error) : DQ_OK;
  return status != DQ_OK || dq_field_extractor_add(self->extractor, burst, &self->gathering, error)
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

static DqStatus stage(DqReorder *self, const DqBurst *burst, GError **error) {
  DqStatus status = self->staging.pool || open_staging(self, error) ? DQ_OK : DQ_FAILED;
  for (guint next = 0; next < burst->count && status == DQ_OK;) {
    g_autoptr(DqBurst) copy = dq_burst_new(burst->count - next);
    copy->has_headers = burst->has_headers;
    for (; next < burst->count && status == DQ_OK; next += status == DQ_OK) {
      DqPacket packet = burst->packets[next];
      /* A packet that this shortens is still too long for any slot. */
      packet.length = MIN(packet.length, DQ_ALLOCATOR_BLOCK - G_MAXUINT16);
      status = dq_burst_add_copy(copy, &self->staging, packet, error);
    }
    if (status == DQ_OK || status == DQ_FULL)
      status = place_burst(self, copy, NULL, error);
    /* Without a flush, the copies of one large burst could use up the staging memory. */
    if (status == DQ_OK && next < burst->count)
      status = flush(self, error);
  }
  return status;
}

static DqStatus route(DqReorder *self, DqBurst *burst, GError **error) {
  DqGpu *gpu = dq_reorder_gpu(self);
  gboolean on_device = burst->memory.kind == DQ_MEMORY_DEVICE;
  gboolean in_reach = on_device && burst->memory.gpu == gpu;
  if (in_reach && !dq_placement_is_on_host(&self->rules, burst))
    return scan(self, burst, error);
  DqStatus status = self->gathering.bursts || self->waiting.bursts ? catch_up(self, error) : DQ_OK;
  if (status != DQ_OK)
    return status;
  if (in_reach)
    return place_burst(self, burst, NULL, error);
  if (on_device)
    dq_report_label(self->builder.report, "io", "staged");
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  if (!readable)
    return DQ_FAILED;
  return gpu && readable->memory.kind != DQ_MEMORY_PINNED
             ? stage(self, readable, error)
             : place_burst(self, readable, NULL, error);
}

static DqStatus publish_counters(DqReorder *self, DqStatus status, gboolean last) {
  DqReport *report = self->builder.report;
  self->builder.status = status;
  for (guint counter = DQ_REORDER_PLACED; counter <= DQ_REORDER_MALFORMED; counter++)
    dq_report_add(report, DQ_REORDER_PACKETS, report->unpublished[counter]);
  dq_report_publish(report);
  dq_report_set(report, DQ_REORDER_HELD, dq_startup_held(&self->startup));
  if (!self->unmatched.has_data && (last || dq_now() - self->first_burst > DQ_QUIET_TIMEOUT))
    dq_unmatched_warn_of_no_data(&self->unmatched);
  return status;
}

/* Time spent waiting for downstream is no silence, so this comes after the frames have left. */
static void stamp_data(DqReorder *self, gint64 now) {
  self->last_data = self->has_new_data ? now : self->last_data;
  self->has_new_data = FALSE;
}

DqStatus dq_reorder_push(DqReorder *self, DqBurst *burst, GError **error) {
  if (!self->first_burst) {
    self->first_burst = dq_now();
    self->first_time = burst->packets[0].time;
  }
  self->last_time = burst->packets[burst->count - 1].time;
  const DqPace pace = dq_reorder_gpu(self) ? dq_batcher_add(&self->batcher, burst) : DQ_PACE_GATHER;
  DqStatus status =
      dq_placement_check(&self->rules, burst, error) ? route(self, burst, error) : DQ_FAILED;
  if (status == DQ_OK && pace != DQ_PACE_GATHER)
    status = (pace == DQ_PACE_ADVANCE ? advance : catch_up)(self, error);
  status = publish_counters(self, status, FALSE);
  self->batcher.idle_since = dq_now();
  stamp_data(self, self->batcher.idle_since);
  return status;
}

DqStatus dq_reorder_catch_up(DqReorder *self, GError **error) {
  const DqStatus status = publish_counters(self, catch_up(self, error), FALSE);
  stamp_data(self, dq_now());
  return status;
}

DqStatus dq_reorder_idle(DqReorder *self, DqIdle idle, GError **error) {
  DqStatus status = catch_up(self, error);
  if (status == DQ_OK) {
    dq_startup_idle(&self->startup, idle);
    status = flush(self, error);
  }
  return publish_counters(self, status, FALSE);
}

DqStatus dq_reorder_end(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  DqStatus status = catch_up(self, error);
  stamp_data(self, dq_now());
  if (status == DQ_OK) {
    dq_unmatched_end(&self->unmatched);
    dq_startup_end(&self->startup, self->last_time - self->data_time <= CUT_TIME &&
                                       (!self->listened || dq_now() - self->last_data <= CUT_TIME));
    status = flush(self, error);
  }
  if (status == DQ_OK && stream && !dq_stream_finish(stream, error))
    status = DQ_FAILED;
  return publish_counters(self, status, TRUE);
}
