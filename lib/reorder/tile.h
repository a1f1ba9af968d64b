/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A tile is up to 1,024 consecutive packets of one burst. Its summary says where they lie relative
 * to each other, so that the sequencer can take them all at once if they are ordinary.
 *
 * Making a summary needs no state. So the GPU does it for packets in device memory, and each
 * input's own thread for others. The GPU also joins consecutive tiles into a longer one. This file
 * is plain C that the kernels compile too, and has the arithmetic of both.
 * docs/internals/reordering-core.md gives the overview. */
#pragma once

#include "reorder/fingerprint.h"

#define DQ_TILE 1024
/* A joined tile has at most so many packets, and is made of at most so many tiles. */
#define DQ_JOINED_TILE 8192
#define DQ_JOINED_TILES 16
/* Fewer packets are sequenced one by one. */
#define DQ_LEAST_TILE 16
/* A tile's table has room for so many cells for each of its packets. */
#define DQ_CELLS_A_PACKET 4
#define DQ_TILE_CELLS (DQ_CELLS_A_PACKET * DQ_TILE)
/* A tile has at most one feed for so many packets, and at most so many in all. */
#define DQ_PACKETS_A_FEED 4
#define DQ_TILE_FEEDS 128
#define DQ_NO_PACKET 0xFFFF

#define DQ_PLAN_TESTS 12
#define DQ_PLAN_TERMS 4
#define DQ_PLAN_MOST_PHASE (1 << 29)

/* A packet is data if the field less @first is at most @span. That difference times @weight goes
 * into the key of its feed. */
typedef struct {
  DqField field;
  uint64_t first, span, weight;
} DqPlanTest;

/* Only the bits of @mask are multiplied, so that a sum fits 62 bits. */
typedef struct {
  DqField field;
  uint64_t divisor, mask, factor;
} DqPlanTerm;

typedef struct {
  DqPlanTerm terms[DQ_PLAN_TERMS];
  uint64_t count;
} DqPlanSum;

/* The rules, the layout and the steps, as far as a summary needs them. It has no padding, so two
 * are equal if their bytes are. */
typedef struct {
  DqPlanTest tests[DQ_PLAN_TESTS]; /* Those of match, and then the ranges of the lanes. */
  DqPlanSum counter, place, timestamp, header_length;

  uint64_t flow_weight;
  int64_t turn, time_turn; /* The moduli of the counter and the timestamp, or 0. */
  int64_t advance, divisor, time_step, most_distance;
  double steps_a_count;
  /* A place is (sum + constant, and plus @place_shift unless that is 0) / unit. */
  uint64_t place_constant, place_end;
  uint32_t place_shift, place_unit, place_reciprocal;
  uint32_t most_joined; /* The packets that the sequencer is likely to take at once. */

  uint32_t is_usable; /* Otherwise all is 0, and no summary is made. */
  uint32_t test_count, match_count;
  uint32_t shortest, longest; /* The payload's lengths that pass match. */
  uint32_t least_length;      /* From where offsets count, as the rules have it. */
  uint32_t takes_only_data;   /* Any other packet may be context. */
  uint32_t from_link, by_frame;
  uint32_t phases; /* A DqPhaseKind. */
  uint32_t places, short_place, first_place, full_size, short_size, first_size;
  DqMargins margins;
} DqPlan;

/* The packets of one lane and sender in a tile, or some consecutive ones of them.
 *
 * Positions count slots, from the first packet's in a continuous stream, and otherwise from the
 * start of its frame. Phases count from that packet's, and times from the tile's first packet's. */
typedef struct {
  int32_t start, low, high; /* The position of the first packet, the lowest and the highest. */
  int32_t back, advance;    /* No packet lay further behind, or ahead of, the highest before it. */
  uint32_t first_time, last_time, gap;
  int32_t first_phase, last_phase, high_phase;
  int32_t wander, change; /* The largest phase, and the largest change of it, without signs. */
  uint16_t first, last;   /* Packets of the tile. */
  uint32_t count;
  uint32_t cell; /* Where the positions from @low to @high begin in the tile's table. */
} DqTileFeed;

