/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/receive-blocks.h"

#define SMALL 4096

void dq_blocks_retire_first(DqBlocks *self) {
  DqOpenBlock *open = dq_blocks_first(self);
  g_clear_pointer(&open->key, dq_mr_unuse);
  dq_block_unref(open->block);
  self->first = (self->first + 1) % DQ_MOST_BLOCKS;
  self->count--;
}

void dq_blocks_forget(DqBlocks *self) {
  while (self->count) {
    dq_blocks_first(self)->key = NULL;
    dq_blocks_retire_first(self);
  }
}

DqStatus dq_blocks_add(DqBlocks *self, DqConnection *connection, DqAccess access, guint most,
                       DqOpenBlock **added, GError **error) {
  DqOpenBlock open = {0};
  if (self->count >= MIN(MIN(most, DQ_MOST_BLOCKS), self->allocator.limit / 2))
    return DQ_FULL;
  while (!open.key) {
    DqStatus status = dq_allocator_take(&self->allocator, self->count == 0, &open.block, error);
    if (status == DQ_AGAIN && self->count == 0)
      dq_allocator_let_go(&self->allocator);
    if (status != DQ_OK)
      return status;
    status = dq_mr_cache_get(&connection->mr_cache, open.block->region, access | DQ_ACCESS_RELAXED,
                             &open.key, error);
    if (status != DQ_OK)
      dq_block_unref(open.block);
    if (status == DQ_FAILED)
      return status;
    if (status == DQ_AGAIN)
      dq_allocator_change(&self->allocator, DQ_MEMORY_PINNED);
  }
  open.size = self->allocator.block_size;
  *added = &self->open[(self->first + self->count++) % DQ_MOST_BLOCKS];
  **added = open;
  return DQ_OK;
}

void dq_blocks_compact(DqBlocks *self, DqRdmaBuffer *buffer, gsize slot, DqReport *report) {
  DqBlock *block;
  guint8 *to;
  if (buffer->size > MIN(SMALL, slot / 4) || dq_rdma_buffer_is_on_gpu(buffer) ||
      dq_allocator_place(&self->allocator, buffer->size, &block, &to, NULL) != DQ_OK)
    return;
  dq_rdma_buffer_move(buffer, block, memcpy(to, buffer->data, buffer->size));
  dq_report_add(report, DQ_RDMA_COPIED, 1);
}
