/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Starting and ending runs, and moving one on over a gap.
 *
 * A feed that departs does not take the run with it while other feeds stay. If they all depart in
 * time, it was a restart or an outage. If they do not, the majority is right. */
#include "reorder/sequencer-state.h"

/* A feed with fewer collisions than this has only sent bad packets, and is not out of sync. */
#define FEW_COLLISIONS 4
/* So many feeds that are far from a new run are sequenced again in it. Each may end it in turn, so
 * without a limit wild counters in many lanes would take quadratic time. */
#define MAX_OUTLIERS 16

void dq_run_start(DqSequencer *self, const DqArrival *first) {
  const DqStep step =
      self->by_bytes && !self->by_frame ? (DqStep){1, 1} : self->rules->counter.step;
  const gboolean from_first = self->settings->origin == DQ_ORIGIN_FIRST;
  /* A counter that advances by a fraction has been rounded down, by less than one. */
  const DqWide lost = step.advance > step.divisor ? step.divisor - 1 : 0;
  self->first_counter = first->counter;
  self->first_slot =
      from_first ? 0 : dq_floor_divide(first->counter * step.divisor + lost, step.advance);
  self->start_counter = self->first_counter;
  self->start_slot = self->first_slot;
  self->top = (DqCounter){.wrapped = first->counter, .unwrapped = first->counter};
  self->began = self->time = first->time;
  self->start_time = self->top_time = dq_host_time(self, first->time);
  self->is_running = TRUE;
  self->was_flushed = FALSE;
  const DqWide frame = self->by_frame
                           ? self->first_slot
                           : dq_floor_divide(self->first_slot, dq_layout_extent(self->layout));
  dq_window_start(self->window, frame, first->time);
  self->window->awaits_input = dq_awaits_input(self);
  dq_stamper_restart(&self->window->stamper,
                     self->cause == DQ_VERDICT_OFF_GRID || self->cause == DQ_VERDICT_SPLIT);
  if (self->cause && !self->by_frame && (from_first || self->cause != DQ_VERDICT_WENT_BACK))
    self->window->is_renumbered = TRUE;
  self->first = self->latest_first = dq_locate(self, first, first->counter).slot;
}

static void end_run(DqSequencer *self, gboolean was_cut) {
  dq_review_early(self, TRUE);
  dq_leave_run(self, was_cut);
  self->awaited_feeds = self->members;
  dq_feeds_forget(self);
  self->is_running = FALSE;
}

/* Has the packets of these feeds sequenced again, in the order of their arrival. */
static void queue_replay(DqSequencer *self, const GPtrArray *feeds) {
  const guint waiting = self->replay->len;
  for (guint i = 0; i < feeds->len; i++) {
    g_autoptr(GArray) packets = dq_probation_close(self, feeds->pdata[i]);
    for (guint k = 0; k < packets->len; k++)
      dq_held_append(self->replay, dq_held_at(packets, k));
  }
  dq_held_sort_newest_first(self->replay, waiting);
}

void dq_run_replay_feed(DqSequencer *self, DqFeed *feed) {
  g_autoptr(GPtrArray) one = g_ptr_array_new();
  g_ptr_array_add(one, feed);
  queue_replay(self, one);
}

/* Whether a feed that has not shown a restart by itself is taken to follow the others'. */
static gboolean follows_restart(const DqSequencer *self, const DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  return probation->silence || probation->side == DQ_SIDE_FAR || probation->is_off_grid ||
         (probation->side == DQ_SIDE_BEHIND && dq_starts_over(self, feed));
}

/* Counts the slots that were skipped where the timestamps left their grid. */
static void count_slots_before_phase(DqSequencer *self, const DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  const DqWide hidden =
      self->time_step.step
          ? dq_phase_change(self, probation->phase, feed->phase) / (DqWide)self->time_step.step
          : 0;
  const DqWide lost = probation->low - feed->front - 1 + hidden;
  if (!probation->is_off_grid || lost <= 0 ||
      (lost > DQ_LONGEST_JUMP &&
       !dq_had_time(feed, probation->began - probation->time_before, lost)))
    return;
  const DqWide units = lost * dq_layout_extent(self->layout) / self->layout->places;
  dq_window_count_missing(self->window, feed->lane, units / self->rules->shards, 0);
}

