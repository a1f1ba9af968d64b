/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/record-copy.h"

/* What a record costs beside its bytes. */
#define OVERHEAD 512

void dq_record_copier_clear(DqRecordCopier *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->pool, dq_pool_unref);
}

static gsize measure_burst(const DqBurst *burst) {
  gsize size = burst->bytes;
  for (guint i = 0; i < burst->count; i++)
    size += dq_burst_kept(burst, &burst->packets[i]);
  return size;
}

gsize dq_record_cost(const DqRecord *record) {
  const DqBurst *burst = record->burst;
  return OVERHEAD +
         (burst ? measure_burst(burst) + burst->count * sizeof(DqPacket) : record->bytes.size);
}

static DqBurst *copy_burst(const DqBurst *burst) {
  DqBurst *copy = dq_burst_new_moved(burst, NULL, NULL);
  guint8 *next = g_malloc(measure_burst(burst) + 1);
  dq_burst_set_owner(copy, g_free, next);
  for (DqPacket *packet = copy->packets; packet < copy->packets + copy->count; packet++) {
    const gsize kept = dq_burst_kept(burst, packet);
    memcpy(next, packet->data - kept, kept + packet->length);
    packet->data = next + kept;
    next += kept + packet->length;
  }
  return copy;
}

static DqBytes copy_to_heap(const DqBytes *from) {
  guint8 *data = g_atomic_rc_box_alloc(from->size + 1);
  if (from->size)
    memcpy(data, from->data, from->size);
  return (DqBytes){.data = data,
                   .size = from->size,
                   .owner = data,
                   .ref = g_atomic_rc_box_acquire,
                   .unref = g_atomic_rc_box_release};
}

/* Blocks are recycled, and aligned for direct I/O. */
static gboolean copy_to_block(DqRecordCopier *self, const DqBytes *from, DqBytes *to,
                              GError **error) {
  DqBlock *block;
  if (!self->pool || from->size != self->block_size || from->gpu != self->gpu) {
    const DqMemory memory = {
        .kind = from->gpu ? DQ_MEMORY_DEVICE : DQ_MEMORY_HOST, .node = -1, .gpu = from->gpu};
    dq_record_copier_clear(self);
    if (from->gpu && !(self->stream = dq_stream_new(from->gpu, error)))
      return FALSE;
    self->pool = dq_pool_new(memory, from->size, G_MAXUINT);
    self->block_size = from->size;
    self->gpu = from->gpu;
  }
  if (dq_pool_acquire(self->pool, NULL, 0, &block, error) != DQ_OK)
    return FALSE;
  *to = (DqBytes){.data = block->data,
                  .size = from->size,
                  .gpu = from->gpu,
                  .owner = block,
                  .ref = (gpointer(*)(gpointer))dq_block_ref,
                  .unref = (GDestroyNotify)dq_block_unref};
  if (!from->gpu) {
    memcpy(block->data, from->data, from->size);
    return TRUE;
  }
  dq_stream_wait_event(self->stream, from->ready);
  dq_stream_copy(self->stream, block->data, from->data, from->size);
  to->ready = dq_stream_record_event(self->stream);
  dq_stream_release_after(self->stream, to->ready, from->unref, from->ref(from->owner));
  return TRUE;
}

static DqRecord keep_description(const DqRecord *record) {
  DqRecord kept = *record;
  kept.info =
      record->info ? g_memdup2(record->info, dq_frame_info_size(record->info->slots)) : NULL;
  kept.caps = g_strdup(record->caps);
  return kept;
}

gboolean dq_record_copy(DqRecordCopier *self, const DqRecord *record, DqRecord *copy,
                        GError **error) {
  DqBytes bytes = {0};
  if (record->bytes.gpu || (record->info && record->bytes.size >= DQ_LEAST_IN_PLACE)) {
    if (!copy_to_block(self, &record->bytes, &bytes, error))
      return FALSE;
  } else if (!record->burst) {
    bytes = copy_to_heap(&record->bytes);
  }
  *copy = keep_description(record);
  copy->bytes = bytes;
  copy->burst = record->burst ? copy_burst(record->burst) : NULL;
  return TRUE;
}

DqRecord dq_record_share(const DqRecord *record) {
  DqRecord shared = keep_description(record);
  record->bytes.ref(record->bytes.owner);
  shared.bytes.ready = record->bytes.ready ? dq_fence_ref(record->bytes.ready) : NULL;
  return shared;
}

void dq_record_release(DqRecord *record) {
  g_clear_pointer(&record->burst, dq_burst_unref);
  if (record->bytes.owner)
    record->bytes.unref(record->bytes.owner);
  g_free((gpointer)record->info);
  dq_fence_unref(record->bytes.ready);
  g_free((char *)record->caps);
}
