/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/packet-table.h"

#include "base/lock.h"

/* Copying fewer descriptions to where a GPU reads them costs next to nothing. */
#define LEAST_PINNED 128
/* There is a pool for each power of two, which grows up to this size and stays. */
#define POOL_SIZE (64 * DQ_MIB)

/* Every GPU reaches all pinned memory, so they share the pools. */
static DqBlock *take_pinned(guint capacity, DqGpu *gpu) {
  static GMutex lock;
  static DqPool *pools[32];
  const guint power = g_bit_storage(capacity - 1);
  const gsize size = sizeof(DqPacket) << power;
  DqBlock *block;
  DQ_LOCK(&lock);
  if (!pools[power])
    pools[power] = dq_pool_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu}, size,
                               POOL_SIZE / size);
  return dq_pool_acquire(pools[power], NULL, 0, &block, NULL) == DQ_OK ? block : NULL;
}

DqPacketTable *dq_packet_table_new(guint capacity, DqGpu *gpu) {
  DqBlock *block = gpu && capacity >= LEAST_PINNED ? take_pinned(capacity, gpu) : NULL;
  DqPacketTable *table =
      g_atomic_rc_box_alloc(sizeof *table + (block ? 0 : MAX(capacity, 1) * sizeof(DqPacket)));
  *table = (DqPacketTable){.packets = block ? (DqPacket *)block->data : (DqPacket *)(table + 1),
                           .block = block};
  return table;
}

static void clear_table(gpointer table) {
  g_clear_pointer(&((DqPacketTable *)table)->block, dq_block_unref);
}

void dq_packet_table_unref(DqPacketTable *table) {
  g_atomic_rc_box_release_full(table, clear_table);
}
