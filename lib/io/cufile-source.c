/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/cufile-calls.h"
#include "io/io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct DqCufileSource {
  DqGpu *gpu;
  int fd;
  CUfileHandle_t handle;
};

DqCufileSource *dq_cufile_source_new(int fd, DqGpu *gpu, DqReport *report, GError **error) {
  g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
  DqCufileSource source = {gpu, open(same, O_RDONLY | O_DIRECT | O_CLOEXEC)};
  const char *offload;
  if (source.fd < 0) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_FAILED, "its file system refuses O_DIRECT (%s)",
                g_strerror(errno));
    return NULL;
  }
  gpu->ops->enter(gpu);
  const gboolean is_open = dq_cufile_open(source.fd, &source.handle, &offload, error);
  gpu->ops->leave(gpu);
  if (is_open)
    dq_report_label(report, "offload", offload);
  else
    close(source.fd);
  return is_open ? g_memdup2(&source, sizeof source) : NULL;
}

void dq_cufile_source_free(DqCufileSource *self) {
  self->gpu->ops->enter(self->gpu);
  dq_cufile.cuFileHandleDeregister(self->handle);
  self->gpu->ops->leave(self->gpu);
  close(self->fd);
  g_free(self);
}

const char *dq_cufile_source_read(DqCufileSource *self, guint8 *to, gsize size, guint64 offset) {
  const char *failure = NULL;
  self->gpu->ops->enter(self->gpu);
  for (gsize done = 0; done < size && !failure;) {
    const ssize_t result =
        dq_cufile.cuFileRead(self->handle, to, size - done, (off_t)(offset + done), (off_t)done);
    failure = result > 0 ? NULL : dq_cufile_describe(result);
    done += result;
  }
  self->gpu->ops->leave(self->gpu);
  return failure;
}
