/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading the header fields and fingerprints of bursts on the GPU, and summarising their
 * tiles. One thread at a time. */
#pragma once

#include "memory/pool.h"
#include "reorder/placement.h"
#include "reorder/tile.h"

typedef struct DqFieldExtractor DqFieldExtractor;

/* The packets of one tile. */
typedef struct {
  const DqBurst *burst;
  gpointer input; /* What the caller gave with the burst. */
  guint first, count;
  guint row;           /* Of its first packet, among all of the scan. */
  guint joined;        /* The tiles from this one on that the GPU tries to join. */
  gboolean has_joined; /* It has succeeded. This is known after the wait. */
} DqScanPart;

typedef struct {
  GPtrArray *bursts; /* NULL while there is none. */
  GArray *parts;     /* Of DqScanPart. */
  guint count;       /* Of their packets: at most DQ_MAX_BURST. */
  /* These are for all of them in turn, and are valid after the wait. */
  DqColumns columns;
  DqTile tiles, joined;
  const DqPlan *plan; /* That the tiles were summarised by. */
  DqFence *done;
  guint32 *is_read; /* For a few packets, the kernel sets this some microseconds before @done
                       passes. Or NULL. */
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

static inline const DqScanPart *dq_scan_part(const DqScan *scan, guint tile) {
  return &g_array_index(scan->parts, DqScanPart, tile);
}

gboolean dq_scan_wait(DqScan *scan, GError **error);
/* Begins to fetch what the host will read of a @tile, if there is one. With @of_joined, that is of
 * any joined tile that it begins. The GPU has written it, so it is in no cache. */
void dq_scan_prefetch(const DqScan *scan, guint tile, gboolean of_joined);
/* Waits for the GPU, if the caller has not. */
void dq_scan_clear(DqScan *scan);
