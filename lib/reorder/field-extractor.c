/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/field-extractor.h"

#include "memory/streaming.h"
#include "reorder-fatbin.h"
#include "reorder/kernels.h"
#include "reorder/staging.h"

#define CELLS ((gsize)DQ_MAX_BURST * DQ_CELLS_A_PACKET)

/* A scan's pinned memory. Most scans touch little of it. */
typedef struct {
  DqPacket packets[DQ_MAX_BURST];
  DqTileJob jobs[DQ_MAX_BURST];
  DqTileHead heads[DQ_MAX_BURST];
  DqTileFeed feeds[DQ_MAX_BURST / DQ_PACKETS_A_FEED];
  guint32 cell_fingerprints[CELLS];
  guint16 cell_packets[CELLS];
  DqPlan plan;
  _Alignas(128) guint64 values[];
} Tables;

struct DqFieldExtractor {
  const DqRules *rules;
  DqStream *stream; /* Its own, so that a scan does not wait behind the moves. */
  gpointer kernel;
  DqPool *tables, *lists;
  DqGpu *gpu;
  DqStaging staging;
};

DqFieldExtractor *dq_field_extractor_new(DqGpu *gpu, const DqRules *rules, GError **error) {
  DqFieldExtractor made = {.rules = rules, .gpu = gpu};
  if (!dq_gpu_find_kernel(gpu, dq_reorder_fatbin, "dq_read_fields", &made.kernel, error) ||
      !(made.stream = dq_stream_new(gpu, error)))
    return NULL;
  made.tables = dq_pool_new(
      (DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu},
      sizeof(Tables) + sizeof(guint64) * DQ_MAX_BURST * (rules->fields.count + 1), G_MAXUINT);
  made.lists = dq_pool_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu},
                           sizeof(gpointer) * CELLS, G_MAXUINT);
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
    scan->inputs = g_ptr_array_sized_new(64);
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
  for (guint first = 0; first < burst->count; first += DQ_TILE)
    tables->jobs[scan->tile_count++] = (DqTileJob){.packets = packets + first,
                                                   .shift = shift,
                                                   .row = scan->count + first,
                                                   .count = MIN(burst->count - first, DQ_TILE),
                                                   .has_headers = burst->has_headers};
  scan->count += burst->count;
  g_ptr_array_add(scan->bursts, dq_burst_ref(burst));
  g_ptr_array_add(scan->inputs, input);
  dq_stream_wait_event(extractor->stream, burst->ready);
  return TRUE;
}

void dq_field_extractor_start(DqFieldExtractor *extractor, const DqPlan *plan, DqScan *scan) {
  const DqRules *rules = extractor->rules;
  Tables *tables = (Tables *)scan->block->data;
  tables->plan = *plan;
  scan->plan = &tables->plan;
  scan->columns = (DqColumns){.values = tables->values, .width = rules->fields.count + 1};
  scan->tiles = (DqTile){.head = tables->heads,
                         .feeds = tables->feeds,
                         .fingerprints = tables->cell_fingerprints,
                         .packets = tables->cell_packets,
                         .samples = (const guint8 **)scan->on_device->data};
  DqFieldLaunch launch = {
      .jobs = tables->jobs,
      .first_job = tables->jobs[0],
      .rows = tables->values,
      .tiles = scan->tiles,
      .field_count = rules->fields.count,
      .from_link = rules->from_link,
      .margins = {.header = rules->payload_offset, .trailer = rules->trailer_size},
      .plan = *plan};
  memcpy(launch.fields, rules->fields.list, sizeof launch.fields);
  dq_staging_finish(&extractor->staging, extractor->stream);
  dq_stream_launch(extractor->stream, extractor->kernel, scan->tile_count, &launch);
  scan->done = dq_stream_record_event(extractor->stream);
}

static void prefetch(gconstpointer from, gsize size) {
  const guint8 *end = (const guint8 *)from + size;
  for (const guint8 *at = from; at < end; at += DQ_CACHE_LINE - (guintptr)at % DQ_CACHE_LINE)
    __builtin_prefetch(at, 0, 2);
}

static void prefetch_packet(const DqScan *scan, DqTileJob job, guint index) {
  prefetch(job.packets + index, sizeof(DqPacket));
  prefetch(dq_columns_from(scan->columns, job.row + index).values,
           scan->columns.width * sizeof(guint64));
}

/* What is fetched for one tile says what to fetch next, so the later tiles are begun too. */
void dq_scan_prefetch(const DqScan *scan, guint number) {
  const DqTileJob *jobs = ((const Tables *)scan->block->data)->jobs;
  if (number + 2 < scan->tile_count)
    prefetch(scan->tiles.head + number + 2, sizeof(DqTileHead));
  if (number + 1 < scan->tile_count && jobs[number + 1].count >= DQ_LEAST_TILE) {
    const DqTile next = dq_tile_at(scan->tiles, number + 1, jobs[number + 1].row);
    prefetch(next.feeds, next.head->feeds * sizeof *next.feeds);
  }
  if (number >= scan->tile_count || jobs[number].count < DQ_LEAST_TILE)
    return;
  const DqTile tile = dq_tile_at(scan->tiles, number, jobs[number].row);
  guint cells = 0;
  for (const DqTileFeed *feed = tile.feeds; feed < tile.feeds + tile.head->feeds; feed++) {
    cells = feed->cell + feed->high - feed->low + 1;
    prefetch_packet(scan, jobs[number], feed->first);
    prefetch_packet(scan, jobs[number], feed->last);
    prefetch(tile.packets + cells - 1, sizeof *tile.packets);
  }
  prefetch(tile.fingerprints, cells * sizeof *tile.fingerprints);
}

void dq_scan_clear(DqScan *scan) {
  dq_fence_wait(scan->done, NULL);
  g_clear_pointer(&scan->done, dq_fence_unref);
  g_clear_pointer(&scan->block, dq_block_unref);
  g_clear_pointer(&scan->on_device, dq_block_unref);
  g_clear_pointer(&scan->staged, dq_block_unref);
  g_clear_pointer(&scan->bursts, g_ptr_array_unref);
  g_clear_pointer(&scan->inputs, g_ptr_array_unref);
  scan->count = scan->tile_count = 0;
}
