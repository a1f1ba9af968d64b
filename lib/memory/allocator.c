/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "memory/allocator.h"

/* The size of every block is a multiple of this. */
#define UNIT ((gsize)256 * 1024)

void dq_allocator_close_block(DqAllocator *self) {
  g_clear_pointer(&self->open, dq_block_unref);
}

void dq_allocator_clear(DqAllocator *self) {
  dq_allocator_close_block(self);
  g_clear_pointer(&self->pool, dq_pool_unref);
}

static void replace_pool(DqAllocator *self, gsize block_size) {
  dq_allocator_clear(self);
  self->block_size = dq_round_up(MAX(block_size, 1), UNIT);
  self->limit = CLAMP(self->budget / self->block_size, 2, G_MAXINT);
  self->pool = dq_pool_new(self->memory, self->block_size, self->limit);
}

void dq_allocator_init(DqAllocator *self, DqMemory memory, guint64 budget, DqReport *report) {
  *self = (DqAllocator){
      .memory = memory, .budget = budget, .report = report, .timeout = 500 * DQ_MILLISECOND};
  self->memory.within = NULL;
  replace_pool(self, MIN(DQ_ALLOCATOR_BLOCK, budget / 4));
}

gboolean dq_allocator_init_waiting(DqAllocator *self, DqMemory memory, guint64 budget,
                                   gint64 timeout, DqReport *report, DqWaker *waker,
                                   GError **error) {
  *self = (DqAllocator){.memory = memory,
                        .budget = budget,
                        .report = report,
                        .waits = TRUE,
                        .waker = waker,
                        .timeout = timeout};

  replace_pool(self, DQ_ALLOCATOR_BLOCK);
  /* Huge pages are scarce, so a lack of them must show before the acquisition begins. */
  return dq_pool_grow(self->pool, memory.kind == DQ_MEMORY_HUGE ? self->limit : 4, error);
}

/* Blocks grow by a quarter at least, so that sizes that creep up make few pools. */
void dq_allocator_fit(DqAllocator *self, gsize size) {
  if (size > self->block_size)
    replace_pool(self, MAX(size, self->block_size + self->block_size / 4));
}

void dq_allocator_change(DqAllocator *self, DqMemoryKind kind) {
  self->memory.kind = kind;
  replace_pool(self, self->block_size);
}

DqStatus dq_allocator_take(DqAllocator *self, gboolean urgent, DqBlock **block, GError **error) {
  if (!self->warn_at)
    self->warn_at = self->timeout == DQ_NEVER ? DQ_NEVER : dq_now() + self->timeout;
  DqStatus status =
      dq_pool_acquire(self->pool, self->waker, self->waits ? self->warn_at : 0, block, error);
  if (status == DQ_AGAIN && urgent && self->report && (self->waits || dq_now() >= self->warn_at))
    dq_report_notice(g_steal_pointer(&self->report), DQ_NOTICE_WARNING,
                     "Downstream holds all %zu MiB of buffer memory, so nothing is taken until it "
                     "lets go. Release buffers sooner, limit queues and appsinks, or raise "
                     "pool-size.",
                     self->limit * self->block_size / DQ_MIB);
  if (status == DQ_AGAIN && self->waits)
    status = dq_pool_acquire(self->pool, self->waker, DQ_NEVER, block, error);
  if (status != DQ_AGAIN || !urgent)
    self->warn_at = 0;
  return status;
}

DqStatus dq_allocator_reserve(DqAllocator *self, gsize size, GError **error) {
  const gboolean is_in_use = self->open && dq_block_is_shared(self->open);
  if (is_in_use && size <= dq_allocator_room(self))
    return DQ_OK;
  self->used = 0;
  /* A block that nobody else holds is filled again from its start, which is still in the cache. */
  if (is_in_use)
    dq_allocator_close_block(self);
  return self->open ? DQ_OK : dq_allocator_take(self, TRUE, &self->open, error);
}

DqStatus dq_allocator_place(DqAllocator *self, gsize size, DqBlock **block, guint8 **data,
                            GError **error) {
  dq_allocator_fit(self, size);
  self->used = MIN(dq_allocator_offset(self->used, size), self->block_size);
  const DqStatus status = dq_allocator_reserve(self, MAX(size, 1), error);
  if (status != DQ_OK)
    return status;
  *block = dq_block_ref(self->open);
  *data = self->open->data + self->used;
  dq_allocator_commit(self, MAX(size, 1));
  return DQ_OK;
}
