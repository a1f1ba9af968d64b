/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/field-extractor.h"

#include "memory/streaming.h"
#include "reorder-fatbin.h"
#include "reorder/kernels.h"

#define CELLS (DQ_MAX_BURST * DQ_CELLS_A_PACKET)

/* A scan's pinned memory. Most scans touch little of it. */
typedef struct {
  DqPacket packets[DQ_MAX_BURST];
  DqTileJob jobs[DQ_MAX_BURST];
  DqTileHead heads[DQ_MAX_BURST];
  DqTileFeed feeds[DQ_MAX_BURST / DQ_PACKETS_A_FEED];
  guint32 cell_fingerprints[CELLS];
  guint16 cell_packets[CELLS];
  guint32 fingerprints[DQ_MAX_BURST];
  DqPlan plan;
  _Alignas(128) guint64 values[];
} Tables;

struct DqFieldExtractor {
  const DqRules *rules;
  DqStream *stream; /* Its own, so that a scan does not wait behind the moves. */
  gpointer kernel;
  DqPool *tables, *lists;
};

DqFieldExtractor *dq_field_extractor_new(DqGpu *gpu, const DqRules *rules, GError **error) {
  DqFieldExtractor made = {.rules = rules};
  if (!dq_gpu_find_kernel(gpu, dq_reorder_fatbin, "dq_read_fields", &made.kernel, error) ||
      !(made.stream = dq_stream_new(gpu, error)))
    return NULL;
  made.tables =
      dq_pool_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu},
                  sizeof(Tables) + sizeof(guint64) * DQ_MAX_BURST * rules->fields.count, G_MAXUINT);
  made.lists = dq_pool_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu},
                           sizeof(gpointer) * CELLS, G_MAXUINT);
  return g_memdup2(&made, sizeof made);
}

void dq_field_extractor_free(DqFieldExtractor *extractor) {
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
  DqPacket *packets = tables->packets + scan->count;
  dq_streaming_copy((guint8 *)packets, (const guint8 *)burst->packets,
                    burst->count * sizeof *packets);
  for (guint first = 0; first < burst->count; first += DQ_TILE)
    tables->jobs[scan->tile_count++] = (DqTileJob){.packets = packets + first,
                                                   .row = scan->count + first,
                                                   .count = MIN(burst->count - first, DQ_TILE),
                                                   .has_headers = burst->has_headers};
  dq_streaming_finish();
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
  scan->field_count = rules->fields.count;
  scan->columns = (DqColumns){
      .values = tables->values, .stride = scan->count, .fingerprints = tables->fingerprints};
  scan->tiles = (DqTile){.head = tables->heads,
                         .feeds = tables->feeds,
                         .fingerprints = tables->cell_fingerprints,
                         .packets = tables->cell_packets,
                         .samples = (const guint8 **)scan->on_device->data};
  DqFieldLaunch launch = {
      .jobs = tables->jobs,
      .columns = tables->values,
      .fingerprints = tables->fingerprints,
      .tiles = scan->tiles,
      .count = scan->count,
      .field_count = rules->fields.count,
      .from_link = rules->from_link,
      .margins = {.header = rules->payload_offset, .trailer = rules->trailer_size},
      .plan = *plan};
  memcpy(launch.fields, rules->fields.list, sizeof launch.fields);
  dq_stream_launch(extractor->stream, extractor->kernel, scan->tile_count, &launch);
  scan->done = dq_stream_record_event(extractor->stream);
}

static void prefetch(gconstpointer from, gsize size) {
  for (gsize at = 0; at < size; at += DQ_CACHE_LINE)
    __builtin_prefetch((const guint8 *)from + at, 0, 2);
}

/* The packets that are decoded mostly lie at either end of a tile. */
void dq_scan_prefetch(const DqScan *scan, guint number) {
  if (number >= scan->tile_count)
    return;
  const DqTileJob job = ((const Tables *)scan->block->data)->jobs[number];
  const DqTile tile = dq_tile_at(scan->tiles, number, job.row);
  if (job.count < DQ_LEAST_TILE || !tile.head->feeds)
    return;
  const guint ends = MIN(8 * tile.head->feeds, 32), cells = job.count + job.count / 8;
  prefetch(tile.feeds, tile.head->feeds * sizeof *tile.feeds);
  for (guint field = 0; field < scan->field_count; field++) {
    const guint64 *values = scan->columns.values + field * scan->columns.stride + job.row;
    prefetch(values, ends * sizeof *values);
    prefetch(values + job.count - 8, 8 * sizeof *values);
  }
  prefetch(scan->columns.fingerprints + job.row, ends * sizeof(guint32));
  prefetch(tile.fingerprints, cells * sizeof *tile.fingerprints);
}

void dq_scan_clear(DqScan *scan) {
  dq_fence_wait(scan->done, NULL);
  g_clear_pointer(&scan->done, dq_fence_unref);
  g_clear_pointer(&scan->block, dq_block_unref);
  g_clear_pointer(&scan->on_device, dq_block_unref);
  g_clear_pointer(&scan->bursts, g_ptr_array_unref);
  g_clear_pointer(&scan->inputs, g_ptr_array_unref);
  scan->count = scan->tile_count = 0;
}
