/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes io-cufile.c's place in a build without cuFile. */
#include "io/io.h"

DqIo *dq_cufile_new(const DqFile *file, DqGpu *gpu, const DqRegion *chunks, GError **error) {
  g_set_error_literal(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                      "this build has no cuFile support (build it where cufile.h is found)");
  return NULL;
}
