/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides what the packets of a probation are. docs/reference/sequencing.md has the table that this
 * file implements. In doubt the data is kept, behind a break. */
#include "reorder/fingerprint.h"
#include "reorder/sequencer-state.h"

/* This many packets behind the front can be a restart, even without a silence or other bytes. */
#define RESTART_PACKETS 64
/* This many with other bytes are a restart at once, whether or not the old run goes on. */
#define RESTART_CONFLICTS 1024
#define RESTART_CONFLICTS_AFTER_SILENCE 8
/* This many packets with the same new phase show that the timestamps have left their grid. */
#define PHASE_CONFIRMATIONS 8
/* A new sender is trusted after so many copies, or after so many packets without a collision. */
#define TRUSTED_COPIES 4
#define TRUSTED_PACKETS 16

static guint restart_threshold(const DqSequencer *self) {
  return self->settings->resync_after ? self->settings->resync_after : RESTART_PACKETS;
}

/* The packets that differ from what their slots held, or are too old to be compared. */
static guint count_differing(const DqProbation *probation) {
  return probation->found[DQ_FOUND_CONFLICT] + probation->found[DQ_FOUND_TOO_OLD];
}

gboolean dq_starts_over(const DqSequencer *self, const DqFeed *feed) {
  const DqWide run = feed->front - feed->first;
  return feed->probation.low <= feed->first + MAX(MIN(RESTART_PACKETS, run / 2), self->disorder);
}

/* Whether the probation is the whole run so far once more. */
static gboolean covers_run(const DqSequencer *self, const DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  const guint copies = probation->found[DQ_FOUND_COPY];
  return probation->low <= feed->first && probation->top >= feed->front &&
         copies >= (self->by_frame ? MAX(self->layout->places, 2) : PHASE_CONFIRMATIONS) &&
         2 * (DqWide)copies > feed->front - feed->first;
}

/* Identical bytes after a silence are a test pattern's next run, unless they are just a few of the
 * last packets again. */
static gboolean copies_restart(const DqSequencer *self, const DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  const guint copies = probation->found[DQ_FOUND_COPY];
  if (!probation->silence || !copies)
    return probation->follows_long_gap && covers_run(self, feed);
  if (self->by_frame)
    return dq_starts_over(self, feed) || copies >= self->layout->places;
  const gboolean stands_apart =
      probation->silence >= DQ_QUIET_TIMEOUT && probation->top <= feed->front;
  return copies >= restart_threshold(self) ||
         (copies >= 2 && (stands_apart || dq_starts_over(self, feed)));
}

/* Without a silence, copies are a restart only if they repeat the run from its beginning. */
static gboolean repeats_run(const DqSequencer *self, const DqFeed *feed) {
  return feed->probation.found[DQ_FOUND_COPY] >= restart_threshold(self) &&
         dq_starts_over(self, feed);
}

/* Settings that give several packets one slot look like restart after restart, each of which would
 * make a frame of little but holes. */
static gboolean is_thrashing(const DqSequencer *self, const DqFeed *feed) {
  const guint little = self->layout->places / 4;
  return self->began_suddenly && feed->front - feed->first < little &&
         feed->probation.packets->len < little;
}

/* The packets have run up to the old front and past it. Either the counter went back a little, or
 * the old run goes on after some copies and stragglers. */
static DqVerdict classify_crossing(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const guint count = probation->packets->len, others = count_differing(probation);
  const gboolean is_dense = 2 * (DqWide)count > probation->top - probation->low;
  const gboolean is_whole_run =
      self->by_frame && others >= self->layout->places && dq_starts_over(self, feed);
  if ((others >= 2 && is_dense && probation->low < feed->front && !is_thrashing(self, feed)) ||
      (others && probation->silence) || is_whole_run || copies_restart(self, feed))
    return DQ_VERDICT_WENT_BACK;
  /* A redundant feed in batches looks the same up to here. It goes back next to where it was, and a
   * sender that starts over goes back to the beginning, or not at all. */
  if (repeats_run(self, feed))
    return trigger == DQ_ON_GROWTH      ? DQ_VERDICT_WAIT
           : trigger == DQ_ON_BREAK_OFF ? DQ_VERDICT_BELONGS
                                        : DQ_VERDICT_WENT_BACK;
  return trigger == DQ_ON_GROWTH && probation->silence &&
                 count <= MIN(self->disorder, RESTART_PACKETS)
             ? DQ_VERDICT_WAIT
             : DQ_VERDICT_BELONGS;
}

/* A continuous stream's first few packets show no pace, so a gap among them is no sign of a
 * restart. They may just have overtaken each other. */
static DqWide earliest_straggler(const DqSequencer *self, const DqFeed *feed) {
  const gboolean has_just_begun = !self->by_frame && feed->front - feed->first < DQ_SLACK;
  return feed->first - self->disorder - (has_just_begun ? DQ_SLACK : 0);
}

