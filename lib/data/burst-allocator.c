/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/burst-allocator.h"

#include "base/text.h"

#define LINE 64
/* A burst takes this much at least, which bounds the memory spent on describing bursts. */
#define LEAST_BURST 1024

struct DqArena {
  DqMemory memory;
  guint64 size;
  DqPool *pool;
  DqBlock *block;
  gsize used, burst_start;

  gint64 patience;
  DqReport *report;
  DqWaker *waker;
};

gboolean dq_arena_check_size(guint64 size, GError **error) {
  return dq_check_range("pool-size", size, 4 * DQ_ARENA_BLOCK, 1024 * DQ_GIB, error);
}

DqArena *dq_arena_new(DqMemory memory, guint64 size, gint64 patience, DqReport *report,
                      DqWaker *waker, GError **error) {
  if (!dq_arena_check_size(size, error))
    return NULL;
  guint limit = size / DQ_ARENA_BLOCK;
  g_autoptr(DqPool) pool = dq_pool_new(memory, DQ_ARENA_BLOCK, limit);
  /* Huge pages are scarce, so a lack of them must show before the acquisition. */
  if (!dq_pool_grow(pool, memory.kind == DQ_MEMORY_HUGE ? limit : 4, error))
    return NULL;

  DqArena *arena = g_new(DqArena, 1);
  *arena = (DqArena){.memory = memory,
                     .size = size,
                     .pool = g_steal_pointer(&pool),
                     .patience = patience,
                     .report = report,
                     .waker = waker};
  return arena;
}

void dq_arena_free(DqArena *arena) {
  g_clear_pointer(&arena->block, dq_block_unref);
  dq_pool_unref(arena->pool);
  g_free(arena);
}

static DqStatus next_block(DqArena *arena, GError **error) {
  gint64 deadline = arena->patience == DQ_NEVER ? DQ_NEVER : dq_now() + arena->patience;
  g_clear_pointer(&arena->block, dq_block_unref);
  arena->used = 0;
  DqStatus status = dq_pool_acquire(arena->pool, arena->waker, deadline, &arena->block, error);
  if (status != DQ_AGAIN)
    return status;

  arena->patience = DQ_NEVER;
  dq_report_notice(arena->report, DQ_NOTICE_WARNING,
                   "Downstream holds all %lu MiB of packet memory, so no packet is taken until it "
                   "lets go. Release buffers sooner, limit queues and appsinks, or raise "
                   "pool-size.",
                   arena->size / DQ_MIB);
  return dq_pool_acquire(arena->pool, arena->waker, DQ_NEVER, &arena->block, error);
}

static DqStatus begin_burst(DqArena *arena, DqBurst *burst, gsize size, GError **error) {
  gsize last_burst = arena->used - arena->burst_start;
  dq_burst_set_owner(burst, NULL, NULL);
  if (last_burst > 0 && last_burst < LEAST_BURST)
    dq_arena_commit(arena, LEAST_BURST - last_burst);

  DqStatus status = DQ_OK;
  if (arena->block && !dq_block_is_shared(arena->block))
    arena->used = 0; /* Still in the cache. */
  else if (!arena->block || dq_arena_room(arena) < MAX(size, last_burst))
    status = next_block(arena, error);
  arena->burst_start = arena->used;
  if (status == DQ_OK)
    dq_arena_attach(arena, burst);
  return status;
}

DqStatus dq_arena_reserve(DqArena *arena, DqBurst *burst, gsize size, guint8 **at, GError **error) {
  DqStatus status = DQ_OK;
  if (burst->count == 0)
    status = begin_burst(arena, burst, size, error);
  else if (dq_arena_room(arena) < size)
    status = DQ_FULL;
  if (status == DQ_OK)
    *at = arena->block->data + arena->used;
  return status;
}

gsize dq_arena_room(const DqArena *arena) {
  return DQ_ARENA_BLOCK - arena->used;
}

void dq_arena_commit(DqArena *arena, gsize size) {
  arena->used = MIN(arena->used + dq_round_up(size, LINE), DQ_ARENA_BLOCK);
}

void dq_arena_attach(DqArena *arena, DqBurst *burst) {
  if (burst->owner != arena->block)
    dq_burst_set_owner(burst, (GDestroyNotify)dq_block_unref, dq_block_ref(arena->block));
  burst->memory = arena->memory;
  burst->region = arena->block->region;
}

DqStatus dq_arena_copy(DqArena *arena, DqBurst *burst, DqPacket packet, GError **error) {
  gsize kept = dq_burst_kept(burst, &packet);
  guint8 *at;
  DqStatus status = dq_arena_reserve(arena, burst, kept + packet.length, &at, error);
  if (status == DQ_OK) {
    memcpy(at, packet.data - kept, kept + packet.length);
    dq_arena_commit(arena, kept + packet.length);
    packet.data = at + kept;
    dq_burst_add(burst, packet);
  }
  return status;
}
