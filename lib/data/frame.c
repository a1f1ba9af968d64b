/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/frame.h"

const DqOwnerOps dq_block_owner_ops = {.ref = (gpointer(*)(gpointer))dq_block_ref,
                                       .unref = (GDestroyNotify)dq_block_unref};

void dq_frame_set_block(DqFrame *frame, DqBlock *block, guint8 *data) {
  const DqMemory *memory = &block->region->memory;
  if (frame->owner)
    frame->owner_ops->unref(frame->owner);
  frame->data = data;
  frame->gpu = memory->kind == DQ_MEMORY_DEVICE ? memory->gpu : NULL;
  frame->region = block->region;
  frame->owner = block;
  frame->owner_ops = &dq_block_owner_ops;
}

gboolean dq_frame_allocate(DqFrame *frame, DqMemory memory, gsize size, GError **error) {
  static const DqOwnerOps ops = {.ref = (gpointer(*)(gpointer))dq_region_ref,
                                 .unref = (GDestroyNotify)dq_region_unref};
  DqRegion *region = dq_region_new(memory, size, error);
  if (region)
    *frame = (DqFrame){.data = region->data,
                       .size = size,
                       .gpu = memory.kind == DQ_MEMORY_DEVICE ? memory.gpu : NULL,
                       .region = region,
                       .owner = region,
                       .owner_ops = &ops};
  return region != NULL;
}

DqFrame dq_frame_share(const DqFrame *frame) {
  DqFrame shared = *frame;
  if (frame->type)
    g_atomic_rc_box_acquire(frame->type);
  if (frame->info)
    g_atomic_rc_box_acquire(frame->info);
  shared.ready = dq_fence_ref(frame->ready);
  shared.owner = frame->owner ? frame->owner_ops->ref(frame->owner) : NULL;
  return shared;
}

void dq_frame_clear(DqFrame *frame) {
  g_clear_pointer(&frame->type, g_atomic_rc_box_release);
  g_clear_pointer(&frame->info, g_atomic_rc_box_release);
  g_clear_pointer(&frame->ready, dq_fence_unref);
  if (frame->owner)
    frame->owner_ops->unref(frame->owner);
  *frame = (DqFrame){0};
}

gboolean dq_frame_download(const DqFrame *frame, guint8 *to, GError **error) {
  if (frame->gpu)
    return dq_fence_wait(frame->ready, error) &&
           dq_gpu_download(frame->gpu, to, frame->data, frame->size, error);
  if (frame->size)
    memcpy(to, frame->data, frame->size);
  return TRUE;
}
