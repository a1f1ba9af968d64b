/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the kernel that reads headers. */
#pragma once

#include "data/packet.h"
#include "gpu/launch.h"
#include "reorder/tile.h"

/* A block's work: one tile. */
typedef struct {
  const DqPacket *packets;
  uint32_t row; /* Of its first packet, among all of the launch. */
  uint16_t count, has_headers;
} DqTileJob;

typedef struct {
  const DqTileJob *jobs;
  uint64_t *columns; /* With a stride of @count. */
  uint32_t *fingerprints;
  DqTile tiles;
  uint32_t count, field_count, from_link;
  DqMargins margins; /* The header is counted from where offsets count. */
  DqField fields[DQ_MAX_FIELDS];
  DqPlan plan;
} DqFieldLaunch;
