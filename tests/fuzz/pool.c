/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* In place of memory/pool.c, whose blocks share a mapping: here ASan sees the ends of each.
 * As there, a block that has been released stays as it is until the next is taken. */
#include "fuzz.h"

struct DqPool {
  gsize size;
  guint limit, left;
  GSList *released;
};

static void free_released(gpointer pool) {
  g_slist_free_full(g_steal_pointer(&((DqPool *)pool)->released), g_free);
}

DqPool *dq_pool_new(DqMemory memory, gsize block_size, guint limit) {
  DqPool pool = {.size = block_size, .limit = limit, .left = limit};
  return g_rc_box_dup(sizeof pool, &pool);
}

void dq_pool_unref(DqPool *pool) {
  g_rc_box_release_full(pool, free_released);
}

void dq_pool_raise_limit(DqPool *pool, guint limit) {
  pool->left += MAX(limit, pool->limit) - pool->limit;
  pool->limit = MAX(limit, pool->limit);
}

DqStatus dq_pool_acquire(DqPool *pool, DqWaker *waker, gint64 deadline, DqBlock **block,
                         GError **error) {
  static DqRegion host = {.memory.kind = DQ_MEMORY_HOST};
  *block = NULL;
  /* No other thread could end a wait. */
  g_assert(pool->left || !deadline);
  if (!pool->left)
    return DQ_AGAIN;
  free_released(pool);
  pool->left--;
  *block = g_new(DqBlock, 1);
  **block = (DqBlock){.data = memset(g_malloc(pool->size), UNWRITTEN, pool->size),
                      .region = &host,
                      .pool = g_rc_box_acquire(pool),
                      .references = 1};
  return DQ_OK;
}

DqBlock *dq_block_ref(DqBlock *block) {
  block->references++;
  return block;
}

void dq_block_unref(DqBlock *block) {
  if (--block->references)
    return;
  block->pool->left++;
  block->pool->released = g_slist_prepend(block->pool->released, block->data);
  dq_pool_unref(block->pool);
  g_free(block);
}
