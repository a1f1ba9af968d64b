/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What arrival times say about a counter's advance.
 *
 * Arrival times are evidence and no clock: a software sender is bursty, and a capture may have been
 * made up. So they count only where a feed has been steady, and a gap is far longer than its usual.
 */
#include "reorder/sequencer-state.h"

#include <math.h>

/* A rate is known once it has been measured over so many slots, and so many usual gaps. */
#define STEADY 8
/* The fraction by which the rates of the sender's clock and the receiver's may differ. */
#define CLOCK_ERROR 2e-4
/* A numbered frame is sent in one go, so a silence this long inside one is suspicious. */
#define FRAME_SILENCE (250 * DQ_MILLISECOND)
/* Up to so many slots may be lost around a pause without making it a break. */
#define LOST_AT_PAUSE 16
/* A counter is hardly ever reset within 1 / NEAR_WRAP of its end, so there it has wrapped. */
#define NEAR_WRAP 4096
/* A rate that has held for this long is the sender's true rate, and not that of one burst. */
#define PROVEN_TIME (100 * DQ_MILLISECOND)
/* In slots. A longer outage would not fit the counters. */
#define LONGEST_OUTAGE ((DqWide)1 << 44)

static double period_since(const DqFeed *feed, DqRateSample since) {
  const DqWide slots = feed->front - since.slot;
  const gint64 elapsed = feed->time - since.time;
  return slots >= STEADY && elapsed > 0 && elapsed >= STEADY * feed->usual_gap
             ? (double)elapsed / (double)slots
             : 0;
}

/* Nanoseconds a slot, or 0 where the feed has not shown a steady rate. */
static double find_period(const DqFeed *feed) {
  const double recent = period_since(feed, feed->rate_samples[1]);
  return recent > 0 ? recent : period_since(feed, feed->rate_samples[0]);
}

/* A sensor with numbered frames rests between them, so there the mean is a better guide than the
 * longest gap. */
gint64 dq_feed_longest_pause(const DqSequencer *self, const DqFeed *feed) {
  const double period = self->by_frame ? find_period(feed) : 0;
  const gint64 longest = feed->usual_gap ? feed->usual_gap * 3 / 2 : DQ_MILLISECOND;
  return period > 0 ? MIN(longest, (gint64)(period * (2 + self->disorder))) : longest;
}

gboolean dq_feed_was_sending(const DqSequencer *self, const DqFeed *feed) {
  return feed->state == DQ_FEED_MEMBER &&
         self->time - feed->time <= dq_feed_longest_pause(self, feed);
}

/* About the counter of the feed's front. */
static DqWide counter_at_front(const DqSequencer *self, const DqFeed *feed) {
  const DqStep step = self->rules->counter.step;
  if (self->by_bytes && !self->by_frame)
    return self->first_counter + feed->front * step.advance / step.divisor - self->first_slot;
  const DqWide counted = self->by_frame ? dq_frame_of(self, feed->front) : feed->front;
  return self->first_counter + (counted - self->first_slot) * step.advance / step.divisor;
}

DqWide dq_turns_of_delay(DqSequencer *self, const DqArrival *arrival, DqWide counter) {
  const DqFeed *feed = dq_feeds_look_up(self, arrival->lane, arrival->sender);
  const gint64 delay = self->top_time - dq_host_time(self, arrival->time);
  DqWide near = counter;
  if (feed && feed->state == DQ_FEED_MEMBER) {
    near = arrival->time - feed->time < delay ? counter_at_front(self, feed) : near;
  } else if (delay <= DQ_QUIET_TIMEOUT) {
    const double share = (double)delay / (double)MAX(self->top_time - self->start_time, delay);
    near =
        self->top.unwrapped - (DqWide)(share * (double)(self->top.unwrapped - self->start_counter));
  }
  return MIN(dq_floor_divide(near - counter + self->modulus / 2, self->modulus), 0);
}

/* The slots in one turn of the counter, or 0. */
static double slots_per_wrap(const DqSequencer *self) {
  const DqStep step = self->rules->counter.step;
  return (double)self->modulus * (self->by_frame ? self->layout->places : 1) *
         (double)step.divisor / (double)step.advance;
}

