/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Copies of pinned bursts in device memory. The copy engine fetches packets that lie side by side
 * faster than a kernel does, and their headers then cost the host nothing. One thread at a time. */
#pragma once

#include "data/burst.h"
#include "memory/pool.h"

typedef struct {
  DqStream *stream;
  DqPool *blocks;
  /* The bytes that are still to be copied, as one piece. */
  const guint8 *from;
  guint8 *to;
  gsize size;
  const DqRegion *region;
  gsize used; /* Of the block at work. */
} DqStaging;

/* The range that holds the burst's packets, if that is worth copying. Otherwise NULL. */
const guint8 *dq_staging_find_span(const DqBurst *burst, gsize *size);

/* Copies @burst into @block, which it acquires if that is NULL. Returns what to add to a packet's
 * address, which is 0 if the burst stays where it is. Start @staging as zeros. */
gint64 dq_staging_add(DqStaging *staging, DqGpu *gpu, const DqBurst *burst, DqBlock **block);
/* Ends the block at work, and has @stream wait for its copies. */
void dq_staging_finish(DqStaging *staging, DqStream *stream);
/* Waits for the copies that are queued. */
void dq_staging_clear(DqStaging *staging);
