/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The two ways to make the blocks of a chunk, for frames of one size. One thread at a time. */
#pragma once

#include "data/frame.h"
#include "dsp/device.h"

typedef struct DqCompressor DqCompressor;
struct DqCompressor {
  /* Writes them to host memory that has room for dq_bslz4_bound(), and gives their @size. It
   * returns when they are there. An element has 1, 2, 4, 8 or 16 bytes. */
  gboolean (*run)(DqCompressor *compressor, const DqFrame *frame, guint element_size, guint8 *to,
                  gsize *size, GError **error);
  void (*free)(DqCompressor *compressor);
};

DqCompressor *dq_cpu_compressor_new(guint threads, GError **error);
/* It borrows @device, which has a GPU, and takes memory from it. */
DqCompressor *dq_cuda_compressor_new(DqDevice *device, gsize frame_size, GError **error);
/* The first half of its run(), which leaves the blocks in device memory and does not wait. */
void dq_cuda_compressor_launch(DqCompressor *compressor, const DqFrame *frame, guint element_size);
