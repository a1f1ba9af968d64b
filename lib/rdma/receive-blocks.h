/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The blocks that a connection is about to fill, registered and in order. */
#pragma once

#include "memory/allocator.h"
#include "rdma/buffer.h"
#include "rdma/connection.h"

#define DQ_MOST_BLOCKS 16

typedef struct {
  DqBlock *block;
  DqMr *mr;
  gsize size, used;
} DqOpenBlock;

typedef struct {
  DqAllocator allocator;
  DqOpenBlock open[DQ_MOST_BLOCKS];
  guint first, count;
} DqBlocks;

/* Releases all blocks. Call it once the connection's queue pair is closed. */
void dq_blocks_forget(DqBlocks *blocks);

/* Opens one more block. DQ_FULL: there are @most, or half of the pool. DQ_AGAIN: downstream holds
 * the rest. Where the device cannot reach the GPU, the allocator changes to pinned memory. */
DqStatus dq_blocks_add(DqBlocks *blocks, DqConnection *connection, DqAccess access, guint most,
                       DqOpenBlock **added, GError **error);
void dq_blocks_retire_first(DqBlocks *blocks);

static inline DqOpenBlock *dq_blocks_first(DqBlocks *blocks) {
  return blocks->count ? &blocks->open[blocks->first] : NULL;
}

/* Copies a small buffer out of a large @slot. Stock sinks gather 64 KiB of buffers before they let
 * go of any, and would otherwise hold every block. */
void dq_blocks_compact(DqBlocks *blocks, DqRdmaBuffer *buffer, gsize slot, DqReport *report);
