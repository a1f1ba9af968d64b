/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/field-extractor.h"

#include "join-fatbin.h"
#include "memory/streaming.h"
#include "reorder-fatbin.h"
#include "reorder/batcher.h"
#include "reorder/kernels.h"
#include "reorder/staging.h"

#define CELLS ((gsize)DQ_MAX_BURST * DQ_CELLS_A_PACKET)

typedef struct {
  DqTileHead heads[DQ_MAX_BURST];
  DqTileFeed feeds[DQ_MAX_BURST / DQ_PACKETS_A_FEED];
  guint32 cell_fingerprints[CELLS];
  guint16 cell_packets[CELLS];
} Summaries;

/* A scan's pinned memory. Most scans touch little of it. */
typedef struct {
  DqPacket packets[DQ_MAX_BURST];
  DqTileJob jobs[DQ_MAX_BURST];
  Summaries single, joined;
  DqPlan plan;
  guint32 is_read;
  _Alignas(128) guint64 values[];
} Tables;

/* Its device memory. */
typedef struct {
  const guint8 *samples[CELLS], *joined_samples[CELLS];
  DqFeedOrigin feeds[DQ_MAX_BURST / DQ_PACKETS_A_FEED];
  DqCell cells[CELLS];
} Lists;

struct DqFieldExtractor {
  const DqRules *rules;
  DqStream *stream; /* Its own, so that a scan does not wait behind the moves. */
  gpointer read_fields, join_tiles;
  DqPool *tables, *lists;
  DqGpu *gpu;
  DqStaging staging;
};

DqFieldExtractor *dq_field_extractor_new(DqGpu *gpu, const DqRules *rules, GError **error) {
  DqFieldExtractor made = {.rules = rules, .gpu = gpu};
  if (!dq_gpu_find_kernel(gpu, dq_reorder_fatbin, "dq_read_fields", &made.read_fields, error) ||
      !dq_gpu_find_kernel(gpu, dq_join_fatbin, "dq_join_tiles", &made.join_tiles, error) ||
      !(made.stream = dq_stream_new(gpu, error)))
    return NULL;
  made.tables = dq_pool_new(
      (DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu},
      sizeof(Tables) + sizeof(guint64) * DQ_MAX_BURST * (rules->fields.count + 1), G_MAXUINT);
  made.lists = dq_pool_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu},
                           sizeof(Lists), G_MAXUINT);
  return g_memdup2(&made, sizeof made);
}

void dq_field_extractor_free(DqFieldExtractor *extractor) {
  dq_staging_clear(&extractor->staging);
  dq_stream_free(extractor->stream);
  dq_pool_unref(extractor->tables);
  dq_pool_unref(extractor->lists);
  g_free(extractor);
}

gboolean dq_field_extractor_add(DqFieldExtractor *extractor, DqBurst *burst, gpointer input,
                                DqScan *scan, GError **error) {
  if (!scan->bursts) {
    if ((!scan->block &&
         dq_pool_acquire(extractor->tables, NULL, 0, &scan->block, error) != DQ_OK) ||
        dq_pool_acquire(extractor->lists, NULL, 0, &scan->on_device, error) != DQ_OK)
      return FALSE;
    scan->bursts = g_ptr_array_new_full(64, (GDestroyNotify)dq_burst_unref);
    scan->parts = g_array_sized_new(FALSE, FALSE, sizeof(DqScanPart), 64);
  }
  Tables *tables = (Tables *)scan->block->data;
  const DqPacket *packets = burst->packets;
  const gint64 shift = dq_staging_add(&extractor->staging, extractor->gpu, burst, &scan->staged);
  if (!burst->table->block) {
    packets = tables->packets + scan->count;
    dq_streaming_copy((guint8 *)packets, (const guint8 *)burst->packets,
                      burst->count * sizeof *packets);
    dq_streaming_finish();
  }
  for (guint first = 0; first < burst->count; first += DQ_TILE) {
    const DqScanPart part = {.burst = burst,
                             .input = input,
                             .first = first,
                             .count = MIN(burst->count - first, DQ_TILE),
                             .row = scan->count + first,
                             .joined = 1};
    tables->jobs[scan->parts->len] = (DqTileJob){.packets = packets + first,
                                                 .shift = shift,
                                                 .row = part.row,
                                                 .count = part.count,
                                                 .has_headers = burst->has_headers};
    g_array_append_val(scan->parts, part);
  }
  scan->count += burst->count;
  g_ptr_array_add(scan->bursts, dq_burst_ref(burst));
  dq_stream_wait_event(extractor->stream, burst->ready);
  return TRUE;
}