static DqVerdict classify_behind(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const guint count = probation->packets->len, others = count_differing(probation);
  const guint late = probation->found[DQ_FOUND_LATE], copies = probation->found[DQ_FOUND_COPY];
  const guint asked = self->settings->resync_after;
  if (trigger == DQ_ON_GOING_ON)
    return DQ_VERDICT_BELONGS;
  if (asked && feed->state == DQ_FEED_MEMBER && others + late + copies >= asked)
    return DQ_VERDICT_WENT_BACK;
  if (probation->top > feed->front)
    return classify_crossing(self, feed, trigger);
  if (trigger == DQ_ON_GROWTH)
    return others + late >= MAX(RESTART_CONFLICTS, asked) ||
                   (probation->silence && others >= RESTART_CONFLICTS_AFTER_SILENCE)
               ? DQ_VERDICT_WENT_BACK
               : DQ_VERDICT_WAIT;
  /* The old run has not gone on. One bad packet in its middle is still no run of its own. */
  const gboolean is_whole_run =
      probation->low <= feed->first && trigger != DQ_ON_BREAK_OFF &&
      (trigger >= DQ_ON_OVERDUE || (self->by_frame && self->layout->places == 1));
  const gboolean is_enough =
      probation->silence || is_whole_run ||
      (others > 1 && probation->top > probation->low && !is_thrashing(self, feed));
  if ((others && is_enough) || late >= restart_threshold(self) || copies_restart(self, feed) ||
      ((repeats_run(self, feed) || covers_run(self, feed)) && trigger != DQ_ON_BREAK_OFF))
    return DQ_VERDICT_WENT_BACK;
  /* The packets only fit holes. After a long silence that is chance, and they are a new run. */
  return probation->silence && !copies &&
                 (probation->silence >= DQ_QUIET_TIMEOUT || count >= RESTART_PACKETS ||
                  probation->low < earliest_straggler(self, feed))
             ? DQ_VERDICT_WENT_BACK
             : DQ_VERDICT_BELONGS;
}

/* Returns DQ_VERDICT_BELONGS if the new phase was only jitter. */
static DqVerdict classify_phase(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const guint count = feed->probation.packets->len;
  if (count >= PHASE_CONFIRMATIONS + self->disorder)
    return DQ_VERDICT_OFF_GRID;
  if (trigger == DQ_ON_GROWTH)
    return DQ_VERDICT_WAIT;
  /* Where timestamps have been exact, one shift is enough unless the next packet undoes it. */
  const guint enough = self->jitter == 0 && feed->front > feed->first ? 1
                       : trigger >= DQ_ON_OVERDUE                     ? 2
                                                                      : 3;
  return trigger != DQ_ON_GOING_ON && count >= enough &&
                 (self->time_step.step || self->placed >= (guint64)2 * PHASE_CONFIRMATIONS)
             ? DQ_VERDICT_OFF_GRID
             : DQ_VERDICT_BELONGS;
}

static gboolean other_feed_agrees(const DqSequencer *self, const DqFeed *feed) {
  const DqWide near = (DqWide)self->reach * self->layout->places;
  guint looked = 0;
  for (const GList *link = self->probations.head; link && looked < RESTART_PACKETS;
       link = link->next, looked++) {
    const DqFeed *other = link->data;
    if (other->lane != feed->lane && ABS(other->probation.low - feed->probation.low) <= near)
      return TRUE;
  }
  return FALSE;
}

/* Whether the packets far ahead are more than a stray. */
static gboolean is_confirmed(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const guint count = probation->packets->len;
  const gboolean is_arrival_order =
      self->by_frame && dq_held_at(probation->packets, 0)->arrival.place == DQ_NEXT_FREE;
  if (probation->low == probation->top && (count == 1 || !is_arrival_order))
    return trigger >= DQ_ON_BREAK_OFF &&
           (probation->gap == DQ_GAP_OUTAGE ||
            (trigger >= DQ_ON_OVERDUE && other_feed_agrees(self, feed)));
  /* In a shuffled stream two packets can agree by accident, and a break cannot be taken back. */
  const gboolean may_be_shuffled =
      !self->settings->window && !probation->had_time &&
      probation->low - feed->front <= DQ_MAX_DISORDER &&
      dq_frame_of(self, probation->low) - self->window->newest > self->settings->max_gap;
  return !may_be_shuffled || count >= PHASE_CONFIRMATIONS || trigger >= DQ_ON_OVERDUE;
}

