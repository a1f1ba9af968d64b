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
} DqCargo;

#define DQ_CARGO_INIT                                                                              \
  ((DqCargo){.pts = DQ_NO_VALUE,                                                                   \
             .dts = DQ_NO_VALUE,                                                                   \
             .duration = DQ_NO_VALUE,                                                              \
             .offset = DQ_NO_VALUE,                                                                \
             .offset_end = DQ_NO_VALUE})

static inline void dq_cargo_clear(DqCargo *cargo) {
  g_clear_pointer(&cargo->ready, dq_fence_unref);
  g_clear_pointer(&cargo->block, dq_block_unref);
  g_clear_pointer(&cargo->burst, dq_burst_unref);
  g_clear_pointer(&cargo->frame, g_atomic_rc_box_release);
  g_clear_pointer(&cargo->caps, g_ref_string_release);
  *cargo = DQ_CARGO_INIT;
}

static inline DqCargo dq_cargo_steal(DqCargo *cargo) {
  const DqCargo taken = *cargo;
  *cargo = DQ_CARGO_INIT;
  return taken;
}

/* Its bytes are now at @data, in @block, which it takes. */
static inline void dq_cargo_move(DqCargo *cargo, DqBlock *block, const guint8 *data) {
  g_clear_pointer(&cargo->block, dq_block_unref);
  cargo->block = block;
  cargo->region = block->region;
  cargo->data = data;
}

static inline gboolean dq_cargo_is_on_gpu(const DqCargo *cargo) {
  return cargo->region && cargo->region->memory.kind == DQ_MEMORY_DEVICE;
}
