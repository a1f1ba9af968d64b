/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the scatter kernels. */
#pragma once

#include "convert/sample.h"
#include "gpu/launch.h"

/* A chunk is 16 aligned bytes of output. A thread has this many in flight. */
#define DQ_THREAD_CHUNKS 3

typedef struct {
  const DqMove *moves;
  uint32_t out_size; /* Bytes a slot. */
  uint32_t chunks;   /* That a slot can touch. */
  uint32_t total;    /* Chunks of all moves: less than 2^31. */
  /* For n < 2^31, n / chunks is n * reciprocal >> shift. */
  uint32_t reciprocal, shift;
  DqConversion how;
} DqMoveLaunch;

/* Turns rows into a list of moves, with a block for each row. */
typedef struct {
  const DqMoveRow *rows;
  DqMove *moves;
} DqRowLaunch;