static DqVerdict classify_far(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const DqWindow *window = self->window;
  const DqWide frame = dq_frame_of(self, probation->low);
  /* The other feeds have jumped there meanwhile. */
  if (trigger != DQ_ON_GROWTH && frame >= window->next &&
      dq_frame_of(self, probation->top) <= window->newest && !probation->is_off_grid &&
      probation->gap != DQ_GAP_UNEXPLAINED)
    return DQ_VERDICT_BELONGS;
  if (trigger == DQ_ON_GOING_ON)
    return DQ_VERDICT_STRAY;
  if (!is_confirmed(self, feed, trigger))
    return trigger == DQ_ON_GROWTH || (trigger == DQ_ON_OVERDUE && self->time <= probation->began)
               ? DQ_VERDICT_WAIT
               : DQ_VERDICT_STRAY;
  const DqVerdict phase =
      probation->is_off_grid ? classify_phase(self, feed, trigger) : DQ_VERDICT_BELONGS;
  if (phase != DQ_VERDICT_BELONGS)
    return phase;
  if (probation->gap == DQ_GAP_UNEXPLAINED && frame <= window->newest &&
      self->time <= probation->began)
    return DQ_VERDICT_ELSEWHERE;
  return frame < window->oldest - self->reach ||
                 (!probation->had_time && probation->low - feed->front > DQ_LONGEST_JUMP)
             ? DQ_VERDICT_ELSEWHERE
             : DQ_VERDICT_JUMP;
}

/* The first packets of a lane that is far from the others. It is skew if the lane comes to cover
 * what the others have covered, and a wrong clock if that takes too long. */
static DqVerdict classify_new_lane(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const DqWindow *window = self->window;
  if (trigger == DQ_ON_GOING_ON)
    return DQ_VERDICT_STRAY;
  if (dq_frame_of(self, probation->low) < window->newest + self->reach &&
      dq_frame_of(self, probation->top) > window->oldest - self->reach)
    return DQ_VERDICT_JUMP;
  if (trigger == DQ_ON_GROWTH)
    return DQ_VERDICT_WAIT;
  return probation->packets->len > 1 || (trigger >= DQ_ON_OVERDUE && other_feed_agrees(self, feed))
             ? DQ_VERDICT_ELSEWHERE
             : DQ_VERDICT_STRAY;
}

/* The primary sender has filled slots since these packets looked at them. */
static void repeat_lookups(const DqSequencer *self, DqProbation *probation) {
  memset(probation->found, 0, sizeof probation->found);
  for (guint i = 0; i < probation->packets->len; i++) {
    const DqHeld *held = dq_held_at(probation->packets, i);
    const DqPosition at = dq_locate_held(self, held);
    probation->found[dq_look_up(self, &held->arrival, &at)]++;
  }
}

/* Redundant feeds may mark their packets each in its own way. Equal samples show that only if they
 * change from packet to packet: two sensors that see nothing have equal samples too. If so, the
 * rest of the run compares samples alone. */
static gboolean differs_only_in_headers(DqSequencer *self, DqProbation *probation) {
  const guint32 before = self->window->compared;
  guint changes = 0;
  for (guint i = 1; i < probation->packets->len; i++)
    changes += ((dq_held_at(probation->packets, i)->arrival.fingerprint ^
                 dq_held_at(probation->packets, i - 1)->arrival.fingerprint) &
                DQ_FINGERPRINT_SAMPLES) != 0;
  self->window->compared = DQ_FINGERPRINT_SAMPLES;
  repeat_lookups(self, probation);
  if (changes >= TRUSTED_COPIES - 1 && !probation->found[DQ_FOUND_CONFLICT])
    return TRUE;
  self->window->compared = before;
  repeat_lookups(self, probation);
  return FALSE;
}

/* A second sender, while the first goes on: a redundant feed, one that shares the work, or a rival.
 */
static DqVerdict classify_second_sender(DqSequencer *self, DqFeed *feed, const DqFeed *primary,
                                        DqTrigger trigger) {
  DqProbation *probation = &feed->probation;
  const guint count = probation->packets->len, *found = probation->found;
  const gboolean is_final = trigger >= DQ_ON_OVERDUE;
  if (is_final || (count & (count - 1)) == 0)
    repeat_lookups(self, probation);
  else if (!found[DQ_FOUND_CONFLICT])
    return DQ_VERDICT_WAIT;
  if (found[DQ_FOUND_CONFLICT] && count < TRUSTED_COPIES && !is_final)
    return DQ_VERDICT_WAIT;
  if (found[DQ_FOUND_CONFLICT] && !differs_only_in_headers(self, probation))
    return DQ_VERDICT_RIVAL;
  if (found[DQ_FOUND_COPY] >= (is_final ? 1 : TRUSTED_COPIES)) {
    dq_feeds_pair(self, primary, feed);
    return DQ_VERDICT_BELONGS;
  }
  if (found[DQ_FOUND_TOO_FAR] + found[DQ_FOUND_TOO_OLD])
    return !is_final              ? DQ_VERDICT_WAIT
           : found[DQ_FOUND_HOLE] ? DQ_VERDICT_BELONGS
                                  : DQ_VERDICT_RIVAL;
  const DqHeld *last = dq_held_at(probation->packets, MIN(count, TRUSTED_PACKETS) - 1);
  return is_final || (count >= TRUSTED_PACKETS && primary->front >= dq_locate_held(self, last).slot)
             ? DQ_VERDICT_BELONGS
             : DQ_VERDICT_WAIT;
}

