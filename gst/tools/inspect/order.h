/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Choosing the fields that give each packet of a flow its place. */
#pragma once

#include "base/text.h"
#include "tools/inspect/counter.h"

#define MOST_LANES 64

/* A field that takes the same values again and again. */
typedef struct {
  Candidate number; /* Its field has 0 bytes if there is no such cycle. */
  guint64 least, step;
  guint64 slots; /* From the least to the greatest; 0 if the values are not evenly spaced. */
  guint count;   /* Of @values; 0 if there are more. */
  guint64 values[MOST_LANES];
} Cycle;

typedef struct {
  Packets packets; /* The packets that were analysed: the data packets of one lane. */
  GArray *counters;
  const Counter *counter; /* The sequence, or the frame's number. Or NULL. */
  gboolean numbers_frames;
  Cycle place, lane;
  gboolean lanes_differ;     /* Each lane has a counter of its own. */
  gboolean has_records;      /* A packet holds several records, each with its own number. */
  gboolean is_within_packet; /* @counter was seen in the records of one packet. */
  guint size, last_size;     /* Of a data packet, and of a frame's shorter last one or 0. */
  DqRange sizes;             /* Of all the data packets. */
  guint duplicates;
  guint64 missing;        /* Slots between the first packet and the last. */
  GPtrArray *allocations; /* The arrays that Packets point to. */
} Order;

/* It looks at the packets of these @sizes, among which is the one that carries most bytes. */
void order_find(Order *order, const Flow *flow, DqRange sizes);
void order_clear(Order *order);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Order, order_clear)

static inline gboolean cycle_exists(const Cycle *cycle) {
  return cycle->number.field.bytes > 0;
}
