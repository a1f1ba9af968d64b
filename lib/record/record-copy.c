/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/record-copy.h"

#include "data/validity.h"

/* What a record costs beside its bytes. */
#define OVERHEAD 512
#define LARGEST_ITEM (DQ_RECORD_PACK_SIZE / 8)

void dq_record_copier_clear(DqRecordCopier *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
  g_clear_pointer(&self->pool, dq_pool_unref);
}

gsize dq_record_cost(const DqRecord *record) {
  const DqBurst *burst = record->burst;
  gsize cost = OVERHEAD + (burst ? burst->bytes : record->frame.size);
  for (guint i = 0; burst && i < burst->count; i++)
    cost += sizeof(DqPacket) + dq_burst_kept(burst, &burst->packets[i]);
  return cost;
}

/* Blocks are recycled, and aligned for direct I/O. */
static gboolean copy_to_block(DqRecordCopier *self, const DqFrame *from, DqFrame *to,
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
  dq_frame_set_block(to, block, block->data);
  if (!from->gpu) {
    memcpy(block->data, from->data, from->size);
    return TRUE;
  }
  dq_stream_wait_event(self->stream, from->ready);
  dq_stream_copy(self->stream, block->data, from->data, from->size);
  to->ready = dq_stream_record_event(self->stream);
  dq_stream_release_after(self->stream, to->ready, from->owner_ops->unref,
                          from->owner_ops->ref(from->owner));
  return TRUE;
}

gboolean dq_record_copy(DqRecordCopier *self, const DqRecord *record, DqRecord *copy,
                        GError **error) {
  static const DqOwnerOps heap_ops = {.ref = g_atomic_rc_box_acquire,
                                      .unref = g_atomic_rc_box_release};
  const DqFrame *from = &record->frame;
  DqFrame to = {.size = from->size};
  if (from->gpu || (from->info && from->size >= DQ_LEAST_IN_PLACE)) {
    if (!copy_to_block(self, from, &to, error))
      return FALSE;
  } else if (from->size) {
    to.owner = to.data = g_atomic_rc_box_dup(from->size, from->data);
    to.owner_ops = &heap_ops;
  }
  if (from->type)
    to.type = g_atomic_rc_box_dup(sizeof *from->type, from->type);
  if (from->info)
    to.info = dq_frame_info_copy(from->info);
  *copy = *record;
  copy->frame = to;
  copy->caps = g_strdup(record->caps);
  copy->burst = record->burst ? dq_burst_copy_to_host(record->burst, NULL) : NULL;
  return TRUE;
}

gboolean dq_record_copy_with_zero_holes(DqRecordCopier *self, const DqRecord *record,
                                        DqRecord *copy, GError **error) {
  if (!dq_record_copy(self, record, copy, error))
    return FALSE;
  const DqFrame *frame = &copy->frame;
  g_autoptr(GArray) holes = dq_validity_get_holes(frame);
  g_autofree guint8 *zeros = frame->gpu ? g_malloc0(frame->size) : NULL;
  for (guint i = 0; frame->data && i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    if (frame->gpu)
      dq_stream_copy(self->stream, frame->data + hole.offset, zeros, hole.size);
    else
      memset(frame->data + hole.offset, 0, hole.size);
  }
  return !frame->gpu || dq_stream_finish(self->stream, error);
}

void dq_record_clear(DqRecord *record) {
  g_clear_pointer(&record->burst, dq_burst_unref);
  dq_frame_clear(&record->frame);
  g_free((char *)record->caps);
}

/* A record in a pack. What it points to lies between it and the offset @end. */
typedef struct {
  DqRecord record;
  gsize end;
} Item;

struct DqRecordPack {
  gsize used, read;
  const char *caps; /* Of the last record. The next shares them if it can. */
  _Alignas(Item) guint8 bytes[DQ_RECORD_PACK_SIZE];
};

static gsize pad(gsize size) {
  return dq_round_up(size, _Alignof(Item));
}

static gsize measure_item(const DqRecord *record) {
  return sizeof(Item) + sizeof(DqFrameType) + pad(record->frame.size) +
         pad(strlen(record->caps) + 1) +
         (record->frame.info ? pad(dq_frame_info_size(record->frame.info)) : 0);
}

gboolean dq_record_is_small(const DqRecord *record) {
  return !record->burst && !record->frame.gpu && measure_item(record) <= LARGEST_ITEM;
}

DqRecordPack *dq_record_pack_new(void) {
  DqRecordPack *self = g_new(DqRecordPack, 1);
  self->used = self->read = 0;
  self->caps = NULL;
  return self;
}

static gpointer append(DqRecordPack *self, gconstpointer data, gsize size) {
  guint8 *to = self->bytes + self->used;
  self->used += pad(size);
  return size ? memcpy(to, data, size) : to;
}

gboolean dq_record_pack_add(DqRecordPack *self, const DqRecord *record) {
  const DqFrame *frame = &record->frame;
  if (self->used + measure_item(record) > sizeof self->bytes)
    return FALSE;
  Item *item = append(self, &(Item){.record = *record}, sizeof *item);
  if (g_strcmp0(self->caps, record->caps) != 0)
    self->caps = append(self, record->caps, strlen(record->caps) + 1);
  item->record.caps = self->caps;
  DqFrame *copy = &item->record.frame;
  *copy = (DqFrame){.data = append(self, frame->data, frame->size), .size = frame->size};
  if (frame->type)
    copy->type = append(self, frame->type, sizeof *frame->type);
  if (frame->info)
    copy->info = append(self, frame->info, dq_frame_info_size(frame->info));
  item->end = self->used;
  return TRUE;
}

const DqRecord *dq_record_pack_next(DqRecordPack *self) {
  if (self->read == self->used)
    return NULL;
  const Item *item = (const Item *)(self->bytes + self->read);
  self->read = item->end;
  return &item->record;
}
