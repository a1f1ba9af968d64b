/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the kernel that reads headers. */
#pragma once

#include "data/packet.h"
#include "gpu/launch.h"
#include "reorder/tile.h"

/* A block's work: one tile. */
typedef struct {
  const DqPacket *packets;
  int64_t shift; /* From their addresses to those of a copy that is read in their place, or 0. */
  uint32_t row;  /* Of its first packet, among all of the launch. */
  uint16_t count, has_headers;
} DqTileJob;

typedef struct {
  const DqTileJob *jobs;
  DqTileJob first_job; /* It is here too, which saves a small launch one trip to the host. */
  uint64_t *rows;      /* As DqColumns has them. */
  DqTile tiles;
  uint32_t field_count, from_link;
  DqMargins margins; /* The header is counted from where offsets count. */
  DqField fields[DQ_MAX_FIELDS];
  DqPlan plan;
} DqFieldLaunch;
