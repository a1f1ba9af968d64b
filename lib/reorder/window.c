/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/window.h"

#include "reorder/cells.h"

/* A window that the user has not set grows up to the first of these limits that it meets. */
#define GROWTH_BYTES (256 * DQ_MIB)
#define GROWTH_SLOTS (1U << 20)
#define GROWTH_FRAMES 32768
/* A copy is recognised up to so many slots after its original, and for at least two frames. */
#define HISTORY_SLOTS (1U << 18)
#define HISTORY_FRAMES 32768
/* A lane that is cut by bytes takes so many packets for each one of the usual size. */
#define EXTENTS_A_SLOT 256

void dq_window_init(DqWindow *self, const DqReorderSettings *settings, const DqRules *rules,
                    DqBuilder *builder) {
  const DqLayout *layout = builder->layout;
  const guint fitting = MIN(GROWTH_BYTES / layout->frame_size, GROWTH_SLOTS / layout->slots);
  const guint remembered = MAX(HISTORY_SLOTS, 2 * settings->resync_after) / layout->slots;
  *self = (DqWindow){
      .settings = settings,
      .rules = rules,
      .layout = layout,
      .builder = builder,
      .least = settings->window ? settings->window : DQ_DEFAULT_WINDOW,
      .limit =
          settings->window ? settings->window : CLAMP(fitting, DQ_DEFAULT_WINDOW, GROWTH_FRAMES),
      .history = CLAMP(remembered, 2, HISTORY_FRAMES),
      .newest = -1,
      .stamper = {.rules = rules,
                  .layout = layout,
                  .format = builder->format,
                  .report = builder->report},
      .lane_holes = g_new0(DqLaneHoles, layout->lanes),
      .holes = g_array_new(FALSE, FALSE, sizeof(DqHole)),
      .edges = g_new(guint64, layout->lanes),
  };
  self->ring = g_new0(DqWindowFrame, 1);
  dq_builder_init(builder, self->least);
}

static void forget_before(DqWindow *self, DqWide frame) {
  for (; self->oldest < frame; self->oldest++) {
    DqWindowFrame *entry = dq_window_at(self, self->oldest);
    if (entry->fingerprints) {
      g_free(self->spare);
      self->spare = g_steal_pointer(&entry->fingerprints);
    }
    for (guint lane = 0; entry->extents && lane < self->layout->lanes; lane++)
      dq_extents_clear(&entry->extents[lane]);
    g_clear_pointer(&entry->extents, g_free);
    g_clear_pointer(&entry->taken, g_free);
    self->has_forgotten = TRUE;
  }
}

static void close_frame(DqWindowFrame *entry) {
  g_clear_pointer(&entry->rests, g_array_unref);
  g_clear_pointer(&entry->values, g_free);
}

void dq_window_clear(DqWindow *self) {
  for (DqWide frame = self->next; frame <= self->newest; frame++) {
    dq_draft_clear(&dq_window_at(self, frame)->draft);
    close_frame(dq_window_at(self, frame));
  }
  g_free(self->lane_holes);
  g_array_unref(self->holes);
  g_free(self->edges);
  forget_before(self, self->newest + 1);
  g_free(self->spare);
  g_free(self->ring);
  dq_builder_clear(self->builder);
}

static void begin_at(DqWindow *self, DqWide frame, gint64 time) {
  forget_before(self, self->next);
  self->oldest = self->next = self->newest = frame;
  self->left_time = self->newest_time = time;
  self->any_left = self->has_forgotten = FALSE;
}

void dq_window_start(DqWindow *self, DqWide frame, gint64 time) {
  begin_at(self, frame, time);
  self->index_shift = 0;
  self->has_skipped = self->is_renumbered = FALSE;
  self->compared = G_MAXUINT32;
}

void dq_window_skip(DqWindow *self, DqWide frame, gint64 time) {
  self->has_skipped = TRUE;
  self->skipped_from = self->next;
  begin_at(self, frame, time);
}

/* The frames of a long gap leave as soon as it has opened, so they need no room of their own. */
static void fit_ring(DqWindow *self, DqWide first, DqWide last) {
  const guint span = MIN(last - first, self->limit + self->history);
  if (G_LIKELY(span <= self->ring_mask))
    return;
  const guint mask = (1U << g_bit_storage(span)) - 1;
  DqWindowFrame *ring = g_new0(DqWindowFrame, mask + 1);
  for (DqWide frame = self->oldest; frame <= self->newest; frame++)
    ring[(guint)frame & mask] = *dq_window_at(self, frame);
  g_free(self->ring);
  self->ring = ring;
  self->ring_mask = mask;
}

