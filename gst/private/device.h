/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Choosing the memory that an element puts packets in. */
#pragma once

#include "memory/region.h"

#include <gst/gst.h>

typedef struct {
  DqMemoryKind kind;
  guint gpu;
  DqRegion *offered; /* Memory that downstream has offered, kept until the choice is cleared. */
} GstDaqiriMemoryChoice;

/* `memory` and `gpu`, for the GstDaqiriMemoryChoice at @offset. */
void gst_daqiri_add_memory_choice(gpointer klass, guint offset);

/* `auto` is pinned memory if an element downstream of @srcpad works on a GPU, and otherwise host
 * memory. @node is the NUMA node to prefer, or -1. */
gboolean gst_daqiri_choose_memory(GstDaqiriMemoryChoice *choice, GstPad *srcpad, int node,
                                  DqMemory *memory, GError **error);

/* Call it once the pools are made. */
void gst_daqiri_memory_choice_clear(GstDaqiriMemoryChoice *choice);

/* Returns whether @query is the context query that gst_daqiri_choose_memory() sends. If so, it adds
 * the @gpu that will read the packets, and an @offer of memory to put them in. Both may be NULL. */
gboolean gst_daqiri_answer_memory_query(GstQuery *query, DqGpu *gpu, DqRegion *offer);
