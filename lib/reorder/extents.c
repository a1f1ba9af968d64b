/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/extents.h"

static guint64 end_of(const GArray *extents, guint index) {
  const DqFilledExtent *extent = &g_array_index(extents, DqFilledExtent, index);
  return extent->offset + extent->size;
}

/* The index of the first that ends after @offset. Packets mostly come in order. */
static guint search(const GArray *extents, guint64 offset) {
  guint low = 0, high = extents->len;
  if (end_of(extents, high - 1) <= offset)
    return high;
  while (low < high) {
    const guint middle = low + (high - low) / 2;
    if (end_of(extents, middle) > offset)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

const DqFilledExtent *dq_extents_find(const GArray *extents, guint64 offset, guint64 size) {
  const guint index = extents ? search(extents, offset) : 0;
  const DqFilledExtent *found =
      extents && index < extents->len ? &g_array_index(extents, DqFilledExtent, index) : NULL;
  return found && found->offset < offset + size ? found : NULL;
}

void dq_extents_add(GArray **extents, DqFilledExtent extent) {
  const guint index = *extents ? search(*extents, extent.offset) : 0;
  if (!*extents)
    *extents = g_array_new(FALSE, FALSE, sizeof extent);
  g_array_insert_val(*extents, index, extent);
}

void dq_extents_list_gaps(const GArray *extents, guint64 size, GArray *gaps) {
  const guint count = extents ? extents->len : 0;
  for (guint i = 0; i <= count; i++) {
    const guint64 begin = i ? end_of(extents, i - 1) : 0;
    const guint64 end = i < count ? g_array_index(extents, DqFilledExtent, i).offset : size;
    g_array_append_vals(gaps, &(DqHole){.offset = begin, .size = end - begin}, end > begin);
  }
}