void dq_window_extend(DqWindow *self, DqWide frame, gint64 time) {
  fit_ring(self, self->oldest, MAX(frame, self->oldest));
  self->newest = frame;
  self->newest_time = time;
}

static gboolean can_open_earlier(const DqWindow *self, DqWide frame) {
  return !self->any_left && self->newest - frame < self->limit &&
         (!self->has_skipped || frame >= self->skipped_from);
}

void dq_window_open_earlier(DqWindow *self, DqWide frame) {
  if (frame >= self->next || !can_open_earlier(self, frame))
    return;
  fit_ring(self, frame, self->newest);
  self->oldest = self->next = frame;
}

gboolean dq_window_owns(const DqWindow *self, DqWide frame) {
  const DqRules *rules = self->rules;
  return rules->shards == 1 || (frame - rules->shard) % rules->shards == 0;
}

static const DqWindowFrame *find_remembered(const DqWindow *self, DqWide frame) {
  const DqWindowFrame *entry = dq_window_at(self, frame);
  return frame >= self->oldest && frame <= self->newest && (entry->fingerprints || entry->extents)
             ? entry
             : NULL;
}

guint dq_window_next_place(const DqWindow *self, DqWide frame, guint lane) {
  const DqWindowFrame *entry = find_remembered(self, frame);
  return entry ? MIN(entry->taken[lane], self->layout->places - 1) : 0;
}

/* A packet without a place of its own may be a copy of any in its lane. */
static gboolean is_in_lane(const DqWindow *self, const DqWindowFrame *entry,
                           const DqArrival *arrival) {
  for (guint place = 0; place < self->layout->places; place++)
    if (*dq_window_cell(self->layout, entry, place, arrival->lane) == arrival->fingerprint)
      return TRUE;
  return FALSE;
}

/* A packet may reach into later frames. It finds @otherwise if it meets nothing in any of them. */
static DqLookup look_up_bytes(const DqWindow *self, DqWide frame, guint64 offset,
                              const DqArrival *arrival, DqLookup otherwise) {
  const DqLayout *layout = self->layout;
  for (guint64 left = arrival->size, size; left && frame <= self->newest;
       left -= size, frame++, offset = 0) {
    const DqWindowFrame *entry = find_remembered(self, frame);
    const DqExtents *extents = entry ? &entry->extents[arrival->lane] : NULL;
    DqFilledExtent met;
    size = MIN(left, layout->lane_size - offset);
    if (extents && dq_extents_find(extents, offset, size, &met))
      return met.offset == offset && !((met.fingerprint ^ arrival->fingerprint) & self->compared)
                 ? DQ_FOUND_COPY
                 : DQ_FOUND_CONFLICT;
    if (extents && extents->count / EXTENTS_A_SLOT >= layout->places)
      return DQ_FOUND_CONFLICT;
  }
  return otherwise;
}

DqLookup dq_window_look_up(const DqWindow *self, DqWide frame, guint64 within,
                           const DqArrival *arrival, guint reach) {
  if (frame > self->newest)
    return frame - self->newest < reach ? DQ_FOUND_HOLE : DQ_FOUND_TOO_FAR;
  if (frame < self->oldest && (self->has_forgotten || self->oldest - frame > reach))
    return DQ_FOUND_TOO_OLD;
  const DqLookup empty =
      frame >= self->next || (frame < self->oldest && can_open_earlier(self, frame))
          ? DQ_FOUND_HOLE
          : DQ_FOUND_LATE;
  if (G_UNLIKELY(self->layout->by_bytes))
    return look_up_bytes(self, frame, within, arrival, empty);
  const DqWindowFrame *entry = find_remembered(self, frame);
  const guint32 known = entry ? *dq_window_cell(self->layout, entry, within, arrival->lane) : 0;
  if (!known)
    return empty;
  return !((known ^ arrival->fingerprint) & self->compared) ||
                 (entry->taken && is_in_lane(self, entry, arrival))
             ? DQ_FOUND_COPY
             : DQ_FOUND_CONFLICT;
}

gboolean dq_window_has_room(const DqWindow *self, const DqRow *row) {
  const DqWindowFrame *entry = find_remembered(self, row->frame);
  if (!entry)
    return TRUE;
  if (!self->layout->by_bytes)
    return !dq_cells_collide(dq_window_cell(self->layout, entry, row->within, row->lane),
                             row->fingerprints, row->count);
  DqExtents *extents = &entry->extents[row->lane];
  return extents->count / (EXTENTS_A_SLOT / 2) < self->layout->places &&
         dq_extents_are_cells(extents, row->within, row->count) &&
         (!extents->cells || !dq_cells_collide(dq_extents_get_cells(extents, row->within),
                                               row->fingerprints, row->count));
}

