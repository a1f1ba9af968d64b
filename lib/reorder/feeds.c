/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The feeds of a run: one for each lane and sender. */
#include "reorder/sequencer-state.h"

/* A run has so many more feeds than two a lane. Further senders share one feed in each lane. */
#define EXTRA_FEEDS 1024
#define SHARED_SENDER G_MAXUINT32

static guint64 key_of(guint lane, guint32 sender) {
  return (guint64)lane << 32 | sender;
}

DqFeed *dq_feeds_look_up(DqSequencer *self, guint lane, guint32 sender) {
  const guint64 key = key_of(lane, sender);
  return g_hash_table_lookup(self->feeds_by_key, &key);
}

/* Until it shows otherwise, a new sender is taken to go on from the lane's senior one. */
static void inherit(const DqSequencer *self, DqFeed *feed, const DqArrival *arrival) {
  const DqFeed *senior = self->lanes[arrival->lane].senior;
  const guint32 sender = feed->sender;
  *feed = senior ? *senior : (DqFeed){.time = arrival->time, .front = self->first - 1};
  feed->key = key_of(arrival->lane, sender);
  feed->lane = arrival->lane;
  feed->sender = sender;
  feed->probation = (DqProbation){.link.data = feed};
  dq_feed_set_standing(feed, DQ_FEED_NEW);
}

static DqFeed *add_feed(DqSequencer *self, const DqArrival *arrival, guint32 sender) {
  DqFeed *feed = g_new(DqFeed, 1);
  feed->sender = sender;
  inherit(self, feed, arrival);
  g_ptr_array_add(self->feeds, feed);
  g_hash_table_insert(self->feeds_by_key, &feed->key, feed);
  dq_senders_note(self->senders, sender);
  return feed;
}

/* Whether a new sender goes on from one that is itself new, while the senior is silent. A program
 * that opens a socket for each packet is one feed. */
static gboolean relays(const DqSequencer *self, const DqFeed *feed, const DqArrival *arrival) {
  if (!feed || feed->standing != DQ_FEED_NEW || !dq_feed_is_held(feed))
    return FALSE;
  const DqFeed *senior = self->lanes[feed->lane].senior;
  if (senior && senior->time > feed->probation.began)
    return FALSE;
  const DqWide counter = dq_unwrap(self, feed->probation.top_counter, arrival);
  const DqWide advance = dq_locate(self, arrival, counter).slot - feed->probation.top;
  return advance >= 1 && advance <= DQ_SLACK;
}

DqFeed *dq_feeds_get(DqSequencer *self, const DqArrival *arrival) {
  DqLane *lane = &self->lanes[arrival->lane];
  guint32 sender = arrival->sender;
  DqFeed *feed = dq_feeds_look_up(self, arrival->lane, sender);
  if (!feed && relays(self, lane->recent, arrival))
    return lane->recent;
  if (!feed && self->feeds->len >= 2 * self->rules->lanes + EXTRA_FEEDS) {
    sender = SHARED_SENDER;
    feed = dq_feeds_look_up(self, arrival->lane, sender);
  }
  /* A feed whose packets were all strays knows nothing that the senior does not know better. */
  if (feed && feed->standing == DQ_FEED_NEW && !dq_feed_is_held(feed))
    inherit(self, feed, arrival);
  return lane->recent = feed ? feed : add_feed(self, arrival, sender);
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
  const gboolean takes_over = senior && (!dq_feed_is_current(self, senior) ||
                                         (senior->time < time && senior->front < at->slot));
  if (!takes_over && feed->standing == DQ_FEED_NEW) {
    feed->first = at->slot;
    feed->marks[0] = feed->marks[1] = (DqMark){.slot = at->slot, .time = time};
  }
  if (!senior || takes_over)
    lane->senior = feed;
  if (!senior || feed->standing == DQ_FEED_ASTRAY)
    feed->phase = feed->first_phase = at->phase;
  feed->front = at->slot - 1;
  dq_feed_set_standing(feed, DQ_FEED_MEMBER);
}
