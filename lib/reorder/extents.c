/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/extents.h"

#include "reorder/cells.h"

void dq_extents_clear(DqExtents *self) {
  g_clear_pointer(&self->cells, g_free);
  g_clear_pointer(&self->others, g_array_unref);
}

static guint64 end_of(const GArray *others, guint index) {
  const DqFilledExtent *extent = &g_array_index(others, DqFilledExtent, index);
  return extent->offset + extent->size;
}

/* The index of the first that ends after @offset. Packets mostly come in order. */
static guint search(const GArray *others, guint64 offset) {
  guint low = 0, high = others ? others->len : 0;
  if (!high || end_of(others, high - 1) <= offset)
    return high;
  while (low < high) {
    const guint middle = low + (high - low) / 2;
    if (end_of(others, middle) > offset)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static const DqFilledExtent *find_other(const GArray *others, guint64 offset, guint64 end) {
  const guint index = search(others, offset);
  const DqFilledExtent *found =
      others && index < others->len ? &g_array_index(others, DqFilledExtent, index) : NULL;
  return found && found->offset < end ? found : NULL;
}

static guint64 count_cells(const DqExtents *self) {
  return self->cells ? (self->size - self->phase) / self->unit : 0;
}

static guint64 offset_of(const DqExtents *self, guint64 cell) {
  return self->phase + cell * self->unit;
}

gboolean dq_extents_find(const DqExtents *self, guint64 offset, guint64 size,
                         DqFilledExtent *found) {
  const DqFilledExtent *other = find_other(self->others, offset, offset + size);
  const guint64 end = other ? other->offset : offset + size, cells = count_cells(self);
  for (guint64 i = (MAX(offset, self->phase) - self->phase) / self->unit;
       i < cells && offset_of(self, i) < end; i++)
    if (self->cells[i]) {
      *found = (DqFilledExtent){
          .offset = offset_of(self, i), .size = self->unit, .fingerprint = self->cells[i]};
      return TRUE;
    }
  if (other)
    *found = *other;
  return other != NULL;
}

static gboolean is_on_grid(const DqExtents *self, guint64 offset) {
  return !self->cells || offset % self->unit == self->phase;
}

gboolean dq_extents_are_cells(const DqExtents *self, guint64 offset, guint count) {
  return is_on_grid(self, offset) &&
         !find_other(self->others, offset, offset + (guint64)count * self->unit);
}

guint32 *dq_extents_get_cells(DqExtents *self, guint64 offset) {
  if (!self->cells) {
    self->phase = offset % self->unit;
    self->cells = g_new0(guint32, self->size / self->unit);
  }
  return self->cells + offset / self->unit;
}

void dq_extents_add(DqExtents *self, DqFilledExtent extent) {
  self->count++;
  if (extent.size == self->unit && is_on_grid(self, extent.offset)) {
    *dq_extents_get_cells(self, extent.offset) = extent.fingerprint;
    return;
  }
  const guint index = search(self->others, extent.offset);
  if (!self->others)
    self->others = g_array_new(FALSE, FALSE, sizeof extent);
  g_array_insert_val(self->others, index, extent);
}

/* No cell is filled from @begin to @end. @next is the first of the others that was not passed. */
static void list_between(const GArray *others, guint *next, guint64 begin, guint64 end,
                         GArray *gaps) {
  while (begin < end) {
    const gboolean has_other =
        others && *next < others->len && g_array_index(others, DqFilledExtent, *next).offset < end;
    const guint64 stop = has_other ? g_array_index(others, DqFilledExtent, *next).offset : end;
    g_array_append_vals(gaps, &(DqHole){.offset = begin, .size = stop - begin}, stop > begin);
    begin = has_other ? end_of(others, (*next)++) : end;
  }
}

void dq_extents_list_gaps(const DqExtents *self, GArray *gaps) {
  const guint64 cells = count_cells(self);
  guint64 begin = 0;
  guint next = 0;
  for (guint64 i = 0; i < cells; i++) {
    if (!self->cells[i])
      continue;
    list_between(self->others, &next, begin, offset_of(self, i), gaps);
    i = dq_cells_find_hole(self->cells + i, self->cells + cells) - self->cells;
    begin = offset_of(self, i);
  }
  list_between(self->others, &next, begin, self->size, gaps);
}
