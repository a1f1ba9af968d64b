/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "convert/backend.h"
#include "convert/scatter-kernel.h"
#include "memory/streaming.h"

#define BATCH 32768
/* Lists of moves lie end to end in pinned pages, where the GPU reads them. */
#define PAGE_MOVES ((gsize)2 * BATCH)
#define PAGES 8

typedef struct {
  DqBackend backend;
  DqScatterKernel converter, copier;
  DqRegion *pages;
  DqFence *read[PAGES]; /* The GPU is done with the page after this. */
  guint page, used;
} Cuda;

/* The wait bounds how far the host runs ahead of the GPU. A failure shows on the stream. */
static DqMove *take_list(Cuda *cuda, guint count) {
  if (cuda->used + count > PAGE_MOVES) {
    cuda->read[cuda->page] = dq_stream_record_event(cuda->backend.stream);
    cuda->page = (cuda->page + 1) % PAGES;
    cuda->used = 0;
    dq_fence_wait(cuda->read[cuda->page], NULL);
    g_clear_pointer(&cuda->read[cuda->page], dq_fence_unref);
  }
  DqMove *list = (DqMove *)cuda->pages->data + cuda->page * PAGE_MOVES + cuda->used;
  cuda->used += count;
  return list;
}

static void launch(Cuda *cuda, const DqScatterKernel *scatter, const DqMove *moves, guint count,
                   guint size) {
  DqMove *list = take_list(cuda, count);
  guintptr addresses = 0;
  for (guint i = 0; i < count; i++) {
    dq_streaming_write(&list[i], (guintptr)moves[i].from, (guintptr)moves[i].to);
    addresses |= (guintptr)moves[i].to;
  }
  dq_streaming_finish();
  dq_scatter_kernel_launch(scatter, cuda->backend.stream, list, count, size, addresses % 16 == 0);
}

static void move(DqBackend *backend, const DqMove *moves, guint count, guint size) {
  launch((Cuda *)backend, &((Cuda *)backend)->converter, moves, count, size);
}

static void copy(DqBackend *backend, const DqMove *moves, guint count, guint size) {
  launch((Cuda *)backend, &((Cuda *)backend)->copier, moves, count, size);
}

static void free_cuda(DqBackend *backend) {
  Cuda *cuda = (Cuda *)backend;
  g_clear_pointer(&backend->stream, dq_stream_free);
  for (guint i = 0; i < PAGES; i++)
    dq_fence_unref(cuda->read[i]);
  g_clear_pointer(&cuda->pages, dq_region_unref);
  g_free(cuda);
}

DqBackend *dq_cuda_backend_new(DqGpu *gpu, const DqConversion *conversion, GError **error) {
  const DqMemory pinned = {DQ_MEMORY_PINNED, -1, gpu};
  Cuda *cuda = g_new0(Cuda, 1);
  cuda->backend = (DqBackend){.move = move,
                              .copy = copy,
                              .free = free_cuda,
                              .batch = BATCH,
                              .memory = {DQ_MEMORY_DEVICE, -1, gpu}};
  if (dq_scatter_kernel_init(&cuda->converter, gpu, conversion, error) &&
      dq_scatter_kernel_init(&cuda->copier, gpu, &(DqConversion){.bits = 8}, error))
    cuda->pages = dq_region_new(pinned, sizeof(DqMove) * PAGES * PAGE_MOVES, error);
  if (cuda->pages)
    cuda->backend.stream = dq_stream_new(gpu, error);
  if (!cuda->backend.stream) {
    free_cuda(&cuda->backend);
    return NULL;
  }
  return &cuda->backend;
}
