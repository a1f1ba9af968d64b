/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/frame-cache.h"

#include "base/lock.h"

#define MOST_POOLS 4
/* A pool keeps this much, or two frames if that is more. Further frames are allocated singly. */
#define POOL_BUDGET (256 * DQ_MIB)

typedef struct {
  DqGpu *gpu;
  gsize block_size;
  DqPool *pool;
} Entry;

static GMutex lock;
static Entry entries[MOST_POOLS]; /* The one that was used last comes first. */

/* Sizes that differ by less than an eighth share a pool. */
static gsize find_block_size(gsize size) {
  return MAX(dq_round_up(size, (gsize)1 << (MAX(g_bit_storage(size), 4) - 4)), 1);
}

static DqStatus acquire(DqMemory memory, gsize block_size, DqBlock **block, GError **error) {

  DQ_LOCK(&lock);
  guint at = 0;
  while (at < MOST_POOLS - 1 &&
         (entries[at].gpu != memory.gpu || entries[at].block_size != block_size))
    at++;
  Entry entry = entries[at];
  if (entry.gpu != memory.gpu || entry.block_size != block_size) {
    g_clear_pointer(&entry.pool, dq_pool_unref);
    entry = (Entry){.gpu = memory.gpu,
                    .block_size = block_size,
                    .pool = dq_pool_new(memory, block_size, MAX(POOL_BUDGET / block_size, 2))};
  }
  memmove(entries + 1, entries, at * sizeof entry);
  entries[0] = entry;
  return dq_pool_acquire(entry.pool, NULL, 0, block, error);
}

gboolean gst_daqiri_frame_cache_allocate(DqFrame *frame, DqGpu *gpu, gsize size, GError **error) {
  const DqMemory memory = {.kind = gpu ? DQ_MEMORY_DEVICE : DQ_MEMORY_HOST, .node = -1, .gpu = gpu};
  DqBlock *block;
  const DqStatus status = acquire(memory, find_block_size(size), &block, error);
  if (status != DQ_OK)
    return status == DQ_AGAIN && dq_frame_allocate(frame, memory, size, error);
  dq_frame_set_block(frame, block, block->data);
  frame->size = size;
  return TRUE;
}

DqStream *gst_daqiri_frame_cache_get_stream(DqGpu *gpu, GError **error) {
  static GHashTable *streams;
  DQ_LOCK(&lock);
  streams = streams ? streams : g_hash_table_new(NULL, NULL);
  DqStream *stream = g_hash_table_lookup(streams, gpu);
  if (!stream && (stream = dq_stream_new(gpu, error)))
    g_hash_table_insert(streams, gpu, stream);
  return stream;
}
