/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/frame-pool.h"

#include "base/clock.h"
#include "base/lock.h"

#include "private/caps.h"
#include "private/memory.h"
#include "private/stats.h"

#include <gst/video/video.h>

#define WARN_AFTER (2 * DQ_SECOND)
/* Every block is aligned at least so, as a mask. */
#define ALIGNMENT 255

struct _GstDaqiriFramePool {
  GstBufferPool parent;
  DqMemory memory;
  DqWaker waker; /* Raised while the pool is flushing. */

  GMutex lock; /* Held by the thread that acquires, also while it waits. */
  DqPool *blocks;
  gsize size;
  guint least, most;
};

G_DEFINE_TYPE(GstDaqiriFramePool, gst_daqiri_frame_pool, GST_TYPE_BUFFER_POOL)

static gboolean set_config(GstBufferPool *pool, GstStructure *config) {
  GstDaqiriFramePool *self = GST_DAQIRI_FRAME_POOL(pool);
  GstAllocationParams params;
  guint size;
  gst_allocation_params_init(&params);
  gst_buffer_pool_config_get_allocator(config, NULL, &params);
  if (!gst_buffer_pool_config_get_params(config, NULL, &size, &self->least, &self->most) ||
      params.align > ALIGNMENT || params.prefix || params.padding)
    return FALSE;
  /* The configuration has only 32 bits for the size. */
  guint64 large_size = size;
  gst_structure_get_uint64(config, "frame-size", &large_size);
  self->size = large_size;
  return self->size > 0;
}

static gboolean start(GstBufferPool *pool) {
  GstDaqiriFramePool *self = GST_DAQIRI_FRAME_POOL(pool);
  DQ_LOCK(&self->lock);
  g_clear_pointer(&self->blocks, dq_pool_unref);
  self->blocks = dq_pool_new(self->memory, self->size, self->most ? self->most : G_MAXINT);
  return dq_pool_grow(self->blocks, self->least, NULL);
}

static gboolean stop(GstBufferPool *pool) {
  GstDaqiriFramePool *self = GST_DAQIRI_FRAME_POOL(pool);
  DQ_LOCK(&self->lock);
  g_clear_pointer(&self->blocks, dq_pool_unref);
  return TRUE;
}

static void flush_start(GstBufferPool *pool) {
  dq_waker_raise(&GST_DAQIRI_FRAME_POOL(pool)->waker, DQ_WAKE_UNLOCK);
}

static void flush_stop(GstBufferPool *pool) {
  dq_waker_lower(&GST_DAQIRI_FRAME_POOL(pool)->waker, DQ_WAKE_UNLOCK);
}

static DqStatus acquire(GstDaqiriFramePool *self, DqFrame *frame, gint64 deadline, GError **error) {
  DqBlock *block;
  DQ_LOCK(&self->lock);
  if (!self->blocks || dq_waker_is_raised(&self->waker, DQ_WAKE_UNLOCK))
    return DQ_INTERRUPTED;
  const DqStatus status = dq_pool_acquire(self->blocks, &self->waker, deadline, &block, error);
  if (status == DQ_OK) {
    dq_frame_set_block(frame, block, block->data);
    frame->size = self->size;
  }
  return status;
}

static GstFlowReturn acquire_buffer(GstBufferPool *pool, GstBuffer **buffer,
                                    GstBufferPoolAcquireParams *params) {
  const gboolean may_wait = !params || !(params->flags & GST_BUFFER_POOL_ACQUIRE_FLAG_DONTWAIT);
  g_autoptr(GError) error = NULL;
  DqFrame frame = {0};
  switch (acquire(GST_DAQIRI_FRAME_POOL(pool), &frame, may_wait ? DQ_NEVER : 0, &error)) {
  case DQ_OK: break;
  case DQ_AGAIN: return GST_FLOW_EOS;
  case DQ_FAILED: g_warning("%s", error->message); return GST_FLOW_ERROR;
  default: return GST_FLOW_FLUSHING;
  }
  *buffer = gst_buffer_new();
  gst_buffer_append_memory(*buffer, gst_daqiri_memory_new_frame(&frame));
  return GST_FLOW_OK;
}

static void release_buffer(GstBufferPool *pool, GstBuffer *buffer) {
  gst_buffer_unref(buffer);
}

static void finalize(GObject *object) {
  GstDaqiriFramePool *self = GST_DAQIRI_FRAME_POOL(object);
  g_clear_pointer(&self->blocks, dq_pool_unref);
  dq_waker_clear(&self->waker);
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(gst_daqiri_frame_pool_parent_class)->finalize(object);
}

