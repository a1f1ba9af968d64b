/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cuFile, loaded at run time. Its writes block, so each has a thread. */
#include "storage/io.h"

#include "base/lock.h"

#include <cufile.h>
#include <errno.h>
#include <fcntl.h>
#include <gmodule.h>

/* clang-format off */
#define CUFILE_CALLS(X) \
  X(cuFileDriverOpen) X(cuFileDriverGetProperties) X(cuFileHandleRegister) \
  X(cuFileHandleDeregister) X(cuFileBufRegister) X(cuFileBufDeregister) X(cuFileWrite)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *(name);
  CUFILE_CALLS(DECLARE)
} cu;

typedef struct {
  DqIo io;
  int fd;
  CUfileHandle_t handle;
  const DqRegion *chunks;
  gboolean registered[DQ_IO_DEPTH];
  GThreadPool *threads;
  GMutex lock;
  GCond finished;
} CuFile;

static const char *write_all(CuFile *self, const DqWrite *write) {
  /* A registered buffer is only recognised by its first address. */
  gsize skip = (write->data - self->chunks->data) % DQ_IO_CHUNK;
  for (gsize done = 0; done < write->size;) {
    ssize_t result = cu.cuFileWrite(self->handle, write->data - skip, write->size - done,
                                    (off_t)(write->offset + done), (off_t)(skip + done));
    if (result <= 0)
      return result == -1  ? g_strerror(errno)
             : result == 0 ? "it was cut short"
                           : cufileop_status_error((CUfileOpError)-result);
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
  g_thread_pool_push(self->threads, write, NULL);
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
  g_thread_pool_free(self->threads, FALSE, TRUE);
  gpu->ops->enter(gpu);
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    if (self->registered[i])
      cu.cuFileBufDeregister(self->chunks->data + i * DQ_IO_CHUNK);
  cu.cuFileHandleDeregister(self->handle);
  gpu->ops->leave(gpu);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->finished);
  g_free(self);
}

static gboolean check(CUfileError_t status, const char *what, GError **error) {
  return status.err == CU_FILE_SUCCESS || status.err == CU_FILE_DRIVER_ALREADY_OPEN ||
         dq_fail(error, DQ_ERROR_FAILED, "cuFile %s (error %d, %s)", what, status.err,
                 cufileop_status_error(status.err));
}

/* The driver stays open: closing it at exit crashes. */
static gboolean open_driver(GError **error) {
  static GMutex lock;
  static gboolean opened;
  DQ_LOCK(&lock);
  if (opened)
    return TRUE;
  GModule *library = g_module_open("libcufile.so.0", G_MODULE_BIND_LOCAL);
#define FIND(name) &&g_module_symbol(library, #name, (gpointer *)&cu.name)
  if (!(library CUFILE_CALLS(FIND)))
    return dq_fail(error, DQ_ERROR_NOT_FOUND, "cuFile is not installed (%s)", g_module_error());
  g_module_make_resident(library);
  opened = check(cu.cuFileDriverOpen(), "does not start", error);
  return opened;
}

static DqIo *open_file(int fd, const DqRegion *chunks, GError **error) {
  CUfileDescr_t description = {.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD, .handle.fd = fd};
  CUfileHandle_t handle;
  CUfileDrvProps_t driver = {0};
  if (!open_driver(error) ||
      !check(cu.cuFileHandleRegister(&handle, &description), "refuses the file", error))
    return NULL;
  cu.cuFileDriverGetProperties(&driver);

  CuFile *self = g_new(CuFile, 1);
  *self = (CuFile){{submit, poll_write, free_cufile, "cufile"}, fd, handle, chunks};
  self->io.offload = driver.nvfs.major_version ? "nvidia-fs" : "none";
  /* An unregistered chunk is written too, through cuFile's own buffers. */
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    self->registered[i] =
        cu.cuFileBufRegister(chunks->data + i * DQ_IO_CHUNK, DQ_IO_CHUNK, 0).err == CU_FILE_SUCCESS;
  g_mutex_init(&self->lock);
  g_cond_init(&self->finished);
  self->threads = g_thread_pool_new(run, self, DQ_IO_DEPTH, TRUE, NULL);
  return &self->io;
}

DqIo *dq_cufile_new(int fd, const DqRegion *chunks, GError **error) {
  DqGpu *gpu = chunks->memory.gpu;
  gpu->ops->enter(gpu);
  DqIo *io = open_file(fd, chunks, error);
  gpu->ops->leave(gpu);
  return io;
}
