/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes bursts from any kind of memory, and has their headers read and summarised. */
#include "reorder/reorder-state.h"
#include "reorder/staging.h"

#define PINNED_COPIES_SIZE (64 * DQ_MIB)

DqStatus dq_intake_flush(DqReorder *self, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  dq_merger_run(&self->merger);
  dq_rate_gate_flush(&self->gate);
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

static void keep_until_moved(DqReorder *self, DqBurst *burst) {
  if (!self->unflushed)
    self->unflushed = g_ptr_array_new_full(64, (GDestroyNotify)dq_burst_unref);
  g_ptr_array_add(self->unflushed, dq_burst_ref(burst));
}

/* For a burst whose headers the CPU can read. Flush before it is freed. */
static DqStatus place_burst(DqReorder *self, DqReorderInput *input, DqBurst *burst,
                            DqSummarizer *summarizer, GError **error) {
  DqStream *stream = self->builder.backend->stream;
  DqHeaders headers = {.input = input, .burst = burst};
  if (stream) {
    keep_until_moved(self, burst);
    dq_stream_wait_event(stream, burst->ready);
  }
  /* Where the CPU has to list each packet's move anyway, a summary gains a plain counter nothing.
   */
  if (burst->count >= DQ_LEAST_HOST_TILE && !dq_is_merged(self, input) &&
      (stream || !dq_is_plain(self, input))) {
    dq_summarizer_set_plan(summarizer, dq_startup_plan(&self->startup));
    dq_summarizer_run(summarizer, burst);
    headers.summarizer = summarizer;
    headers.plan = dq_summarizer_plan(summarizer);
  }
  for (; headers.first < burst->count; headers.first += DQ_TILE) {
    headers.count = MIN(burst->count - headers.first, DQ_TILE);
    if (headers.summarizer)
      headers.tile =
          dq_tile_at(dq_summarizer_tiles(summarizer), headers.first / DQ_TILE, headers.first);
    dq_dispatch(self, &headers);
  }
  dq_summarizer_forget(summarizer);
  return stream && self->builder.status == DQ_OK ? DQ_OK : dq_intake_flush(self, error);
}

/* For memory that the moves read. A burst without packets keeps it. */
static void keep_block_until_moved(DqReorder *self, DqBlock *block) {
  g_autoptr(DqBurst) keeper = dq_burst_new(0);
  dq_burst_set_block(keeper, block);
  keep_until_moved(self, keeper);
}

/* Places the tiles that the GPU has tried to join, from @number on. */
static void place_joined(DqReorder *self, const DqScan *scan, guint number) {
  const DqScanPart *parts = dq_scan_part(scan, number);
  DqHeaders headers[DQ_JOINED_TILES];
  for (guint i = 0; i < parts->joined; i++)
    headers[i] = (DqHeaders){.input = parts[i].input,
                             .burst = parts[i].burst,
                             .first = parts[i].first,
                             .count = parts[i].count,
                             .columns = dq_columns_from(scan->columns, parts[i].row),
                             .tile = dq_tile_at(scan->tiles, number + i, parts[i].row),
                             .plan = scan->plan};
  dq_scan_prefetch(scan, number + parts->joined, TRUE);
  if (parts->has_joined && dq_dispatch_joined(self, headers, parts->joined,
                                              dq_tile_at(scan->joined, number, parts->row)))
    return;
  for (guint i = 0; i < parts->joined; i++) {
    if (i + 1 < parts->joined)
      dq_scan_prefetch(scan, number + i + 1, FALSE);
    dq_dispatch(self, &headers[i]);
  }
}

static void place_scanned(DqReorder *self, DqScan *scan) {
  dq_scan_prefetch(scan, 0, TRUE);
  for (guint tile = 0; tile < scan->parts->len && self->builder.status == DQ_OK;
       tile += dq_scan_part(scan, tile)->joined)
    place_joined(self, scan, tile);
  keep_block_until_moved(self, scan->on_device);
  if (scan->staged)
    keep_block_until_moved(self, scan->staged);
  g_ptr_array_extend_and_steal(self->unflushed, g_steal_pointer(&scan->bursts));
}

DqStatus dq_intake_advance(DqReorder *self, GError **error) {
  DqScan scan = self->waiting;
  if (self->gathering.bursts)
    dq_field_extractor_start(self->extractor, dq_startup_plan(&self->startup), &self->gathering);
  self->waiting = self->gathering;
  self->gathering = (DqScan){0};
  const gboolean is_read = !scan.bursts || dq_scan_wait(&scan, error);
  if (is_read && scan.bursts)
    place_scanned(self, &scan);
  dq_batcher_empty(&self->batcher);
  const DqStatus status = is_read ? dq_intake_flush(self, error) : DQ_FAILED;
  dq_scan_clear(&scan);
  return status;
}

DqStatus dq_intake_catch_up(DqReorder *self, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK && dq_reorder_is_behind(self))
    status = dq_intake_advance(self, error);
  return status;
}

