/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cuFile, loaded at run time. Its calls need the GPU's context. */
#pragma once

#include "base/status.h"

#include <cufile.h>

/* clang-format off */
#define DQ_CUFILE_CALLS(X) \
  X(cuFileDriverOpen) X(cuFileDriverGetProperties) X(cuFileHandleRegister) \
  X(cuFileHandleDeregister) X(cuFileBufRegister) X(cuFileBufDeregister) X(cuFileWrite) \
  X(cuFileRead)
/* clang-format on */

typedef struct {
#define DQ_DECLARE(name) __typeof__(name) *(name);
  DQ_CUFILE_CALLS(DQ_DECLARE)
} DqCufileCalls;
extern DqCufileCalls dq_cufile;

/* Loads it, the first time. @offload is for the label. The text of an error is a lower-case clause.
 */
gboolean dq_cufile_open(int fd, CUfileHandle_t *handle, const char **offload, GError **error);
/* Why a read or a write gave @result, which is not above 0. */
const char *dq_cufile_describe(ssize_t result);
