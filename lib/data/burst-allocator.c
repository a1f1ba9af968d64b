/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/burst-allocator.h"

#include "base/text.h"

#define LINE 64
/* A burst takes this much at least, which bounds the memory spent on describing bursts. */
#define LEAST_BURST 1024

struct DqBurstAllocator {
  DqMemory memory;
  guint64 size;
  DqPool *pool;
  DqBlock *block;
  gsize used, burst_start;

  gint64 timeout;
  DqReport *report;
  DqWaker *waker;
};

gboolean dq_burst_allocator_check_size(guint64 size, GError **error) {
  return dq_check_range("pool-size", size, 4 * DQ_BURST_ALLOCATOR_BLOCK, 1024 * DQ_GIB, error);
}

DqBurstAllocator *dq_burst_allocator_new(DqMemory memory, guint64 size, gint64 timeout,
                                         DqReport *report, DqWaker *waker, GError **error) {
  if (!dq_burst_allocator_check_size(size, error))
    return NULL;
  guint limit = size / DQ_BURST_ALLOCATOR_BLOCK;
  g_autoptr(DqPool) pool = dq_pool_new(memory, DQ_BURST_ALLOCATOR_BLOCK, limit);
  /* Huge pages are scarce, so a lack of them must show before the acquisition. */
  if (!dq_pool_grow(pool, memory.kind == DQ_MEMORY_HUGE ? limit : 4, error))
    return NULL;

  DqBurstAllocator *allocator = g_new(DqBurstAllocator, 1);
  *allocator = (DqBurstAllocator){.memory = memory,
                                  .size = size,
                                  .pool = g_steal_pointer(&pool),
                                  .timeout = timeout,
                                  .report = report,
                                  .waker = waker};
  return allocator;
}

void dq_burst_allocator_free(DqBurstAllocator *allocator) {
  g_clear_pointer(&allocator->block, dq_block_unref);
  dq_pool_unref(allocator->pool);
  g_free(allocator);
}

static DqStatus next_block(DqBurstAllocator *allocator, GError **error) {
  gint64 deadline = allocator->timeout == DQ_NEVER ? DQ_NEVER : dq_now() + allocator->timeout;
  g_clear_pointer(&allocator->block, dq_block_unref);
  allocator->used = 0;
  DqStatus status =
      dq_pool_acquire(allocator->pool, allocator->waker, deadline, &allocator->block, error);
  if (status != DQ_AGAIN)
    return status;

  allocator->timeout = DQ_NEVER;
  dq_report_notice(allocator->report, DQ_NOTICE_WARNING,
                   "Downstream holds all %lu MiB of packet memory, so no packet is taken until it "
                   "lets go. Release buffers sooner, limit queues and appsinks, or raise "
                   "pool-size.",
                   allocator->size / DQ_MIB);
  return dq_pool_acquire(allocator->pool, allocator->waker, DQ_NEVER, &allocator->block, error);
}

static DqStatus begin_burst(DqBurstAllocator *allocator, DqBurst *burst, gsize size,
                            GError **error) {
  gsize last_burst = allocator->used - allocator->burst_start;
  dq_burst_set_owner(burst, NULL, NULL);
  if (last_burst > 0 && last_burst < LEAST_BURST)
    dq_burst_allocator_commit(allocator, LEAST_BURST - last_burst);

  DqStatus status = DQ_OK;
  if (allocator->block && !dq_block_is_shared(allocator->block))
    allocator->used = 0; /* Still in the cache. */
  else if (!allocator->block || dq_burst_allocator_room(allocator) < MAX(size, last_burst))
    status = next_block(allocator, error);
  allocator->burst_start = allocator->used;
  if (status == DQ_OK)
    dq_burst_allocator_attach(allocator, burst);
  return status;
}

DqStatus dq_burst_allocator_reserve(DqBurstAllocator *allocator, DqBurst *burst, gsize size,
                                    guint8 **at, GError **error) {
  DqStatus status = DQ_OK;
  if (burst->count == 0)
    status = begin_burst(allocator, burst, size, error);
  else if (dq_burst_allocator_room(allocator) < size)
    status = DQ_FULL;
  if (status == DQ_OK)
    *at = allocator->block->data + allocator->used;
  return status;
}

gsize dq_burst_allocator_room(const DqBurstAllocator *allocator) {
  return DQ_BURST_ALLOCATOR_BLOCK - allocator->used;
}

void dq_burst_allocator_commit(DqBurstAllocator *allocator, gsize size) {
  allocator->used = MIN(allocator->used + dq_round_up(size, LINE), DQ_BURST_ALLOCATOR_BLOCK);
}

void dq_burst_allocator_attach(DqBurstAllocator *allocator, DqBurst *burst) {
  if (burst->owner != allocator->block)
    dq_burst_set_owner(burst, (GDestroyNotify)dq_block_unref, dq_block_ref(allocator->block));
  burst->memory = allocator->memory;
  burst->region = allocator->block->region;
}

DqStatus dq_burst_allocator_copy(DqBurstAllocator *allocator, DqBurst *burst, DqPacket packet,
                                 GError **error) {
  gsize kept = dq_burst_kept(burst, &packet);
  guint8 *at;
  DqStatus status = dq_burst_allocator_reserve(allocator, burst, kept + packet.length, &at, error);
  if (status == DQ_OK) {
    memcpy(at, packet.data - kept, kept + packet.length);
    dq_burst_allocator_commit(allocator, kept + packet.length);
    packet.data = at + kept;
    dq_burst_add(burst, packet);
  }
  return status;
}
