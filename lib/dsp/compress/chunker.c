/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/compress/chunker.h"

#include "data/validity.h"
#include "dsp/compress/blocks.h"
#include "dsp/compress/bslz4.h"
#include "dsp/compress/compressor.h"
#include "dsp/filler.h"

#define MOST_THREADS 8

struct DqChunker {
  gboolean compresses;
  guint threads;
  DqReport *report;

  /* The rest is for frames of up to @capacity bytes that lie on @device. */
  gsize capacity;
  DqDevice device;
  DqStream *stream; /* It owns the one that @device borrows. */
  DqFiller filler;
  DqCompressor *compressor;
  DqPool *copies, *chunks;
};

guint dq_chunk_element_size(const DqFrameType *type) {
  return type->bits / 8 *
         (type->is_complex && type->kind == DQ_SAMPLE_FLOAT && type->bits >= 32 ? 2 : 1);
}

guint64 dq_chunk_fill(const DqFrameType *type) {
  DqEncoding encoding;
  dq_encoding_keep(&encoding, type->format, NULL, NULL);
  return type->kind == DQ_SAMPLE_UNSIGNED ? G_MAXUINT64 >> (64 - type->bits) : encoding.fill;
}

gboolean dq_chunk_read_fill(const DqFrame *frame, guint64 *fill, GError **error) {
  g_autoptr(GArray) holes = frame->info->missing ? dq_validity_get_holes(frame) : NULL;
  DqFrame number = *frame;
  number.size = frame->type->bits / 8;
  *fill = 0;
  for (guint i = 0; holes && i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    const gsize offset = dq_round_up(hole.offset, number.size);
    number.data = frame->data + offset;
    if (offset + number.size <= hole.offset + hole.size)
      return dq_frame_download(&number, (guint8 *)fill, error);
  }
  return TRUE;
}

DqChunker *dq_chunker_new(DqCompression compression, guint threads, DqReport *report,
                          GError **error) {
  if (compression != DQ_COMPRESSION_NONE && !dq_lz4_load(error))
    return NULL;
  DqChunker *self = g_new(DqChunker, 1);
  *self =
      (DqChunker){.compresses = compression != DQ_COMPRESSION_NONE,
                  .threads = threads ? threads : CLAMP(g_get_num_processors() / 2, 1, MOST_THREADS),
                  .report = report};
  return self;
}

static void close_device(DqChunker *self) {
  dq_device_close(&self->device);
  if (self->compressor)
    self->compressor->free(g_steal_pointer(&self->compressor));
  dq_filler_clear(&self->filler);
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->copies, dq_pool_unref);
  g_clear_pointer(&self->chunks, dq_pool_unref);
  self->capacity = 0;
}

void dq_chunker_free(DqChunker *self) {
  close_device(self);
  g_free(self);
}

static gboolean open_device(DqChunker *self, const DqFrame *frame, GError **error) {
  DqGpu *gpu = frame->gpu;
  close_device(self);
  if (gpu && !(self->stream = dq_stream_new(gpu, error)))
    return FALSE;
  const DqWorkplace workplace = {.gpu = gpu ? (int)gpu->ordinal : -1,
                                 .stream = gpu ? dq_stream_queue(self->stream) : NULL};
  if (!dq_device_open(&self->device, workplace, error) ||
      !dq_filler_init(&self->filler, &self->device, (DqEncoding){0}, FALSE, error))
    return FALSE;
  if (self->compresses &&
      !(self->compressor = gpu ? dq_cuda_compressor_new(&self->device, frame->size, error)
                               : dq_cpu_compressor_new(self->threads, error)))
    return FALSE;
  self->copies = dq_pool_new(
      (DqMemory){.kind = gpu ? DQ_MEMORY_DEVICE : DQ_MEMORY_HOST, .node = -1, .gpu = gpu},
      frame->size, G_MAXUINT);
  self->chunks = dq_pool_new(
      (DqMemory){.kind = gpu ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST, .node = -1, .gpu = gpu},
      dq_bslz4_bound(frame->size), G_MAXUINT);
  self->capacity = frame->size;
  dq_report_label(self->report, "compression", !self->compresses ? "none" : gpu ? "cuda" : "cpu");
  return TRUE;
}

static gboolean take_block(DqPool *pool, DqFrame *frame, GError **error) {
  DqBlock *block;
  if (dq_pool_acquire(pool, NULL, 0, &block, error) != DQ_OK)
    return FALSE;
  dq_frame_set_block(frame, block, block->data);
  return TRUE;
}

/* Other branches share the frame's memory, so the holes are filled in a @copy. */
static gboolean fill_holes(DqChunker *self, const DqFrame *frame, DqFrame *copy, GError **error) {
  g_autoptr(GArray) holes = dq_validity_get_holes(frame);
  DqStream *stream = self->device.stream;
  const guint size = frame->type->bits / 8;
  if (!take_block(self->copies, copy, error))
    return FALSE;
  copy->size = frame->size;
  if (stream) {
    dq_stream_wait_event(stream, frame->ready);
    dq_stream_copy(stream, copy->data, frame->data, frame->size);
  } else {
    memcpy(copy->data, frame->data, frame->size);
  }
  self->filler.encoding =
      (DqEncoding){.format.bits = frame->type->bits, .fill = dq_chunk_fill(frame->type)};
  for (const DqHole *hole = (DqHole *)holes->data; hole < (DqHole *)holes->data + holes->len;
       hole++)
    dq_filler_note(&self->filler, copy->data,
                   (DqSpan){.first = hole->offset / size,
                            .count = (hole->offset % size + hole->size + size - 1) / size});
  dq_filler_run(&self->filler);
  /* The caller may let the frame go once this returns. */
  return !stream || self->compresses || dq_stream_finish(stream, error);
}

gboolean dq_chunker_make(DqChunker *self, const DqFrame *frame, DqFrame *chunk, GError **error) {
  g_auto(DqFrame) filled = {0};
  if ((frame->size > self->capacity || frame->gpu != self->device.gpu) &&
      !open_device(self, frame, error))
    return FALSE;
  DqFrame samples = *frame;
  samples.type = NULL;
  samples.info = NULL;
  if (!frame->info->missing)
    filled = dq_frame_share(&samples);
  else if (!fill_holes(self, frame, &filled, error))
    return FALSE;
  if (!self->compresses) {
    *chunk = dq_frame_steal(&filled);
    return TRUE;
  }
  if (!take_block(self->chunks, chunk, error) ||
      !self->compressor->run(self->compressor, &filled, dq_chunk_element_size(frame->type),
                             chunk->data + DQ_BSLZ4_HEADER, &chunk->size, error))
    return FALSE;
  dq_bslz4_write_header(chunk->data, frame->size);
  chunk->size += DQ_BSLZ4_HEADER;
  return TRUE;
}
