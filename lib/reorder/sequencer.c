/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/hash.h"
#include "reorder/sequencer-state.h"
#include "reorder/steps.h"

DqSequencer *dq_sequencer_new(DqWindow *window, DqSenders *senders, DqTimeStep time_step,
                              DqStep *learned_step) {
  const DqRules *rules = window->rules;
  const gboolean by_frame = rules->by_frame;
  DqSequencer *self = g_new(DqSequencer, 1);
  *self = (DqSequencer){
      .settings = window->settings,
      .rules = rules,
      .layout = window->layout,
      .window = window,
      .report = window->builder->report,
      .senders = senders,
      .by_frame = by_frame,
      .by_arrival = !dq_rules_have_counter(rules),
      .by_bytes = rules->by_bytes,
      .packet_counts = rules->packet_count != DQ_NO_FIELD && window->settings->sparse
                           ? g_new0(DqPacketCount, rules->lanes)
                           : NULL,
      .learned_step = learned_step,
      .modulus = rules->counter.modulus,
      .reciprocal = G_MAXUINT64 / window->layout->places,
      .time_step = time_step,
      .reach = window->least,
      .jitter = time_step.jitter,
      .joined_midstream = TRUE,
      .awaited_feeds = G_MAXUINT,
      .lanes = g_new0(DqLane, rules->lanes),
      .feeds = g_ptr_array_new(),
      .feeds_by_key = g_hash_table_new(dq_uint64_hash, g_int64_equal),
      .hosts = g_hash_table_new_full(dq_uint64_hash, g_int64_equal, NULL, g_free),
      .paths = g_hash_table_new(NULL, NULL),
      .early = dq_held_array_new(),
      .unconfirmed = dq_held_array_new(),
      .replay = dq_held_array_new(),
  };
  dq_adopt_steps(self);
  return self;
}

void dq_adopt_steps(DqSequencer *self) {
  self->has_grid = dq_has_grid(self);
  self->fast_frames = dq_fast_frames(self);
  if (!self->packet_counts)
    dq_plan_init(&self->plan, self->rules, self->layout, self->time_step.step);
}

void dq_sequencer_free(DqSequencer *self) {
  dq_feeds_forget(self);
  g_ptr_array_unref(self->feeds);
  g_hash_table_unref(self->feeds_by_key);
  g_hash_table_unref(self->hosts);
  g_hash_table_unref(self->paths);
  g_array_unref(self->early);
  g_array_unref(self->unconfirmed);
  g_array_unref(self->replay);
  g_free(self->lanes);
  g_free(self->tile_work);
  g_free(self->packet_counts);
  g_free(self);
}

void dq_sequencer_await_step(DqSequencer *self) {
  self->lacks_step = TRUE;
}

void dq_sequencer_saw_start(DqSequencer *self) {
  self->joined_midstream = FALSE;
}

/* @at has its frame. */
static inline DqPosition locate_within(const DqSequencer *self, DqPosition at, guint64 within) {
  at.within = within;
  at.place = dq_layout_place_of(self->layout, within);
  at.slot = at.frame * self->layout->places + at.place;
  return at;
}

DqPosition dq_locate(const DqSequencer *self, const DqArrival *arrival, DqWide counter) {
  const DqLayout *layout = self->layout;
  const DqWide distance = counter - self->first_counter, extent = dq_layout_extent(layout);
  const DqStep step =
      self->by_bytes && !self->by_frame ? (DqStep){1, 1} : self->rules->counter.step;
  const DqWide steps = dq_step_round(step, distance), counted = self->first_slot + steps;
  DqPosition at = {.counter = counter, .frame = counted};
  at.phase = self->time_step.step ? arrival->timestamp - (guint64)steps * self->time_step.step
                                  : distance * step.divisor - steps * step.advance;
  if (self->by_frame)
    return locate_within(self, at,
                         arrival->place == DQ_NEXT_FREE && !self->by_bytes
                             ? dq_window_next_place(self->window, counted, arrival->lane)
                             : arrival->place);
  const DqWide from_newest = counted - self->window->newest * extent;
  const DqWide frames =
      from_newest >= 0 && from_newest < extent ? 0 : dq_floor_divide(from_newest, extent);
  at.frame = self->window->newest + frames;
  return locate_within(self, at, (guint64)(from_newest - frames * extent));
}

