/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The registrations of one queue pair. Registering takes up to milliseconds, so a memory region
 * (MR) is kept, and keeps its region, until it has not been used for a while. */
#pragma once

#include "rdma/queue-pair.h"

typedef struct {
  DqQueuePair *qp;
  DqReport *report;
  GHashTable *mrs;
  gint64 next_sweep;
  gboolean lacks_gpu; /* Known once a device region has been refused. */
} DqMrCache;

void dq_mr_cache_init(DqMrCache *mr_cache, DqReport *report);
/* Once the queue pair is closed. Every MR is gone, whoever uses it. */
void dq_mr_cache_empty(DqMrCache *mr_cache);
void dq_mr_cache_clear(DqMrCache *mr_cache);

/* Gives the MR of @region, with one more user. DQ_AGAIN means that the device cannot reach this GPU
 * memory, which a notice has said. */
DqStatus dq_mr_cache_get(DqMrCache *mr_cache, DqRegion *region, DqAccess access, DqMr **mr,
                         GError **error);
/* The same for new memory, which the peer knows as @address if that is not NULL. */
DqStatus dq_mr_cache_make(DqMrCache *mr_cache, DqMemory memory, gsize size, DqAccess access,
                          const guint64 *address, DqMr **mr, GError **error);
void dq_mr_cache_sweep(DqMrCache *mr_cache, gint64 now);

static inline DqMr *dq_mr_use(DqMr *mr) {
  mr->users++;
  return mr;
}

static inline void dq_mr_unuse(DqMr *mr) {
  mr->users--;
  mr->is_fresh = TRUE;
}
