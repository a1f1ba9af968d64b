/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/pieces.h"

#define LONGEST_PIECE DQ_MIB

/* List 0 is for the usual length. */
static guint length_of(const DqPieces *self, guint list) {
  return list ? self->group << (list - 1) : self->usual;
}

void dq_pieces_clear(DqPieces *self) {
  for (guint i = 0; i < DQ_PIECE_LENGTHS; i++)
    g_clear_pointer(&self->lists[i], g_array_unref);
}

guint64 dq_pieces_add(DqPieces *self, DqMove move, guint64 size) {
  const guint list =
      size == self->usual ? 0 : g_bit_storage(MIN(size, LONGEST_PIECE) / self->group);
  if (!self->lists[list])
    self->lists[list] = g_array_new(FALSE, FALSE, sizeof(DqMove));
  g_array_append_val(self->lists[list], move);
  self->count++;
  return length_of(self, list);
}

void dq_pieces_flush(DqPieces *self, DqBackend *backend,
                     void (*run)(DqBackend *, const DqMove *, guint, guint)) {
  for (guint i = 0; self->count && i < DQ_PIECE_LENGTHS; i++) {
    GArray *list = self->lists[i];
    if (!list || !list->len)
      continue;
    if (run)
      run(backend, (const DqMove *)list->data, list->len, length_of(self, i));
    self->count -= list->len;
    g_array_set_size(list, 0);
  }
}