static void refuse_size(DqSequencer *self, const DqArrival *arrival, DqSlotKind kind) {
  dq_report_loss(self->report, DQ_REORDER_MALFORMED, 1,
                 "A packet is malformed: it has %u sample bytes, and its slot takes %u. Check "
                 "payload-size and frame-size, or leave other packets out with match or flows.",
                 arrival->size, self->layout->in_size[kind]);
}

static inline gboolean fits_place(DqSequencer *self, const DqArrival *arrival, guint place) {
  const DqSlotKind kind = dq_layout_kind(self->layout, place);
  if (G_LIKELY(arrival->size == self->layout->in_size[kind]) || self->by_bytes ||
      (self->layout->keeps_short && arrival->size < self->layout->in_size[kind]))
    return TRUE;
  refuse_size(self, arrival, kind);
  return FALSE;
}

static inline void follow(DqSequencer *self, DqFeed *feed, const DqArrival *arrival,
                          const DqPosition *at) {
  /* A held packet only moves the run's time on if it also moves its feed's front. */
  if (G_LIKELY(!self->is_releasing) || (at->slot > feed->front && arrival->time > self->time))
    self->time = arrival->time;
  feed->front = MAX(feed->front, at->slot);
  dq_raise_top(self, arrival, at);
}

/* A packet may straddle frames. Opening the next one can release held packets, which may then have
 * taken its bytes there. */
static void place_bytes(DqSequencer *self, const DqFeed *feed, const DqArrival *arrival,
                        const DqPosition *at) {
  DqWindow *window = self->window;
  DqLane *lane = &self->lanes[feed->lane];
  const DqWide first = at->frame * self->layout->lane_size + at->within;
  if (!lane->has_bytes || first < lane->first_byte) {
    lane->first_byte = first;
    lane->first_size = arrival->size;
  }
  lane->end_byte =
      lane->has_bytes ? MAX(lane->end_byte, first + arrival->size) : first + arrival->size;
  lane->has_bytes = TRUE;
  guint done = dq_window_place_bytes(window, at->frame, at->within, arrival, 0);
  for (DqWide frame = at->frame + 1; done < arrival->size; frame++) {
    DqArrival rest = *arrival;
    rest.size -= done;
    if (frame > window->newest)
      dq_advance(self, NULL, frame);
    if (dq_window_look_up(window, frame, 0, &rest, self->reach) != DQ_FOUND_HOLE) {
      dq_report_add(self->report, DQ_REORDER_DISCARDED, 1);
      return;
    }
    done += dq_window_place_bytes(window, frame, 0, arrival, done);
  }
}

static inline void place(DqSequencer *self, DqFeed *feed, const DqArrival *arrival,
                         const DqPosition *at) {
  if (G_UNLIKELY(at->slot < feed->first)) {
    DqLane *lane = &self->lanes[feed->lane];
    feed->first = at->slot;
    lane->first = MIN(lane->first, at->slot);
    self->first = MIN(self->first, at->slot);
  }
  follow(self, feed, arrival, at);
  if (self->has_grid)
    dq_learn_phase(self, feed, at);
  if (G_UNLIKELY(self->packet_counts))
    dq_count_packet(self, feed, arrival);
  self->placed++;
  if (G_UNLIKELY(self->by_bytes))
    place_bytes(self, feed, arrival, at);
  else
    dq_window_place(self->window, at->frame, at->place, arrival);
}

/* Two senders in one lane have sent different bytes. The one that is not primary is excluded. */
static void separate_senders(DqSequencer *self, DqFeed *feed) {
  const DqFeed *primary = self->lanes[feed->lane].primary;
  for (guint i = 0; i < self->feeds->len; i++) {
    DqFeed *other = self->feeds->pdata[i];
    if (other->lane == feed->lane && other != primary && other->is_ordinary &&
        (feed == primary || feed == other) && dq_feed_is_current(self, primary)) {
      dq_feed_set_state(other, DQ_FEED_RIVAL);
      dq_warn_of_rival(self, other);
    }
  }
}

