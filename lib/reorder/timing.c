/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What arrival times say about a counter's advance, and whether timestamps keep to their grid.
 *
 * Arrival times are evidence and no clock: a software sender is bursty, and a capture may have been
 * made up. So they count only where a feed has been steady, and a gap is far longer than its usual.
 */
#include "reorder/sequencer-state.h"

#include <math.h>

/* A rate is known once it has been measured over so many slots, and so many usual gaps. */
#define STEADY 8
/* By which a sender's clock and the receiver's may differ. */
#define CLOCK_ERROR 2e-4
/* A numbered frame is sent in one go, so a silence this long inside one is suspicious. */
#define FRAME_SILENCE (250 * DQ_MILLISECOND)
/* Up to so many slots may be lost around a pause without making it a break. */
#define LOST_AT_PAUSE 16
/* Real timestamps jitter by up to a step over this. */
#define JITTER_SHARE 400
/* The jitter so far means little before so many packets. */
#define YOUNG 64
/* In slots. A longer outage would not fit the counters. */
#define LONGEST_OUTAGE ((DqWide)1 << 44)

double dq_feed_period(const DqFeed *feed) {
  const DqWide slots = feed->front - feed->rate_slot;
  const gint64 elapsed = feed->time - feed->rate_time;
  return slots >= STEADY && elapsed > 0 && elapsed >= STEADY * feed->usual_gap
             ? (double)elapsed / (double)slots
             : 0;
}

/* The slots in one turn of the counter, or 0. */
static double slots_a_turn(const DqSequencer *self) {
  const DqStep step = self->rules->step;
  return (double)self->modulus * (self->by_frame ? (double)self->layout->places
                                                 : (double)step.divisor / (double)step.advance);
}

typedef struct {
  gboolean fits, may_have_wrapped, is_countable;
  double wraps;
} Fit;

/* Compares the counter's advance with the slots that a steady feed sends in @gap. */
static Fit fit_gap(const DqSequencer *self, const DqFeed *feed, gint64 gap, double advance,
                   double turn) {
  const double period = dq_feed_period(feed);
  if (period == 0)
    return (Fit){0};
  const double jitter = MAX((double)feed->usual_gap - period, 0) + period / 4;
  const double expected = (double)gap / period;
  const double error = 2 * jitter / (double)(feed->time - feed->rate_time) + CLOCK_ERROR;
  const double slack = 2 * jitter / period + expected * error + self->disorder;
  /* A triggered sensor is silent for any time, so there only a close fit is no accident. */
  Fit fit = {.may_have_wrapped = turn > 0 && expected + slack >= advance + turn,
             .is_countable = slack < turn / (self->by_frame ? 32 : 4)};
  fit.wraps = fit.may_have_wrapped ? round((expected - advance) / turn) : 0;
  fit.fits = (fit.is_countable || !fit.may_have_wrapped) && advance + fit.wraps * turn > 1 &&
             fabs(advance + fit.wraps * turn - expected) <= slack;
  return fit;
}

/* The probation of another feed that found wraps in the same silence, or NULL. All feeds must count
 * them alike, so the first to come back decides. */
static const DqProbation *find_wrapped(const DqSequencer *self, const DqFeed *feed) {
  const DqFeed *other = self->probations.tail ? self->probations.tail->data : NULL;
  const DqProbation *probation = other ? &other->probation : NULL;
  return probation && probation->began > feed->time &&
                 (probation->gap == DQ_GAP_UNCOUNTABLE ||
                  (probation->gap == DQ_GAP_OUTAGE && self->modulus &&
                   2 * (probation->top_counter.unwrapped - self->top.unwrapped) > self->modulus))
             ? probation
             : NULL;
}

DqGapMeaning dq_explain_gap(const DqSequencer *self, const DqFeed *feed, gint64 gap,
                            const DqArrival *arrival, DqPosition *at) {
  if (gap <= 4 * feed->usual_gap || !self->lanes[feed->lane].senior)
    return DQ_GAP_ORDINARY;
  /* While other feeds go on, they unwrap the counter for this one. */
  const gboolean is_alone = self->time - feed->time < gap / 2;
  const DqWide advance = at->slot - feed->front;
  const gboolean is_next = ABS(advance - 1) <= self->disorder;
  const DqProbation *other = is_alone ? find_wrapped(self, feed) : NULL;
  if (other) {
    const DqCounter top = other->top_counter;
    *at = dq_locate(self, arrival,
                    top.unwrapped + dq_nearest_turn(arrival->counter - top.wrapped, self->modulus));
    return other->gap;
  }
  const Fit fit = fit_gap(self, feed, gap, (double)advance, is_alone ? slots_a_turn(self) : 0);
  if (fit.fits) {
    *at = dq_locate(self, arrival, at->counter + (DqWide)fit.wraps * self->modulus);
    return DQ_GAP_OUTAGE;
  }
  if (gap < DQ_SILENCE || !is_alone)
    return DQ_GAP_ORDINARY;
  if (!self->by_frame && fit.may_have_wrapped && !fit.is_countable &&
      (!is_next || gap >= DQ_PATIENCE))
    return DQ_GAP_UNCOUNTABLE;
  if (is_next || advance <= 0)
    return DQ_GAP_ORDINARY;
  if (arrival->counter < self->top.wrapped && at->counter > self->top.unwrapped &&
      advance > (self->by_frame ? 3 * (DqWide)self->layout->places : LOST_AT_PAUSE))
    return DQ_GAP_RESET;
  if (self->settings->sparse)
    return DQ_GAP_ORDINARY;
  if (self->by_frame)
    return gap >= FRAME_SILENCE && at->frame == dq_frame_of(self, feed->front) ? DQ_GAP_SPLITS
                                                                               : DQ_GAP_ORDINARY;
  return fit.may_have_wrapped || (gap >= DQ_PATIENCE && advance > LOST_AT_PAUSE + self->disorder)
             ? DQ_GAP_UNEXPLAINED
             : DQ_GAP_ORDINARY;
}

