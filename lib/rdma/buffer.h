/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One buffer on its way over RDMA, with all that crosses beside its bytes. */
#pragma once

#include "data/burst.h"
#include "data/frame.h"

#define DQ_NO_VALUE G_MAXUINT64

typedef struct {
  const guint8 *data;
  gsize size;
  DqRegion *region; /* That holds it, if that is known. Lent by @block or @burst. */
  DqFence *ready;

  /* Each of these is optional, and owned. */
  DqBlock *block;
  DqBurst *burst;     /* It keeps the memory; and with @has_packets, it has the boundaries. */
  DqFrameInfo *frame; /* The mask. */
  char *caps;         /* A GRefString. On arrival it is only set where they have changed. */
  gboolean has_packets;

  guint64 pts, dts, duration, offset, offset_end; /* Or DQ_NO_VALUE. */
  guint32 flags;                                  /* GStreamer's. */
  gboolean discont;
  gint64 arrival, sensor_time; /* Since 1970, where the wire has no PTS; or 0. */
} DqRdmaBuffer;

#define DQ_RDMA_BUFFER_INIT                                                                        \
  ((DqRdmaBuffer){.pts = DQ_NO_VALUE,                                                              \
                  .dts = DQ_NO_VALUE,                                                              \
                  .duration = DQ_NO_VALUE,                                                         \
                  .offset = DQ_NO_VALUE,                                                           \
                  .offset_end = DQ_NO_VALUE})

static inline void dq_rdma_buffer_clear(DqRdmaBuffer *buffer) {
  g_clear_pointer(&buffer->ready, dq_fence_unref);
  g_clear_pointer(&buffer->block, dq_block_unref);
  g_clear_pointer(&buffer->burst, dq_burst_unref);
  g_clear_pointer(&buffer->frame, g_atomic_rc_box_release);
  g_clear_pointer(&buffer->caps, g_ref_string_release);
  *buffer = DQ_RDMA_BUFFER_INIT;
}

static inline DqRdmaBuffer dq_rdma_buffer_steal(DqRdmaBuffer *buffer) {
  const DqRdmaBuffer taken = *buffer;
  *buffer = DQ_RDMA_BUFFER_INIT;
  return taken;
}

/* Its bytes are now at @data, in @block, which it takes. */
static inline void dq_rdma_buffer_move(DqRdmaBuffer *buffer, DqBlock *block, const guint8 *data) {
  g_clear_pointer(&buffer->block, dq_block_unref);
  buffer->block = block;
  buffer->region = block->region;
  buffer->data = data;
}

static inline gboolean dq_rdma_buffer_is_on_gpu(const DqRdmaBuffer *buffer) {
  return buffer->region && buffer->region->memory.kind == DQ_MEMORY_DEVICE;
}
