/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A mosaic's image, as the strips that follow one another in its memory. Plain C that the kernels
 * compile too. */
#pragma once

#include "dsp/number.h"

/* A warp writes a strip, which has at most so many bytes. */
#define DQ_STRIP_BYTES 2048
#define DQ_STRIP_THREADS 32

/* A part of a tile's row, or of a gap. It ends where the next begins. All numbers count samples. */
typedef struct {
  int64_t to, from;
  int64_t step; /* In the input: 1, or -1 if it is flipped, or 0 in a gap. */
} DqStrip;

typedef struct {
  const DqStrip *strips; /* After the last comes one that begins at the image's end. */
  uint32_t count;        /* Without that one. */
  uint32_t blocks;       /* Of an image. */
  uint64_t fill[2];      /* A vector of the fill value. */
  DqLaunchFrames frames;
} DqMosaicLaunch;
