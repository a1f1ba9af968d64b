/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the kernels that read headers and join tiles, and what those share. */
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
  /* It is joined with the tiles from @joined_first up to @joined_end, among which it lies. */
  uint32_t joined_first, joined_end;
} DqTileJob;

/* A feed of the one packet number @index. */
DQ_SHARED DqTileFeed dq_tile_feed_of(DqSpot spot, uint32_t time, uint32_t index) {
  DqTileFeed feed;
  feed.start = feed.low = feed.high = spot.position;
  feed.back = feed.advance = feed.change = 0;
  feed.first_time = feed.last_time = time;
  feed.gap = feed.cell = 0;
  feed.first_phase = feed.last_phase = feed.high_phase = spot.phase;
  feed.wander = dq_tile_max(spot.phase, -spot.phase);
  feed.first = feed.last = (uint16_t)index;
  feed.count = 1;
  return feed;
}

/* Adds to @feed the packets that came next. Neither is empty. */
DQ_SHARED void dq_tile_feed_join(DqTileFeed *feed, DqTileFeed next) {
  const uint32_t pause = next.first_time - feed->last_time;
  const uint32_t gap = pause > next.gap ? pause : next.gap;
  const int32_t change = next.first_phase - feed->last_phase;
  feed->change = dq_tile_max(feed->change, dq_tile_max(next.change, dq_tile_max(change, -change)));
  feed->wander = dq_tile_max(feed->wander, next.wander);
  feed->high_phase = next.high > feed->high ? next.high_phase : feed->high_phase;
  feed->last_phase = next.last_phase;
  feed->back = dq_tile_max(feed->back, dq_tile_max(next.back, feed->high - next.low));
  feed->advance = dq_tile_max(feed->advance, dq_tile_max(next.advance, next.start - feed->high));
  feed->low = next.low < feed->low ? next.low : feed->low;
  feed->high = dq_tile_max(feed->high, next.high);
  feed->gap = gap > feed->gap ? gap : feed->gap;
  feed->last_time = next.last_time;
  feed->last = next.last;
  feed->count += next.count;
}

/* A tile's feed, with what its numbers count from. */
typedef struct {
  DqTileFeed feed;
  uint64_t key, counter, timestamp; /* Of its first packet. */
  int64_t first_time, last_time;    /* Of the tile's packets. */
} DqFeedOrigin;

typedef struct {
  uint32_t fingerprint, packet;
} DqCell;

/* What joining needs of the summaries, in device memory. The tiles share these arrays as they do
 * those of a DqTile. */
typedef struct {
  DqFeedOrigin *feeds;
  DqCell *cells;
} DqTileCopies;

typedef struct {
  const DqTileJob *jobs;
  DqTileJob first_job; /* It is here too, which saves a small launch one trip to the host. */
  uint64_t *rows;      /* As DqColumns has them. */
  uint32_t *is_read;   /* NULL, or set once the rows of a launch's only, short tile are written. */
  DqTile tiles;
  DqTileCopies copies;
  uint32_t field_count, from_link;
  DqMargins margins; /* The header is counted from where offsets count. */
  DqField fields[DQ_MAX_FIELDS];
  DqPlan plan;
} DqFieldLaunch;

/* A joined tile has the number and the row of its first tile. It is valid if the heads of all its
 * tiles have feeds, because each block checks a part of it. Its heads have no longest gap. */
typedef struct {
  const DqTileJob *jobs;
  DqTile tiles, joined;
  DqTileCopies copies;
  DqPlan plan;
} DqJoinLaunch;
