/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/receive-blocks.h"

#define SMALL 4096

void dq_blocks_retire_first(DqBlocks *self) {
  DqOpenBlock *open = dq_blocks_first(self);
  g_clear_pointer(&open->mr, dq_mr_unuse);
  dq_block_unref(open->block);
  self->first = (self->first + 1) % DQ_MOST_BLOCKS;
  self->count--;
}

void dq_blocks_forget(DqBlocks *self) {
  while (self->count) {
    dq_blocks_first(self)->mr = NULL;
    dq_blocks_retire_first(self);
  }
}

DqStatus dq_blocks_add(DqBlocks *self, DqConnection *connection, DqAccess access, guint most,
                       DqOpenBlock **added, GError **error) {
  DqOpenBlock open = {0};
  if (self->count >= MIN(MIN(most, DQ_MOST_BLOCKS), self->allocator.limit / 2))
    return DQ_FULL;
  while (!open.mr) {
    DqStatus status = dq_allocator_take(&self->allocator, self->count == 0, &open.block, error);
    if (status == DQ_AGAIN && self->count == 0)
      dq_allocator_close_block(&self->allocator);
    if (status != DQ_OK)
      return status;
    status = dq_mr_cache_get(&connection->mr_cache, open.block->region, access | DQ_ACCESS_RELAXED,
                             &open.mr, error);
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
  if (buffer->frame.size > MIN(SMALL, slot / 4) || buffer->frame.gpu ||
      dq_allocator_place(&self->allocator, buffer->frame.size, &block, &to, NULL) != DQ_OK)
    return;
  dq_frame_set_block(&buffer->frame, block, memcpy(to, buffer->frame.data, buffer->frame.size));
  dq_report_add(report, DQ_RDMA_COPIED, 1);
}
