/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A direct path to a file: io_uring for host memory, or cuFile for device memory. It writes aligned
 * blocks, several at once. One thread at a time.
 *
 * A path may fail. Its caller then does the same work through the page cache. */
#pragma once

#include "gpu/stream.h"
#include "io/file.h"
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
  /* Whether @write has finished. With @wait, it returns only once it has. */
  gboolean (*poll)(DqIo *io, DqWrite *write, gboolean wait);
  /* Only cuFile has this. It returns NULL once the bytes are there, or else a static string. */
  const char *(*read)(DqIo *io, guint8 *to, gsize size, guint64 offset);
  void (*free)(DqIo *io); /* Nothing may be in flight. */
  const char *name;
  const char *offload; /* For the label of that name, or NULL. */
};

/* The text of an error from these is a lower-case clause. */
DqIo *dq_uring_new(const DqFile *file, GError **error);
/* It writes only from @chunks: DQ_IO_DEPTH of them in the memory of @gpu, which outlive it. Without
 * @chunks it only reads. */
DqIo *dq_cufile_new(const DqFile *file, DqGpu *gpu, const DqRegion *chunks, GError **error);
