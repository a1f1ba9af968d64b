/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/cufile-calls.h"

#include "base/lock.h"

#include <errno.h>
#include <gmodule.h>

DqCufileCalls dq_cufile;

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
#define FIND(name) &&g_module_symbol(library, #name, (gpointer *)&dq_cufile.name)
  if (!(library DQ_CUFILE_CALLS(FIND)))
    return dq_fail(error, DQ_ERROR_NOT_FOUND, "cuFile is not installed (%s)", g_module_error());
  g_module_make_resident(library);
  opened = check(dq_cufile.cuFileDriverOpen(), "does not start", error);
  return opened;
}

/* CU_FILE_NVME_P2P_SUPPORTED, which the headers before CUDA 12.8 lack. */
#define NVME_P2P_BIT 11

gboolean dq_cufile_open(int fd, CUfileHandle_t *handle, const char **offload, GError **error) {
  CUfileDescr_t description = {.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD, .handle.fd = fd};
  CUfileDrvProps_t driver = {0};
  if (!open_driver(error) ||
      !check(dq_cufile.cuFileHandleRegister(handle, &description), "refuses the file", error))
    return FALSE;
  dq_cufile.cuFileDriverGetProperties(&driver);
  *offload = driver.nvfs.dstatusflags >> NVME_P2P_BIT & 1 ? "p2pdma"
             : driver.nvfs.major_version                  ? "nvidia-fs"
                                                          : "none";
  return TRUE;
}

const char *dq_cufile_describe(ssize_t result) {
  return result == -1  ? g_strerror(errno)
         : result == 0 ? "it was cut short"
                       : cufileop_status_error((CUfileOpError)-result);
}
