/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gives cudareorder the packets of instrument.h, a lap at a time. */
#pragma once

#include "bench/instrument.h"
#include "elements/support/pipeline.h"

#define MOST_INPUTS 8
/* The laps before those that count. */
#define WARM_UP 2

typedef struct {
  Instrument instrument;
  GstElement *pipeline; /* It has the elements "reorder" and "sink". */
  guint64 first_index;  /* Of its first frame. */

  /* The rest is its own. */
  char *settings;
  GstPad *pads[MOST_INPUTS];
  GPtrArray *bursts[MOST_INPUTS]; /* Those of this lap. */
  guint threads;
  struct {
    _Alignas(64) guint sent; /* Atomic. */
  } progress[MOST_INPUTS];
  guint started; /* Atomic. */
  gint64 began;
} Feeder;

/* The @arguments are MEMORY THREADS INPUTS LANES HEADER SIZE TRAILER FIELDS SETTING...
 *
 * MEMORY is host, pinned, device, or split for device memory with headers on the host. THREADS is 1
 * or INPUTS. FIELDS is a list with commas, and each item has a HeaderField's members with colons.
 */
void feeder_init(Feeder *feeder, char **arguments);
/* @steps lie between cudareorder and the sink, and each begins with "!". */
void feeder_start(Feeder *feeder, const char *steps);
/* Returns the packets a second, from the first until the last is in a frame and the sink has all
 * frames that have left. */
double feeder_send_lap(Feeder *feeder, guint lap);
/* Ends the stream, and checks that every packet was placed. */
void feeder_stop(Feeder *feeder);
