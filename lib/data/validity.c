/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/validity.h"

#include "base/vector.h"

/* Caps hold the number of slots and their size as 32-bit integers. */
#define LARGEST_SLOT DQ_GIB
#define MOST_SLOTS (1U << 30)

static gint by_offset(gconstpointer a, gconstpointer b) {
  const guint64 one = ((const DqHole *)a)->offset, other = ((const DqHole *)b)->offset;
  return (one > other) - (one < other);
}

void dq_holes_sort(GArray *holes) {
  g_array_sort(holes, by_offset);
}

GArray *dq_validity_get_holes(const DqFrame *frame) {
  const DqFrameInfo *info = frame->info;
  GArray *holes = g_array_new(FALSE, FALSE, sizeof(DqHole));
  if (info->missing && !dq_frame_type_has_slots(frame->type, info->slots))
    return g_array_append_vals(holes, &(DqHole){.size = frame->size}, 1);
  for (guint slot = 0, count; (count = dq_frame_info_next_hole(info, &slot)); slot += count) {
    guint64 end;
    const guint64 offset = dq_frame_type_find_slot(frame->type, slot, &end);
    dq_frame_type_find_slot(frame->type, slot + count - 1, &end);
    g_array_append_vals(holes, &(DqHole){.offset = offset, .size = end - offset}, 1);
  }
  return holes;
}

static void replace_info(DqFrame *frame, const DqFrameInfo *model, guint slots) {
  DqFrameInfo *info = model ? dq_frame_info_new_like(model, slots) : dq_frame_info_new(slots);
  dq_frame_info_set_all(info);
  g_clear_pointer(&frame->info, g_atomic_rc_box_release);
  frame->info = info;
}

/* Makes the frame whole, with a slot for each run of so many @samples. The slots of interleaved
 * lanes stay as they are where they alone say which lane a sample belongs to. */
static void divide_into_slots(DqFrame *frame, guint64 samples) {
  DqFrameType *type = frame->type;
  const guint64 bits = samples * dq_frame_type_sample_bits(type);
  const guint64 lane_size = frame->size / type->lanes;
  if (type->lanes == 1 || type->planar || !dq_frame_type_has_slots(type, type->slots) ||
      (type->run_size && bits % 8 == 0 && lane_size % (bits / 8) == 0)) {
    type->slot_size =
        CLAMP(bits % 8 ? 1 : MIN(bits / 8, lane_size), frame->size / MOST_SLOTS + 1, LARGEST_SLOT);
    type->slots = (lane_size + type->slot_size - 1) / type->slot_size * type->lanes;
    type->first_size = 0;
  }
  replace_info(frame, frame->info, type->slots);
}

