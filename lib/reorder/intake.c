/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes bursts from any kind of memory, has their headers read, and passes the packets on. */
#include "reorder/reorder-state.h"
#include "reorder/sources.h"

#define STAGING_SIZE (64 * DQ_MIB)

/* Packets may have waited in a socket, and a NIC's own clock may have any time. */
static gboolean came_after_start(const DqReorder *self, const DqReorderInput *input,
                                 const DqBurst *burst, gint64 time) {
  if (!self->listened)
    return time - input->first_time > DQ_CUT_TIME;
  return dq_now() - self->listened > DQ_CUT_TIME &&
         (burst->hardware_time || time - self->listened_wall > DQ_CUT_TIME);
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
  if (data.count && !self->has_data && input->came_after_start && !dq_is_merged(self, input))
    dq_startup_saw_start(&self->startup);
  if (data.first)
    dq_unmatched_see_others(&input->unmatched, packets, data.first);
  if (data.end)
    see_data(self, input, &packets[data.end - 1], data.longest_gap);
  mark_input(self, input, data.count);
  if (dq_is_merged(self, input))
    dq_merger_add(&self->merger, input, self->arrivals, data.count);
  else
    dq_startup_take(&self->startup, self->arrivals, data.count);
  if (data.count && !input->can_wait && self->inputs->len > 1)
    dq_merger_note(&self->merger, input, &self->arrivals[data.count - 1], data.count);
  if (data.count && !dq_is_merged(self, input))
    dq_input_see_data(input, self->builder.opened_frames);
  if (data.end < count)
    dq_unmatched_see_others(&input->unmatched, packets + data.end, count - data.end);
}

DqStatus dq_intake_flush(DqReorder *self, GError **error) {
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

/* Where timestamps place or check the packets, their step ends with the sample rate. */
static void take_with_context(DqReorder *self, DqReorderInput *input, const DqBurst *burst,
                              guint first, guint count, DqColumns columns) {
  const DqRules *rules = &self->rules;
  const gboolean has_grid = !rules->by_frame && !rules->by_offset && dq_rules_have_counter(rules) &&
                            self->inputs->len == 1;
  for (guint done = 0, read; done < count; done += read) {
    const DqColumns rest = dq_columns_from(columns, done);
    DqRateChange change;
    read = dq_schedule_read(&self->context.schedule, burst, first + done, count - done, rest,
                            input == self->inputs->pdata[0], &change);
    if (read)
      take_packets(self, input, burst, first + done, read, rest);
    if (change && has_grid) {
      dq_startup_change_rate(&self->startup, change == DQ_RATE_CHANGES);
      dq_schedule_begin_rate(&self->context.schedule);
    }
  }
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
  if (self->rules.context.count) {
    take_with_context(self, input, burst, first, count, columns);
    count = 0;
  }
  for (guint done = 0, step = is_plain ? 2 : DQ_CHUNK; done < count; done += step, step *= 8) {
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
  for (guint i = 0; i < DQ_CHUNK; i += 64 / sizeof(guint64))
    __builtin_prefetch(columns.values + i);
  for (guint i = 0; i < DQ_CHUNK; i += 64 / sizeof(guint32))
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
  for (guint first = 0; first < burst->count && self->builder.status == DQ_OK; first += DQ_CHUNK) {
    guint count = MIN(burst->count - first, DQ_CHUNK);
    DqColumns columns = {
        .values = self->values, .stride = DQ_CHUNK, .fingerprints = self->fingerprints};
    if (scanned) {
      columns = dq_columns_from(*scanned, first);
      prefetch_rows(dq_columns_from(columns, DQ_CHUNK));
    } else {
      dq_placement_read(&self->rules, burst, first, count, columns);
    }
    take_chunk(self, input, burst, first, count, columns);
  }
  return stream && self->builder.status == DQ_OK ? DQ_OK : dq_intake_flush(self, error);
}

DqStatus dq_intake_advance(DqReorder *self, GError **error) {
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
  return status == DQ_OK ? dq_intake_flush(self, error) : status;
}

DqStatus dq_intake_catch_up(DqReorder *self, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK && dq_reorder_is_behind(self))
    status = dq_intake_advance(self, error);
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
      self->gathering.count + burst->count > DQ_MAX_BURST ? dq_intake_advance(self, error) : DQ_OK;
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
      status = dq_intake_flush(self, error);
  }
  return status;
}

DqStatus dq_intake_route(DqReorder *self, DqReorderInput *input, DqBurst *burst, GError **error) {
  DqGpu *gpu = dq_reorder_gpu(self);
  gboolean on_device = burst->memory.kind == DQ_MEMORY_DEVICE;
  gboolean in_reach = on_device && burst->memory.gpu == gpu;
  if (in_reach && !dq_placement_is_on_host(&self->rules, burst))
    return scan(self, input, burst, error);
  DqStatus status =
      self->gathering.bursts || self->waiting.bursts ? dq_intake_catch_up(self, error) : DQ_OK;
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
