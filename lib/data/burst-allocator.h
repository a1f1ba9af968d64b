/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Packet memory for sources that copy: bursts are laid end to end in the blocks of a pool.
 *
 * Bursts share blocks, so the budget counts bytes, and a queue that hoards 200 small bursts takes
 * little of it. An arena belongs to one thread; its bursts outlive it. */
#pragma once

#include "base/report.h"
#include "data/burst.h"
#include "memory/pool.h"

#define DQ_ARENA_BLOCK (4 * DQ_MIB)
#define DQ_DEFAULT_POOL_SIZE (256 * DQ_MIB)

typedef struct DqArena DqArena;

gboolean dq_arena_check_size(guint64 size, GError **error);

/* @size is the `pool-size` property. After @patience without memory, @report gets one warning. */
DqArena *dq_arena_new(DqMemory memory, guint64 size, gint64 patience, DqReport *report,
                      DqWaker *waker, GError **error);
void dq_arena_free(DqArena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqArena, dq_arena_free)

/* Points @at to @size bytes for @burst, at most DQ_ARENA_BLOCK. An empty burst waits for them; one
 * that has packets gets DQ_FULL where its block ends. */
DqStatus dq_arena_reserve(DqArena *arena, DqBurst *burst, gsize size, guint8 **at, GError **error);
/* All bytes that are free from that pointer on. */
gsize dq_arena_room(const DqArena *arena);
/* Takes @size of them. */
void dq_arena_commit(DqArena *arena, gsize size);
/* Lets @burst point at bytes that were committed since the last reserve. */
void dq_arena_attach(DqArena *arena, DqBurst *burst);

/* Adds a copy of @packet, which is in host memory, with its headers if @burst keeps them. */
DqStatus dq_arena_copy(DqArena *arena, DqBurst *burst, DqPacket packet, GError **error);
