/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A made-up instrument with any header layout, whose packets are shuffled and partly lost.
 *
 * Its packets are written beforehand, a lap at a time. Each lane's packets are numbered n = 0, 1, 2
 * and so on, through all laps. */
#pragma once

#include "data/burst.h"
#include "packet/field.h"

/* Its value is (n or the lane) / divisor % modulus * factor / denominator + constant, less whole
 * multiples of @wrap. */
typedef struct {
  DqField field;
  gboolean is_of_lane;
  guint64 divisor, modulus, factor, denominator, constant, wrap;
} HeaderField;

typedef struct {
  guint inputs, lanes;         /* Each input has the same number of the lanes. */
  guint header, size, trailer; /* The bytes before the samples, of them, and after them. */
  GArray *fields;              /* Of HeaderField. */
  DqMemory memory;
  gboolean has_heads; /* Packets in device memory also have a copy on the host. */

  /* The rest is its own. */
  guint lap_length; /* Packets of one lane in a lap, with the lost ones. */
  guint sent;       /* Packets of one input in a lap, without those. */
  gsize stride;
  guint *order;   /* For each packet that an input sends: n in the lap * its lanes + its lane. */
  int *positions; /* The inverse, with -1 for a lost packet. */
  DqRegion *host, *device;
  guint lap;
} Instrument;

/* Call it with the first members set. */
void instrument_init(Instrument *instrument);
void instrument_write_lap(Instrument *instrument, guint lap);
/* Up to 1,024 packets of @input, from the lap's packet @first on. */
DqBurst *instrument_describe(const Instrument *instrument, guint input, guint first);
/* The samples of a packet of the current lap, on the host, or NULL if it is lost. */
const guint8 *instrument_samples(const Instrument *instrument, guint lane, guint64 n);