void dq_accept(DqSequencer *self, DqFeed *feed, const DqArrival *arrival, DqPosition at) {
  DqWindow *window = self->window;
  DqLookup lookup = dq_look_up(self, arrival, &at);
  /* A straggler with the old phase belongs to the run before the slip. */
  if (lookup == DQ_FOUND_HOLE && self->cause == DQ_VERDICT_OFF_GRID && at.slot < self->first &&
      dq_is_off_grid(self, feed, at.phase))
    lookup = DQ_FOUND_LATE;
  if (lookup == DQ_FOUND_HOLE && !fits_place(self, arrival, at.place))
    return;
  if (lookup == DQ_FOUND_HOLE && at.frame > window->newest) {
    /* Making room can release other feeds' packets, and one of those may take the slot. */
    const gboolean may_be_taken = self->probations.length > 0;
    if (!dq_advance(self, feed, at.frame)) {
      lookup = DQ_FOUND_TOO_FAR;
    } else if (may_be_taken) {
      at = dq_locate(self, arrival, at.counter);
      lookup = dq_look_up(self, arrival, &at);
    }
  }
  if (lookup == DQ_FOUND_HOLE) {
    place(self, feed, arrival, &at);
    return;
  }
  if (lookup == DQ_FOUND_CONFLICT && at.slot > feed->front)
    separate_senders(self, feed);
  /* A redundant feed that lags begins with copies of packets that came before the listening did. */
  if (lookup != DQ_FOUND_TOO_FAR && self->joined_midstream && at.slot < self->first &&
      dq_feed_path(self, feed) == DQ_PATH_SECOND)
    lookup = DQ_FOUND_COPY;
  dq_count_unplaced(self, feed, lookup, at.frame);
  if (lookup != DQ_FOUND_TOO_FAR && feed->state == DQ_FEED_MEMBER) {
    feed->phase = at.slot > feed->front ? at.phase : feed->phase;
    follow(self, feed, arrival, &at);
  }
}

/* An excluded feed comes back if its counter is set right. It goes on probation once the feeds that
 * took precedence have stopped. Until then its packets are only counted. */
static gboolean stays_excluded(DqSequencer *self, DqFeed *feed, const DqArrival *arrival,
                               const DqPosition *at) {
  const DqWindow *window = self->window;
  const gboolean is_rival = feed->state == DQ_FEED_RIVAL;
  const DqWide step =
      dq_step_round(self->rules->counter.step,
                    dq_nearest_turn(arrival->counter - feed->last_counter, self->modulus));
  const DqWide usual = self->by_frame ? self->reach : self->disorder + DQ_SLACK;
  feed->last_counter = arrival->counter;
  if (!is_rival && at->slot > feed->front && at->frame >= window->next &&
      at->frame <= window->newest + 1 &&
      (feed->probation.side == DQ_SIDE_FAR || ABS(step) > usual)) {
    dq_feed_admit(self, feed, at, arrival->time);
    return FALSE;
  }
  if (is_rival ? !dq_feed_is_current(self, self->lanes[feed->lane].primary)
               : self->now - self->time > MAX(DQ_SILENCE, 4 * feed->usual_gap))
    return FALSE;
  dq_count_excluded(self, feed, 1);
  return TRUE;
}

/* Whether a packet goes on where its feed left off. */
static inline gboolean is_ordinary(const DqSequencer *self, const DqFeed *feed,
                                   const DqPosition *at, DqLookup lookup, gboolean is_silent) {
  if (lookup == DQ_FOUND_TOO_FAR ||
      (self->has_grid && lookup != DQ_FOUND_COPY && dq_is_off_grid(self, feed, at->phase)))
    return FALSE;
  /* Short packets can share a slot. */
  const gboolean is_ahead = at->slot > feed->front ||
                            (self->by_bytes && at->slot == feed->front && lookup == DQ_FOUND_HOLE);
  /* After a silence, a shuffled stream may show only with its next packets that it began anew. */
  if (is_silent && (self->disorder || !is_ahead))
    return FALSE;
  return is_ahead || (lookup == DQ_FOUND_HOLE && dq_feed_expects(self, feed->front - at->slot));
}

