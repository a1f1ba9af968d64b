/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The memory that a poster shares with those who post: a ring for the host, and one for a GPU. */
#pragma once

#include "memory/region.h"
#include "rdma/post/rdma-device.h"

#define DQ_SIDES 2

/* An atomic GRcBox. */
typedef struct {
  GstDaqiriRdmaRing_ sides[DQ_SIDES]; /* Without a GPU the second is zeros. */
  DqGpu *gpu;
  int in_use; /* Atomic: a poster gives completions here. */
  /* The rest is private. */
  guint64 given[DQ_SIDES];
  DqRegion *shared, *counter;
} DqRings;

/* @gpu may be NULL. @depth is rounded up to a power of two. */
DqRings *dq_rings_new_requests(DqGpu *gpu, guint depth, GError **error);
DqRings *dq_rings_new_completions(DqGpu *gpu, guint depth, GError **error);
void dq_rings_unref(DqRings *rings);

/* Adds a completion, unless the ring is full. */
gboolean dq_rings_give(DqRings *rings, guint side, guint64 id);
