/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading the header fields and fingerprints of bursts on the GPU, and summarising their
 * tiles. One thread at a time. */
#pragma once

#include "memory/pool.h"
#include "reorder/placement.h"
#include "reorder/tile.h"

typedef struct DqFieldExtractor DqFieldExtractor;

typedef struct {
  GPtrArray *bursts; /* NULL while there is none. */
  GPtrArray *inputs; /* For each burst, what its caller gave with it. */
  guint count;       /* Of their packets: at most DQ_MAX_BURST. */
  guint tile_count;
  /* These are for all of them in turn, and are valid after @done. */
  DqColumns columns;
  DqTile tiles;
  const DqPlan *plan; /* That the tiles were summarised by. */
  DqFence *done;
  DqBlock *block, *on_device;
  DqBlock *staged; /* With copies of pinned bursts, or NULL. */
} DqScan;

/* @rules outlives the field extractor. */
DqFieldExtractor *dq_field_extractor_new(DqGpu *gpu, const DqRules *rules, GError **error);
void dq_field_extractor_free(DqFieldExtractor *extractor);

/* @scan, which is empty or not started, gets a reference to @burst. */
gboolean dq_field_extractor_add(DqFieldExtractor *extractor, DqBurst *burst, gpointer input,
                                DqScan *scan, GError **error);
/* Does not wait for the GPU. */
void dq_field_extractor_start(DqFieldExtractor *extractor, const DqPlan *plan, DqScan *scan);
/* Begins to fetch what the host will read of that @tile, if there is such a one. The GPU has
 * written it, so it is in no cache. */
void dq_scan_prefetch(const DqScan *scan, guint tile);
/* Waits for the GPU, if the caller has not. */
void dq_scan_clear(DqScan *scan);
