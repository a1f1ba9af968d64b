/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the kernels. */
#pragma once

#include "reorder/fingerprint.h"
#include "reorder/sample.h"

#define DQ_BLOCK_THREADS 256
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

/* A DqFieldView, and the offset in it at which the payload begins. */
typedef struct {
  const uint8_t *base;
  uint16_t first, payload;
  uint32_t end;
} DqPacketView;

typedef struct {
  const DqPacketView *views;
  uint64_t *columns; /* With a stride of @count. */
  uint32_t *fingerprints;
  uint32_t count, field_count;
  DqMargins margins; /* The header is counted from the view's base. */
  DqField fields[DQ_MAX_FIELDS];
} DqFieldLaunch;
