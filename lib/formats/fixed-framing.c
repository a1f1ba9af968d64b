/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/fixed-framing.h"

#include <math.h>

typedef struct {
  DqFrameIndex frame_index;
  DqFrameType type;
  gboolean has_frames;
  guint64 frame_size;
  double period; /* In nanoseconds. */
  GArray *runs, *holes;
} Grid;

static gint64 to_time(const Grid *self, double frames) {
  return llround(MIN(frames * self->period, 0x1p60));
}

static const DqRun *find_run(const Grid *self, guint64 number) {
  const DqRun *runs = (const DqRun *)self->runs->data;
  guint low = 0;
  for (guint high = self->runs->len; high - low > 1;)
    *(runs[(low + high) / 2].number <= number ? &low : &high) = (low + high) / 2;
  return &runs[low];
}

static gint64 find_pts(DqFrameIndex *frame_index, guint64 number) {
  const Grid *self = (Grid *)frame_index;
  const DqRun *run = find_run(self, number);
  const gboolean is_last = run == &g_array_index(self->runs, DqRun, self->runs->len - 1);
  /* Both terms are rounded, and capped. */
  return MIN(run->pts + to_time(self, (double)(number - run->number)),
             is_last ? frame_index->end_pts : run[1].pts);
}

static void mark_holes(const Grid *self, const DqListing *listing) {
  const DqHole *holes = (const DqHole *)self->holes->data, *end = holes + self->holes->len;
  for (const DqHole *high = end; holes < high;) {
    const DqHole *middle = holes + (high - holes) / 2;
    if (middle->end <= listing->offset)
      holes = middle + 1;
    else
      high = middle;
  }
  for (guint slot = 0; slot < listing->info->slots && holes < end;) {
    guint64 last;
    const guint64 first = listing->offset + dq_frame_type_find_slot(&listing->type, slot, &last);
    if (holes->end <= first) {
      holes++;
      continue;
    }
    if (holes->begin < listing->offset + last)
      dq_frame_info_unset(listing->info, slot);
    slot++;
  }
}

static void set_one_slot(DqFrameType *type) {
  type->slots = type->lanes = 1;
  type->first_size = 0;
  type->slot_size = MIN(dq_frame_type_size(type), G_MAXINT);
}

static gboolean get(DqFrameIndex *frame_index, guint64 number, DqListing *listing, GError **error) {
  Grid *self = (Grid *)frame_index;
  const DqRun *run = find_run(self, number);
  const guint64 destination = number - run->number, done = destination * self->frame_size;
  *listing = (DqListing){run->offset + done, MIN(self->frame_size, run->size - done),
                         find_pts(frame_index, number), .type = self->type};
  if (!self->has_frames)
    return TRUE;
  DqFrameType *type = &listing->type;
  type->frequency = run->frequency;
  if (listing->size < self->frame_size) {
    dq_fixed_framing_choose_shape(type, listing->size * 8 / dq_frame_type_sample_bits(type) /
                                            type->channels);
    set_one_slot(type);
  }
  listing->info = dq_frame_info_new_whole(type->slots);
  listing->info->index = run->index + destination;
  listing->info->time =
      run->time ? run->time + (type->rate ? listing->pts - run->pts : 0) : listing->pts;
  listing->info->discont = destination == 0;
  listing->info->is_renumbered = !run->is_aligned || listing->size < self->frame_size;
  if (self->holes && self->holes->len)
    mark_holes(self, listing);
  return TRUE;
}

static void free_grid(DqFrameIndex *frame_index) {
  Grid *self = (Grid *)frame_index;
  g_array_unref(self->runs);
  g_clear_pointer(&self->holes, g_array_unref);
  g_free(self);
}

static DqFrameIndex *lay_out(Grid grid) {
  Grid *self = g_memdup2(&grid, sizeof grid);
  DqFrameIndex *frame_index = &self->frame_index;
  double frames = 0;
  *frame_index = (DqFrameIndex){get, find_pts, free_grid};
  for (guint i = 0; i < self->runs->len; i++) {
    DqRun *run = &g_array_index(self->runs, DqRun, i);
    run->number = frame_index->count;
    run->pts = frame_index->end_pts;
    frames += (double)run->size / (double)self->frame_size;
    frame_index->count += (run->size + self->frame_size - 1) / self->frame_size;
    frame_index->end_pts = to_time(self, frames);
  }
  return frame_index;
}

DqFrameIndex *dq_fixed_framing_new(const DqFrameType *type, GArray *runs, GArray *holes) {
  const double period = type->rate ? dq_frame_type_duration(type) * DQ_SECOND : DQ_UNTIMED_PERIOD;
  Grid grid = {{0}, *type, TRUE, dq_frame_type_size(type), period, runs, holes};
  if (!dq_frame_type_has_slots(type, type->slots) || type->lanes > 1)
    set_one_slot(&grid.type);
  return lay_out(grid);
}

DqFrameIndex *dq_frame_index_from_bytes(guint64 total, guint64 size, gint64 period) {
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(DqRun));
  g_array_append_vals(runs, &(DqRun){0, total}, 1);
  return lay_out((Grid){.frame_size = size, .period = (double)period, .runs = runs});
}

void dq_fixed_framing_choose_shape(DqFrameType *type, guint64 samples) {
  type->shape = (DqShape){type->channels > 1 ? 2 : 1, {MAX(samples, 1), type->channels}};
}
