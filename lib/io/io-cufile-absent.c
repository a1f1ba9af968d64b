/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes io-cufile.c's place in a build without cuFile. */
#include "io/io.h"

DqIo *dq_cufile_new(int fd, const DqRegion *chunks, GError **error) {
  g_set_error_literal(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                      "this build has no cuFile support (build it where cufile.h is found)");
  return NULL;
}

DqCufileSource *dq_cufile_source_new(int fd, DqGpu *gpu, DqReport *report, GError **error) {
  dq_cufile_new(fd, NULL, error);
  return NULL;
}

void dq_cufile_source_free(DqCufileSource *source) {
  g_assert_not_reached();
}

const char *dq_cufile_source_read(DqCufileSource *source, guint8 *to, gsize size, guint64 offset) {
  g_assert_not_reached();
}
