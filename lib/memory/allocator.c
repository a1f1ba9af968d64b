/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "memory/allocator.h"

#define FIRST_BLOCK (4 * DQ_MIB)
#define TIMEOUT (500 * DQ_MILLISECOND)

void dq_allocator_let_go(DqAllocator *self) {
  g_clear_pointer(&self->open, dq_block_unref);
}

static void set_blocks(DqAllocator *self, gsize size) {
  dq_allocator_let_go(self);
  g_clear_pointer(&self->pool, dq_pool_unref);
  self->block_size = dq_round_up(MAX(size, 1), DQ_ALLOCATOR_UNIT);
  self->limit = CLAMP(self->budget / self->block_size, 2, G_MAXINT);
  self->pool = dq_pool_new(self->memory, self->block_size, self->limit);
}

void dq_allocator_init(DqAllocator *self, DqMemory memory, guint64 budget, DqReport *report) {
  *self = (DqAllocator){memory, budget, .report = report};
  self->memory.within = NULL;
  set_blocks(self, MIN(FIRST_BLOCK, budget / 4));
}

void dq_allocator_clear(DqAllocator *self) {
  dq_allocator_let_go(self);
  g_clear_pointer(&self->pool, dq_pool_unref);
}

/* By a quarter at least, so that sizes that creep up make few pools. */
void dq_allocator_fit(DqAllocator *self, gsize size) {
  if (size > self->block_size)
    set_blocks(self, MAX(size, self->block_size + self->block_size / 4));
}

void dq_allocator_change(DqAllocator *self, DqMemoryKind kind) {
  self->memory.kind = kind;
  set_blocks(self, self->block_size);
}

DqStatus dq_allocator_take(DqAllocator *self, gboolean urgent, DqBlock **block, GError **error) {
  DqStatus status = dq_pool_acquire(self->pool, NULL, 0, block, error);
  if (status != DQ_AGAIN || !urgent || !self->report) {
    self->complains = 0;
  } else if (!self->complains) {
    self->complains = dq_now() + TIMEOUT;
  } else if (dq_now() >= self->complains) {
    dq_report_notice(g_steal_pointer(&self->report), DQ_NOTICE_WARNING,
                     "Downstream holds all %zu MiB of buffer memory, so nothing is taken until it "
                     "lets go. Release buffers sooner, limit queues and appsinks, or raise "
                     "pool-size.",
                     self->limit * self->block_size / DQ_MIB);
  }
  return status;
}

DqStatus dq_allocator_place(DqAllocator *self, gsize size, DqBlock **block, guint8 **data,
                            GError **error) {
  dq_allocator_fit(self, size);
  gsize offset =
      self->open && dq_block_is_shared(self->open) ? dq_allocator_offset(self->used, size) : 0;
  if (!self->open || offset + size > self->block_size) {
    dq_allocator_let_go(self);
    DqStatus status = dq_allocator_take(self, TRUE, &self->open, error);
    if (status != DQ_OK)
      return status;
    offset = 0;
  }
  self->used = offset + MAX(size, 1);
  *block = dq_block_ref(self->open);
  *data = self->open->data + offset;
  return DQ_OK;
}
