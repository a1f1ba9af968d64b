/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes driver.c's place in a build without CUDA. */
#include "gpu/gpu.h"

DqGpu *dq_gpu_get(guint ordinal, GError **error) {
  g_set_error_literal(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                      "this build has no CUDA support (build it with nvcc on the PATH)");
  return NULL;
}
