/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where a source that copies puts packets, in any kind of memory. The CPU cannot write to a GPU's,
 * so there a burst is filled in pinned memory and uploaded when it is sealed. */
#pragma once

#include "data/burst-allocator.h"

typedef struct {
  DqArena *arena; /* To fill bursts in. */
  DqArena *device_arena;
  DqStream *upload;
  gboolean keeps_heads; /* Of the bursts that it uploads. */
} DqStore;

/* The arguments are an arena's. @report also gets the labels that name the path. */
gboolean dq_store_init(DqStore *store, DqMemory memory, guint64 size, gint64 patience,
                       DqReport *report, DqWaker *waker, GError **error);
void dq_store_clear(DqStore *store);

/* Seals @burst, or replaces it by its sealed copy. After DQ_INTERRUPTED, call it again. */
DqStatus dq_store_seal(DqStore *store, DqBurst **burst, GError **error);
