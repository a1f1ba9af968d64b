/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Packet memory for sources that copy: bursts are laid end to end in the blocks of a pool.
 *
 * Bursts share blocks, so the budget counts bytes, and a queue that hoards 200 small bursts takes
 * little of it. A burst allocator belongs to one thread; its bursts outlive it. */
#pragma once

#include "base/report.h"
#include "data/burst.h"
#include "memory/pool.h"

#define DQ_BURST_ALLOCATOR_BLOCK (4 * DQ_MIB)
#define DQ_DEFAULT_POOL_SIZE (256 * DQ_MIB)

typedef struct DqBurstAllocator DqBurstAllocator;

gboolean dq_burst_allocator_check_size(guint64 size, GError **error);

/* @size is the `pool-size` property. After @timeout without memory, @report gets one warning. */
DqBurstAllocator *dq_burst_allocator_new(DqMemory memory, guint64 size, gint64 timeout,
                                         DqReport *report, DqWaker *waker, GError **error);
void dq_burst_allocator_free(DqBurstAllocator *allocator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqBurstAllocator, dq_burst_allocator_free)

/* Points @at to @size bytes for @burst, at most DQ_BURST_ALLOCATOR_BLOCK. An empty burst waits for
 * them; one that has packets gets DQ_FULL where its block ends. */
DqStatus dq_burst_allocator_reserve(DqBurstAllocator *allocator, DqBurst *burst, gsize size,
                                    guint8 **at, GError **error);
/* All bytes that are free from that pointer on. */
gsize dq_burst_allocator_room(const DqBurstAllocator *allocator);
/* Takes @size of them. */
void dq_burst_allocator_commit(DqBurstAllocator *allocator, gsize size);
/* Lets @burst point at bytes that were committed since the last reserve. */
void dq_burst_allocator_attach(DqBurstAllocator *allocator, DqBurst *burst);

/* Adds a copy of @packet, which is in host memory, with its headers if @burst keeps them. */
DqStatus dq_burst_allocator_copy(DqBurstAllocator *allocator, DqBurst *burst, DqPacket packet,
                                 GError **error);