static gboolean is_near(const DqSequencer *self, const DqFeed *feed, const DqFeed *other) {
  const DqWide distance = feed->probation.low - other->probation.low;
  return ABS(distance) <= MAX((DqWide)self->window->limit * self->layout->places, DQ_MAX_DISORDER);
}

static void restart(DqSequencer *self, const DqFeed *leader) {
  g_autoptr(GPtrArray) followers = g_ptr_array_new();
  guint outliers = 0;
  self->cause = leader->probation.verdict;
  self->began_suddenly = !leader->probation.silence;
  dq_count_break(self, leader, self->cause);
  self->is_releasing = TRUE;
  for (GList *link = self->probations.head, *next; link; link = next) {
    DqFeed *feed = link->data;
    const gboolean stays_out = feed->state == DQ_FEED_RIVAL && self->cause != DQ_VERDICT_TAKEOVER;
    const DqVerdict verdict = feed == leader ? self->cause
                              : stays_out    ? DQ_VERDICT_RIVAL
                                             : dq_classify(self, feed, DQ_ON_END);
    next = link->next;
    if (verdict == DQ_VERDICT_RIVAL ||
        (!dq_verdict_departs(verdict) && !follows_restart(self, feed))) {
      dq_probation_resolve(self, feed, verdict);
      continue;
    }
    if (dq_verdict_departs(verdict) && !is_near(self, feed, leader) && ++outliers > MAX_OUTLIERS) {
      dq_feed_set_state(feed, DQ_FEED_OUT_OF_SYNC);
      dq_probation_resolve(self, feed, DQ_VERDICT_RIVAL);
      continue;
    }
    if (self->cause == DQ_VERDICT_OFF_GRID && feed == self->lanes[feed->lane].primary)
      count_slots_before_phase(self, feed);
    g_ptr_array_add(followers, feed);
  }
  self->is_releasing = FALSE;
  const DqWide advance = dq_held_at(leader->probation.packets, 0)->counter - self->top.unwrapped;
  queue_replay(self, followers);
  end_run(self, FALSE);
  if (advance > 0)
    dq_learn_frame_step(self, advance);
  self->joined_midstream = FALSE;
  if (self->cause != DQ_VERDICT_OFF_GRID)
    dq_end_packet_counts(self);
  if (!self->began_suddenly || self->cause == DQ_VERDICT_WENT_BACK)
    dq_relearn_steps(self);
}

/* Makes the feed's first held packet the next that it is expected to send. */
static void rebase(DqSequencer *self, DqFeed *feed) {
  const DqHeld *first = dq_held_at(feed->probation.packets, 0);
  const DqPosition at = dq_locate_held(self, first);
  if (feed->state == DQ_FEED_NEW)
    dq_feed_admit(self, feed, &at, first->arrival.time);
  else if (feed->probation.gap != DQ_GAP_OUTAGE)
    feed->rate_samples[1] = (DqRateSample){.slot = at.slot, .time = first->arrival.time};
  feed->front = at.slot - 1;
  feed->time = first->arrival.time;
  feed->phase = at.phase;
  dq_raise_top(self, &first->arrival, &at);
}

void dq_run_admit(DqSequencer *self, DqFeed *feed) {
  const DqHeld *first = dq_held_at(feed->probation.packets, 0);
  const DqPosition at = dq_locate_held(self, first);
  /* An outage among these packets must not count as a usual gap when they are sequenced again. */
  if (feed->longest_gap > 16 * feed->usual_gap)
    dq_probation_restore_times(feed);
  dq_feed_admit(self, feed, &at, first->arrival.time);
  feed->time = first->arrival.time;
  /* A redundant feed may lag, and so has the phase of an earlier time. */
  if (feed->probation.found[DQ_FOUND_COPY])
    feed->phase = at.phase;
  dq_run_replay_feed(self, feed);
}

static DqWide first_frame(const DqSequencer *self, const DqFeed *feed) {
  return dq_locate_held(self, dq_held_at(feed->probation.packets, 0)).frame;
}