static void gst_daqiri_frame_pool_class_init(GstDaqiriFramePoolClass *klass) {
  GstBufferPoolClass *pool = &klass->parent_class;
  pool->set_config = set_config;
  pool->start = start;
  pool->stop = stop;
  pool->flush_start = flush_start;
  pool->flush_stop = flush_stop;
  pool->acquire_buffer = acquire_buffer;
  pool->release_buffer = release_buffer;
  G_OBJECT_CLASS(klass)->finalize = finalize;
}

static void gst_daqiri_frame_pool_init(GstDaqiriFramePool *self) {
  dq_waker_init(&self->waker);
  g_mutex_init(&self->lock);
}

GstBufferPool *gst_daqiri_frame_pool_new_in(DqMemory memory) {
  GstDaqiriFramePool *self = g_object_new(gst_daqiri_frame_pool_get_type(), NULL);
  self->memory = memory;
  return gst_object_ref_sink(self);
}

GstBufferPool *gst_daqiri_frame_pool_new(int gpu, GError **error) {
  if (gpu < 0)
    return gst_daqiri_frame_pool_new_in(DQ_HOST_MEMORY);
  const DqMemory memory = {.kind = DQ_MEMORY_DEVICE, .node = -1, .gpu = dq_gpu_require(gpu, error)};
  return gst_daqiri_public_result(memory.gpu ? gst_daqiri_frame_pool_new_in(memory) : NULL, error);
}

gboolean gst_daqiri_frame_pool_allocate(GstBufferPool *pool, DqFrame *frame, gsize size,
                                        DqReport *report, GError **error) {
  if (!GST_IS_DAQIRI_FRAME_POOL(pool))
    return dq_refuse(error,
                     "The pool is of another kind. Make it with gst_daqiri_frame_pool_new().");
  GstDaqiriFramePool *self = GST_DAQIRI_FRAME_POOL(pool);
  DqStatus status = acquire(self, frame, dq_now() + WARN_AFTER, error);
  if (status == DQ_AGAIN && report && dq_report_first(report, 0))
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "Downstream holds every frame, so the stream waits until it lets go. Release "
                     "buffers sooner, or limit queues and appsinks.");
  if (status == DQ_AGAIN)
    status = acquire(self, frame, DQ_NEVER, error);
  if (status == DQ_INTERRUPTED)
    return dq_fail(error, DQ_ERROR_BUSY, "The pool is flushing, or is not active.");
  if (status != DQ_OK)
    return FALSE;
  const gsize room = frame->size;
  frame->size = size;
  if (size <= room)
    return TRUE;
  dq_frame_clear(frame);
  return dq_refuse(error, "A frame of %zu bytes does not fit the pool's buffers of %zu.", size,
                   room);
}

void gst_daqiri_frame_pool_propose(GstQuery *query, DqMemory memory) {
  GstCaps *caps;
  gboolean needs_pool;
  GstVideoInfo video;
  DqFrameType type;
  gst_query_parse_allocation(query, &caps, &needs_pool);
  if (!caps || !gst_caps_is_fixed(caps) || !gst_daqiri_caps_read(caps, 0, &type, NULL))
    return;
  /* Stock elements pad the rows of video. */
  const gboolean is_video =
      gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw") &&
      gst_video_info_from_caps(&video, caps);
  const guint size = MIN(is_video ? video.size : dq_frame_type_size(&type), G_MAXUINT);
  g_autoptr(GstBufferPool) pool = needs_pool ? gst_daqiri_frame_pool_new_in(memory) : NULL;
  if (pool) {
    GstStructure *config = gst_buffer_pool_get_config(pool);
    gst_buffer_pool_config_set_params(config, caps, size, 0, 0);
    gst_buffer_pool_set_config(pool, config);
  }
  gst_query_add_allocation_pool(query, pool, size, 0, 0);
}

GstBufferPool *gst_daqiri_frame_pool_ask(GstPad *srcpad, GstCaps *caps) {
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
  g_autoptr(GstBufferPool) pool = NULL;
  if (gst_pad_peer_query(srcpad, query) && gst_query_get_n_allocation_pools(query))
    gst_query_parse_nth_allocation_pool(query, 0, &pool, NULL, NULL, NULL);
  return pool && GST_IS_DAQIRI_FRAME_POOL(pool) &&
                 GST_DAQIRI_FRAME_POOL(pool)->memory.kind != DQ_MEMORY_DEVICE
             ? g_steal_pointer(&pool)
             : NULL;
}
