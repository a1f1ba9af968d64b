/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "memory/pool.h"

#include "base/lock.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Small blocks are allocated together: a call to the GPU's allocator takes up to a millisecond. */
#define SLAB_SIZE (4 * DQ_MIB)

/* A pool is running short when no more than this part of it is left, or so few blocks. */
#define SPARE_SHARE 8
#define LEAST_SPARES 8

struct DqPool {
  DqMemory memory;
  gsize stride;
  guint limit; /* The thread that acquires changes it, with the lock. */
  guint allocated;
  GPtrArray *regions, *tables;

  GMutex lock;
  DqBlock *unused;
  guint taken; /* Blocks that are in use. */
  gboolean waiting;
  DqWaker returned; /* Raised by a block that comes back while @waiting. */
};

DqPool *dq_pool_new(DqMemory memory, gsize block_size, guint limit) {
  DqPool *pool = g_atomic_rc_box_new0(DqPool);
  gsize page = getpagesize();
  pool->memory = memory;
  if (memory.within)
    dq_region_ref(memory.within);
  /* Whole pages let direct I/O take a large block as it lies. */
  pool->stride = dq_round_up(block_size, block_size >= 16 * page ? page : 256);
  pool->limit = limit;
  pool->regions = g_ptr_array_new_with_free_func((GDestroyNotify)dq_region_unref);
  pool->tables = g_ptr_array_new_with_free_func(g_free);
  g_mutex_init(&pool->lock);
  dq_waker_init(&pool->returned);
  return pool;
}

static void clear_pool(gpointer data) {
  DqPool *pool = data;
  g_ptr_array_unref(pool->regions);
  g_ptr_array_unref(pool->tables);
  g_clear_pointer(&pool->memory.within, dq_region_unref);
  g_mutex_clear(&pool->lock);
  dq_waker_clear(&pool->returned);
}

void dq_pool_unref(DqPool *pool) {
  g_atomic_rc_box_release_full(pool, clear_pool);
}

static void put(DqPool *pool, DqBlock *block, gboolean was_taken) {
  DQ_LOCK(&pool->lock);
  pool->taken -= was_taken;
  block->next = pool->unused;
  pool->unused = block;
  if (pool->waiting)
    dq_waker_raise(&pool->returned, DQ_WAKE_UNLOCK);
}

static DqBlock *take(DqPool *pool) {
  DQ_LOCK(&pool->lock);
  DqBlock *block = pool->unused;
  if (block)
    pool->unused = block->next;
  if (pool->waiting)
    dq_waker_lower(&pool->returned, DQ_WAKE_UNLOCK);
  pool->waiting = !block;
  pool->taken += block != NULL;
  return block;
}

void dq_pool_raise_limit(DqPool *pool, guint limit) {
  DQ_LOCK(&pool->lock);
  pool->limit = MAX(pool->limit, limit);
}

gboolean dq_pool_grow(DqPool *pool, guint count, GError **error) {
  count = MIN(count, pool->limit - pool->allocated);
  if (count == 0)
    return TRUE;
  DqRegion *region = dq_region_new(pool->memory, count * pool->stride, error);
  if (!region)
    return FALSE;

  DqBlock *table = g_new0(DqBlock, count);
  g_ptr_array_add(pool->regions, region);
  g_ptr_array_add(pool->tables, table);
  pool->allocated += count;
  for (guint i = count; i-- > 0;) {
    table[i] = (DqBlock){.data = region->data + i * pool->stride, .region = region, .pool = pool};
    put(pool, &table[i], FALSE);
  }
  return TRUE;
}

DqStatus dq_pool_acquire(DqPool *pool, DqWaker *waker, gint64 deadline, DqBlock **block,
                         GError **error) {
  while (!(*block = take(pool))) {
    DqStatus status;
    if (pool->allocated < pool->limit)
      status = dq_pool_grow(pool, MAX(SLAB_SIZE / pool->stride, 1), error) ? DQ_OK : DQ_FAILED;
    else
      status = deadline ? dq_waker_wait(waker, pool->returned.fd, POLLIN, deadline) : DQ_AGAIN;
    if (status != DQ_OK)
      return status;
  }
  g_atomic_rc_box_acquire(pool);
  g_atomic_int_set(&(*block)->references, 1);
  return DQ_OK;
}

gboolean dq_pool_has_spares(DqPool *pool) {
  DQ_LOCK(&pool->lock);
  return pool->limit - pool->taken > MAX(pool->limit / SPARE_SHARE, LEAST_SPARES);
}

DqBlock *dq_block_ref(DqBlock *block) {
  g_atomic_int_inc(&block->references);
  return block;
}

void dq_block_unref(DqBlock *block) {
  if (g_atomic_int_dec_and_test(&block->references)) {
    DqPool *pool = block->pool;
    put(pool, block, TRUE);
    dq_pool_unref(pool);
  }
}