static gboolean needs_break(const DqSequencer *self, const DqFeed *leader, DqWide frame) {
  const DqWide empty = frame - self->window->newest - 1;
  return empty > self->settings->max_gap ||
         (empty >= 0 && leader->probation.gap == DQ_GAP_UNEXPLAINED);
}

static void skip(DqSequencer *self, const DqFeed *leader, DqWide frame) {
  dq_leave_before(self, self->window->newest + 1);
  dq_window_skip(self->window, frame, leader->probation.began);
  if (leader->probation.gap != DQ_GAP_OUTAGE && self->modulus && self->modulus < G_MAXUINT32)
    self->window->is_renumbered = TRUE;
  dq_count_break(self, leader, DQ_VERDICT_JUMP);
}

/* Moves the run on to where @leader is, with or without the feeds that have jumped there too. */
static void jump(DqSequencer *self, DqFeed *leader, gboolean is_alone) {
  DqWindow *window = self->window;
  g_autoptr(GPtrArray) followers = g_ptr_array_new();
  const DqWide target = first_frame(self, leader);
  DqWide low = target, high = target;
  dq_log_probation(self, leader, leader->probation.gap == DQ_GAP_OUTAGE ? "outage" : "jump",
                   is_alone ? "this feed goes on further ahead."
                            : "the run goes on further ahead.");
  for (const GList *link = self->probations.head; link; link = link->next) {
    DqFeed *feed = link->data;
    const DqWide frame = first_frame(self, feed);
    if (feed != leader && (is_alone || feed->probation.verdict != DQ_VERDICT_JUMP ||
                           MAX(high, frame) - MIN(low, frame) >= window->limit))
      continue;
    g_ptr_array_add(followers, feed);
    low = MIN(low, frame);
    high = MAX(high, frame);
  }

  for (guint i = 0; i < followers->len; i++)
    rebase(self, followers->pdata[i]);
  queue_replay(self, followers);
  if (!is_alone && needs_break(self, leader, low)) {
    dq_probations_release(self, low, TRUE);
    dq_review_early(self, TRUE);
  }
  if (!is_alone && needs_break(self, leader, low))
    skip(self, leader, low);
  dq_window_open_earlier(window, low);
  if (high > window->newest)
    dq_advance(self, NULL, high);
}

static gboolean is_with_run(const DqFeed *feed) {
  if (dq_feed_is_held(feed) && feed->probation.gap == DQ_GAP_CATCHES_UP)
    return FALSE;
  return (feed->state == DQ_FEED_MEMBER || (feed->state == DQ_FEED_NEW && dq_feed_is_held(feed))) &&
         !dq_verdict_departs(feed->probation.verdict);
}

/* Whether it has sent after @since, and has at most rested since then, as between two images. */
static gboolean went_on(const DqSequencer *self, const DqFeed *feed, gint64 since) {
  return is_with_run(feed) && feed->time > since &&
         (dq_feed_is_current(self, feed) || self->now - feed->time <= 4 * feed->longest_gap);
}

/* The search goes on from the last one found, so that it costs little with many lanes. */
static gboolean any_feed_stays(DqSequencer *self) {
  for (guint i = 0; i < self->feeds->len; i++) {
    const DqFeed *feed = self->feeds->pdata[self->last_staying];
    if (is_with_run(feed) && dq_feed_is_current(self, feed))
      return TRUE;
    self->last_staying = (self->last_staying + 1) % self->feeds->len;
  }
  return FALSE;
}

static gint by_position(gconstpointer a, gconstpointer b) {
  const DqWide one = (*(DqFeed **)a)->probation.low, other = (*(DqFeed **)b)->probation.low;
  return (one > other) - (one < other);
}

/* The run follows the median of the departing feeds, so one wrong clock cannot lead it. */
static void follow_departing(DqSequencer *self) {
  g_autoptr(GPtrArray) departing = g_ptr_array_new();
  for (const GList *link = self->probations.head; link; link = link->next)
    if (dq_verdict_departs(((DqFeed *)link->data)->probation.verdict))
      g_ptr_array_add(departing, link->data);
  g_ptr_array_sort(departing, by_position);
  DqFeed *leader = departing->pdata[(departing->len - 1) / 2];
  if (leader->probation.verdict == DQ_VERDICT_JUMP)
    jump(self, leader, FALSE);
  else
    restart(self, leader);
}

