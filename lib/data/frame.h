/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A frame: an array of samples in host or device memory, and all that is known of it. Reordering,
 * RDMA, storage, processing and the public interface all use this one description.
 *
 * A DqFrame is a value that holds a reference to each of its parts. A function that takes a
 * `const DqFrame *` borrows them for the call, and keeps them with dq_frame_share(). */
#pragma once

#include "data/frame-info.h"
#include "data/type.h"
#include "gpu/stream.h"
#include "memory/pool.h"

/* How to keep whatever holds a frame's memory. Any thread may make these calls. */
typedef struct {
  gpointer (*ref)(gpointer owner);
  GDestroyNotify unref;
} DqOwnerOps;

typedef struct {
  DqFrameType *type; /* An atomic GRcBox. NULL where the format is not known, or not needed. */
  DqFrameInfo *info; /* NULL for bytes that are no frame. */

  guint8 *data;
  gsize size;
  DqGpu *gpu;       /* The GPU whose device memory holds @data, or NULL for host memory. */
  DqRegion *region; /* The region that holds @data, if that is known. The owner keeps it alive. */
  DqFence *ready;   /* Device memory is valid once this has passed. */

  /* It keeps the bytes unchanged. Without an owner they are valid only during the call that they
   * are passed to, and must be copied to be kept. Device memory always has one. */
  gpointer owner;
  const DqOwnerOps *owner_ops;
} DqFrame;

/* For an owner that is a DqBlock. */
extern const DqOwnerOps dq_block_owner_ops;

/* Gives @frame the memory at @data, which lies in @block, in place of any that it had. It takes the
 * caller's reference to @block, and leaves the size and the fence as they are. */
void dq_frame_set_block(DqFrame *frame, DqBlock *block, guint8 *data);

/* Gives the empty @frame a region of its own. A pool is quicker for many frames. */
gboolean dq_frame_allocate(DqFrame *frame, DqMemory memory, gsize size, GError **error);

/* The pool's block that holds the frame, or NULL if something else does. Borrowed. */
static inline DqBlock *dq_frame_block(const DqFrame *frame) {
  return frame->owner_ops == &dq_block_owner_ops ? frame->owner : NULL;
}

/* The same frame again, with references of its own. No sample is copied. */
DqFrame dq_frame_share(const DqFrame *frame);
/* Drops its references, and leaves it empty. */
void dq_frame_clear(DqFrame *frame);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqFrame, dq_frame_clear)

static inline DqFrame dq_frame_steal(DqFrame *frame) {
  const DqFrame taken = *frame;
  *frame = (DqFrame){0};
  return taken;
}

/* Waits for the frame's fence, and copies its bytes into host memory. */
gboolean dq_frame_download(const DqFrame *frame, guint8 *to, GError **error);
