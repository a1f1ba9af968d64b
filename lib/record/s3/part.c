/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/part.h"

#include <string.h>

DqPart *dq_part_new(guint number, gsize capacity, guint64 *total) {
  DqPart *self = g_atomic_rc_box_new(DqPart);
  *self = (DqPart){.number = number, .bytes = g_malloc(MAX(capacity, 1))};
  self->total = total;
  return self;
}

DqPart *dq_part_copy(const DqPart *self) {
  DqPart *copy = dq_part_new(self->number, self->size, self->total);
  dq_part_append(copy, self->bytes, self->size);
  return copy;
}

static void clear_part(gpointer part) {
  DqPart *self = part;
  __atomic_sub_fetch(self->total, self->size, __ATOMIC_RELAXED);
  g_free(self->bytes);
}

void dq_part_unref(gpointer self) {
  g_atomic_rc_box_release_full(self, clear_part);
}

void dq_part_append(DqPart *self, const void *bytes, gsize size) {
  memcpy(self->bytes + self->size, bytes, size);
  self->size += size;
  __atomic_add_fetch(self->total, size, __ATOMIC_RELAXED);
}
