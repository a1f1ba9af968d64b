/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Memory for bursts and buffers of any size, within a budget of bytes. They lie end to end in the
 * blocks of a pool, so one that is kept pins only its block. When a buffer would not fit into a
 * block, the pool is replaced by one of larger blocks.
 *
 * One thread at a time uses an allocator, and its blocks outlive it. When downstream has held all
 * of the memory for a while, the report gets one warning. */
#pragma once

#include "base/report.h"
#include "memory/pool.h"

#define DQ_DEFAULT_POOL_SIZE (256 * DQ_MIB)
/* The size of the first blocks, unless the budget has no room for four. No packet is larger. */
#define DQ_ALLOCATOR_BLOCK (4 * DQ_MIB)
/* How soon to ask again after DQ_AGAIN. */
#define DQ_ALLOCATOR_RETRY DQ_MILLISECOND

typedef struct {
  DqMemory memory;
  guint64 budget;
  gsize block_size;
  guint limit;       /* The blocks that the budget holds, and at least two. */
  DqPool *pool;      /* NULL before it is initialised. */
  DqBlock *open;     /* The block that is being filled. */
  gsize used;        /* Of @open. */
  gsize burst_start; /* Where in @open the last burst began. */

  /* The rest is private. */
  DqReport *report;
  gboolean waits;
  DqWaker *waker;
  gint64 timeout, warn_at;
} DqAllocator;

/* Its calls return DQ_AGAIN while there is no memory. @report may be NULL. */
void dq_allocator_init(DqAllocator *allocator, DqMemory memory, guint64 budget, DqReport *report);
/* Its calls wait for memory until @waker is raised, and warn after @timeout. @budget holds at
 * least four blocks. Clear @allocator whether or not this succeeds. */
gboolean dq_allocator_init_waiting(DqAllocator *allocator, DqMemory memory, guint64 budget,
                                   gint64 timeout, DqReport *report, DqWaker *waker,
                                   GError **error);
void dq_allocator_clear(DqAllocator *allocator);

/* Makes later blocks hold at least @size bytes. */
void dq_allocator_fit(DqAllocator *allocator, gsize size);
/* Makes later blocks of another @kind of memory. */
void dq_allocator_change(DqAllocator *allocator, DqMemoryKind kind);

/* Gives a whole block. Unless it is @urgent, the lack of one is no reason for the warning. */
DqStatus dq_allocator_take(DqAllocator *allocator, gboolean urgent, DqBlock **block,
                           GError **error);
/* Gives @size bytes at @data, and a reference to their block. */
DqStatus dq_allocator_place(DqAllocator *allocator, gsize size, DqBlock **block, guint8 **data,
                            GError **error);
/* Stops filling the open block, so that it can return to the pool. */
void dq_allocator_close_block(DqAllocator *allocator);

/* For a caller that learns the size by writing: makes the open block have room for @size bytes.
 * What was committed before must have a reference to its block by now. */
DqStatus dq_allocator_reserve(DqAllocator *allocator, gsize size, GError **error);
static inline gsize dq_allocator_room(const DqAllocator *allocator) {
  return allocator->block_size - allocator->used;
}
/* Takes the first @size bytes of that room, rounded up to a cache line. */
static inline void dq_allocator_commit(DqAllocator *allocator, gsize size) {
  allocator->used = MIN(allocator->used + dq_round_up(size, 64), allocator->block_size);
}

/* Where a buffer goes in a block that has @used bytes. Whole pages let direct I/O take a large one
 * as it lies. The RoCE protocol places by this rule too, so it cannot change. */
static inline gsize dq_allocator_offset(gsize used, gsize size) {
  return dq_round_up(used, size >= 65536 ? 4096 : 64);
}