static DqVerdict classify_gap(const DqProbation *probation, DqTrigger trigger) {
  if (trigger == DQ_ON_GOING_ON)
    return DQ_VERDICT_STRAY;
  if (trigger == DQ_ON_GROWTH && probation->packets->len < 2)
    return DQ_VERDICT_WAIT;
  return probation->gap == DQ_GAP_UNCOUNTABLE ? DQ_VERDICT_UNCOUNTABLE
         : probation->gap == DQ_GAP_RESET     ? DQ_VERDICT_WENT_BACK
                                              : DQ_VERDICT_SPLIT;
}

/* It is skew if the other feeds go on. If they start again, its packets go with theirs. */
static DqVerdict classify_catching_up(const DqSequencer *self, const DqProbation *probation,
                                      DqTrigger trigger) {
  if (self->time > probation->began)
    return DQ_VERDICT_BELONGS;
  if (trigger == DQ_ON_GROWTH)
    return DQ_VERDICT_WAIT;
  return probation->silence >= DQ_QUIET_TIMEOUT ? DQ_VERDICT_WENT_BACK : DQ_VERDICT_BELONGS;
}

static DqVerdict classify_member(const DqSequencer *self, const DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  if (probation->gap >= DQ_GAP_UNCOUNTABLE)
    return classify_gap(probation, trigger);
  if (probation->side == DQ_SIDE_FAR)
    return classify_far(self, feed, trigger);
  /* A timestamp that goes back by less than a slot or two collides, and has a new phase. */
  if (probation->is_off_grid && probation->low >= feed->front - 1)
    return classify_phase(self, feed, trigger);
  return classify_behind(self, feed, trigger);
}

/* Whether the primary sender has not just sent its last few packets while the new one began. */
static gboolean runs_beside(const DqSequencer *self, const DqFeed *feed, const DqFeed *primary,
                            DqTrigger trigger) {
  const gint64 began = feed->probation.began;
  return primary->front >=
             (feed->probation.side == DQ_SIDE_BEHIND ? feed->probation.top : feed->probation.low) ||
         (trigger < DQ_ON_OVERDUE ? dq_feed_is_current(self, primary)
                                  : primary->time - began >= (feed->time - began) / 2);
}

/* A redundant feed can lag by more than a short run lasts. */
static gboolean is_known_copy(const DqSequencer *self, const DqFeed *feed, const DqFeed *primary) {
  return !count_differing(&feed->probation) && feed->probation.silence < DQ_QUIET_TIMEOUT &&
         dq_feed_path(self, primary) && dq_feed_path(self, feed);
}

DqVerdict dq_classify(DqSequencer *self, DqFeed *feed, DqTrigger trigger) {
  const DqProbation *probation = &feed->probation;
  const DqFeed *primary = self->lanes[feed->lane].primary;
  const gboolean primary_went_on = primary && primary->front != probation->primary_front;
  if (feed->state > DQ_FEED_MEMBER) {
    if (feed->state == DQ_FEED_RIVAL ? primary_went_on : self->time > probation->began)
      return DQ_VERDICT_RIVAL;
    return trigger >= DQ_ON_OVERDUE ? DQ_VERDICT_TAKEOVER : DQ_VERDICT_WAIT;
  }
  if (probation->gap == DQ_GAP_CATCHES_UP)
    return classify_catching_up(self, probation, trigger);
  if (!primary)
    return classify_new_lane(self, feed, trigger);
  if (feed->state == DQ_FEED_NEW &&
      ((primary_went_on && runs_beside(self, feed, primary, trigger)) ||
       is_known_copy(self, feed, primary)))
    return classify_second_sender(self, feed, primary, trigger);
  /* A new sender after one that has stopped is treated as the same sender. */
  if (feed->state == DQ_FEED_NEW && trigger < DQ_ON_OVERDUE &&
      (dq_feed_is_current(self, primary) || self->now - probation->began < DQ_SILENCE ||
       (primary->front == primary->first && self->now - primary->time < DQ_QUIET_TIMEOUT)))
    return DQ_VERDICT_WAIT;
  if (dq_verdict_departs(probation->verdict) && trigger != DQ_ON_GOING_ON)
    return probation->verdict;
  return classify_member(self, feed, trigger);
}