static DqExtents *new_extents(const DqLayout *layout) {
  DqExtents *extents = g_new(DqExtents, layout->lanes);
  for (guint lane = 0; lane < layout->lanes; lane++)
    extents[lane] = (DqExtents){.size = layout->lane_size, .unit = layout->in_size[DQ_SLOT_FULL]};
  return extents;
}

void dq_window_open(DqWindow *self, DqWide frame, gint64 time) {
  const DqLayout *layout = self->layout;
  DqWindowFrame *entry = dq_window_at(self, frame);
  entry->draft.frame.info = dq_frame_info_new(layout->slots);
  entry->draft.frame.info->time = time;
  entry->unfilled = layout->lane_size * layout->lanes;
  if (layout->by_bytes)
    entry->extents = new_extents(layout);
  else
    entry->fingerprints =
        self->spare ? memset(g_steal_pointer(&self->spare), 0, layout->slots * sizeof(guint32))
                    : g_new0(guint32, layout->slots);
  if (self->rules->by_frame && !self->rules->place.sum.count)
    entry->taken = g_new0(guint, layout->lanes);
  if (dq_rules_have_values(self->rules))
    entry->values = g_new0(DqLaneValues, layout->lanes);
  entry->is_own = dq_window_owns(self, frame);
  self->builder->opened_frames++;
  if (self->newest - self->next >= self->least)
    dq_builder_widen(self->builder, self->newest - self->next + 1 - self->least);
  if (entry->is_own)
    dq_builder_open(self->builder, &entry->draft);
}

static inline DqWindowFrame *enter_frame(DqWindow *self, DqWide frame, gint64 within,
                                         const DqArrival *arrival) {
  if (G_UNLIKELY(frame < self->next))
    dq_window_open_earlier(self, frame);
  DqWindowFrame *entry = dq_window_at(self, frame);
  if (G_UNLIKELY(!entry->draft.frame.info))
    dq_window_open(self, frame, arrival->time);
  if (G_UNLIKELY(entry->values))
    dq_lane_values_note(&entry->values[arrival->lane], within, arrival->values);
  if (within >= 0)
    dq_report_add(self->builder->report, entry->is_own ? DQ_REORDER_PLACED : DQ_REORDER_FILTERED,
                  1);
  return entry;
}

static void place_short(DqWindow *self, DqWindowFrame *entry, guint place,
                        const DqArrival *arrival) {
  const DqHole rest = dq_builder_move_short(self->builder, &entry->draft, place, arrival);
  if (!entry->rests)
    entry->rests = g_array_new(FALSE, FALSE, sizeof rest);
  g_array_append_val(entry->rests, rest);
}

void dq_window_place(DqWindow *self, DqWide frame, guint place, const DqArrival *arrival) {
  const DqLayout *layout = self->layout;
  DqWindowFrame *entry = enter_frame(self, frame, place, arrival);
  if (G_UNLIKELY(entry->taken))
    entry->taken[arrival->lane]++;
  *dq_window_cell(layout, entry, place, arrival->lane) = arrival->fingerprint;
  if (G_UNLIKELY(arrival->size < layout->in_size[dq_layout_kind(layout, place)]))
    place_short(self, entry, place, arrival);
  else
    dq_builder_move(self->builder, &entry->draft.frame, place, arrival->lane, arrival->data);
  if (G_UNLIKELY(--entry->draft.frame.info->missing == 0))
    dq_window_leave_complete(self);
}

static void count_bytes(DqWindow *self, DqWindowFrame *entry, guint64 size) {
  entry->unfilled -= size;
  if (entry->unfilled)
    return;
  entry->draft.frame.info->missing = 0;
  dq_window_leave_complete(self);
}

guint dq_window_place_bytes(DqWindow *self, DqWide frame, guint64 offset, const DqArrival *arrival,
                            guint done) {
  const guint size = MIN(arrival->size - done, self->layout->lane_size - offset);
  DqWindowFrame *entry = enter_frame(self, frame, (gint64)offset - done, arrival);
  dq_extents_add(
      &entry->extents[arrival->lane],
      (DqFilledExtent){.offset = offset, .size = size, .fingerprint = arrival->fingerprint});
  dq_builder_move_bytes(self->builder, &entry->draft, arrival->lane, offset, arrival->data + done,
                        size);
  entry->draft.packets += !done;
  count_bytes(self, entry, size);
  return size;
}

