/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cuFile's writes block, so each has a thread. */
#include "io/cufile-calls.h"
#include "io/io.h"

#include "base/lock.h"
#include "base/workers.h"

#include <fcntl.h>

typedef struct {
  DqIo io;
  int fd;
  CUfileHandle_t handle;
  const DqRegion *chunks;
  gboolean registered[DQ_IO_DEPTH];
  DqWorkers *threads;
  GMutex lock;
  GCond finished;
} CuFile;

static const char *write_all(CuFile *self, const DqWrite *write) {
  /* A registered buffer is only recognised by its first address. */
  gsize skip = (write->data - self->chunks->data) % DQ_IO_CHUNK;
  for (gsize done = 0; done < write->size;) {
    ssize_t result = dq_cufile.cuFileWrite(self->handle, write->data - skip, write->size - done,
                                           (off_t)(write->offset + done), (off_t)(skip + done));
    if (result <= 0)
      return dq_cufile_describe(result);
    done += result;
  }
  return NULL;
}

static void run(gpointer data, gpointer user_data) {
  DqWrite *write = data;
  CuFile *self = user_data;
  DqGpu *gpu = self->chunks->memory.gpu;
  const char *failure = "the GPU failed";
  gpu->ops->enter(gpu);
  if (dq_fence_wait(write->ready, NULL))
    failure = write_all(self, write);
  gpu->ops->leave(gpu);

  DQ_LOCK(&self->lock);
  write->failure = failure;
  write->finished = TRUE;
  g_cond_signal(&self->finished);
}

static void submit(DqIo *io, DqWrite *write) {
  CuFile *self = (CuFile *)io;
  /* A write that extends the file may not be direct. If this fails, so does the write. */
  fallocate(self->fd, 0, (off_t)write->offset, (off_t)write->size);
  dq_workers_push(self->threads, write);
}

static gboolean poll_write(DqIo *io, DqWrite *write, gboolean wait) {
  CuFile *self = (CuFile *)io;
  DQ_LOCK(&self->lock);
  while (wait && !write->finished)
    g_cond_wait(&self->finished, &self->lock);
  return write->finished;
}

static void free_cufile(DqIo *io) {
  CuFile *self = (CuFile *)io;
  DqGpu *gpu = self->chunks->memory.gpu;
  dq_workers_free(self->threads);
  gpu->ops->enter(gpu);
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    if (self->registered[i])
      dq_cufile.cuFileBufDeregister(self->chunks->data + i * DQ_IO_CHUNK);
  dq_cufile.cuFileHandleDeregister(self->handle);
  gpu->ops->leave(gpu);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->finished);
  g_free(self);
}

static DqIo *open_file(int fd, const DqRegion *chunks, GError **error) {
  CUfileHandle_t handle;
  const char *offload;
  if (!dq_cufile_open(fd, &handle, &offload, error))
    return NULL;

  CuFile *self = g_new(CuFile, 1);
  *self = (CuFile){{submit, poll_write, free_cufile, "cufile", offload}, fd, handle, chunks};
  /* An unregistered chunk is written too, through cuFile's own buffers. */
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    self->registered[i] =
        dq_cufile.cuFileBufRegister(chunks->data + i * DQ_IO_CHUNK, DQ_IO_CHUNK, 0).err ==
        CU_FILE_SUCCESS;
  g_mutex_init(&self->lock);
  g_cond_init(&self->finished);
  self->threads = dq_workers_new("daqiri-cufile", DQ_IO_DEPTH, run, self);
  return &self->io;
}

DqIo *dq_cufile_new(int fd, const DqRegion *chunks, GError **error) {
  DqGpu *gpu = chunks->memory.gpu;
  gpu->ops->enter(gpu);
  DqIo *io = open_file(fd, chunks, error);
  gpu->ops->leave(gpu);
  return io;
}