/* One long silence must not hide the next, so only a repeated one becomes usual. */
void dq_learn_gap(DqFeed *feed, gint64 gap, DqGapMeaning meaning) {
  if (gap <= feed->usual_gap || meaning == DQ_GAP_OUTAGE)
    return;
  if (gap >= DQ_SILENCE && gap > 4 * feed->usual_gap)
    feed->rate_time += gap;
  feed->usual_gap = gap < DQ_SILENCE ? gap : MIN(gap, 4 * feed->usual_gap + DQ_MILLISECOND);
}

gboolean dq_had_time(const DqFeed *feed, gint64 gap, DqWide advance) {
  const double period = dq_feed_period(feed);
  return period > 0 ? advance <= LONGEST_OUTAGE &&
                          2 * (double)(gap + feed->usual_gap) >= (double)advance * period
                    : gap > 4 * feed->usual_gap && advance <= DQ_LONGEST_JUMP;
}

DqWide dq_phase_change(const DqSequencer *self, DqWide phase, DqWide before) {
  const DqWide range = self->rules->time.range;
  if (!self->time_step.step)
    return phase - before;
  /* Only the low 64 bits of the field are kept. */
  return range && range <= G_MAXUINT64
             ? dq_nearest_turn((gint64)(guint64)(phase - before) % range, range)
             : (gint64)(guint64)(phase - before);
}

/* A stream whose timestamps have been exact for a while is held to that. */
static DqWide tolerance(const DqSequencer *self) {
  const DqStep step = self->rules->step;
  if (self->time_step.step)
    return 2 * self->jitter;
  const DqWide tick = step.divisor > 1 || step.advance >= JITTER_SHARE ? step.divisor : 0;
  const DqWide least = self->jitter || self->packets < YOUNG ? step.advance / JITTER_SHARE : 0;
  return MAX(2 * self->jitter, least) + tick;
}

/* A step that is slightly wrong makes the phase creep, until two packets would meet in one slot. */
static gboolean has_drifted(const DqSequencer *self, const DqFeed *feed, DqWide phase) {
  const DqWide step = self->rules->step.advance;
  return !self->time_step.step && 3 * ABS(phase - feed->first_phase) > step &&
         16 * self->jitter < step;
}

gboolean dq_is_off_grid(const DqSequencer *self, const DqFeed *feed, DqWide phase) {
  const DqWide change = dq_phase_change(self, phase, feed->phase);
  return (ABS(change) > self->jitter && ABS(change) > tolerance(self)) ||
         has_drifted(self, feed, phase);
}

gboolean dq_keeps_phase(const DqSequencer *self, const DqFeed *feed, DqWide phase) {
  const DqWide first = feed->probation.phase, change = dq_phase_change(self, phase, first);
  const DqWide shift = dq_phase_change(
      self, first, has_drifted(self, feed, first) ? feed->first_phase : feed->phase);
  return ABS(change) <= MIN(tolerance(self), ABS(shift) / 4);
}

/* A learned step is never exact, so its grid moves with the stream. */
static void follow_drift(DqSequencer *self, DqWide phase) {
  const DqStep step = self->rules->step;
  const DqWide ticks = phase / (DqWide)step.divisor;
  self->first_counter += ticks;
  for (guint i = 0; i < self->feeds->len; i++)
    ((DqFeed *)self->feeds->pdata[i])->phase -= ticks * step.divisor;
}

/* One outlier must not blind the check for good, so the jitter grows a little at a time. */
void dq_learn_phase(DqSequencer *self, DqFeed *feed, DqWide phase) {
  const DqWide change = dq_phase_change(self, phase, feed->phase);
  if (G_UNLIKELY(ABS(change) > self->jitter))
    self->jitter = MIN(ABS(change), tolerance(self) + 1);
  if (ABS(change) <= 2 * self->jitter)
    feed->phase = phase;
  if (G_UNLIKELY(self->rules->learns_step) && !self->time_step.step && !self->probations.length &&
      !self->is_releasing && 8 * ABS(feed->phase - feed->first_phase) > self->rules->step.advance &&
      16 * self->jitter < self->rules->step.advance)
    follow_drift(self, feed->phase - feed->first_phase);
}
