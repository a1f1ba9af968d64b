/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the benchmarks share. */
#pragma once

#include "convert/sample.h"

#include <glib.h>
#include <stdlib.h>

#define RUNS 9

static inline int compare_times(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double times[RUNS]) {
  qsort(times, RUNS, sizeof *times, compare_times);
  return times[RUNS / 2];
}

static inline void fill_with_noise(guint8 *bytes, gsize size) {
  guint64 state = 88172645463325252U;
  for (gsize i = 0; i + sizeof state <= size; i += sizeof state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    memcpy(bytes + i, &state, sizeof state);
  }
}

/* Packets in order of address, each to a slot of a random permutation. */
static inline void shuffle_moves(DqMove *moves, guint count, DqMove first, gsize in_stride,
                                 gsize out_stride) {
  g_autoptr(GRand) random = g_rand_new_with_seed(count);
  for (guint i = 0; i < count; i++) {
    guint other = g_rand_int_range(random, 0, (gint32)i + 1);
    moves[i] = (DqMove){first.from + i * in_stride, moves[other].to};
    moves[other].to = first.to + i * out_stride;
  }
}