/* Groups consecutive tiles of one input. Returns whether any are joined. */
static gboolean choose_joins(const DqPlan *plan, DqScan *scan, DqTileJob *jobs) {
  DqScanPart *parts = (DqScanPart *)scan->parts->data;
  gboolean joins = FALSE;
  for (guint first = 0, end; first < scan->parts->len; first = end) {
    for (end = first + 1; end < MIN(scan->parts->len, first + DQ_JOINED_TILES); end++)
      if (parts[end].input != parts[first].input ||
          MIN(parts[first].count, parts[end].count) < DQ_LEAST_TILE ||
          parts[end].row + parts[end].count - parts[first].row > plan->most_joined)
        break;
    parts[first].joined = end - first;
    joins |= end - first > 1;
    for (guint i = first; i < end; i++) {
      jobs[i].joined_first = first;
      jobs[i].joined_end = end;
    }
  }
  return joins;
}

static DqTile to_tiles(Summaries *summaries, const guint8 **samples) {
  return (DqTile){.head = summaries->heads,
                  .feeds = summaries->feeds,
                  .fingerprints = summaries->cell_fingerprints,
                  .packets = summaries->cell_packets,
                  .samples = samples};
}

void dq_field_extractor_start(DqFieldExtractor *extractor, const DqPlan *plan, DqScan *scan) {
  const DqRules *rules = extractor->rules;
  Tables *tables = (Tables *)scan->block->data;
  Lists *lists = (Lists *)scan->on_device->data;
  const DqTileCopies copies = {.feeds = lists->feeds, .cells = lists->cells};
  const gboolean joins = choose_joins(plan, scan, tables->jobs);
  tables->plan = *plan;
  scan->plan = &tables->plan;
  scan->columns = (DqColumns){.values = tables->values, .width = rules->fields.count + 1};
  scan->tiles = to_tiles(&tables->single, lists->samples);
  scan->joined = to_tiles(&tables->joined, lists->joined_samples);
  tables->is_read = FALSE;
  scan->is_read = scan->parts->len == 1 && scan->count < DQ_LEAST_TILE ? &tables->is_read : NULL;
  DqFieldLaunch launch = {
      .is_read = scan->is_read,
      .jobs = tables->jobs,
      .first_job = tables->jobs[0],
      .rows = tables->values,
      .tiles = scan->tiles,
      .copies = copies,
      .field_count = rules->fields.count,
      .from_link = rules->from_link,
      .margins = {.header = rules->payload_offset, .trailer = rules->trailer_size},
      .plan = *plan};
  memcpy(launch.fields, rules->fields.list, sizeof launch.fields);
  dq_staging_finish(&extractor->staging, extractor->stream);
  dq_stream_launch(extractor->stream, extractor->read_fields, scan->parts->len, &launch);
  if (joins)
    dq_stream_launch(extractor->stream, extractor->join_tiles, scan->parts->len,
                     &(DqJoinLaunch){.jobs = tables->jobs,
                                     .tiles = scan->tiles,
                                     .joined = scan->joined,
                                     .copies = copies,
                                     .plan = *plan});
  scan->done = dq_stream_record_event(extractor->stream);
}

static void prefetch(gconstpointer from, gsize size) {
  const guint8 *end = (const guint8 *)from + size;
  for (const guint8 *at = from; at < end; at += DQ_CACHE_LINE - (guintptr)at % DQ_CACHE_LINE)
    __builtin_prefetch(at, 0, 2);
}

