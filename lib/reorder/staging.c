/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/staging.h"

#include "reorder/batcher.h"

#define BLOCK_SIZE (DQ_GATHER_BYTES + DQ_GATHER_BYTES / 2)
/* A shorter copy costs more than it gains, and so does one with more waste than 1 byte in WASTE. */
#define LEAST_SPAN (DQ_MIB / 4)
#define WASTE 8
/* Spans are joined over gaps of up to a page, until they make a piece of this size. */
#define LONGEST_GAP 4096
#define PIECE (8 * DQ_MIB)
/* A copy keeps its alignment to this. */
#define ALIGNMENT 256

const guint8 *dq_staging_find_span(const DqBurst *burst, gsize *size) {
  if (burst->memory.kind != DQ_MEMORY_PINNED || !burst->region || burst->bytes < LEAST_SPAN)
    return NULL;
  const guint8 *span = dq_burst_span(burst, size);
  return *size <= burst->bytes + burst->bytes / WASTE ? span : NULL;
}

static void copy_piece(DqStaging *self) {
  dq_stream_copy(self->stream, self->to, self->from, self->size);
  self->size = 0;
}

/* Without the memory for it, the GPU reads the packets where they are. */
static gboolean open_block(DqStaging *self, DqGpu *gpu, DqBlock **block) {
  if (!self->stream && (self->stream = dq_stream_new(gpu, NULL)))
    self->blocks = dq_pool_new((DqMemory){.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = gpu},
                               BLOCK_SIZE, G_MAXUINT);
  return self->stream && (*block || dq_pool_acquire(self->blocks, NULL, 0, block, NULL) == DQ_OK);
}

gint64 dq_staging_add(DqStaging *self, DqGpu *gpu, const DqBurst *burst, DqBlock **block) {
  gsize size;
  const guint8 *span = dq_staging_find_span(burst, &size);
  if (!span || self->used + size + LONGEST_GAP + ALIGNMENT > BLOCK_SIZE ||
      !open_block(self, gpu, block))
    return 0;
  const gsize gap = (guintptr)span - ((guintptr)self->from + self->size);
  dq_stream_wait_event(self->stream, burst->ready);
  if (self->size && self->size < PIECE && burst->region == self->region && gap <= LONGEST_GAP) {
    self->size += gap + size;
  } else {
    copy_piece(self);
    self->from = span;
    self->to = (*block)->data + self->used + ((guintptr)span - self->used) % ALIGNMENT;
    self->size = size;
    self->region = burst->region;
  }
  self->used = self->to + self->size - (*block)->data;
  return (gint64)((guintptr)self->to - (guintptr)self->from);
}

void dq_staging_finish(DqStaging *self, DqStream *stream) {
  if (!self->used)
    return;
  copy_piece(self);
  g_autoptr(DqFence) copied = dq_stream_record_event(self->stream);
  dq_stream_wait_event(stream, copied);
  self->used = 0;
}

void dq_staging_clear(DqStaging *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->blocks, dq_pool_unref);
}
