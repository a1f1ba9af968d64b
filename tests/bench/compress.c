/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* bench-compress BACKEND IMAGES SIZE CHUNK prints the bytes a second at which one thread, or with
 * the BACKEND cuda a GPU, compresses the file IMAGES, whose images have SIZE bytes of 16-bit
 * numbers. The last one's blocks go to CHUNK. On a GPU, the images and their blocks lie in device
 * memory. */
#include "base/clock.h"
#include "bench/bench.h"
#include "dsp/compress/blocks.h"
#include "dsp/compress/bslz4.h"
#include "dsp/compress/compressor.h"

#include <stdio.h>

typedef struct {
  const guint8 *images;
  gsize all, size;
  guint8 *chunk; /* It gets the last image's blocks, which have @length bytes. */
  gsize length;
  DqDevice device;
  DqCompressor *compressor;
} Bench;

static void on_cpu(Bench *self) {
  for (gsize at = 0; at < self->all; at += self->size)
    self->length =
        dq_bslz4_compress_blocks(self->images + at, self->size, sizeof(guint16), self->chunk);
}

static void on_gpu(Bench *self) {
  DqFrame frame = {.data = (guint8 *)self->images, .size = self->size};
  for (; frame.data + frame.size < self->images + self->all; frame.data += frame.size)
    dq_cuda_compressor_launch(self->compressor, &frame, sizeof(guint16));
  g_assert_true(self->compressor->run(self->compressor, &frame, sizeof(guint16), self->chunk,
                                      &self->length, NULL));
}

static void move_to_gpu(Bench *self) {
  DqGpu *gpu = dq_gpu_get(0, NULL);
  const DqWorkplace workplace = {.gpu = 0, .stream = dq_stream_queue(dq_stream_new(gpu, NULL))};
  g_assert_true(dq_device_open(&self->device, workplace, NULL));
  self->images = dq_device_load(&self->device, self->images, self->all, NULL);
  self->compressor = dq_cuda_compressor_new(&self->device, self->size, NULL);
  self->chunk = dq_region_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = gpu},
                              dq_bslz4_bound(self->size), NULL)
                    ->data;
}

int main(int argc, char **argv) {
  static Bench bench;
  g_autofree char *images = NULL;
  g_assert_true(argc == 5 && g_file_get_contents(argv[2], &images, &bench.all, NULL) &&
                dq_lz4_load(NULL));
  bench.images = (guint8 *)images;
  bench.size = g_ascii_strtoull(argv[3], NULL, 10);
  if (g_str_equal(argv[1], "cuda"))
    move_to_gpu(&bench);
  else
    bench.chunk = g_malloc(dq_bslz4_bound(bench.size));
  double times[RUNS];
  for (int run = -1; run < RUNS; run++) {
    const gint64 began = dq_now();
    (bench.compressor ? on_gpu : on_cpu)(&bench);
    times[MAX(run, 0)] = (double)(dq_now() - began) / DQ_SECOND;
  }
  g_assert_true(g_file_set_contents(argv[4], (char *)bench.chunk, (gssize)bench.length, NULL));
  printf("%f\n", (double)bench.all / median(times));
  return 0;
}
