/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/allocator.h"

#include "base/lock.h"
#include "memory/allocator.h"
#include "private/memory.h"

/* What an allocator gives by itself, as a mask. */
#define ALIGNMENT 63

G_DECLARE_FINAL_TYPE(GstDaqiriBlockAllocator, gst_daqiri_block_allocator, GST,
                     DAQIRI_BLOCK_ALLOCATOR, GstAllocator)
struct _GstDaqiriBlockAllocator {
  GstAllocator parent;
  GMutex lock;
  DqAllocator blocks;
};
G_DEFINE_TYPE(GstDaqiriBlockAllocator, gst_daqiri_block_allocator, GST_TYPE_ALLOCATOR)

static gboolean place(GstDaqiriBlockAllocator *self, gsize size, DqBlock **block, guint8 **data) {
  DQ_LOCK(&self->lock);
  return size && size <= self->blocks.budget / 2 &&
         dq_allocator_place(&self->blocks, size, block, data, NULL) == DQ_OK;
}

static GstMemory *allocate(GstAllocator *allocator, gsize size, GstAllocationParams *params) {
  const gsize whole = params->prefix + size + params->padding;
  const gsize slack = params->align > ALIGNMENT ? params->align : 0;
  DqBlock *block;
  guint8 *data;
  if (!place(GST_DAQIRI_BLOCK_ALLOCATOR(allocator), whole + slack, &block, &data)) {
    g_autoptr(GstAllocator) system = gst_allocator_find(GST_ALLOCATOR_SYSMEM);
    return gst_allocator_alloc(system, size, params);
  }
  data += -(guintptr)data & params->align;
  memset(data, 0, params->prefix);
  memset(data + params->prefix + size, 0, params->padding);
  DqFrame frame = {.size = whole};
  dq_frame_set_block(&frame, block, data);
  GstMemory *memory = gst_daqiri_memory_new_frame(&frame);
  gst_memory_resize(memory, (gssize)params->prefix, size);
  GST_MINI_OBJECT_FLAG_SET(memory, params->flags);
  return memory;
}

static void finalize(GObject *object) {
  GstDaqiriBlockAllocator *self = GST_DAQIRI_BLOCK_ALLOCATOR(object);
  dq_allocator_clear(&self->blocks);
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(gst_daqiri_block_allocator_parent_class)->finalize(object);
}

static void gst_daqiri_block_allocator_class_init(GstDaqiriBlockAllocatorClass *klass) {
  GST_ALLOCATOR_CLASS(klass)->alloc = allocate;
  G_OBJECT_CLASS(klass)->finalize = finalize;
}

static void gst_daqiri_block_allocator_init(GstDaqiriBlockAllocator *self) {
  GST_ALLOCATOR(self)->mem_type = GST_ALLOCATOR_SYSMEM;
  g_mutex_init(&self->lock);
}

GstAllocator *gst_daqiri_allocator_new(guint64 budget) {
  GstDaqiriBlockAllocator *self = g_object_new(gst_daqiri_block_allocator_get_type(), NULL);
  dq_allocator_init(&self->blocks, DQ_HOST_MEMORY, budget, NULL);
  return gst_object_ref_sink(self);
}