/* The packet @index, counted from the first of tile @number. */
static void prefetch_packet(const DqScan *scan, guint number, guint index) {
  const DqScanPart *part = dq_scan_part(scan, number);
  const guint row = part->row + index;
  while (row >= part->row + part->count)
    part++;
  prefetch(part->burst->packets + part->first + row - part->row, sizeof(DqPacket));
  prefetch(dq_columns_from(scan->columns, row).values, scan->columns.width * sizeof(guint64));
}

/* Each block of the kernel has checked its own part of a joined tile. */
static gboolean is_joined(const DqScan *scan, guint number) {
  const guint tiles = dq_scan_part(scan, number)->joined;
  for (guint i = 0; tiles > 1 && i < tiles; i++)
    if (!scan->joined.head[number + i].feeds)
      return FALSE;
  return tiles > 1;
}

static DqTile find_summary(const DqScan *scan, guint number, gboolean of_joined) {
  return dq_tile_at(of_joined ? scan->joined : scan->tiles, number,
                    dq_scan_part(scan, number)->row);
}

static void review_summaries(DqScan *scan) {
  prefetch(scan->tiles.head, scan->parts->len * sizeof(DqTileHead));
  prefetch(scan->joined.head, scan->parts->len * sizeof(DqTileHead));
  for (guint number = 0; number < scan->parts->len; number++) {
    DqScanPart *part = &g_array_index(scan->parts, DqScanPart, number);
    part->has_joined = is_joined(scan, number);
    const DqTile tile = find_summary(scan, number, part->has_joined);
    if (part->count >= DQ_LEAST_TILE)
      prefetch(tile.feeds, tile.head->feeds * sizeof *tile.feeds);
    number += part->has_joined ? part->joined - 1 : 0;
  }
}

gboolean dq_scan_wait(DqScan *scan, GError **error) {
  for (const gint64 end = scan->is_read ? dq_now() + DQ_GATHER_TIME : 0; end && dq_now() < end;)
    if (g_atomic_int_get(scan->is_read))
      return TRUE;
  if (!dq_fence_wait(scan->done, error))
    return FALSE;
  review_summaries(scan);
  return TRUE;
}

void dq_scan_prefetch(const DqScan *scan, guint number, gboolean of_joined) {
  if (number >= scan->parts->len || dq_scan_part(scan, number)->count < DQ_LEAST_TILE)
    return;
  const DqScanPart *first = dq_scan_part(scan, number);
  of_joined &= first->has_joined;
  const DqTile tile = find_summary(scan, number, of_joined);
  const guint tiles = of_joined ? first->joined : 1;
  guint cells = 0, packets = 0;
  for (const DqScanPart *part = first; part < first + tiles; packets += part++->count)
    prefetch(part->burst->packets + part->first + part->count - 1, sizeof(DqPacket));
  prefetch_packet(scan, number, packets - 1);
  for (const DqTileFeed *feed = tile.feeds; feed < tile.feeds + tile.head->feeds; feed++) {
    cells = feed->cell + feed->high - feed->low + 1;
    prefetch_packet(scan, number, feed->first);
    prefetch(tile.fingerprints + feed->cell, (gsize)4 * DQ_CACHE_LINE);
    prefetch(tile.packets + feed->cell, sizeof *tile.packets);
    prefetch(tile.packets + cells - 1, sizeof *tile.packets);
  }
  prefetch(tile.fingerprints, MIN(cells, DQ_TILE + DQ_TILE / 4) * sizeof *tile.fingerprints);
}

void dq_scan_clear(DqScan *scan) {
  dq_fence_wait(scan->done, NULL);
  g_clear_pointer(&scan->done, dq_fence_unref);
  g_clear_pointer(&scan->block, dq_block_unref);
  g_clear_pointer(&scan->on_device, dq_block_unref);
  g_clear_pointer(&scan->staged, dq_block_unref);
  g_clear_pointer(&scan->bursts, g_ptr_array_unref);
  g_clear_pointer(&scan->parts, g_array_unref);
  scan->count = 0;
}