static DqStatus scan(DqReorder *self, DqReorderInput *input, DqBurst *burst, GError **error) {
  if (!self->has_scanned_device && burst->memory.kind == DQ_MEMORY_DEVICE) {
    self->has_scanned_device = TRUE;
    dq_report_label(self->builder.report, "headers", "device");
  }
  if (!self->extractor)
    self->extractor = dq_field_extractor_new(dq_reorder_gpu(self), &self->rules, error);
  if (!self->extractor)
    return DQ_FAILED;
  const DqStatus status =
      self->gathering.count + burst->count > DQ_MAX_BURST ? dq_intake_advance(self, error) : DQ_OK;
  return status != DQ_OK ||
                 dq_field_extractor_add(self->extractor, burst, input, &self->gathering, error)
             ? status
             : DQ_FAILED;
}

static gboolean open_pinned_copies(DqReorder *self, GError **error) {
  DqReport *report = self->builder.report;
  dq_report_label(report, "io", "staged");
  dq_report_notice(report, DQ_NOTICE_INFO,
                   "Packets are copied to pinned memory, because the GPU cannot reach theirs. Set "
                   "memory=pinned upstream to save the copy.");
  return dq_allocator_init_waiting(
      &self->pinned_copies,
      (DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = dq_reorder_gpu(self)},
      PINNED_COPIES_SIZE, DQ_NEVER, report, self->builder.waker, error);
}

static DqStatus copy_to_pinned(DqReorder *self, DqReorderInput *input, const DqBurst *burst,
                               GError **error) {
  DqStatus status = self->pinned_copies.pool || open_pinned_copies(self, error) ? DQ_OK : DQ_FAILED;
  for (guint next = 0; next < burst->count && status == DQ_OK;) {
    g_autoptr(DqBurst) copy = dq_burst_new(burst->count - next);
    copy->has_headers = burst->has_headers;
    copy->ends = burst->ends ? g_array_ref(burst->ends) : NULL;
    for (; next < burst->count && status == DQ_OK; next += status == DQ_OK) {
      DqPacket packet = burst->packets[next];
      /* A packet that this shortens is still too long for any slot. */
      packet.length = MIN(packet.length, DQ_ALLOCATOR_BLOCK - G_MAXUINT16);
      status = dq_burst_add_copy(copy, &self->pinned_copies, packet, error);
    }
    if (status == DQ_OK || status == DQ_FULL)
      status = place_burst(self, input, copy, self->summarizer, error);
    /* Without a flush, the copies of one large burst could use up the pinned memory. */
    if (status == DQ_OK && next < burst->count)
      status = dq_intake_flush(self, error);
  }
  return status;
}

/* Whether the GPU should read the headers of a pinned burst. That begins once bursts which can be
 * staged come as fast as they are taken. It lasts until they pause, because ending it means a wait.
 */
static gboolean is_flood(const DqReorder *self, const DqReorderInput *input, const DqBurst *burst,
                         DqSummarizer *summarizer) {
  const gboolean is_scanning = self->gathering.bursts || self->waiting.bursts;
  if (burst->memory.kind != DQ_MEMORY_PINNED || dq_is_merged(self, input) ||
      !dq_startup_plan(&self->startup)->is_usable ||
      (!is_scanning &&
       (self->batcher.streak < DQ_FLOOD_STREAK || !dq_staging_find_span(burst, &(gsize){0}))))
    return FALSE;
  /* The input's thread need not summarise its next burst. */
  dq_summarizer_set_plan(summarizer, &(DqPlan){0});
  return TRUE;
}

DqStatus dq_intake_route(DqReorder *self, DqReorderInput *input, DqBurst *burst,
                         DqSummarizer *summarizer, GError **error) {
  DqGpu *gpu = dq_reorder_gpu(self);
  gboolean on_device = burst->memory.kind == DQ_MEMORY_DEVICE;
  gboolean in_reach = on_device && burst->memory.gpu == gpu;
  if (in_reach ? !dq_placement_is_on_host(&self->rules, burst)
               : gpu && is_flood(self, input, burst, summarizer))
    return scan(self, input, burst, error);
  DqStatus status =
      self->gathering.bursts || self->waiting.bursts ? dq_intake_catch_up(self, error) : DQ_OK;
  if (status != DQ_OK)
    return status;
  if (in_reach)
    return place_burst(self, input, burst, summarizer, error);
  if (on_device)
    dq_report_label(self->builder.report, "io", "staged");
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  if (!readable)
    return DQ_FAILED;
  return gpu && readable->memory.kind != DQ_MEMORY_PINNED
             ? copy_to_pinned(self, input, readable, error)
             : place_burst(self, input, readable, readable == burst ? summarizer : self->summarizer,
                           error);
}
