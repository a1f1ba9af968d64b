/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Holds a feed's doubtful packets, and applies the verdicts that leave the run where it is. */
#include "reorder/sequencer-state.h"

static void hold(DqSequencer *self, DqFeed *feed, const DqHeld *packet, const DqPosition *at) {
  DqProbation *probation = &feed->probation;
  DqHeld held = *packet;
  held.counter = at->counter;
  dq_held_append(probation->packets, &held);
  probation->bytes += held.arrival.size;
  self->held_bytes += held.arrival.size;
  self->held++;
  feed->time = held.arrival.time;
  const DqLookup lookup = dq_look_up(self, &held.arrival, at);
  /* Beyond its own front, a copy only shows that a redundant feed came first. */
  const gboolean is_second =
      lookup == DQ_FOUND_COPY && at->slot > feed->front && feed->state == DQ_FEED_MEMBER;
  probation->found[is_second ? DQ_FOUND_HOLE : lookup]++;
  probation->low = MIN(probation->low, at->slot);
  if (at->slot >= probation->top) {
    probation->top = at->slot;
    probation->top_counter = (DqCounter){.wrapped = held.arrival.counter, .unwrapped = at->counter};
  }
}

GArray *dq_probation_close(DqSequencer *self, DqFeed *feed) {
  DqProbation *probation = &feed->probation;
  GArray *packets = g_steal_pointer(&probation->packets);
  g_queue_unlink(&self->probations, &probation->link);
  self->held -= packets->len;
  self->held_bytes -= probation->bytes;
  probation->verdict = DQ_VERDICT_WAIT;
  dq_feed_set_state(feed, feed->state);
  return packets;
}

static void release(DqSequencer *self, DqFeed *feed, const GArray *packets) {
  const gboolean was_releasing = self->is_releasing;
  self->is_releasing = TRUE;
  for (guint i = 0; i < packets->len; i++) {
    const DqHeld *held = dq_held_at(packets, i);
    const DqPosition at = dq_locate_held(self, held);
    const DqLookup lookup = dq_look_up(self, &held->arrival, &at);
    if (feed->state == DQ_FEED_NEW && lookup != DQ_FOUND_TOO_FAR)
      dq_feed_admit(self, feed, &at, held->arrival.time);
    if (lookup == DQ_FOUND_HOLE || lookup == DQ_FOUND_LATE)
      dq_learn_disorder(self, feed->front - at.slot, FALSE);
    if (feed->state == DQ_FEED_RIVAL)
      dq_count_excluded(self, feed, 1);
    else
      dq_accept(self, feed, &held->arrival, at);
  }
  self->is_releasing = was_releasing;
}

void dq_probation_restore_times(DqFeed *feed) {
  feed->time = feed->probation.time_before;
  feed->usual_gap = feed->probation.usual_gap_before;
  feed->longest_gap = feed->probation.longest_gap_before;
  feed->rate_samples[1] = feed->probation.rate_sample_before;
}

void dq_probation_resolve(DqSequencer *self, DqFeed *feed, DqVerdict verdict) {
  g_autoptr(GArray) packets = dq_probation_close(self, feed);
  if (verdict == DQ_VERDICT_BELONGS) {
    release(self, feed, packets);
  } else if (verdict == DQ_VERDICT_STRAY) {
    /* Any silence before the strays is evidence about the packets after them. */
    dq_probation_restore_times(feed);
    dq_set_strays_aside(self, feed, packets);
  } else {
    if (feed->state == DQ_FEED_NEW) {
      dq_feed_set_state(feed, DQ_FEED_RIVAL);
      dq_warn_of_rival(self, feed);
    }
    dq_count_excluded(self, feed, packets->len);
  }
}

static gboolean admits(const DqFeed *feed, DqVerdict verdict) {
  return verdict == DQ_VERDICT_BELONGS && feed->state == DQ_FEED_NEW;
}

