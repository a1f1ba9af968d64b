/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A fast way to write aligned blocks, several at once. One thread at a time.
 *
 * It only has to try: whatever it leaves unwritten, the writer writes in the plain way. */
#pragma once

#include "base/report.h"
#include "gpu/stream.h"
#include "memory/region.h"

/* Writes in flight, and the largest of them. */
#define DQ_IO_DEPTH 8
#define DQ_IO_CHUNK (4 * DQ_MIB)

typedef struct {
  const guint8 *data;
  gsize size;
  guint64 offset;
  DqFence *ready; /* Device memory is valid after this. Lent. */

  gboolean finished;
  const char *failure; /* A static string. NULL: all was written. */
} DqWrite;

typedef struct DqIo DqIo;
struct DqIo {
  void (*submit)(DqIo *io, DqWrite *write);
  /* Whether @write has finished, which with @wait it has. */
  gboolean (*poll)(DqIo *io, DqWrite *write, gboolean wait);
  void (*free)(DqIo *io); /* With nothing in flight. */
  const char *name;
  const char *offload; /* Optional. */
};

/* Both borrow @fd, which is open with O_DIRECT. The text of an error is a lower-case clause. */
DqIo *dq_uring_new(int fd, GError **error);
/* Writes only from @chunks: DQ_IO_DEPTH of them in device memory, which outlive it. */
DqIo *dq_cufile_new(int fd, const DqRegion *chunks, GError **error);

/* Reading into device memory through cuFile. */
typedef struct DqCufileSource DqCufileSource;
DqCufileSource *dq_cufile_source_new(int fd, DqGpu *gpu, DqReport *report, GError **error);
void dq_cufile_source_free(DqCufileSource *source);
/* Returns NULL when the bytes are there, or else a static string. */
const char *dq_cufile_source_read(DqCufileSource *source, guint8 *to, gsize size, guint64 offset);
