/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a chunk of bitshuffle with LZ4 is divided, and the shuffle itself. Plain C that the kernels
 * compile too. docs/reference/hdf5.md describes the format.
 *
 * A block of n elements is shuffled into planes of n / 8 bytes, with one for each bit of an
 * element. The last 0 to 7 elements of a chunk are in no block. */
#pragma once

#include "convert/sample.h"

#define DQ_BSLZ4_HEADER 12
#define DQ_BSLZ4_BLOCK 8192
/* The most that a block takes, with its length. LZ4 adds a byte to every 255, and a few more. */
#define DQ_BSLZ4_LONGEST_BLOCK (DQ_BSLZ4_BLOCK + 64)

/* The bytes of a chunk's blocks, before compression. */
DQ_SHARED uint64_t dq_bslz4_blocked_size(uint64_t size, uint32_t element_size) {
  return size - size % (8 * (uint64_t)element_size);
}

DQ_SHARED uint64_t dq_bslz4_count_blocks(uint64_t size, uint32_t element_size) {
  return (dq_bslz4_blocked_size(size, element_size) + DQ_BSLZ4_BLOCK - 1) / DQ_BSLZ4_BLOCK;
}

/* The most that the whole chunk takes. */
DQ_SHARED uint64_t dq_bslz4_bound(uint64_t size) {
  return DQ_BSLZ4_HEADER + (size / DQ_BSLZ4_BLOCK + 2) * DQ_BSLZ4_LONGEST_BLOCK;
}

/* Bit j of byte i becomes bit i of byte j. */
DQ_SHARED uint64_t dq_transpose_bits(uint64_t bytes) {
  uint64_t swapped = (bytes ^ bytes >> 7) & 0x00AA00AA00AA00AA;
  bytes ^= swapped ^ swapped << 7;
  swapped = (bytes ^ bytes >> 14) & 0x0000CCCC0000CCCC;
  bytes ^= swapped ^ swapped << 14;
  swapped = (bytes ^ bytes >> 28) & 0x00000000F0F0F0F0;
  return bytes ^ swapped ^ swapped << 28;
}

/* What the kernels are given. The first compresses each block into a slot, and the second puts the
 * slots and the last elements end to end. */
typedef struct {
  const uint8_t *from;
  uint64_t size;
  uint32_t element_size, blocks;
  uint8_t *slots;    /* Each has DQ_BSLZ4_LONGEST_BLOCK bytes. */
  uint32_t *lengths; /* Of what each slot has. */
  uint8_t *packed;
  uint64_t *packed_size; /* In pinned memory. */
} DqCompressLaunch;

/* A block of the second kernel takes so many slots. */
#define DQ_PACKED_AT_ONCE 4
