/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "memory/burst.h"

DqBurst *dq_burst_new(guint capacity) {
  DqBurst *burst = g_atomic_rc_box_new0(DqBurst);
  burst->packets = g_atomic_rc_box_alloc(MAX(capacity, 1) * sizeof(DqPacket));
  burst->capacity = capacity;
  burst->memory = DQ_HOST_MEMORY;
  return burst;
}

DqBurst *dq_burst_ref(DqBurst *burst) {
  return g_atomic_rc_box_acquire(burst);
}

static void clear_burst(gpointer data) {
  DqBurst *burst = data;
  dq_burst_set_owner(burst, NULL, NULL);
  dq_fence_unref(burst->ready);
  g_atomic_rc_box_release(burst->packets);
}

void dq_burst_unref(DqBurst *burst) {
  g_atomic_rc_box_release_full(burst, clear_burst);
}

void dq_burst_set_owner(DqBurst *burst, GDestroyNotify release, gpointer owner) {
  if (burst->release)
    burst->release(burst->owner);
  burst->release = release;
  burst->owner = owner;
}

void dq_burst_seal(DqBurst *burst) {
  /* Downstream may hoard thousands of nearly empty bursts. */
  if (burst->count > 0 && burst->count < burst->capacity / 4) {
    DqPacket *fitted = g_atomic_rc_box_dup(burst->count * sizeof(DqPacket), burst->packets);
    g_atomic_rc_box_release(burst->packets);
    burst->packets = fitted;
  }
  burst->capacity = burst->count;
}

const guint8 *dq_burst_span(const DqBurst *burst, gsize *size) {
  const guint8 *low = NULL, *high = NULL;
  for (guint i = 0; i < burst->count; i++) {
    const DqPacket *packet = &burst->packets[i];
    const guint8 *start = packet->data - dq_burst_kept(burst, packet);
    low = i == 0 ? start : MIN(low, start);
    high = MAX(high, packet->data + packet->length);
  }
  *size = high - low;
  return low;
}

DqBurst *dq_burst_new_moved(const DqBurst *burst, const guint8 *from, const guint8 *to) {
  DqBurst *moved = dq_burst_new(burst->count);
  moved->has_headers = burst->has_headers;
  for (guint i = 0; i < burst->count; i++) {
    DqPacket packet = burst->packets[i];
    packet.data = to + (packet.data - from);
    dq_burst_add(moved, packet);
  }
  return moved;
}

DqBurst *dq_burst_on_host(DqBurst *burst, GError **error) {
  if (burst->memory.kind != DQ_MEMORY_DEVICE)
    return dq_burst_ref(burst);

  gsize size;
  const guint8 *span = dq_burst_span(burst, &size);
  guint8 *bytes = g_malloc(MAX(size, 1));
  g_autoptr(DqBurst) copy = dq_burst_new_moved(burst, span, bytes);
  dq_burst_set_owner(copy, g_free, bytes);
  if (!dq_fence_wait(burst->ready, error) ||
      !dq_gpu_download(burst->memory.gpu, bytes, span, size, error))
    return NULL;
  return g_steal_pointer(&copy);
}

gboolean dq_burst_gather(DqBurst *burst, guint8 *to, GError **error) {
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  if (!readable)
    return FALSE;
  for (guint i = 0; i < readable->count; i++)
    to = mempcpy(to, readable->packets[i].data, readable->packets[i].length);
  return TRUE;
}