/* Whether one feed can go on ahead while the others stay: because it is new and merely skewed, has
 * had an outage of its own, or is no longer ahead of them. */
static gboolean may_jump_alone(const DqSequencer *self, const DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  const DqWindow *window = self->window;
  const DqWide top = dq_frame_of(self, probation->top);
  /* A silence of the whole stream that fits no outage needs a break, which all feeds make together.
   */
  if (probation->gap == DQ_GAP_UNEXPLAINED && self->time <= probation->began)
    return FALSE;
  return !self->lanes[feed->lane].primary || top < window->newest + self->reach ||
         (probation->had_time && self->time > probation->began - DQ_SILENCE &&
          probation->gap <= DQ_GAP_OUTAGE && top - window->next < window->limit &&
          top - window->newest <= self->settings->max_gap);
}

void dq_run_depart(DqSequencer *self, DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  if (!any_feed_stays(self))
    follow_departing(self);
  else if (probation->verdict == DQ_VERDICT_JUMP && may_jump_alone(self, feed))
    jump(self, feed, TRUE);
}

static void exclude_out_of_sync(DqSequencer *self, DqFeed *feed) {
  const DqProbation *probation = &feed->probation;
  const guint others = probation->found[DQ_FOUND_CONFLICT] + probation->found[DQ_FOUND_LATE] +
                       probation->found[DQ_FOUND_TOO_OLD];
  if (probation->verdict == DQ_VERDICT_WENT_BACK && probation->side != DQ_SIDE_FAR &&
      others < FEW_COLLISIONS && !probation->found[DQ_FOUND_TOO_FAR]) {
    dq_probation_resolve(self, feed, DQ_VERDICT_BELONGS);
    return;
  }
  if (feed->state <= DQ_FEED_MEMBER) {
    dq_warn_of_lost_sync(self, feed);
    feed->state = DQ_FEED_OUT_OF_SYNC;
  }
  feed->last_counter = dq_held_at(probation->packets, probation->packets->len - 1)->arrival.counter;
  dq_probation_resolve(self, feed, DQ_VERDICT_RIVAL);
}

static gboolean is_overdue(const DqSequencer *self, const DqFeed *feed) {
  return self->now - feed->probation.began > dq_feed_timeout(feed);
}

/* Whether the lanes that depart outnumber those that have gone on sending after @since. A lane goes
 * with most of its feeds, so one that has many senders counts no more than the others. */
static gboolean majority_departs(DqSequencer *self, gint64 since) {
  g_autofree int *votes = g_new0(int, self->rules->lanes);
  int balance = 0;
  for (guint i = 0; i < self->feeds->len; i++) {
    DqFeed *feed = self->feeds->pdata[i];
    if (dq_feed_is_held(feed) && dq_verdict_departs(dq_classify(self, feed, DQ_ON_OVERDUE)))
      votes[feed->lane]++;
    else if (!dq_feed_is_held(feed) || !follows_restart(self, feed))
      votes[feed->lane] -= went_on(self, feed, since);
  }
  for (guint lane = 0; lane < self->rules->lanes; lane++)
    balance += CLAMP(votes[lane], -1, 1);
  return balance > 0;
}

/* For when the other feeds have not followed, so that the run stays where it is. */
static void apply_overdue_verdict(DqSequencer *self, DqFeed *feed) {
  const DqVerdict verdict = feed->probation.verdict;
  if (verdict == DQ_VERDICT_JUMP && may_jump_alone(self, feed))
    jump(self, feed, TRUE);
  else if (dq_verdict_departs(verdict))
    exclude_out_of_sync(self, feed);
  else if (verdict != DQ_VERDICT_WAIT)
    dq_probation_resolve(self, feed, verdict);
  else if (self->held_bytes >= DQ_MAX_HELD_BYTES / 2 || self->held >= DQ_MAX_HELD_PACKETS / 2)
    dq_probation_resolve(self, feed, DQ_VERDICT_STRAY);
}