typedef struct {
  uint32_t feeds; /* 0: it has no summary, because some packet is not ordinary. */
  uint32_t count, first, end, longest_gap; /* Of the data packets, as in DqDecoded. */
} DqTileHead;

/* A summary. Each cell of its table is a position of a feed, and has what the packet there has, or
 * else 0, DQ_NO_PACKET and NULL. */
typedef struct {
  DqTileHead *head;
  DqTileFeed *feeds;
  uint32_t *fingerprints;
  uint16_t *packets;
  const uint8_t **samples; /* This one is in device memory if the GPU wrote it. */
} DqTile;

/* The tile number @index of several that share their arrays. It begins with their packet @row. */
DQ_SHARED DqTile dq_tile_at(DqTile all, uint32_t index, uint32_t row) {
  const uint32_t cell = row * DQ_CELLS_A_PACKET;
  const DqTile tile = {all.head + index, all.feeds + row / DQ_PACKETS_A_FEED,
                       all.fingerprints + cell, all.packets + cell, all.samples + cell};
  return tile;
}

DQ_SHARED int32_t dq_tile_max(int32_t one, int32_t other) {
  return one > other ? one : other;
}

DQ_SHARED uint32_t dq_tile_most_feeds(uint32_t packets) {
  return packets < DQ_TILE_FEEDS * DQ_PACKETS_A_FEED ? packets / DQ_PACKETS_A_FEED : DQ_TILE_FEEDS;
}

/* What a packet's header says, in the plan's terms. */
typedef struct {
  uint64_t key; /* Packets of one feed have the same. */
  uint64_t counter, place, timestamp, header_length;
} DqReading;

DQ_SHARED uint64_t dq_plan_key(const DqPlan *plan, uint32_t sender, uint32_t flow) {
  return sender + flow * plan->flow_weight;
}

DQ_SHARED uint64_t dq_plan_divide(DqPlanTerm term, uint64_t value) {
  return term.divisor > 1 ? value / term.divisor : value;
}

/* The bits of a counter that are too high to be added go into the key. Where they change, a lane
 * seems to have two feeds, and the sequencer refuses the summary. */
DQ_SHARED uint64_t dq_plan_add_high_bits(uint64_t key, DqPlanTerm term, uint64_t value) {
  const uint64_t high = value & ~term.mask;
  return high ? (key ^ key >> 29) * 0x9E3779B97F4A7C15 + (high ^ high >> 32) : key;
}

/* A place or a length with such bits is far too large. */
DQ_SHARED uint64_t dq_plan_saturate(DqPlanTerm term, uint64_t value) {
  return value > term.mask ? (uint64_t)1 << 59 : value * term.factor;
}

/* Whether a packet that is too short to be data is merely filtered out, and not malformed. */
DQ_SHARED bool dq_plan_filters(const DqPlan *plan, DqFieldView view, uint32_t length) {
  bool fails = length < plan->shortest || length > plan->longest;
  for (uint32_t i = 0; i < plan->match_count; i++) {
    const DqPlanTest *test = &plan->tests[i];
    fails |= dq_field_is_in(test->field, view) &&
             dq_field_read(test->field, view) - test->first > test->span;
  }
  return fails;
}

/* The functions up to dq_plan_locate() have no branches, so that a loop over them is vector code.
 */

/* Turns the sum of the place's fields into the place. It is not below @places if it is none. */
DQ_SHARED uint32_t dq_plan_find_place(const DqPlan *plan, uint64_t sum) {
  const uint64_t value = sum + plan->place_constant;
  const uint32_t shifted = (uint32_t)value + (value ? plan->place_shift : 0);
  const uint32_t place = plan->place_unit == 1
                             ? shifted
                             : (uint32_t)((uint64_t)shifted * plan->place_reciprocal >> 32);
  return place | -(uint32_t)((value >= plan->place_end) | (place * plan->place_unit != shifted));
}

DQ_SHARED uint32_t dq_plan_size_at(const DqPlan *plan, uint32_t place) {
  const uint32_t full = plan->full_size, last = plan->short_size, first = plan->first_size;
  const uint32_t size = place == plan->first_place ? first : full;
  return place == plan->short_place ? last : size;
}