/* Without a header nothing is late: a lane goes on in the first frame that is open. */
static void take_in_order(DqSequencer *self, DqFeed *feed, const DqArrival *arrival) {
  const DqWindow *window = self->window;
  const DqWide open = window->any_left ? window->next * self->layout->places : 0;
  const gboolean is_new = feed->state == DQ_FEED_NEW;
  const DqPosition at = dq_locate(self, arrival, is_new ? open : MAX(feed->front + 1, open));
  if (is_new)
    dq_feed_admit(self, feed, &at, arrival->time);
  const gint64 gap = arrival->time - feed->time;
  feed->time = arrival->time;
  dq_learn_gap(feed, gap, DQ_GAP_ORDINARY);
  dq_accept(self, feed, arrival, at);
}

static void take_from_feed(DqSequencer *self, DqFeed *feed, const DqHeld *packet, gint64 gap) {
  const DqArrival *arrival = &packet->arrival;
  DqPosition at = dq_locate(self, arrival, packet->counter);
  if (G_UNLIKELY(feed->state > DQ_FEED_MEMBER) && stays_excluded(self, feed, arrival, &at)) {
    feed->time = arrival->time;
    return;
  }
  const gboolean is_silent = gap > feed->usual_gap && gap >= DQ_SILENCE;
  if (G_UNLIKELY(is_silent) && self->now - self->time >= DQ_SILENCE &&
      self->silence_began != self->time) {
    self->silence_began = self->time;
    self->silence = self->now - self->time;
  }
  DqGapMeaning meaning = gap > feed->usual_gap || feed->state == DQ_FEED_NEW
                             ? dq_explain_gap(self, feed, gap, arrival, &at)
                             : DQ_GAP_ORDINARY;
  const DqLookup lookup = dq_look_up(self, arrival, &at);
  if (G_UNLIKELY(lookup == DQ_FOUND_LATE && self->was_flushed && at.slot > feed->front &&
                 meaning != DQ_GAP_CATCHES_UP))
    meaning = DQ_GAP_SPLITS;
  const gboolean is_doubtful = meaning > DQ_GAP_OUTAGE || at.counter != packet->counter;
  /* A lane's first sender needs no probation, if it lies near. */
  if (G_UNLIKELY(feed->state == DQ_FEED_NEW) && !is_doubtful && !self->lanes[feed->lane].primary &&
      (lookup == DQ_FOUND_HOLE || lookup == DQ_FOUND_LATE))
    dq_feed_admit(self, feed, &at, arrival->time);
  if (G_UNLIKELY(!feed->is_ordinary || is_doubtful ||
                 !is_ordinary(self, feed, &at, lookup, is_silent))) {
    dq_probation_open(self, feed, packet, at, gap, meaning);
    return;
  }
  feed->time = arrival->time;
  if (G_UNLIKELY(gap > feed->usual_gap))
    dq_learn_gap(feed, gap, meaning);
  if (G_UNLIKELY(meaning == DQ_GAP_OUTAGE))
    dq_log_outage(self, feed, gap, at.slot);
  const gboolean opens_frame = at.frame > self->window->newest;
  if (G_LIKELY(lookup == DQ_FOUND_HOLE && !opens_frame)) {
    if (fits_place(self, arrival, at.place))
      place(self, feed, arrival, &at);
    return;
  }
  dq_accept(self, feed, arrival, at);
  if (opens_frame && self->probations.length)
    dq_run_review(self, DQ_ON_OVERDUE, FALSE);
}

/* A packet that has the wrong size for its place must not be evidence of anything. With
 * origin=first, the place means nothing until it is known which run the packet is in. */
static gboolean may_be_sequenced(DqSequencer *self, const DqHeld *packet) {
  const DqLayout *layout = self->layout;
  if (self->by_frame || self->by_arrival ||
      (self->settings->origin == DQ_ORIGIN_FIRST && self->lanes_seen) ||
      (layout->short_place == layout->places && layout->first_place == layout->places))
    return TRUE;
  return fits_place(self, &packet->arrival, dq_locate_held(self, packet).place);
}