/* New senders are admitted first, because their packets can change the verdict on the others. */
static gboolean admit_newcomers(DqSequencer *self, const GPtrArray *feeds) {
  const guint waiting = self->replay->len;
  for (guint i = 0; i < feeds->len; i++) {
    DqFeed *feed = feeds->pdata[i];
    if (feed->state == DQ_FEED_NEW && feed->probation.verdict == DQ_VERDICT_BELONGS)
      dq_run_admit(self, feed);
  }
  dq_held_sort_newest_first(self->replay, waiting);
  return self->replay->len > waiting;
}

void dq_run_review(DqSequencer *self, DqTrigger trigger, gboolean all) {
  if (!self->probations.length || (!all && !is_overdue(self, self->probations.head->data)))
    return;
  g_autoptr(GPtrArray) overdue = g_ptr_array_new();
  const guint waiting = self->replay->len;
  gint64 since = G_MININT64;
  gboolean has_slipped = FALSE;
  for (const GList *link = self->probations.head; link && (all || is_overdue(self, link->data));
       link = link->next) {
    DqProbation *probation = &((DqFeed *)link->data)->probation;
    probation->verdict = dq_classify(self, link->data, trigger);
    since = dq_verdict_departs(probation->verdict) ? MAX(since, probation->began) : since;
    /* A lane that has lost a few samples still has a good clock, so all lanes begin anew. */
    has_slipped |= probation->verdict == DQ_VERDICT_OFF_GRID && probation->side != DQ_SIDE_FAR;
    g_ptr_array_add(overdue, link->data);
  }
  if (admit_newcomers(self, overdue))
    return;
  if (has_slipped || (since > G_MININT64 && majority_departs(self, since))) {
    for (const GList *link = self->probations.head; link; link = link->next) {
      const DqVerdict verdict = dq_classify(self, link->data, trigger);
      if (dq_verdict_departs(verdict))
        ((DqFeed *)link->data)->probation.verdict = verdict;
    }
    follow_departing(self);
    return;
  }
  self->is_releasing = TRUE;
  for (guint i = 0; i < overdue->len; i++)
    apply_overdue_verdict(self, overdue->pdata[i]);
  self->is_releasing = FALSE;
  dq_held_sort_newest_first(self->replay, waiting);
}

/* A new run can put some of its packets on probation again. */
void dq_run_decide_all(DqSequencer *self, DqTrigger trigger) {
  gboolean has_moved;
  do {
    dq_run_review(self, trigger, TRUE);
    has_moved = self->replay->len > 0;
    dq_replay(self);
  } while (has_moved && self->probations.length);
  dq_review_early(self, TRUE);
}

static void release_unconfirmed(DqSequencer *self, guint least) {
  dq_confirm_frame_step(self, least);
  if (self->replay->len)
    dq_replay(self);
}

void dq_sequencer_idle(DqSequencer *self, DqIdle idle) {
  if (idle != DQ_IDLE_LULL)
    release_unconfirmed(self, 2);
  self->window->awaits_input &= idle == DQ_IDLE_LULL;
  if (idle == DQ_IDLE_QUIET)
    dq_run_decide_all(self, DQ_ON_OVERDUE);
  else
    dq_probations_release(self, self->window->newest + self->reach, idle == DQ_IDLE_TIMEOUT);
  if (idle == DQ_IDLE_TIMEOUT)
    dq_leave_before(self, self->window->newest + 1);
  else if (idle == DQ_IDLE_QUIET && !self->settings->timeout_us && self->is_running)
    dq_leave_finished(self);
  dq_window_leave_complete(self->window);
}

void dq_sequencer_end(DqSequencer *self, gboolean was_cut) {
  release_unconfirmed(self, 1);
  dq_run_decide_all(self, DQ_ON_END);
  /* Packets that were on probation may have come to wait there now. */
  if (self->unconfirmed->len) {
    release_unconfirmed(self, 1);
    dq_run_decide_all(self, DQ_ON_END);
  }
  if (self->is_running)
    end_run(self, was_cut);
  dq_end_packet_counts(self);
  self->joined_midstream = TRUE;
}
