/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One buffer on its way over RDMA: a frame, and what GStreamer adds to it. */
#pragma once

#include "data/burst.h"
#include "data/frame.h"

#define DQ_NO_VALUE G_MAXUINT64

typedef struct {
  DqFrame frame; /* The bytes. Only a buffer that is a frame has an info, and none has a type. */
  /* The packets, if it is a burst. They keep the memory of a @frame that has no owner. Owned. */
  DqBurst *burst;
  char *caps; /* A GRefString, or NULL. On arrival it is only set where they have changed. Owned. */

  guint64 pts, dts, duration, offset, offset_end; /* Or DQ_NO_VALUE. */
  guint32 flags;                                  /* GStreamer's. */
  gboolean discont;
  gint64 arrival; /* In nanoseconds since 1970, where the protocol has no PTS. Otherwise 0. */
} DqRdmaBuffer;

#define DQ_RDMA_BUFFER_INIT                                                                        \
  ((DqRdmaBuffer){.pts = DQ_NO_VALUE,                                                              \
                  .dts = DQ_NO_VALUE,                                                              \
                  .duration = DQ_NO_VALUE,                                                         \
                  .offset = DQ_NO_VALUE,                                                           \
                  .offset_end = DQ_NO_VALUE})

static inline void dq_rdma_buffer_clear(DqRdmaBuffer *buffer) {
  dq_frame_clear(&buffer->frame);
  g_clear_pointer(&buffer->burst, dq_burst_unref);
  g_clear_pointer(&buffer->caps, g_ref_string_release);
  *buffer = DQ_RDMA_BUFFER_INIT;
}

static inline DqRdmaBuffer dq_rdma_buffer_steal(DqRdmaBuffer *buffer) {
  const DqRdmaBuffer taken = *buffer;
  *buffer = DQ_RDMA_BUFFER_INIT;
  return taken;
}

/* Makes the packets of @burst, which it takes, the bytes of an empty @buffer. */
static inline void dq_rdma_buffer_set_burst(DqRdmaBuffer *buffer, DqBurst *burst) {
  buffer->burst = burst;
  buffer->frame =
      (DqFrame){.data = (guint8 *)burst->packets[0].data,
                .size = burst->bytes,
                .gpu = burst->memory.kind == DQ_MEMORY_DEVICE ? burst->memory.gpu : NULL,
                .region = burst->region};
}