static void act_on_verdict(DqSequencer *self, DqFeed *feed, DqVerdict verdict) {
  const guint waiting = self->replay->len;
  feed->probation.verdict = verdict;
  if (dq_verdict_departs(verdict))
    dq_run_depart(self, feed);
  else if (admits(feed, verdict))
    dq_run_admit(self, feed);
  else if (verdict != DQ_VERDICT_WAIT)
    dq_probation_resolve(self, feed, verdict);
  if (self->replay->len == waiting)
    dq_run_review(self, DQ_ON_OVERDUE,
                  self->held >= MAX(DQ_MAX_HELD_PACKETS, self->settings->resync_after) +
                                    2 * self->rules->lanes ||
                      self->held_bytes >= DQ_MAX_HELD_BYTES);
}

void dq_probation_open(DqSequencer *self, DqFeed *feed, const DqHeld *packet, DqPosition at,
                       gint64 gap, DqGapMeaning meaning) {
  const DqFeed *primary = self->lanes[feed->lane].primary;
  const gboolean is_far = at.frame - self->window->newest >= self->reach ||
                          at.counter != packet->counter || meaning == DQ_GAP_UNEXPLAINED;
  feed->probation = (DqProbation){
      .packets = dq_held_array_new(),
      .link.data = feed,
      .side = is_far                  ? DQ_SIDE_FAR
              : at.slot > feed->front ? DQ_SIDE_AHEAD
                                      : DQ_SIDE_BEHIND,
      .low = at.slot,
      .top = at.slot,
      .began = packet->arrival.time,
      .time_before = feed->time,
      .usual_gap_before = feed->usual_gap,
      .longest_gap_before = feed->longest_gap,
      .rate_sample_before = feed->rate_samples[1],
      .follows_long_gap = gap >= DQ_MILLISECOND && gap > 8 * feed->usual_gap,
      .silence = meaning == DQ_GAP_CATCHES_UP                     ? self->now - self->time
                 : gap >= DQ_SILENCE && 2 * gap > feed->usual_gap ? gap
                                                                  : 0,
      .gap = meaning,
      .had_time = dq_had_time(feed, gap, at.slot - feed->front),
      .is_off_grid = self->has_grid && primary && dq_is_off_grid(self, feed, at.phase) &&
                     dq_look_up(self, &packet->arrival, &at) != DQ_FOUND_COPY,
      .phase = at.phase,
      .primary_front = primary ? primary->front : 0,
  };
  feed->is_ordinary = FALSE;
  g_queue_push_tail_link(&self->probations, &feed->probation.link);
  hold(self, feed, packet, &at);
  dq_learn_gap(feed, gap, meaning);
  act_on_verdict(self, feed, dq_classify(self, feed, DQ_ON_GROWTH));
}

/* Whether a packet lies where the run would have it, just after what its feed had before. */
static gboolean goes_on(const DqSequencer *self, const DqFeed *feed, const DqHeld *packet) {
  const DqPosition at = dq_locate_held(self, packet);
  const DqLookup lookup = dq_look_up(self, &packet->arrival, &at);
  if (lookup == DQ_FOUND_TOO_FAR || lookup == DQ_FOUND_TOO_OLD)
    return FALSE;
  return at.slot > feed->front ||
         (feed->probation.side == DQ_SIDE_FAR && lookup != DQ_FOUND_CONFLICT &&
          feed->front - at.slot <= self->disorder + DQ_SLACK);
}

