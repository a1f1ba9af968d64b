/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Choosing the memory that an element puts packets in. */
#pragma once

#include "memory/region.h"

#include <gst/gst.h>

typedef struct {
  DqMemoryKind kind;
  guint gpu;
} GstDaqiriMemoryChoice;

/* `memory` and `gpu`, for the GstDaqiriMemoryChoice at @offset. */
void gst_daqiri_add_memory_choice(gpointer klass, guint offset);

/* `auto` is pinned memory if an element downstream of @srcpad works on a GPU, and otherwise host
 * memory. @node is the NUMA node to prefer, or -1. */
gboolean gst_daqiri_choose_memory(const GstDaqiriMemoryChoice *choice, GstPad *srcpad, int node,
                                  DqMemory *memory, GError **error);

/* Whether @query is that question. If so, it is answered with @gpu, which may be NULL. */
gboolean gst_daqiri_answer_gpu_query(GstQuery *query, DqGpu *gpu);