void dq_window_place_row(DqWindow *self, const DqRow *row) {
  const DqLayout *layout = self->layout;
  DqWindowFrame *entry = dq_window_at(self, row->frame);
  guint32 *cells = layout->by_bytes ? dq_extents_get_cells(&entry->extents[row->lane], row->within)
                                    : dq_window_cell(layout, entry, row->within, row->lane);
  const guint filled = dq_cells_merge(cells, row->fingerprints, row->count);
  dq_report_add(self->builder->report, entry->is_own ? DQ_REORDER_PLACED : DQ_REORDER_FILTERED,
                filled);
  dq_builder_move_row(self->builder, &entry->draft.frame, row, filled);
  if (layout->by_bytes) {
    entry->extents[row->lane].count += filled;
    entry->draft.packets += filled;
    count_bytes(self, entry, (guint64)filled * layout->in_size[DQ_SLOT_FULL]);
  } else if (!(entry->draft.frame.info->missing -= filled)) {
    dq_window_leave_complete(self);
  }
}

/* A run that opens just after a wrap can reach back before frame 0. Its indices are lifted by a
 * turn of the counter where that is a whole number of frames, so that hosts still agree. */
static void lift_indices(DqWindow *self) {
  const DqWide first = self->next + self->index_shift;
  const DqWide turn = dq_rules_frames_per_wrap(self->rules, self->layout->places);
  if (first < 0 && self->settings->origin == DQ_ORIGIN_ZERO && turn >= 0 && first + turn >= 0)
    self->index_shift += turn;
  else if (first < 0)
    self->index_shift -= first;
}

/* This waits until the first frame after the break leaves, because a lane that lags can open some
 * of the frames that were skipped. */
static void count_skipped(DqWindow *self) {
  const DqRules *rules = self->rules;
  const DqWide shift = -(DqWide)rules->shard - 1;
  const DqWide frames = dq_floor_divide(self->next + shift, rules->shards) -
                        dq_floor_divide(self->skipped_from + shift, rules->shards);
  for (guint lane = 0; lane < rules->lanes; lane++)
    dq_window_count_missing(self, lane, (guint64)frames * dq_layout_extent(self->layout), 0);
}

static guint count_packets(const DqWindow *self, const DqWindowFrame *entry) {
  return self->layout->by_bytes ? entry->draft.packets
                                : self->layout->slots - entry->draft.frame.info->missing;
}

void dq_window_leave(DqWindow *self, gboolean has_edges) {
  DqWindowFrame *entry = dq_window_at(self, self->next);
  DqFrame *frame = &entry->draft.frame;
  if (!self->any_left && self->has_skipped)
    count_skipped(self);
  else if (!self->any_left)
    lift_indices(self);
  if (!frame->info) {
    frame->info = dq_frame_info_new(self->layout->slots);
    frame->info->time = self->left_time + (gint64)((self->newest_time - self->left_time) /
                                                   (self->newest - self->next + 1));
  }
  if (G_UNLIKELY(dq_rules_have_values(self->rules)))
    frame->info = dq_stamper_stamp(&self->stamper, self->next, entry->values, frame->info);
  DqFrameInfo *info = frame->info;
  info->index = (guint64)(self->next + self->index_shift);
  info->discont = !self->any_left;
  info->is_renumbered = self->is_renumbered;
  entry->draft.packets = count_packets(self, entry);
  entry->draft.is_incomplete = info->missing > 0;
  self->left_time = info->time;
  self->any_left = TRUE;
  if (!dq_window_owns(self, self->next) || self->builder->status == DQ_END) {
    dq_builder_skip(self->builder, &entry->draft);
  } else {
    g_autoptr(GArray) holes = dq_window_settle_holes(self, entry, has_edges);
    dq_builder_finish(self->builder, &entry->draft, holes);
  }
  close_frame(entry);
  forget_before(self, ++self->next - self->history);
}

void dq_window_leave_complete(DqWindow *self) {
  while (self->next <= self->newest &&
         (self->any_left || !(self->holds_first || self->awaits_input))) {
    const DqFrameInfo *info = dq_window_at(self, self->next)->draft.frame.info;
    if (!info || info->missing)
      break;
    dq_window_leave(self, FALSE);
  }
}

guint64 dq_window_open_packets(const DqWindow *self) {
  guint64 packets = 0;
  for (DqWide frame = self->next; frame <= self->newest; frame++) {
    const DqWindowFrame *entry = dq_window_at(self, frame);
    if (entry->draft.frame.info && entry->is_own)
      packets += count_packets(self, entry);
  }
  return packets;
}
