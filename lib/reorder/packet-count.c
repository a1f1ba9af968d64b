/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* In a sparse stream a hole is no loss, so only a count of the packets that were sent can show one.
 */
#include "reorder/sequencer-state.h"

/* A field is taken for a count of packets once it has risen by one so often. */
#define STEPS_TO_TRUST 2
/* A count is lost once so many later ones have come, so that disorder is not taken for loss. */
#define WAIT 64

void dq_count_packet(DqSequencer *self, const DqFeed *feed, const DqArrival *arrival) {
  DqPacketCount *count = &self->packet_counts[feed->lane];
  const guint range = 1U << MIN(self->rules->fields.list[self->rules->packet_count].width, 16);
  const guint advance = (arrival->packet_count - count->top - 1) % range + 1,
              back = range - advance;
  if (count->steps < STEPS_TO_TRUST) {
    count->steps += count->seen && advance == 1;
    count->seen = G_MAXUINT64;
  } else if (back < MIN(WAIT, range / 2) && !(count->seen >> back & 1)) {
    count->seen |= (guint64)1 << back;
    return;
  } else if (advance < WAIT) {
    dq_count_unseen(self, feed, __builtin_popcountl(~count->seen >> (WAIT - advance)));
    count->seen = count->seen << advance | 1;
  } else {
    dq_count_unseen(self, feed, __builtin_popcountl(~count->seen) + advance - WAIT);
    count->seen = 1;
  }
  count->top = arrival->packet_count;
}

void dq_end_packet_counts(DqSequencer *self) {
  for (guint lane = 0; self->packet_counts && lane < self->rules->lanes; lane++) {
    DqPacketCount *count = &self->packet_counts[lane];
    if (count->steps == STEPS_TO_TRUST)
      dq_count_unseen(self, &(DqFeed){.lane = lane}, __builtin_popcountl(~count->seen));
    *count = (DqPacketCount){0};
  }
}