static gboolean has_stale_newcomer(const DqSequencer *self, gint64 time) {
  for (const GList *link = self->probations.head; link; link = link->next) {
    const DqFeed *feed = link->data;
    if (feed->state == DQ_FEED_NEW && time - self->now > dq_feed_timeout(feed))
      return TRUE;
  }
  return FALSE;
}

/* If a new sender begins after a silence, the open probations belong to what came before, so they
 * are decided first. The same holds if a new sender has been on probation since before the silence.
 * Returns TRUE if their packets are queued for replay, with @packet after them. */
static gboolean decides_earlier_run(DqSequencer *self, const DqHeld *packet) {
  const DqArrival *arrival = &packet->arrival;
  const guint waiting = self->replay->len;
  if (arrival->time - self->now < DQ_SILENCE ||
      (dq_feeds_look_up(self, arrival->lane, arrival->sender) &&
       !has_stale_newcomer(self, arrival->time)))
    return FALSE;
  dq_held_append(self->replay, packet);
  dq_run_review(self, DQ_ON_OVERDUE, TRUE);
  if (self->replay->len > waiting + 1)
    return TRUE;
  g_array_set_size(self->replay, waiting);
  return FALSE;
}

static void sequence(DqSequencer *self, DqHeld *packet) {
  const DqArrival *arrival = &packet->arrival;
  /* What comes after num-frames is not wanted, so it must not count as loss. */
  if (G_UNLIKELY(self->window->builder->status == DQ_END))
    return;
  if (G_UNLIKELY(self->probations.length) && decides_earlier_run(self, packet))
    return;
  self->now = arrival->time;
  if (G_UNLIKELY(!self->is_running))
    dq_run_start(self, arrival);
  packet->counter = dq_unwrap(self, self->top, arrival);
  if (G_UNLIKELY(dq_host_time(self, arrival->time) < self->top_time) && self->modulus &&
      self->senders->inputs > 1)
    packet->counter += self->modulus * dq_turns_of_delay(self, arrival, packet->counter);
  if (G_UNLIKELY(self->lacks_step) && dq_awaits_frame_step(self, packet))
    return;
  if (G_UNLIKELY(!may_be_sequenced(self, packet))) {
    if (!self->lanes_seen) {
      dq_window_extend(self->window, self->window->next - 1, self->now);
      self->is_running = FALSE;
    }
    return;
  }
  if (G_UNLIKELY(self->has_port_changes) && dq_ports_decide(self, packet))
    return;
  DqFeed *feed = self->lanes[arrival->lane].recent;
  if (G_UNLIKELY(!feed || feed->sender != arrival->sender))
    feed = dq_feeds_get(self, arrival);
  if (self->by_arrival)
    take_in_order(self, feed, arrival);
  else if (G_LIKELY(!dq_feed_is_held(feed)) ||
           !dq_probation_extend(self, feed, packet, arrival->time - feed->time))
    take_from_feed(self, feed, packet, arrival->time - feed->time);
  if (G_UNLIKELY(self->early->len))
    dq_review_early(self, FALSE);
  if (G_UNLIKELY(self->window->awaits_input) && !self->replay->len && !dq_awaits_input(self)) {
    self->window->awaits_input = FALSE;
    dq_window_leave_complete(self->window);
  }
}

void dq_replay(DqSequencer *self) {
  /* If these packets are shuffled, the run's first frame is not known before the last of them. */
  self->window->holds_first = self->disorder > 0;
  while (self->replay->len) {
    DqHeld *last = dq_held_at(self->replay, self->replay->len - 1), packet = *last;
    last->copy = NULL;
    last->values = NULL;
    g_array_set_size(self->replay, self->replay->len - 1);
    sequence(self, &packet);
    dq_held_clear(&packet);
  }
  self->window->holds_first = FALSE;
  dq_window_leave_complete(self->window);
}