typedef struct {
  gboolean fits, may_have_wrapped, is_countable;
  double wraps;
} Fit;

/* Compares the counter's advance with the slots that a steady feed sends in @gap. */
static Fit fit_gap(const DqSequencer *self, const DqFeed *feed, DqRateSample since, gint64 gap,
                   double advance, double turn) {
  const double period = period_since(feed, since);
  const gint64 elapsed = feed->time - since.time;
  /* If the counter just goes on after a gap, a pause is far likelier than lost whole turns. */
  const gboolean is_proven =
      elapsed >= PROVEN_TIME || (gap >= DQ_SILENCE ? gap <= 32 * elapsed : 4 * gap <= elapsed);
  if (period == 0 ||
      ((!is_proven || gap <= 2 * feed->longest_gap) && fabs(advance - 1) <= self->disorder))
    return (Fit){0};
  /* In a shuffled stream, the two packets that give the rate may each be early or late. */
  const double jitter =
      MAX((double)feed->usual_gap - period, period * self->disorder / 2) + period / 4;
  const double expected = (double)gap / period;
  const double error = 2 * jitter / (double)elapsed + CLOCK_ERROR;
  const double slack = 2 * jitter / period + expected * error + self->disorder;
  /* A triggered sensor is silent for any time, so there only a close fit is no accident. */
  Fit fit = {.may_have_wrapped = turn > 0 && expected + slack >= advance + turn,
             .is_countable = slack < turn / (self->by_frame ? 32 : 4)};
  fit.wraps = fit.may_have_wrapped ? round((expected - advance) / turn) : 0;
  fit.fits = (fit.is_countable || !fit.may_have_wrapped) && advance + fit.wraps * turn > 1 &&
             fabs(advance + fit.wraps * turn - expected) <= slack;
  return fit;
}

/* The probation of another feed that has come back from the same silence, or NULL. All feeds must
 * count the wraps in it alike, so the first to come back decides. */
static const DqProbation *find_first_back(const DqSequencer *self, const DqFeed *feed, gint64 gap) {
  const DqFeed *other = self->probations.tail ? self->probations.tail->data : NULL;
  return other && other != feed && other->probation.began - feed->time > gap / 2 &&
                 other->probation.began - other->probation.time_before > gap / 2
             ? &other->probation
             : NULL;
}

static gboolean found_wraps(const DqSequencer *self, const DqProbation *probation) {
  return probation->gap == DQ_GAP_UNCOUNTABLE ||
         (probation->gap == DQ_GAP_OUTAGE && self->modulus &&
          2 * (probation->top_counter.unwrapped - self->top.unwrapped) > self->modulus);
}

/* A timestamp beside the counter counts its wraps exactly. */
static DqGapMeaning explain_by_timestamp(const DqSequencer *self, const DqFeed *feed,
                                         const DqArrival *arrival, DqPosition *at) {
  const double turn = slots_per_wrap(self) * (double)self->time_step.step;
  const double wraps =
      turn > 0 ? round((double)dq_phase_change(self, at->phase, feed->phase) / turn) : 0;
  const DqPosition moved =
      dq_locate(self, arrival, at->counter + (DqWide)MAX(wraps, 0) * self->modulus);
  if (dq_is_off_grid(self, feed, moved.phase) || moved.slot <= feed->front + 1 + self->disorder ||
      moved.slot - feed->front > LONGEST_OUTAGE)
    return DQ_GAP_ORDINARY;
  *at = moved;
  return DQ_GAP_OUTAGE;
}

