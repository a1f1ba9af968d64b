/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/post/rings.h"

#include "base/text.h"
#include "gpu/stream.h"

/* Words that different threads write lie so far apart. */
#define LINE ((gsize)128)

static void clear_rings(gpointer data) {
  DqRings *self = data;
  g_clear_pointer(&self->shared, dq_region_unref);
  g_clear_pointer(&self->counter, dq_region_unref);
}

void dq_rings_unref(DqRings *self) {
  g_atomic_rc_box_release_full(self, clear_rings);
}

/* An atomic is fast only in the GPU's own memory. */
static gboolean move_counter(DqRings *self, GError **error) {
  self->counter = dq_region_new((DqMemory){DQ_MEMORY_DEVICE, -1, self->gpu}, LINE, error);
  g_autoptr(DqStream) stream = self->counter ? dq_stream_new(self->gpu, error) : NULL;
  if (!stream)
    return FALSE;
  dq_stream_copy(stream, self->counter->data, self->sides[1].counter, sizeof(guint64));
  self->sides[1].counter = (uint64_t *)self->counter->data;
  return dq_stream_finish(stream, error);
}

static DqRings *new_rings(DqGpu *gpu, guint depth, gsize entry_size, GError **error) {
  if (!dq_check_range("depth", depth, 1, 1 << 20, error))
    return NULL;
  depth = 1U << g_bit_storage(depth - 1);
  const gsize size = 2 * LINE + dq_round_up(depth * entry_size, LINE), sides = gpu ? DQ_SIDES : 1;
  DqRings *self = g_atomic_rc_box_new0(DqRings);
  self->gpu = gpu;
  self->shared = dq_region_new((DqMemory){gpu ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST, -1, gpu},
                               sides * size, error);
  for (guint side = 0; self->shared && side < sides; side++) {
    guint8 *start = memset(self->shared->data + side * size, 0, size);
    self->sides[side] = (GstDaqiriRdmaRing_){start + 2 * LINE, (uint64_t *)start,
                                             (uint64_t *)(start + LINE), depth};
  }
  if (!self->shared || (gpu && !move_counter(self, error)))
    g_clear_pointer(&self, dq_rings_unref);
  return self;
}

DqRings *dq_rings_new_requests(DqGpu *gpu, guint depth, GError **error) {
  return new_rings(gpu, depth, sizeof(GstDaqiriRdmaRequest_), error);
}

DqRings *dq_rings_new_completions(DqGpu *gpu, guint depth, GError **error) {
  DqRings *self = new_rings(gpu, depth, sizeof(GstDaqiriRdmaCompletion_), error);
  for (guint side = 0; self && side < DQ_SIDES; side++)
    for (guint i = 0; i < self->sides[side].depth; i++)
      ((GstDaqiriRdmaCompletion_ *)self->sides[side].entries)[i].turn = i;
  return self;
}

gboolean dq_rings_give(DqRings *self, guint side, guint64 id) {
  const GstDaqiriRdmaRing_ *ring = &self->sides[side];
  GstDaqiriRdmaCompletion_ *entry =
      (GstDaqiriRdmaCompletion_ *)ring->entries + self->given[side] % ring->depth;
  if (gst_daqiri_rdma_load_(&entry->turn) != self->given[side])
    return FALSE;
  entry->id = id;
  gst_daqiri_rdma_store_(&entry->turn, ++self->given[side]);
  return TRUE;
}
