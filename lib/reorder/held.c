/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/held.h"

#define LEAST_BITS 8
#define BATCH 256

GArray *dq_held_array_new(void) {
  GArray *array = g_array_new(FALSE, FALSE, sizeof(DqHeld));
  g_array_set_clear_func(array, (GDestroyNotify)dq_held_clear);
  return array;
}

static gint by_serial_falling(gconstpointer a, gconstpointer b) {
  const guint64 one = ((const DqHeld *)a)->serial, other = ((const DqHeld *)b)->serial;
  return (one < other) - (one > other);
}

void dq_held_sort_newest_first(GArray *array, guint first) {
  if (array->len > first + 1)
    qsort(dq_held_at(array, first), array->len - first, sizeof(DqHeld), by_serial_falling);
}

void dq_copier_clear(DqCopier *self) {
  for (guint i = 0; i < G_N_ELEMENTS(self->pools); i++)
    g_clear_pointer(&self->pools[i], dq_pool_unref);
}

static DqBlock *allocate(DqCopier *self, guint size) {
  DqBuilder *builder = self->builder;
  const guint bits = MAX(g_bit_storage(size - 1), LEAST_BITS);
  DqBlock *block = NULL;
  if (!self->pools[bits])
    self->pools[bits] = dq_pool_new(builder->backend->memory, (gsize)1 << bits, G_MAXUINT);
  if (builder->status == DQ_OK)
    builder->status = dq_pool_acquire(self->pools[bits], NULL, 0, &block, &builder->error);
  return block;
}

void dq_copier_keep(DqCopier *self, GArray *array, guint first) {
  DqBackend *backend = self->builder->backend;
  DqMove moves[BATCH];
  guint count = 0, size = 0;
  for (guint i = first; i < array->len; i++) {
    DqHeld *held = dq_held_at(array, i);
    if (held->copy)
      continue;
    if (count == BATCH || (count && held->arrival.size != size)) {
      backend->copy(backend, moves, count, size);
      count = 0;
    }
    size = held->arrival.size;
    held->copy = allocate(self, size);
    if (!held->copy)
      break;
    moves[count++] = (DqMove){.from = held->arrival.data, .to = held->copy->data};
    held->arrival.data = held->copy->data;
  }
  if (count)
    backend->copy(backend, moves, count, size);
}
