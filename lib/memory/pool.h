/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Equal blocks of one kind of memory, recycled, up to a limit.
 *
 * One thread at a time acquires; any thread may drop a block. A block keeps its pool alive. */
#pragma once

#include "base/waker.h"
#include "memory/region.h"

typedef struct DqPool DqPool;

typedef struct DqBlock {
  guint8 *data;
  DqRegion *region; /* That it lies in. */
  /* The rest is the pool's. */
  DqPool *pool;
  struct DqBlock *next;
  int references;
} DqBlock;

/* The pool grows on demand, to @limit blocks. */
DqPool *dq_pool_new(DqMemory memory, gsize block_size, guint limit);
void dq_pool_unref(DqPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqPool, dq_pool_unref)

/* On the thread that acquires. */
void dq_pool_raise_limit(DqPool *pool, guint limit);

/* Allocates @count more blocks now, as far as the limit allows. */
gboolean dq_pool_grow(DqPool *pool, guint count, GError **error);

/* Gives the block freed last, which is likeliest to be in a cache. At the limit it waits until
 * @deadline (0: not at all), and then returns DQ_AGAIN. */
DqStatus dq_pool_acquire(DqPool *pool, DqWaker *waker, gint64 deadline, DqBlock **block,
                         GError **error);

/* On any thread: whether a block can be kept for long without holding up whoever acquires. */
gboolean dq_pool_has_spares(DqPool *pool);

DqBlock *dq_block_ref(DqBlock *block);
void dq_block_unref(DqBlock *block);

static inline gboolean dq_block_is_shared(DqBlock *block) {
  return g_atomic_int_get(&block->references) > 1;
}