/* Gives a packet of a numbered frame its place, which needs no history. */
static inline gboolean find_place(DqSequencer *self, DqArrival *arrival) {
  const DqLayout *layout = self->layout;
  const guint full = layout->in_size[DQ_SLOT_FULL];
  if (self->by_bytes) {
    if (arrival->place < layout->lane_size && arrival->size <= layout->lane_size - arrival->place)
      return TRUE;
    dq_report_loss(self->report, DQ_REORDER_MALFORMED, 1,
                   "A packet is malformed: its %u bytes at offset %lu do not lie within the %lu of "
                   "a frame's lane. Check byte-offset and frame-size.",
                   arrival->size, arrival->place, layout->lane_size);
    return FALSE;
  }
  if (self->rules->by_offset) {
    const guint64 offset = MIN(arrival->place, DQ_MAX_FRAME) +
                           (arrival->place ? full - layout->in_size[DQ_SLOT_FIRST] : 0);
    arrival->place = offset % full ? G_MAXUINT64 : offset / full;
  } else if (!self->rules->place.sum.count) {
    arrival->place = DQ_NEXT_FREE;
    return TRUE;
  }
  if (arrival->place < layout->places)
    return fits_place(self, arrival, arrival->place);
  dq_report_loss(self->report, DQ_REORDER_MALFORMED, 1,
                 "A packet is malformed: its place is none of the %u in a frame. Check "
                 "packets-per-frame, sequence-base, sequence-step and byte-offset.",
                 layout->places);
  return FALSE;
}

static inline gboolean prepare(DqSequencer *self, DqHeld *packet) {
  packet->serial = self->packets++;
  if (G_UNLIKELY(self->by_arrival)) {
    packet->arrival.sender = 0;
    packet->arrival.fingerprint = 1;
  }
  return !self->by_frame || find_place(self, &packet->arrival);
}

guint dq_sequencer_take(DqSequencer *self, const DqArrival *arrivals, guint count) {
  for (guint i = 0; i < count; i++) {
    if (self->fast_frames)
      i += dq_take_fast(self, arrivals + i, count - i);
    if (G_UNLIKELY(self->window->builder->status == DQ_END))
      return count;
    if (i == count || !dq_layout_takes(self->layout, arrivals[i].size))
      return i;
    DqHeld packet = {.arrival = arrivals[i]};
    if (prepare(self, &packet))
      sequence(self, &packet);
    if (G_UNLIKELY(self->replay->len))
      dq_replay(self);
  }
  return count;
}

void dq_sequencer_take_held(DqSequencer *self, const GArray *held) {
  g_autoptr(GArray) prepared = dq_held_array_new();
  for (guint i = 0; i < held->len; i++) {
    DqHeld packet = *dq_held_at(held, i);
    if (prepare(self, &packet))
      dq_held_append(prepared, &packet);
  }
  dq_learn_disorder(self, dq_measure_disorder(self->rules, self->layout, prepared), TRUE);
  for (guint i = prepared->len; i > 0; i--)
    dq_held_append(self->replay, dq_held_at(prepared, i - 1));
  dq_replay(self);
}

void dq_sequencer_keep(DqSequencer *self, DqCopier *copier) {
  for (const GList *link = self->probations.head; link; link = link->next) {
    DqProbation *probation = &((DqFeed *)link->data)->probation;
    dq_copier_keep(copier, probation->packets, probation->copied);
    probation->copied = probation->packets->len;
  }
  dq_copier_keep(copier, self->early, 0);
  dq_copier_keep(copier, self->unconfirmed, 0);
}

gboolean dq_sequencer_precedes(const DqSequencer *self, const DqArrival *one,
                               const DqArrival *other) {
  const DqWide ahead = dq_nearest_turn(other->counter - one->counter, self->modulus);
  const DqWide steps = dq_step_round(self->rules->counter.step, ahead);
  return steps > 0 && steps <= DQ_MAX_DISORDER;
}

guint64 dq_sequencer_packets(const DqSequencer *self) {
  return self->packets;
}

guint dq_sequencer_held(const DqSequencer *self) {
  return self->held + self->early->len + self->unconfirmed->len;
}

guint dq_sequencer_members(const DqSequencer *self) {
  return self->members;
}
