/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/reader.h"

#include "base/log.h"

#include <fcntl.h>

/* Downstream may keep this much, or so many blocks if that is more. */
#define BUDGET (256 * DQ_MIB)
#define LEAST_BLOCKS 8
#define TIMEOUT (5 * DQ_SECOND)

struct DqReader {
  DqMemory memory;
  DqReport *report;
  DqWaker *waker;
  DqPool *pool;
  gsize block_size;
  gboolean has_warned;

  /* For device memory. */
  gboolean is_staged; /* cuFile has failed, so all further reads go through pinned memory. */
  DqStream *stream;
  DqPool *staging;
};

void dq_reader_input_clear(DqReaderInput *input) {
  if (input->direct)
    input->direct->free(input->direct);
  input->direct = NULL;
}

static void fall_back(DqReader *self, const DqReaderInput *input, const char *reason) {
  self->is_staged = TRUE;
  dq_report_label(self->report, "io", "staged-pread");
  dq_report_notice(self->report, DQ_NOTICE_INFO, "\"%s\" is read through host memory, because %s.",
                   input->file->path, reason);
}

DqReader *dq_reader_new(DqMemory memory, DqReport *report, DqWaker *waker, GError **error) {
  DqReader *self = g_new(DqReader, 1);
  *self = (DqReader){.memory = memory, .report = report, .waker = waker};
  self->memory.within = NULL;
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind != DQ_MEMORY_DEVICE)
    return self;
  self->staging =
      dq_pool_new((DqMemory){.kind = DQ_MEMORY_PINNED, .node = memory.node, .gpu = memory.gpu},
                  DQ_IO_CHUNK, DQ_IO_DEPTH);
  self->stream = dq_stream_new(memory.gpu, error);
  if (!self->stream)
    g_clear_pointer(&self, dq_reader_free);
  return self;
}

void dq_reader_prepare(DqReader *self, DqReaderInput *input) {
  g_autoptr(GError) reason = NULL;
  const gboolean is_direct = self->stream && !input->decode && !self->is_staged;
  const char *path = is_direct ? "cufile" : self->stream ? "staged-pread" : "pread";
  posix_fadvise(input->file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
  dq_report_label(self->report, "io", path);
  dq_log_info(self->report, "Reading \"%s\" with %s, because its frames go into %s memory",
              input->file->path, path, dq_memory_name(self->memory.kind));
  input->direct = is_direct ? dq_cufile_new(input->file, self->memory.gpu, NULL, &reason) : NULL;
  if (input->direct)
    dq_report_label(self->report, "offload", input->direct->offload);
  if (reason)
    fall_back(self, input, reason->message);
}

void dq_reader_free(DqReader *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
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

static gboolean read_staged(DqReader *self, const DqFile *file, guint64 offset, DqFrame *frame,
                            GError **error) {
  for (gsize done = 0, size; done < frame->size; done += size) {
    DqBlock *chunk;
    size = MIN(frame->size - done, DQ_IO_CHUNK);
    if (dq_pool_acquire(self->staging, NULL, DQ_NEVER, &chunk, error) != DQ_OK)
      return FALSE;
    const gboolean is_read = dq_file_read(file, chunk->data, size, offset + done, error);
    dq_stream_copy(self->stream, frame->data + done, chunk->data, is_read ? size : 0);
    dq_fence_unref(frame->ready);
    frame->ready = dq_stream_record_event(self->stream);
    dq_stream_release_after(self->stream, frame->ready, (GDestroyNotify)dq_block_unref, chunk);
    if (!is_read)
      return FALSE;
  }
  /* The block is kept until the copies are done. If the frame were dropped before then, the pool
   * would hand out a block that the GPU is still writing to. */
  dq_stream_release_after(self->stream, frame->ready, (GDestroyNotify)dq_block_unref,
                          dq_block_ref(dq_frame_block(frame)));
  return dq_stream_check(self->stream, error);
}

static gboolean read_decoded(DqReader *self, const DqReaderInput *input, guint64 offset,
                             const DqFrame *frame, GError **error) {
  g_autofree guint8 *on_host = self->stream ? g_malloc(frame->size) : NULL;
  if (!input->decode(input->source, offset, frame, on_host ? on_host : frame->data, error))
    return FALSE;
  if (on_host)
    dq_stream_copy(self->stream, frame->data, on_host, frame->size);
  return !on_host || dq_stream_finish(self->stream, error);
}

DqStatus dq_reader_read(DqReader *self, DqReaderInput *input, guint64 offset, DqFrame *frame,
                        GError **error) {
  const gsize size = frame->size;
  DqBlock *block;
  const DqStatus status = acquire(self, size, &block, error);
  if (status != DQ_OK)
    return status;
  guint8 *to = block->data;
  dq_frame_set_block(frame, block, to);
  if (input->decode)
    return read_decoded(self, input, offset, frame, error) ? DQ_OK : DQ_FAILED;
  if (input->direct && !self->is_staged) {
    const char *failure = input->direct->read(input->direct, to, size, offset);
    if (!failure)
      return DQ_OK;
    g_autofree char *reason = g_strdup_printf("a read by cufile failed (%s)", failure);
    fall_back(self, input, reason);
  }
  const gboolean is_read = self->stream ? read_staged(self, input->file, offset, frame, error)
                                        : dq_file_read(input->file, to, size, offset, error);
  return is_read ? DQ_OK : DQ_FAILED;
}
