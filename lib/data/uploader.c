/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/uploader.h"

gboolean dq_store_init(DqStore *store, DqMemory memory, guint64 size, gint64 patience,
                       DqReport *report, DqWaker *waker, GError **error) {
  *store = (DqStore){0};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind == DQ_MEMORY_DEVICE) {
    dq_report_label(report, "io", "staged");
    store->device_arena = dq_arena_new(memory, size, patience, report, waker, error);
    store->upload = store->device_arena ? dq_stream_new(memory.gpu, error) : NULL;
    memory.kind = DQ_MEMORY_PINNED;
    if (store->upload)
      store->arena = dq_arena_new(memory, size, patience, report, waker, error);
  } else {
    store->arena = dq_arena_new(memory, size, patience, report, waker, error);
  }
  if (!store->arena)
    dq_store_clear(store);
  return store->arena != NULL;
}

void dq_store_clear(DqStore *store) {
  g_clear_pointer(&store->upload, dq_stream_free);
  g_clear_pointer(&store->device_arena, dq_arena_free);
  g_clear_pointer(&store->arena, dq_arena_free);
}

static DqStatus upload(DqStore *store, DqBurst **burst, GError **error) {
  gsize size;
  const guint8 *span = dq_burst_span(*burst, &size);
  g_autoptr(DqBurst) claim = dq_burst_new(0);
  guint8 *at;
  DqStatus status = dq_arena_reserve(store->device_arena, claim, size, &at, error);
  if (status != DQ_OK)
    return status;
  dq_arena_commit(store->device_arena, size);

  DqBurst *uploaded = dq_burst_new_moved(*burst, span, at);
  dq_arena_attach(store->device_arena, uploaded);
  dq_stream_copy(store->upload, at, span, size);
  uploaded->ready = dq_stream_mark(store->upload);
  if (store->keeps_heads) {
    uploaded->twin = dq_burst_ref(*burst);
    uploaded->head_size = G_MAXUINT;
    uploaded->heads = g_new(const guint8 *, uploaded->count);
    for (guint i = 0; i < uploaded->count; i++)
      uploaded->heads[i] = (*burst)->packets[i].data;
  }
  dq_stream_hold(store->upload, uploaded->ready, (GDestroyNotify)dq_burst_unref, *burst);
  *burst = uploaded;
  return dq_stream_check(store->upload, error) ? DQ_OK : DQ_FAILED;
}

DqStatus dq_store_seal(DqStore *store, DqBurst **burst, GError **error) {
  dq_burst_seal(*burst);
  return store->upload && (*burst)->memory.kind != DQ_MEMORY_DEVICE ? upload(store, burst, error)
                                                                    : DQ_OK;
}
