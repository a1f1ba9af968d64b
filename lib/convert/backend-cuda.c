/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "convert/backend.h"
#include "convert/scatter-kernel.h"
#include "memory/streaming.h"

#define BATCH 32768
/* Lists of moves lie end to end in pinned pages, where the GPU reads them. */
#define PAGE_MOVES ((gsize)2 * BATCH)
#define PAGES 8
/* Rows are launched together, up to so many of them or of their moves. */
#define MOST_ROWS 4096
#define MOST_ROW_MOVES 65536
#define MOVES_A_ROW (sizeof(DqMoveRow) / sizeof(DqMove))

typedef struct {
  DqBackend backend;
  DqScatterKernel converter, copier;
  DqRegion *pages;
  DqFence *read[PAGES]; /* The GPU is done with the page after this. */
  guint page, used;

  DqRegion *row_moves; /* In device memory. */
  DqMoveRow rows[MOST_ROWS];
  guint row_count, row_move_count, row_size;
  guintptr row_addresses; /* All bits of their slots' addresses. */
} Cuda;

static DqMove *take_from_page(Cuda *cuda, guint count) {
  DqMove *list = (DqMove *)cuda->pages->data + cuda->page * PAGE_MOVES + cuda->used;
  cuda->used += count;
  return list;
}

static void launch_rows(DqBackend *backend) {
  Cuda *cuda = (Cuda *)backend;
  if (!cuda->row_count)
    return;
  DqMove *moves = (DqMove *)cuda->row_moves->data;
  const DqMoveRow *rows = memcpy(take_from_page(cuda, cuda->row_count * MOVES_A_ROW), cuda->rows,
                                 cuda->row_count * sizeof *rows);
  dq_streaming_finish();
  dq_scatter_kernel_list_moves(&cuda->converter, backend->stream, rows, cuda->row_count, moves);
  dq_scatter_kernel_launch(&cuda->converter, backend->stream, moves, cuda->row_move_count,
                           cuda->row_size, cuda->row_addresses % 16 == 0);
  cuda->row_count = cuda->row_move_count = cuda->row_addresses = 0;
}

/* A page always keeps room for the rows that are noted, and for one more. The wait bounds how far
 * the host runs ahead of the GPU. A failure shows on the stream. */
static DqMove *take_list(Cuda *cuda, guint count) {
  if (cuda->used + count + (cuda->row_count + 1) * MOVES_A_ROW > PAGE_MOVES) {
    launch_rows(&cuda->backend);
    cuda->read[cuda->page] = dq_stream_record_event(cuda->backend.stream);
    cuda->page = (cuda->page + 1) % PAGES;
    cuda->used = 0;
    dq_fence_wait(cuda->read[cuda->page], NULL);
    g_clear_pointer(&cuda->read[cuda->page], dq_fence_unref);
  }
  return take_from_page(cuda, count);
}

static void add_row(DqBackend *backend, DqMoveRow row, gboolean is_on_device, guint size) {
  Cuda *cuda = (Cuda *)backend;
  if (cuda->row_count == MOST_ROWS || cuda->row_move_count + row.moves > MOST_ROW_MOVES ||
      size != cuda->row_size)
    launch_rows(backend);
  guint8 *list = (guint8 *)take_list(cuda, is_on_device ? 0 : (row.count + 1) / 2);
  if (!is_on_device) {
    dq_streaming_copy(list, (const guint8 *)row.from, row.count * sizeof *row.from);
    row.from = (const guint8 **)list;
  }
  row.first_move = cuda->row_move_count;
  cuda->rows[cuda->row_count++] = row;
  cuda->row_move_count += row.moves;
  cuda->row_addresses |= (guintptr)row.to | row.stride;
  cuda->row_size = size;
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
  g_clear_pointer(&cuda->row_moves, dq_region_unref);
  g_free(cuda);
}

DqBackend *dq_cuda_backend_new(DqGpu *gpu, const DqConversion *conversion, GError **error) {
  const DqMemory pinned = {DQ_MEMORY_PINNED, -1, gpu};
  Cuda *cuda = g_new0(Cuda, 1);
  cuda->backend = (DqBackend){.move = move,
                              .copy = copy,
                              .add_row = add_row,
                              .launch_rows = launch_rows,
                              .free = free_cuda,
                              .batch = BATCH,
                              .memory = {DQ_MEMORY_DEVICE, -1, gpu}};
  if (dq_scatter_kernel_init(&cuda->converter, gpu, conversion, error) &&
      dq_scatter_kernel_init(&cuda->copier, gpu, &(DqConversion){.bits = 8}, error))
    cuda->pages = dq_region_new(pinned, sizeof(DqMove) * PAGES * PAGE_MOVES, error);
  if (cuda->pages)
    cuda->row_moves = dq_region_new(cuda->backend.memory, sizeof(DqMove) * MOST_ROW_MOVES, error);
  if (cuda->row_moves)
    cuda->backend.stream = dq_stream_new(gpu, error);
  if (!cuda->backend.stream) {
    free_cuda(&cuda->backend);
    return NULL;
  }
  return &cuda->backend;
}