/* The @distance of two values that wrap after @turn, as near to 0 as one turn takes it. */
DQ_SHARED int64_t dq_plan_unwrap(int64_t distance, int64_t turn) {
  return distance - (distance > turn / 2 ? turn : 0) + (distance <= -((turn + 1) / 2) ? turn : 0);
}

/* For a @value of up to 60 bits. Most vector units convert only 32. */
DQ_SHARED double dq_plan_to_double(int64_t value) {
  return (double)(int32_t)((uint64_t)value >> 29) * 0x1p29 + (double)((int32_t)value & 0x1FFFFFFF);
}

typedef struct {
  int32_t position, phase;
} DqSpot;

typedef enum { DQ_PHASE_NONE, DQ_PHASE_OF_COUNTER, DQ_PHASE_OF_TIMESTAMP } DqPhaseKind;

/* Gives @spot the steps and the phase of a packet whose counter and timestamp are counted from
 * those of an earlier one. Returns false if those lie too far apart. @phases is the plan's, and is
 * apart so that it can be a constant. */
DQ_SHARED bool dq_plan_count_steps(const DqPlan *plan, uint64_t counter, uint64_t timestamp,
                                   uint32_t phases, DqSpot *spot) {
  const int64_t unwrapped = dq_plan_unwrap((int64_t)counter, plan->turn);
  const bool is_near =
      (uint64_t)(unwrapped + plan->most_distance) <= 2 * (uint64_t)plan->most_distance;
  const int64_t distance = unwrapped & -(int64_t)is_near, lift = 1 << 21;
  const int32_t steps =
      phases == DQ_PHASE_OF_COUNTER
          ? (int32_t)(dq_plan_to_double(distance) * plan->steps_a_count + ((double)lift + 0.5)) -
                (int32_t)lift
          : (int32_t)distance;
  const int64_t phase =
      phases == DQ_PHASE_OF_COUNTER ? distance * plan->divisor - steps * plan->advance
      : phases == DQ_PHASE_OF_TIMESTAMP
          ? dq_plan_unwrap((int64_t)(timestamp - (uint64_t)distance * plan->time_step),
                           plan->time_turn)
          : 0;
  spot->position = steps;
  spot->phase = (int32_t)phase;
  return is_near & ((uint64_t)phase + DQ_PLAN_MOST_PHASE <= 2 * (uint64_t)DQ_PLAN_MOST_PHASE);
}

/* Where a data packet lies, whose view has @length bytes. Its counter and its timestamp are counted
 * from those of its feed's first packet. Returns false unless it is ordinary. @by_frame is the
 * plan's too. */
DQ_SHARED bool dq_plan_locate(const DqPlan *plan, DqReading packet, uint32_t length, bool by_frame,
                              uint32_t phases, DqSpot *spot) {
  const uint32_t place = by_frame ? dq_plan_find_place(plan, packet.place) : 0;
  const uint32_t size = by_frame ? dq_plan_size_at(plan, place) : plan->full_size;
  const bool is_near = dq_plan_count_steps(plan, packet.counter, packet.timestamp, phases, spot);
  if (by_frame)
    spot->position = (int32_t)((uint32_t)spot->position * plan->places + place);
  return is_near & (!by_frame | (place < plan->places)) &
         (plan->margins.header + plan->margins.trailer + size + packet.header_length == length);
}

/* Gives the feeds their cells. Returns how many that makes, or 0 if the table of a tile of so many
 * @packets is too small. */
DQ_SHARED uint32_t dq_tile_allot_cells(DqTileFeed *feeds, uint32_t count, uint32_t packets) {
  uint64_t cells = 0;
  for (uint32_t i = 0; i < count; i++) {
    feeds[i].cell = (uint32_t)cells;
    cells += (uint32_t)(feeds[i].high - feeds[i].low) + 1;
  }
  return cells <= (uint64_t)packets * DQ_CELLS_A_PACKET ? (uint32_t)cells : 0;
}
