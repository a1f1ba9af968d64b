/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/scanner.h"

#include "cuda/kernels.h"

struct DqScanner {
  const DqRules *rules;
  DqStream *stream; /* Its own, so that a scan does not wait behind the moves. */
  gpointer kernel;
  DqPool *tables;
};

DqScanner *dq_scanner_new(DqGpu *gpu, const DqRules *rules, GError **error) {
  gpointer kernel;
  if (!dq_gpu_check(gpu, gpu->ops->find_kernel(gpu, "dq_read_fields", &kernel), "load a kernel",
                    error))
    return NULL;
  DqStream *stream = dq_stream_new(gpu, error);
  if (!stream)
    return NULL;
  gsize row = sizeof(DqFieldView) + rules->field_count * sizeof(guint64);
  DqPool *tables =
      dq_pool_new((DqMemory){DQ_MEMORY_PINNED, -1, gpu}, DQ_MAX_BURST * row, G_MAXUINT);
  return g_memdup2(&(DqScanner){rules, stream, kernel, tables}, sizeof(DqScanner));
}

void dq_scanner_free(DqScanner *scanner) {
  dq_stream_free(scanner->stream);
  dq_pool_unref(scanner->tables);
  g_free(scanner);
}

gboolean dq_scanner_start(DqScanner *scanner, DqBurst *burst, DqScan *scan, GError **error) {
  const DqRules *rules = scanner->rules;
  if (dq_pool_acquire(scanner->tables, NULL, 0, &scan->block, error) != DQ_OK)
    return FALSE;
  DqFieldView *views = (DqFieldView *)scan->block->data;
  for (guint i = 0; i < burst->count; i++)
    views[i] = dq_headers_view(rules, burst, &burst->packets[i]);
  scan->burst = dq_burst_ref(burst);
  scan->columns = (DqColumns){(guint64 *)(views + burst->count), burst->count};

  DqFieldLaunch launch = {views, scan->columns.values, burst->count, rules->field_count};
  memcpy(launch.fields, rules->fields, sizeof launch.fields);
  dq_stream_follow(scanner->stream, burst->ready);
  dq_stream_launch(scanner->stream, scanner->kernel,
                   (burst->count + DQ_BLOCK_THREADS - 1) / DQ_BLOCK_THREADS, &launch);
  scan->done = dq_stream_mark(scanner->stream);
  return TRUE;
}

void dq_scan_clear(DqScan *scan) {
  dq_fence_wait(scan->done, NULL);
  g_clear_pointer(&scan->done, dq_fence_unref);
  g_clear_pointer(&scan->block, dq_block_unref);
  g_clear_pointer(&scan->burst, dq_burst_unref);
}
