/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cuFile, which is loaded at run time. Its calls need the GPU's context, and its writes block, so
 * each write has a thread. */
#include "io/io.h"

#include "base/lock.h"
#include "base/workers.h"

#include <cufile.h>
#include <errno.h>
#include <fcntl.h>
#include <gmodule.h>
#include <unistd.h>

/* CU_FILE_NVME_P2P_SUPPORTED, which the headers before CUDA 12.8 lack. */
#define NVME_P2P_BIT 11

/* clang-format off */
#define CALLS(X) \
  X(cuFileDriverOpen) X(cuFileDriverGetProperties) X(cuFileHandleRegister) \
  X(cuFileHandleDeregister) X(cuFileBufRegister) X(cuFileBufDeregister) X(cuFileWrite) \
  X(cuFileRead)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *(name);
  CALLS(DECLARE)
  const char *offload; /* NULL until the driver is open. */
} library;

/* Every call but a read or a write is made under this lock. cuFile 1.15 corrupts the heap if two
 * threads set files up at once, because its settings are shared without a lock. */
static GMutex setup_lock;

typedef struct {
  DqIo io;
  int fd;
  DqGpu *gpu;
  CUfileHandle_t handle;
  const DqRegion *chunks;
  gboolean registered[DQ_IO_DEPTH];
  DqWorkers *threads;
  GMutex lock;
  GCond finished;
} CuFile;

static gboolean check(CUfileError_t status, const char *what, GError **error) {
  return status.err == CU_FILE_SUCCESS || status.err == CU_FILE_DRIVER_ALREADY_OPEN ||
         dq_fail(error, DQ_ERROR_FAILED, "cuFile %s (error %d, %s)", what, status.err,
                 cufileop_status_error(status.err));
}

/* The driver stays open: closing it at exit crashes. */
static gboolean open_driver(GError **error) {
  CUfileDrvProps_t driver = {0};
  if (library.offload)
    return TRUE;
  GModule *module = g_module_open("libcufile.so.0", G_MODULE_BIND_LOCAL);
#define FIND(name) &&g_module_symbol(module, #name, (gpointer *)&library.name)
  if (!(module CALLS(FIND)))
    return dq_fail(error, DQ_ERROR_NOT_FOUND, "cuFile is not installed (%s)", g_module_error());
  g_module_make_resident(module);
  if (!check(library.cuFileDriverOpen(), "does not start", error))
    return FALSE;
  library.cuFileDriverGetProperties(&driver);
  library.offload = driver.nvfs.dstatusflags >> NVME_P2P_BIT & 1 ? "p2pdma"
                    : driver.nvfs.major_version                  ? "nvidia-fs"
                                                                 : "none";
  return TRUE;
}

/* Why a read or a write gave @result, which is not above 0. */
static const char *describe_failure(ssize_t result) {
  return result == -1  ? g_strerror(errno)
         : result == 0 ? "it was cut short"
                       : cufileop_status_error((CUfileOpError)-result);
}

static const char *write_all(CuFile *self, const DqWrite *write) {
  /* A registered buffer is only recognised by its first address. */
  gsize skip = (write->data - self->chunks->data) % DQ_IO_CHUNK;
  for (gsize done = 0; done < write->size;) {
    ssize_t result = library.cuFileWrite(self->handle, write->data - skip, write->size - done,
                                         (off_t)(write->offset + done), (off_t)(skip + done));
    if (result <= 0)
      return describe_failure(result);
    done += result;
  }
  return NULL;
}

static void run(gpointer data, gpointer user_data) {
  DqWrite *write = data;
  CuFile *self = user_data;
  DqGpu *gpu = self->gpu;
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

static const char *read_all(DqIo *io, guint8 *to, gsize size, guint64 offset) {
  CuFile *self = (CuFile *)io;
  const char *failure = NULL;
  self->gpu->ops->enter(self->gpu);
  for (gsize done = 0; done < size && !failure;) {
    const ssize_t result =
        library.cuFileRead(self->handle, to, size - done, (off_t)(offset + done), (off_t)done);
    failure = result > 0 ? NULL : describe_failure(result);
    done += result;
  }
  self->gpu->ops->leave(self->gpu);
  return failure;
}

static void free_cufile(DqIo *io) {
  CuFile *self = (CuFile *)io;
  DqGpu *gpu = self->gpu;
  g_clear_pointer(&self->threads, dq_workers_free);
  DQ_LOCK(&setup_lock);
  gpu->ops->enter(gpu);
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    if (self->registered[i])
      library.cuFileBufDeregister(self->chunks->data + i * DQ_IO_CHUNK);
  library.cuFileHandleDeregister(self->handle);
  gpu->ops->leave(gpu);
  close(self->fd);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->finished);
  g_free(self);
}

static DqIo *register_file(int fd, DqGpu *gpu, const DqRegion *chunks, GError **error) {
  CUfileDescr_t description = {.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD, .handle.fd = fd};
  CUfileHandle_t handle;
  DQ_LOCK(&setup_lock);
  if (!open_driver(error) ||
      !check(library.cuFileHandleRegister(&handle, &description), "refuses the file", error))
    return NULL;
  CuFile *self = g_new(CuFile, 1);
  *self = (CuFile){.io = {.submit = submit,
                          .poll = poll_write,
                          .read = read_all,
                          .free = free_cufile,
                          .name = "cufile",
                          .offload = library.offload},
                   .fd = fd,
                   .gpu = gpu,
                   .handle = handle,
                   .chunks = chunks};
  /* An unregistered chunk is written too, through cuFile's own buffers. */
  for (guint i = 0; chunks && i < DQ_IO_DEPTH; i++)
    self->registered[i] =
        library.cuFileBufRegister(chunks->data + i * DQ_IO_CHUNK, DQ_IO_CHUNK, 0).err ==
        CU_FILE_SUCCESS;
  g_mutex_init(&self->lock);
  g_cond_init(&self->finished);
  if (chunks)
    self->threads = dq_workers_new("daqiri-cufile", DQ_IO_DEPTH, run, self);
  return &self->io;
}

DqIo *dq_cufile_new(const DqFile *file, DqGpu *gpu, const DqRegion *chunks, GError **error) {
  const int fd = dq_file_open_direct(file, chunks ? O_WRONLY : O_RDONLY, error);
  if (fd < 0)
    return NULL;
  gpu->ops->enter(gpu);
  DqIo *io = register_file(fd, gpu, chunks, error);
  gpu->ops->leave(gpu);
  if (!io)
    close(fd);
  return io;
}
