/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/reader.h"

#include "io/io.h"

#include <fcntl.h>

/* Downstream may keep this much, or so many blocks if that is more. */
#define BUDGET (256 * DQ_MIB)
#define LEAST_BLOCKS 8
#define TIMEOUT (5 * DQ_SECOND)

struct DqReader {
  const DqFile *file;
  DqMemory memory;
  DqReport *report;
  DqWaker *waker;
  DqPool *pool;
  gsize block_size;
  gboolean has_warned;

  /* For device memory. */
  DqCufileSource *direct;
  DqStream *stream;
  DqPool *staging;
};

static void give_up_direct(DqReader *self, const char *reason) {
  g_clear_pointer(&self->direct, dq_cufile_source_free);
  dq_report_label(self->report, "io", "staged-pread");
  dq_report_notice(self->report, DQ_NOTICE_INFO, "\"%s\" is read through host memory, because %s.",
                   self->file->path, reason);
}

DqReader *dq_reader_new(const DqFile *file, DqMemory memory, DqReport *report, DqWaker *waker,
                        GError **error) {
  g_autoptr(GError) reason = NULL;
  DqReader *self = g_new(DqReader, 1);
  *self = (DqReader){file, memory, report, waker};
  self->memory.within = NULL;
  posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  dq_report_label(report, "io", memory.kind == DQ_MEMORY_DEVICE ? "cufile" : "pread");
  if (memory.kind != DQ_MEMORY_DEVICE)
    return self;
  self->staging =
      dq_pool_new((DqMemory){DQ_MEMORY_PINNED, memory.node, memory.gpu}, DQ_IO_CHUNK, DQ_IO_DEPTH);
  self->stream = dq_stream_new(memory.gpu, error);
  self->direct = self->stream ? dq_cufile_source_new(file->fd, memory.gpu, report, &reason) : NULL;
  if (reason)
    give_up_direct(self, reason->message);
  if (!self->stream)
    g_clear_pointer(&self, dq_reader_free);
  return self;
}

void dq_reader_free(DqReader *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->direct, dq_cufile_source_free);
  g_clear_pointer(&self->staging, dq_pool_unref);
  g_clear_pointer(&self->pool, dq_pool_unref);
  g_free(self);
}

static DqStatus acquire(DqReader *self, gsize size, DqBlock **block, GError **error) {
  if (size > self->block_size || size < self->block_size / 4) {
    g_clear_pointer(&self->pool, dq_pool_unref);
    self->pool = dq_pool_new(self->memory, size, MAX(BUDGET / MAX(size, 1024), LEAST_BLOCKS));
    self->block_size = size;
  }
  const DqStatus status =
      dq_pool_acquire(self->pool, self->waker, dq_now() + TIMEOUT, block, error);
  if (status != DQ_AGAIN)
    return status;
  if (!self->has_warned)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Downstream holds all memory, so nothing is read until it lets go. Release "
                     "buffers sooner, or limit queues and appsinks.");
  self->has_warned = TRUE;
  return dq_pool_acquire(self->pool, self->waker, DQ_NEVER, block, error);
}

static gboolean read_staged(DqReader *self, guint64 offset, DqFrame *piece, GError **error) {
  for (gsize done = 0, size; done < piece->size; done += size) {
    DqBlock *chunk;
    size = MIN(piece->size - done, DQ_IO_CHUNK);
    if (dq_pool_acquire(self->staging, NULL, DQ_NEVER, &chunk, error) != DQ_OK)
      return FALSE;
    const gboolean is_read = dq_file_read(self->file, chunk->data, size, offset + done, error);
    dq_stream_copy(self->stream, piece->data + done, chunk->data, is_read ? size : 0);
    dq_fence_unref(piece->ready);
    piece->ready = dq_stream_record_event(self->stream);
    dq_stream_release_after(self->stream, piece->ready, (GDestroyNotify)dq_block_unref, chunk);
    if (!is_read)
      return FALSE;
  }
  /* Whoever drops the piece unread must not free its block for the next, which cuFile may fill. */
  dq_stream_release_after(self->stream, piece->ready, (GDestroyNotify)dq_block_unref,
                          dq_block_ref(dq_frame_block(piece)));
  return dq_stream_check(self->stream, error);
}

DqStatus dq_reader_read(DqReader *self, guint64 offset, gsize size, DqFrame *piece,
                        GError **error) {
  DqBlock *block;
  *piece = (DqFrame){.size = size};
  const DqStatus status = acquire(self, size, &block, error);
  if (status != DQ_OK)
    return status;
  guint8 *to = block->data;
  dq_frame_set_block(piece, block, to);
  const char *failure = self->direct ? dq_cufile_source_read(self->direct, to, size, offset) : NULL;
  if (failure) {
    g_autofree char *reason = g_strdup_printf("a read by cufile failed (%s)", failure);
    give_up_direct(self, reason);
  }
  if (self->direct || (self->stream ? read_staged(self, offset, piece, error)
                                    : dq_file_read(self->file, to, size, offset, error)))
    return DQ_OK;
  dq_frame_clear(piece);
  return DQ_FAILED;
}