/* Whether a packet follows on from the probation's highest. */
static gboolean follows(const DqSequencer *self, const DqFeed *feed, const DqHeld *packet,
                        const DqPosition *at, gint64 gap) {
  const DqProbation *probation = &feed->probation;
  const DqWide step = at->slot - probation->top, slack = self->disorder + DQ_SLACK;
  const DqWide near = MAX((DqWide)(self->reach + 1) * self->layout->places,
                          probation->gap == DQ_GAP_ORDINARY ? 0 : DQ_MAX_DISORDER);
  const DqHeld *first = dq_held_at(probation->packets, 0);
  if (step <= 0 && gap >= DQ_SILENCE && gap > feed->usual_gap)
    return FALSE;
  if (first->counter == at->counter && (!self->by_frame || first->arrival.place == at->place) &&
      first->arrival.fingerprint != packet->arrival.fingerprint)
    return FALSE;
  if (probation->side == DQ_SIDE_FAR || probation->gap >= DQ_GAP_UNCOUNTABLE ||
      !self->lanes[feed->lane].primary)
    return ABS(step) < near &&
           (2 * ABS(step) < ABS(at->slot - feed->front) || (step >= -slack && step <= slack));
  if (step < 0 && probation->side == DQ_SIDE_BEHIND)
    return -step <= slack && (probation->found[DQ_FOUND_COPY] < probation->packets->len ||
                              dq_look_up(self, &packet->arrival, at) != DQ_FOUND_CONFLICT);
  if (at->slot <= feed->front)
    return -step <= slack;
  /* It passes the old front. That follows on only if the probation had come up to there. */
  return step < near && (feed->front - probation->top <= slack ||
                         (probation->silence && probation->found[DQ_FOUND_CONFLICT] >= 2));
}

/* In a shuffled stream, packets that fill holes go on coming while a copy waits for the front. */
static gboolean only_interrupts(const DqSequencer *self, const DqFeed *feed, const DqHeld *packet,
                                const DqPosition *at) {
  const DqProbation *probation = &feed->probation;
  return probation->side == DQ_SIDE_BEHIND && !probation->silence &&
         probation->packets->len < DQ_SLACK &&
         probation->found[DQ_FOUND_COPY] == probation->packets->len && at->slot <= feed->front &&
         feed->front - at->slot <= self->disorder &&
         dq_look_up(self, &packet->arrival, at) == DQ_FOUND_HOLE;
}

/* Copies and stragglers that came before or during an outage must not hide it. */
static gboolean follows_outage(const DqSequencer *self, const DqFeed *feed, const DqHeld *packet) {
  const DqProbation *probation = &feed->probation;
  const guint *found = probation->found;
  if (probation->side == DQ_SIDE_FAR || probation->gap != DQ_GAP_ORDINARY ||
      found[DQ_FOUND_CONFLICT] || feed->state != DQ_FEED_MEMBER ||
      packet->arrival.time - feed->time <= feed->usual_gap ||
      (probation->silence && (found[DQ_FOUND_COPY] || probation->packets->len >= DQ_SLACK)))
    return FALSE;
  DqFeed before = *feed;
  dq_probation_restore_times(&before);
  DqPosition at = dq_locate_held(self, packet);
  return dq_explain_gap(self, &before, packet->arrival.time - before.time, &packet->arrival, &at) >
             DQ_GAP_OUTAGE ||
         at.counter != packet->counter;
}

static DqTrigger find_trigger(const DqSequencer *self, DqFeed *feed, const DqHeld *packet,
                              const DqPosition *at, gint64 gap) {
  DqProbation *probation = &feed->probation;
  if (only_interrupts(self, feed, packet, at))
    return DQ_ON_GOING_ON;
  if (follows_outage(self, feed, packet)) {
    dq_probation_restore_times(feed);
    return DQ_ON_GOING_ON;
  }
  if (!follows(self, feed, packet, at, gap)) {
    if (goes_on(self, feed, packet))
      return DQ_ON_GOING_ON;
    return at->slot <= probation->low + self->disorder + DQ_SLACK &&
                   at->slot >= probation->low - self->disorder - DQ_SLACK
               ? DQ_ON_REPETITION
               : DQ_ON_BREAK_OFF;
  }
  /* A copy or a straggler came just before the timestamps shifted. */
  if (self->has_grid && !probation->is_off_grid && probation->side == DQ_SIDE_BEHIND &&
      !probation->silence && !probation->found[DQ_FOUND_CONFLICT] &&
      probation->packets->len < DQ_SLACK && probation->top <= feed->front &&
      at->slot > feed->front && dq_is_off_grid(self, feed, at->phase))
    return DQ_ON_GOING_ON;
  if (!probation->is_off_grid || dq_keeps_phase(self, feed, at->phase))
    return DQ_ON_GROWTH;
  if (probation->side == DQ_SIDE_AHEAD)
    return dq_is_off_grid(self, feed, at->phase) ? DQ_ON_BREAK_OFF : DQ_ON_GOING_ON;
  probation->is_off_grid = FALSE;
  return DQ_ON_GROWTH;
}

