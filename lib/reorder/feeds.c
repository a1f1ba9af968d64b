/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The feeds of a run: one for each lane and sender. */
#include "reorder/sequencer-state.h"

/* A run has so many more feeds than two a lane. Further senders share one feed in each lane. */
#define EXTRA_FEEDS 1024
#define SHARED_SENDER G_MAXUINT32
/* A field is taken for a count of packets once it has risen by one so often. */
#define COUNTS_IN_STEP 2

static guint64 key_of(guint lane, guint32 sender) {
  return (guint64)lane << 32 | sender;
}

DqFeed *dq_feeds_look_up(DqSequencer *self, guint lane, guint32 sender) {
  const guint64 key = key_of(lane, sender);
  return g_hash_table_lookup(self->feeds_by_key, &key);
}

/* Until it shows otherwise, a new sender is taken to go on from the lane's senior one. */
static DqFeed *add_feed(DqSequencer *self, const DqArrival *arrival, guint32 sender) {
  const DqFeed *senior = self->lanes[arrival->lane].senior;
  DqFeed *feed = g_new(DqFeed, 1);
  *feed = senior ? *senior : (DqFeed){.time = arrival->time, .front = self->first - 1};
  feed->key = key_of(arrival->lane, sender);
  feed->lane = arrival->lane;
  feed->sender = sender;
  feed->probation = (DqProbation){.link.data = feed};
  feed->counts_seen = feed->counts_in_step = 0;
  dq_feed_set_standing(feed, DQ_FEED_NEW);
  g_ptr_array_add(self->feeds, feed);
  g_hash_table_insert(self->feeds_by_key, &feed->key, feed);
  dq_senders_note(self->senders, sender);
  return feed;
}

DqFeed *dq_feeds_get(DqSequencer *self, const DqArrival *arrival) {
  guint32 sender = arrival->sender;
  DqFeed *feed = dq_feeds_look_up(self, arrival->lane, sender);
  if (!feed && self->feeds->len >= 2 * self->rules->lanes + EXTRA_FEEDS) {
    sender = SHARED_SENDER;
    feed = dq_feeds_look_up(self, arrival->lane, sender);
  }
  return self->lanes[arrival->lane].recent = feed ? feed : add_feed(self, arrival, sender);
}

void dq_feeds_forget(DqSequencer *self) {
  g_hash_table_remove_all(self->feeds_by_key);
  for (guint i = 0; i < self->feeds->len; i++) {
    DqFeed *feed = self->feeds->pdata[i];
    self->lanes[feed->lane] = (DqLane){0};
    g_clear_pointer(&feed->probation.packets, g_array_unref);
    g_free(feed);
  }
  g_ptr_array_set_size(self->feeds, 0);
  g_queue_init(&self->probations);
  self->lanes_heard = self->blocker = 0;
}

void dq_feed_set_standing(DqFeed *feed, DqStanding standing) {
  feed->standing = standing;
  feed->is_ordinary = standing == DQ_FEED_MEMBER && !dq_feed_is_held(feed);
}

void dq_feed_admit(DqSequencer *self, DqFeed *feed, const DqPosition *at, gint64 time) {
  DqLane *lane = &self->lanes[feed->lane];
  const DqFeed *senior = lane->senior;
  if (!senior) {
    self->lanes_heard++;
    lane->first = at->slot;
    lane->first_time = time;
    self->first = MIN(self->first, at->slot);
  }
  /* A sender that takes over from one that has stopped also takes over what that has shown. */
  const gboolean takes_over = senior && !dq_feed_is_current(self, senior);
  if (!takes_over && feed->standing == DQ_FEED_NEW) {
    feed->first = feed->rate_slot = at->slot;
    feed->rate_time = time;
  }
  if (!senior || takes_over)
    lane->senior = feed;
  if (!senior || feed->standing == DQ_FEED_ASTRAY)
    feed->phase = feed->first_phase = at->phase;
  feed->front = at->slot - 1;
  dq_feed_set_standing(feed, DQ_FEED_MEMBER);
}

/* A count is lost once 64 later ones have come, so that disorder is not taken for loss. */
void dq_feed_count_packet(DqSequencer *self, DqFeed *feed, const DqArrival *arrival) {
  const guint width = MIN(self->rules->fields[self->rules->packet_count].width, 16);
  const int advance =
      arrival ? (int)dq_nearest_turn((arrival->packet_count - feed->top_count) & ((1 << width) - 1),
                                     1 << width)
              : 64;
  if (feed->counts_in_step < COUNTS_IN_STEP) {
    feed->counts_in_step += feed->counts_seen && advance == 1;
    feed->counts_seen = G_MAXUINT64;
  } else if (advance <= 0) {
    feed->counts_seen |= advance > -64 ? (guint64)1 << -advance : 0;
    return;
  } else {
    const guint64 passed = advance < 64 ? ~feed->counts_seen >> (64 - advance) : ~feed->counts_seen;
    dq_count_unseen(self, feed, __builtin_popcountl(passed) + MAX(advance - 64, 0));
    feed->counts_seen = (advance < 64 ? feed->counts_seen << advance : 0) | 1;
  }
  feed->top_count = arrival ? arrival->packet_count : 0;
}
