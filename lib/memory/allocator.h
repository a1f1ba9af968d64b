/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Memory for buffers of any size. They lie end to end in the blocks of a pool, which is replaced by
 * one of larger blocks when a buffer would not fit. A buffer that is kept pins only its block.
 *
 * One thread at a time uses an allocator; its blocks outlive it. No call waits. */
#pragma once

#include "base/report.h"
#include "memory/pool.h"

/* Every block is a multiple of this. */
#define DQ_ALLOCATOR_UNIT ((gsize)256 * 1024)
/* How soon to ask again after DQ_AGAIN. */
#define DQ_ALLOCATOR_RETRY DQ_MILLISECOND

typedef struct {
  DqMemory memory;
  guint64 budget;
  gsize block_size;
  guint limit; /* Of blocks: what the budget holds, and at least two. */

  /* The rest is its own. */
  DqPool *pool;
  DqBlock *open;
  gsize used;
  DqReport *report;
  gint64 complains;
} DqAllocator;

/* @report, if there is one, gets one warning when downstream has held all memory for a while. */
void dq_allocator_init(DqAllocator *allocator, DqMemory memory, guint64 budget, DqReport *report);
void dq_allocator_clear(DqAllocator *allocator);

/* Later blocks hold @size bytes, or are of another @kind. */
void dq_allocator_fit(DqAllocator *allocator, gsize size);
void dq_allocator_change(DqAllocator *allocator, DqMemoryKind kind);

/* A whole block. Unless it is @urgent, a lack of one is no reason for the warning. */
DqStatus dq_allocator_take(DqAllocator *allocator, gboolean urgent, DqBlock **block,
                           GError **error);
/* @size bytes at @data, and a reference to their block. */
DqStatus dq_allocator_place(DqAllocator *allocator, gsize size, DqBlock **block, guint8 **data,
                            GError **error);

/* Places no more in the block that it was filling, so that this can come back. */
void dq_allocator_let_go(DqAllocator *allocator);

/* Where a buffer goes in a block that has @used bytes. Whole pages let direct I/O take a large one
 * as it lies. The RoCE protocol places by this rule too, so it cannot change. */
static inline gsize dq_allocator_offset(gsize used, gsize size) {
  return dq_round_up(used, size >= 65536 ? 4096 : 64);
}