/* For a silence of the whole stream that fits no outage. */
static DqGapMeaning explain_silence(const DqSequencer *self, const DqFeed *feed, gint64 gap,
                                    const DqArrival *arrival, const DqPosition *at, Fit fit) {
  const DqWide advance = at->slot - feed->front;
  const gboolean is_next = ABS(advance - 1) <= self->disorder;
  if (!self->by_frame && fit.may_have_wrapped && !fit.is_countable &&
      (!is_next || gap >= DQ_QUIET_TIMEOUT))
    return DQ_GAP_UNCOUNTABLE;
  if (is_next || advance <= 0)
    return DQ_GAP_ORDINARY;
  if (arrival->counter < self->top.wrapped &&
      (at->counter - self->top.unwrapped) * NEAR_WRAP > self->modulus &&
      advance > (self->by_frame ? 3 * (DqWide)self->layout->places : LOST_AT_PAUSE))
    return DQ_GAP_RESET;
  if (self->settings->sparse)
    return DQ_GAP_ORDINARY;
  if (self->by_frame)
    return gap >= FRAME_SILENCE && at->frame == dq_frame_of(self, feed->front) ? DQ_GAP_SPLITS
                                                                               : DQ_GAP_ORDINARY;
  return fit.may_have_wrapped ||
                 (gap >= DQ_QUIET_TIMEOUT && advance > LOST_AT_PAUSE + self->disorder)
             ? DQ_GAP_UNEXPLAINED
             : DQ_GAP_ORDINARY;
}

/* If a lane missed one run of a scan, its next run must not fill the holes of that one. */
static gboolean catches_up(const DqSequencer *self, const DqFeed *feed, const DqArrival *arrival,
                           const DqPosition *at) {
  const DqFeed *primary = self->lanes[feed->lane].primary;
  return self->now - self->time >= DQ_SILENCE &&
         (!primary ||
          (primary == feed && at->slot > feed->front && !dq_feed_was_sending(self, feed))) &&
         at->counter <= self->top.unwrapped && at->frame >= self->window->oldest;
}

DqGapMeaning dq_explain_gap(const DqSequencer *self, const DqFeed *feed, gint64 gap,
                            const DqArrival *arrival, DqPosition *at) {
  if (catches_up(self, feed, arrival, at))
    return DQ_GAP_CATCHES_UP;
  if (gap <= 4 * feed->usual_gap || !self->lanes[feed->lane].primary)
    return DQ_GAP_ORDINARY;
  if (self->time_step.step)
    return explain_by_timestamp(self, feed, arrival, at);
  /* While other feeds go on, they unwrap the counter for this one. */
  const gboolean is_alone = self->time - feed->time < gap / 2;
  const DqProbation *other = is_alone ? find_first_back(self, feed, gap) : NULL;
  if (other && found_wraps(self, other)) {
    *at = dq_locate(self, arrival, dq_unwrap(self, other->top_counter, arrival));
    return other->gap;
  }
  const gboolean went_back =
      other && other->side == DQ_SIDE_BEHIND && other->gap == DQ_GAP_ORDINARY;
  const double turn = is_alone && !went_back ? slots_per_wrap(self) : 0;
  Fit fit = {0};
  for (guint i = 0; i < G_N_ELEMENTS(feed->rate_samples) && !fit.fits; i++)
    fit = fit_gap(self, feed, feed->rate_samples[i], gap, (double)(at->slot - feed->front), turn);
  if (fit.fits) {
    *at = dq_locate(self, arrival, at->counter + (DqWide)fit.wraps * self->modulus);
    return DQ_GAP_OUTAGE;
  }
  return gap >= DQ_SILENCE && is_alone ? explain_silence(self, feed, gap, arrival, at, fit)
                                       : DQ_GAP_ORDINARY;
}

/* One long silence must not hide the next, so only a repeated one becomes usual. */
void dq_learn_gap(DqFeed *feed, gint64 gap, DqGapMeaning meaning) {
  if (gap <= feed->usual_gap || meaning == DQ_GAP_OUTAGE)
    return;
  const gboolean is_rare = gap > 4 * feed->usual_gap + DQ_MILLISECOND;
  feed->longest_gap = MAX(feed->longest_gap, gap);
  if (is_rare)
    feed->rate_samples[1] = (DqRateSample){.slot = feed->front + 1, .time = feed->time};
  feed->usual_gap = is_rare ? 4 * feed->usual_gap + DQ_MILLISECOND : gap;
}

gboolean dq_had_time(const DqFeed *feed, gint64 gap, DqWide advance) {
  const double period = find_period(feed);
  return period > 0 ? advance <= LONGEST_OUTAGE &&
                          2 * (double)(gap + feed->usual_gap) >= (double)advance * period
                    : gap > 4 * feed->usual_gap && advance <= DQ_LONGEST_JUMP;
}
