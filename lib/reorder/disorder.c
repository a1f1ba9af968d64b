/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How much a stream is shuffled, and telling the early packets of a shuffled stream from strays. */
#include "reorder/sequencer-state.h"

/* A packet that is far ahead waits for so many more. If so many of them are far ahead too, the
 * stream is shuffled. */
#define EARLY_TIMEOUT 16
#define EARLY_FOR_DISORDER 4
#define MAX_EARLY 64

/* One straggler must not blind the checks for good, so it raises the disorder only a little. */
void dq_learn_disorder(DqSequencer *self, DqWide depth, gboolean is_certain) {
  const DqWindow *window = self->window;
  const guint places = self->layout->places;
  const guint most = self->settings->window ? MIN((guint64)window->limit * places, G_MAXINT32)
                                            : MAX(DQ_MAX_DISORDER, window->least * places);
  const DqWide wanted = MIN(2 * depth, most);
  self->disorder =
      MAX(self->disorder, is_certain ? wanted : MIN(wanted, 2 * self->disorder + EARLY_TIMEOUT));
  self->reach = CLAMP(self->disorder / places + 2, window->least, window->limit);
}

void dq_set_strays_aside(DqSequencer *self, DqFeed *feed, const GArray *packets) {
  const DqProbation *probation = &feed->probation;
  const gboolean may_be_early = !self->settings->window && feed->state == DQ_FEED_MEMBER &&
                                packets->len < EARLY_TIMEOUT && probation->low > feed->front &&
                                probation->top - feed->front <= DQ_MAX_DISORDER;
  for (guint i = 0; i < packets->len; i++)
    if (may_be_early && self->early->len < MAX_EARLY)
      dq_held_append(self->early, dq_held_at(packets, i));
    else
      dq_count_unplaced(self, feed, DQ_FOUND_TOO_FAR, 0);
}

void dq_review_early(DqSequencer *self, gboolean at_once) {
  dq_held_sort_newest_first(self->early, 0);
  guint different = 0;
  for (guint i = 0; i < self->early->len; i++)
    different +=
        !i || dq_held_at(self->early, i)->counter != dq_held_at(self->early, i - 1)->counter;
  /* Packets that agree with each other and are not followed are no sign of shuffling. */
  const gboolean is_shuffled =
      different >= EARLY_FOR_DISORDER &&
      dq_held_at(self->early, 0)->serial - dq_held_at(self->early, self->early->len - 1)->serial <
          2 * (guint64)self->early->len * self->rules->lanes;
  for (guint i = 0; is_shuffled && i < self->early->len; i++) {
    const DqHeld *held = dq_held_at(self->early, i);
    dq_learn_disorder(
        self, dq_locate_held(self, held).slot - self->window->newest * self->layout->places, TRUE);
  }
  while (self->early->len) {
    const DqHeld *held = dq_held_at(self->early, self->early->len - 1);
    const guint64 age = self->packets - held->serial;
    if (!at_once && !is_shuffled && age <= (guint64)EARLY_TIMEOUT * self->rules->lanes)
      break;
    DqFeed *feed = dq_feeds_get(self, &held->arrival);
    const DqPosition at = dq_locate_held(self, held);
    if (feed->state == DQ_FEED_MEMBER && self->disorder &&
        (is_shuffled || ABS(at.slot - feed->front) <= self->disorder))
      dq_accept(self, feed, &held->arrival, at);
    else
      dq_count_unplaced(self, feed, DQ_FOUND_TOO_FAR, 0);
    g_array_set_size(self->early, self->early->len - 1);
  }
}
