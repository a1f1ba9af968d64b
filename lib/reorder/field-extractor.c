/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/field-extractor.h"

#include "memory/streaming.h"
#include "reorder-fatbin.h"
#include "reorder/kernels.h"

struct DqFieldExtractor {
  const DqRules *rules;
  DqStream *stream; /* Its own, so that a scan does not wait behind the moves. */
  gpointer kernel;
  DqPool *tables;
};

DqFieldExtractor *dq_field_extractor_new(DqGpu *gpu, const DqRules *rules, GError **error) {
  gpointer kernel;
  if (!dq_gpu_find_kernel(gpu, dq_reorder_fatbin, "dq_read_fields", &kernel, error))
    return NULL;
  DqStream *stream = dq_stream_new(gpu, error);
  if (!stream)
    return NULL;
  gsize row = sizeof(DqPacketView) + rules->fields.count * sizeof(guint64) + sizeof(guint32);
  DqPool *tables =
      dq_pool_new((DqMemory){DQ_MEMORY_PINNED, -1, gpu}, DQ_MAX_BURST * row, G_MAXUINT);
  return g_memdup2(&(DqFieldExtractor){rules, stream, kernel, tables}, sizeof(DqFieldExtractor));
}

void dq_field_extractor_free(DqFieldExtractor *extractor) {
  dq_stream_free(extractor->stream);
  dq_pool_unref(extractor->tables);
  g_free(extractor);
}

/* Each use gets its own loop. */
static inline __attribute__((always_inline)) void
write_views(DqPacketView *views, const DqBurst *burst, gboolean from_link) {
  /* Copies, which the compiler knows to stay as they are. */
  const DqRules rules = {.from_link = from_link};
  const DqBurst fixed = *burst;
  for (guint i = 0; i < fixed.count; i++) {
    const DqFieldView view = dq_placement_view(&rules, &fixed, &fixed.packets[i]);
    const guint64 payload = fixed.packets[i].data - view.base;
    __builtin_prefetch((const char *)&fixed.packets[i] + 96 * sizeof(DqPacket));
    dq_streaming_write(&views[i], (guintptr)view.base,
                       view.first | payload << 16 | (guint64)view.end << 32);
  }
}

gboolean dq_field_extractor_add(DqFieldExtractor *extractor, DqBurst *burst, gpointer input,
                                DqScan *scan, GError **error) {
  if (!scan->bursts) {
    if (dq_pool_acquire(extractor->tables, NULL, 0, &scan->block, error) != DQ_OK)
      return FALSE;
    scan->bursts = g_ptr_array_new_full(16, (GDestroyNotify)dq_burst_unref);
    scan->inputs = g_ptr_array_sized_new(16);
  }
  DqPacketView *views = (DqPacketView *)scan->block->data + scan->count;
  if (extractor->rules->from_link)
    write_views(views, burst, TRUE);
  else
    write_views(views, burst, FALSE);
  dq_streaming_finish();
  scan->count += burst->count;
  g_ptr_array_add(scan->bursts, dq_burst_ref(burst));
  g_ptr_array_add(scan->inputs, input);
  dq_stream_wait_event(extractor->stream, burst->ready);
  return TRUE;
}

void dq_field_extractor_start(DqFieldExtractor *extractor, DqScan *scan) {
  const DqRules *rules = extractor->rules;
  DqPacketView *views = (DqPacketView *)scan->block->data;
  guint64 *values = (guint64 *)(views + scan->count);
  scan->columns =
      (DqColumns){.values = values,
                  .stride = scan->count,
                  .fingerprints = (guint32 *)(values + (gsize)rules->fields.count * scan->count)};
  DqFieldLaunch launch = {.views = views,
                          .columns = values,
                          .fingerprints = scan->columns.fingerprints,
                          .count = scan->count,
                          .field_count = rules->fields.count,
                          .margins = {rules->payload_offset, rules->trailer_size}};
  memcpy(launch.fields, rules->fields.list, sizeof launch.fields);
  dq_stream_launch(extractor->stream, extractor->kernel,
                   (scan->count + DQ_BLOCK_THREADS - 1) / DQ_BLOCK_THREADS, &launch);
  scan->done = dq_stream_record_event(extractor->stream);
}

void dq_scan_clear(DqScan *scan) {
  dq_fence_wait(scan->done, NULL);
  g_clear_pointer(&scan->done, dq_fence_unref);
  g_clear_pointer(&scan->block, dq_block_unref);
  g_clear_pointer(&scan->bursts, g_ptr_array_unref);
  g_clear_pointer(&scan->inputs, g_ptr_array_unref);
  scan->count = 0;
}
