/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/window.h"

#include <wchar.h>

/* A window that the user has not set grows up to the first of these limits that it meets. */
#define GROWTH_BYTES (256 * DQ_MIB)
#define GROWTH_SLOTS (1U << 20)
#define GROWTH_FRAMES 32768
/* A copy is recognised up to so many slots after its original, and for at least two frames. */
#define HISTORY_SLOTS (1U << 18)
#define HISTORY_FRAMES 32768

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
    g_clear_pointer(&entry->taken, g_free);
    self->has_forgotten = TRUE;
  }
}

void dq_window_clear(DqWindow *self) {
  for (DqWide frame = self->next; frame <= self->newest; frame++)
    dq_frame_clear(&dq_window_at(self, frame)->frame);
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

void dq_window_start(DqWindow *self, DqWide frame, DqWide index, gint64 time) {
  begin_at(self, frame, time);
  self->shard_shift = self->index_shift = index - frame;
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
  return rules->shards == 1 || (frame + self->shard_shift - rules->shard) % rules->shards == 0;
}

static const DqWindowFrame *find_remembered(const DqWindow *self, DqWide frame) {
  const DqWindowFrame *entry = dq_window_at(self, frame);
  return frame >= self->oldest && frame <= self->newest && entry->fingerprints ? entry : NULL;
}

guint dq_window_next_place(const DqWindow *self, DqWide frame, guint lane) {
  const DqWindowFrame *entry = find_remembered(self, frame);
  return entry ? MIN(entry->taken[lane], self->layout->places - 1) : 0;
}

/* A packet without a place of its own may be a copy of any in its lane. */
static gboolean is_in_lane(const DqWindow *self, const DqWindowFrame *entry,
                           const DqArrival *arrival) {
  for (guint place = 0; place < self->layout->places; place++)
    if (entry->fingerprints[dq_layout_slot(self->layout, place, arrival->lane)] ==
        arrival->fingerprint)
      return TRUE;
  return FALSE;
}

DqLookup dq_window_look_up(const DqWindow *self, DqWide frame, guint place,
                           const DqArrival *arrival, guint reach) {
  if (frame > self->newest)
    return frame - self->newest < reach ? DQ_FOUND_HOLE : DQ_FOUND_TOO_FAR;
  if (frame < self->oldest) {
    if (self->has_forgotten || self->oldest - frame > reach)
      return DQ_FOUND_TOO_OLD;
    return can_open_earlier(self, frame) ? DQ_FOUND_HOLE : DQ_FOUND_LATE;
  }
  const DqWindowFrame *entry = find_remembered(self, frame);
  const guint32 known =
      entry ? entry->fingerprints[dq_layout_slot(self->layout, place, arrival->lane)] : 0;
  if (!known)
    return frame < self->next ? DQ_FOUND_LATE : DQ_FOUND_HOLE;
  return !((known ^ arrival->fingerprint) & self->compared) ||
                 (entry->taken && is_in_lane(self, entry, arrival))
             ? DQ_FOUND_COPY
             : DQ_FOUND_CONFLICT;
}

static void open_frame(DqWindow *self, DqWide frame, const DqArrival *first) {
  const DqLayout *layout = self->layout;
  DqWindowFrame *entry = dq_window_at(self, frame);
  entry->frame.info = dq_frame_info_new(layout->slots);
  entry->frame.info->time = first->time;
  entry->fingerprints =
      self->spare ? memset(g_steal_pointer(&self->spare), 0, layout->slots * sizeof(guint32))
                  : g_new0(guint32, layout->slots);
  if (self->rules->frame != DQ_NO_FIELD && first->place == DQ_NEXT_FREE)
    entry->taken = g_new0(guint, layout->lanes);
  entry->is_own = dq_window_owns(self, frame);
  if (self->newest - self->next >= self->least)
    dq_builder_widen(self->builder, self->newest - self->next + 1 - self->least);
  if (entry->is_own)
    dq_builder_open(self->builder, &entry->frame);
}

void dq_window_place(DqWindow *self, DqWide frame, guint place, const DqArrival *arrival) {
  if (G_UNLIKELY(frame < self->next))
    dq_window_open_earlier(self, frame);
  DqWindowFrame *entry = dq_window_at(self, frame);
  if (G_UNLIKELY(!entry->frame.info))
    open_frame(self, frame, arrival);
  if (G_UNLIKELY(entry->taken))
    entry->taken[arrival->lane]++;
  DqFrameInfo *info = entry->frame.info;
  const guint slot = dq_layout_slot(self->layout, place, arrival->lane);
  entry->fingerprints[slot] = arrival->fingerprint;
  dq_report_add(self->builder->report, entry->is_own ? DQ_REORDER_PLACED : DQ_REORDER_FILTERED, 1);
  dq_builder_move(self->builder, &entry->frame, place, arrival->lane, arrival->data);
  if (G_UNLIKELY(--info->missing == 0))
    dq_window_leave_complete(self);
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

void dq_window_count_missing(const DqWindow *self, guint64 slots, guint64 edge) {
  DqReport *report = self->builder->report;
  dq_report_add(report, DQ_REORDER_MISSING, slots);
  if (self->settings->sparse)
    dq_report_add(report, DQ_REORDER_SPARSE, slots);
  else
    dq_report_add(report, DQ_REORDER_EDGE, edge);
}

/* This waits until the first frame after the break leaves, because a lane that lags can open some
 * of the frames that were skipped. */
static void count_skipped(const DqWindow *self) {
  const DqRules *rules = self->rules;
  const DqWide shift = self->shard_shift - rules->shard - 1;
  const DqWide frames = dq_floor_divide(self->next + shift, rules->shards) -
                        dq_floor_divide(self->skipped_from + shift, rules->shards);
  dq_window_count_missing(self, (guint64)frames * self->layout->slots, 0);
}

/* The lane that has all of a frame's holes, or -1. */
static int find_lone_lane(const DqLayout *layout, const DqFrameInfo *info) {
  int lone = -1;
  for (guint slot = 0; (slot = dq_frame_info_find(info, slot, FALSE)) < info->slots; slot++) {
    const int lane = (int)(layout->planar ? slot / layout->places : slot % layout->lanes);
    if (lone >= 0 && lane != lone)
      return -1;
    lone = lane;
  }
  return layout->lanes > 1 ? lone : -1;
}

/* Joining or leaving a stream must not use up the warning about loss. */
static void warn_of_holes(const DqWindow *self, const DqFrameInfo *info, guint edge) {
  const DqReorderSettings *settings = self->settings;
  DqReport *report = self->builder->report;
  const gboolean is_edge = edge == info->missing;
  if (!dq_report_first(report, is_edge ? DQ_REORDER_EDGE : DQ_REORDER_MISSING))
    return;
  const int lane = find_lone_lane(self->layout, info);
  g_autofree char *where =
      lane < 0 ? g_strdup("")
               : g_strdup_printf(", all in lane %lu", dq_rules_lane_value(self->rules, lane));
  const char *advice =
      !is_edge && settings->window ? "They were lost or late: see the source's counters, or raise "
                                     "window. If the sensor leaves them out, set sparse=true."
      : !is_edge ? "They were lost: see the source's counters. If the sensor leaves them out, set "
                   "sparse=true."
      : !info->discont ? "The stream ends inside it."
      : settings->origin == DQ_ORIGIN_ZERO && self->rules->frame == DQ_NO_FIELD &&
              !dq_frame_info_has(info, 0)
          ? "The stream starts inside it: origin=first would begin a frame there."
          : "The stream starts or ends inside it.";
  dq_report_notice(
      report, DQ_NOTICE_WARNING, "Frame %lu is missing %u of its %u packets%s, so %s. %s",
      info->index, info->missing, info->slots, where,
      self->builder->drop_incomplete ? "it is dropped" : "their slots are zero", advice);
}

static void count_holes(const DqWindow *self, const DqFrameInfo *info, guint edge) {
  dq_window_count_missing(self, info->missing, edge);
  dq_report_add(self->builder->report, DQ_REORDER_INCOMPLETE_FRAMES, 1);
  if (!self->settings->sparse)
    warn_of_holes(self, info, edge);
}

/* While a frame is open, its fingerprints tell which slots are filled. A zero is a hole. */
static void write_mask(DqFrameInfo *info, const guint32 *fingerprints) {
  G_STATIC_ASSERT(sizeof(wchar_t) == sizeof *fingerprints);
  const wchar_t *const slots = (const wchar_t *)fingerprints, *hole = slots;
  const guint holes = info->missing;
  dq_frame_info_set_all(info);
  for (guint i = 0; i < holes; i++, hole++) {
    hole = *hole ? wmemchr(hole, 0, slots + info->slots - hole) : hole;
    dq_frame_info_unset(info, hole - slots);
  }
}

void dq_window_leave(DqWindow *self, guint edge) {
  DqFrame *frame = &dq_window_at(self, self->next)->frame;
  if (!self->any_left && self->has_skipped)
    count_skipped(self);
  else if (!self->any_left)
    lift_indices(self);
  if (frame->info) {
    write_mask(frame->info, dq_window_at(self, self->next)->fingerprints);
  } else {
    frame->info = dq_frame_info_new(self->layout->slots);
    frame->info->time = self->left_time + (gint64)((self->newest_time - self->left_time) /
                                                   (self->newest - self->next + 1));
  }
  DqFrameInfo *info = frame->info;
  info->index = (guint64)(self->next + self->index_shift);
  info->discont = !self->any_left;
  info->is_renumbered = self->is_renumbered;
  self->left_time = info->time;
  self->any_left = TRUE;
  if (!dq_window_owns(self, self->next)) {
    dq_builder_skip(self->builder, frame);
  } else {
    if (info->missing)
      count_holes(self, info, MIN(edge, info->missing));
    dq_builder_finish(self->builder, frame);
  }
  forget_before(self, ++self->next - self->history);
}

void dq_window_leave_complete(DqWindow *self) {
  while (self->next <= self->newest && (self->any_left || !self->holds_first)) {
    const DqFrameInfo *info = dq_window_at(self, self->next)->frame.info;
    if (!info || info->missing)
      break;
    dq_window_leave(self, 0);
  }
}

guint64 dq_window_open_packets(const DqWindow *self) {
  guint64 packets = 0;
  for (DqWide frame = self->next; frame <= self->newest; frame++) {
    const DqWindowFrame *entry = dq_window_at(self, frame);
    if (entry->frame.info && entry->is_own)
      packets += self->layout->slots - entry->frame.info->missing;
  }
  return packets;
}
