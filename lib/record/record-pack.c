/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/record-pack.h"

/* With its caps and its mask. */
#define LARGEST (DQ_RECORD_PACK_SIZE / 8)

/* What the record points to follows it. */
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

static gsize measure(const DqRecord *record) {
  return sizeof(Item) + pad(record->bytes.size) + pad(strlen(record->caps) + 1) +
         (record->info ? dq_frame_info_size(record->info->slots) : 0);
}

gboolean dq_record_is_small(const DqRecord *record) {
  return !record->burst && !record->bytes.gpu && measure(record) <= LARGEST;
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
  if (self->used + measure(record) > sizeof self->bytes)
    return FALSE;
  Item *item = append(self, &(Item){.record = *record}, sizeof *item);
  if (g_strcmp0(self->caps, record->caps) != 0)
    self->caps = append(self, record->caps, strlen(record->caps) + 1);
  item->record.caps = self->caps;
  if (record->info)
    item->record.info = append(self, record->info, dq_frame_info_size(record->info->slots));
  item->record.bytes = (DqBytes){.data = append(self, record->bytes.data, record->bytes.size),
                                 .size = record->bytes.size};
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