/* Whether a packet is from before a shift of the timestamps, though it came after that. This
 * happens to copies, and to any packet of a shuffled stream. */
static gboolean precedes_new_phase(const DqSequencer *self, const DqFeed *feed,
                                   const DqArrival *arrival, const DqPosition *at) {
  const DqProbation *probation = &feed->probation;
  const gboolean is_copy = dq_look_up(self, arrival, at) == DQ_FOUND_COPY;
  const gboolean is_shuffled = self->disorder && feed->front - at->slot <= self->disorder &&
                               at->frame < self->window->newest + self->reach;
  return probation->is_off_grid && feed->state == DQ_FEED_MEMBER && at->slot <= probation->low &&
         (is_copy || (is_shuffled && !dq_is_off_grid(self, feed, at->phase)));
}

gboolean dq_probation_extend(DqSequencer *self, DqFeed *feed, const DqHeld *packet, gint64 gap) {
  const DqPosition at = dq_locate(self, &packet->arrival,
                                  dq_unwrap(self, feed->probation.top_counter, &packet->arrival));
  if (precedes_new_phase(self, feed, &packet->arrival, &at)) {
    dq_accept(self, feed, &packet->arrival, at);
    return TRUE;
  }
  const DqTrigger trigger = find_trigger(self, feed, packet, &at, gap);
  const DqVerdict verdict =
      trigger == DQ_ON_GROWTH ? DQ_VERDICT_WAIT : dq_classify(self, feed, trigger);
  if (verdict != DQ_VERDICT_WAIT && !dq_verdict_departs(verdict) && !admits(feed, verdict)) {
    dq_probation_resolve(self, feed, verdict);
    return FALSE;
  }
  /* A packet that ends a departing probation is held for the replay, but is not evidence. */
  const DqProbation before = feed->probation;
  hold(self, feed, packet, &at);
  if (dq_verdict_departs(verdict)) {
    feed->probation.low = before.low;
    feed->probation.top = before.top;
    feed->probation.top_counter = before.top_counter;
  }
  if (gap < DQ_SILENCE || at.slot > before.top)
    dq_learn_gap(feed, gap, DQ_GAP_ORDINARY);
  act_on_verdict(self, feed, trigger == DQ_ON_GROWTH ? dq_classify(self, feed, trigger) : verdict);
  return TRUE;
}

void dq_probations_release(DqSequencer *self, DqWide frame, gboolean also_newcomers) {
  for (GList *link = self->probations.head, *next; link && !self->is_releasing; link = next) {
    DqFeed *feed = link->data;
    const DqProbation *probation = &feed->probation;
    next = link->next;
    if (probation->side == DQ_SIDE_FAR || !probation->found[DQ_FOUND_HOLE] ||
        probation->low >= frame * self->layout->places ||
        probation->top < self->window->next * self->layout->places ||
        (feed->state != DQ_FEED_MEMBER && !also_newcomers))
      continue;
    const DqVerdict verdict = dq_classify(self, feed, DQ_ON_OVERDUE);
    if (verdict == DQ_VERDICT_RIVAL ||
        (verdict == DQ_VERDICT_BELONGS &&
         (feed->state == DQ_FEED_NEW || probation->found[DQ_FOUND_COPY] < DQ_SLACK)))
      dq_probation_resolve(self, feed, verdict);
  }
}