/* For a frame of @size bytes. Slots lie in the order of their numbers, with any lanes. */
DQ_INLINE guint find_slot_of_byte(const DqFrameType *type, guint64 size, guint64 offset) {
  guint low = 0, high = type->slots - 1;
  if (type->lanes == 1 && !type->first_size)
    return offset / type->slot_size;
  if (type->planar && !type->first_size) {
    const guint64 lane_size = size / type->lanes, lane = offset / lane_size;
    return lane * (type->slots / type->lanes) + (offset - lane * lane_size) / type->slot_size;
  }
  while (low < high) {
    const guint middle = low + (high - low) / 2;
    guint64 end;
    dq_frame_type_find_slot(type, middle, &end);
    if (end > offset)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

DQ_INLINE void mark_slots(DqFrameInfo *info, guint slot, guint last) {
  for (; slot <= last; slot += 64 - slot % 64) {
    guint64 *word = &info->mask[slot / 64];
    const guint64 bits = G_MAXUINT64 >> (63 - MIN(last - slot, 63)) << slot % 64;
    info->missing += __builtin_popcountl(*word & bits);
    *word &= ~bits;
  }
}

DQ_VECTORIZED void dq_validity_mark(DqFrame *frame, const DqHole *holes, gsize count) {
  const DqFrameType type = *frame->type;
  const guint64 size = dq_frame_type_size(&type);
  for (gsize i = 0; i < count; i++)
    if (holes[i].size)
      mark_slots(frame->info, find_slot_of_byte(&type, size, holes[i].offset),
                 find_slot_of_byte(&type, size, holes[i].offset + holes[i].size - 1));
}

static void mark_samples(DqFrame *frame, guint64 first, guint64 end) {
  const guint bits = dq_frame_type_sample_bits(frame->type);
  const guint64 offset = first * bits / 8;
  dq_validity_mark(frame, &(DqHole){.offset = offset, .size = (end * bits + 7) / 8 - offset}, 1);
}

/* The samples that @hole touches: from the value returned up to @end. */
static guint64 find_samples(const DqFrameType *type, DqHole hole, guint64 *end) {
  const guint bits = dq_frame_type_sample_bits(type);
  *end = ((hole.offset + hole.size) * 8 + bits - 1) / bits;
  return hole.offset * 8 / bits;
}

static gboolean check_holes(const DqFrame *frame, const DqHole *holes, gsize count,
                            GError **error) {
  for (gsize i = 0; i < count; i++)
    if (holes[i].offset > frame->size || holes[i].size > frame->size - holes[i].offset)
      return dq_refuse(error, "A hole of %lu bytes at %lu lies outside the frame of %zu bytes.",
                       holes[i].size, holes[i].offset, frame->size);
  return TRUE;
}

gboolean dq_validity_set_holes(DqFrame *frame, const DqHole *holes, gsize count,
                               guint64 slot_samples, GError **error) {
  if (!check_holes(frame, holes, count, error))
    return FALSE;
  divide_into_slots(frame, slot_samples);
  dq_validity_mark(frame, holes, count);
  return TRUE;
}

/* A mask cuts a frame into runs of samples that lie together in memory and share an entry. The last
 * axis that it divides is @axis, and one row of the frame along that axis has @runs of them. */
typedef struct {
  const DqShape *frame, *mask;
  guint axis;
  guint64 runs, run_samples;
} Boxes;

static gboolean find_boxes(const DqShape *frame, const DqShape *mask, Boxes *boxes,
                           GError **error) {
  gboolean fits = mask->axes == frame->axes;
  for (guint axis = 0; fits && axis < mask->axes; axis++)
    fits = mask->lengths[axis] && frame->lengths[axis] % mask->lengths[axis] == 0;
  if (!fits) {
    g_autofree char *mask_text = dq_shape_to_text(mask), *frame_text = dq_shape_to_text(frame);
    return dq_refuse(error,
                     "A mask of shape %s does not fit a frame of shape %s. It needs as many axes, "
                     "and each of its lengths must divide the frame's.",
                     mask_text, frame_text);
  }
  *boxes = (Boxes){.frame = frame, .mask = mask, .axis = mask->axes - 1, .run_samples = 1};
  while (boxes->axis > 0 && mask->lengths[boxes->axis] == 1)
    boxes->run_samples *= frame->lengths[boxes->axis--];
  boxes->runs = mask->lengths[boxes->axis];
  boxes->run_samples *= frame->lengths[boxes->axis] / boxes->runs;
  return TRUE;
}

/* The mask's entry for the first run of @row. */
static guint64 find_entry(const Boxes *boxes, guint64 row) {
  guint64 entry = 0, stride = boxes->runs;
  for (guint axis = boxes->axis; axis-- > 0;) {
    const guint64 length = boxes->frame->lengths[axis], entries = boxes->mask->lengths[axis];
    entry += row % length / (length / entries) * stride;
    stride *= entries;
    row /= length;
  }
  return entry;
}

guint8 *dq_validity_get_mask(const DqFrame *frame, const DqShape *shape, GError **error) {
  Boxes boxes;
  if (!find_boxes(&frame->type->shape, shape, &boxes, error))
    return NULL;
  g_autoptr(GArray) holes = dq_validity_get_holes(frame);
  guint8 *mask = memset(g_malloc(dq_shape_samples(shape)), 1, dq_shape_samples(shape));
  for (guint i = 0; i < holes->len; i++) {
    guint64 end;
    guint64 run = find_samples(frame->type, g_array_index(holes, DqHole, i), &end);
    end = (end + boxes.run_samples - 1) / boxes.run_samples;
    for (run /= boxes.run_samples; run < end;) {
      const guint64 count = MIN(end - run, boxes.runs - run % boxes.runs);
      memset(mask + find_entry(&boxes, run / boxes.runs) + run % boxes.runs, 0, count);
      run += count;
    }
  }
  return mask;
}

gboolean dq_validity_set_mask(DqFrame *frame, const guint8 *mask, const DqShape *shape,
                              GError **error) {
  Boxes boxes;
  if (!find_boxes(&frame->type->shape, shape, &boxes, error))
    return FALSE;
  const guint64 row_samples = boxes.runs * boxes.run_samples;
  divide_into_slots(frame, boxes.run_samples);
  for (guint64 row = 0; row < dq_shape_samples(boxes.frame) / row_samples; row++) {
    const guint8 *entries = mask + find_entry(&boxes, row), *end = entries + boxes.runs;
    for (const guint8 *at = entries, *first; (first = at = memchr(at, 0, end - at));) {
      while (at < end && !*at)
        at++;
      mark_samples(frame, row * row_samples + (first - entries) * boxes.run_samples,
                   row * row_samples + (at - entries) * boxes.run_samples);
    }
  }
  return TRUE;
}

/* Converts @size from samples of @from bits to samples of @to bits, if that is exact. */
static gboolean scale_size(guint *size, guint64 from, guint64 to) {
  const guint64 bits = (guint64)*size * 8, scaled = bits / from * to;
  if (from == to)
    return TRUE;
  *size = scaled / 8;
  return bits % from == 0 && scaled % 8 == 0 && scaled / 8 <= G_MAXINT;
}

/* Gives @type the lanes and slots of @like, if each slot can hold the same samples in both. */
static gboolean inherit_slots(DqFrameType *type, const DqFrameType *like) {
  const guint from = dq_frame_type_sample_bits(like), to = dq_frame_type_sample_bits(type);
  guint slot_size = like->slot_size, first_size = like->first_size, run_size = like->run_size;
  const gboolean is_exact = scale_size(&slot_size, from, to) && scale_size(&first_size, from, to) &&
                            scale_size(&run_size, from, to);
  if (is_exact) {
    type->slots = like->slots;
    type->slot_size = slot_size;
    type->first_size = first_size;
    type->run_size = run_size;
  }
  if (like->lanes == 1 ||
      ((is_exact || like->planar) && dq_frame_type_size(type) % like->lanes == 0)) {
    type->lanes = like->lanes;
    type->planar = like->planar;
    type->channels = like->channels;
    type->has_spectra = like->has_spectra;
    type->rate = like->rate;
    type->frequency = like->frequency;
    type->bin_width = like->bin_width;
    type->bandwidth = like->bandwidth;
    type->spectrum_period = like->spectrum_period;
  }
  return is_exact && type->lanes == like->lanes;
}

void dq_validity_inherit(DqFrame *frame, const DqFrame *like, gboolean is_sample_for_sample) {
  const guint64 samples = dq_shape_samples(&frame->type->shape);
  if (like && is_sample_for_sample && inherit_slots(frame->type, like->type)) {
    frame->info = dq_frame_info_copy(like->info);
    return;
  }
  replace_info(frame, like ? like->info : NULL, 0);
  /* A retune counts the samples of a lane, so it holds only where those are the same. */
  if (like && like->info->retunes &&
      (!is_sample_for_sample || frame->type->lanes != like->type->lanes))
    frame->info = dq_frame_info_set_retunes(frame->info, NULL, 0);
  /* One frame may give several of another shape, so their index no longer counts samples. */
  frame->info->is_renumbered |= like && !is_sample_for_sample;
  if (like && !like->info->slots)
    return;
  divide_into_slots(frame, like && is_sample_for_sample ? 1 : samples);
  g_autoptr(GArray) holes = like ? dq_validity_get_holes(like) : NULL;
  for (guint i = 0; holes && i < (is_sample_for_sample ? holes->len : MIN(holes->len, 1)); i++) {
    guint64 end;
    const guint64 first = find_samples(like->type, g_array_index(holes, DqHole, i), &end);
    mark_samples(frame, is_sample_for_sample ? first : 0, is_sample_for_sample ? end : samples);
  }
}
