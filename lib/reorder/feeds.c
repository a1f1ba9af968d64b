/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The feeds of a run: one for each lane and sender. */
#include "reorder/sequencer-state.h"

/* A run has up to two feeds a lane and this many more. Further senders share one in each lane. */
#define EXTRA_FEEDS 1024
#define SHARED_SENDER G_MAXUINT32

static guint64 key_of(guint lane, guint32 sender) {
  return (guint64)lane << 32 | sender;
}

DqFeed *dq_feeds_look_up(DqSequencer *self, guint lane, guint32 sender) {
  const guint64 key = key_of(lane, sender);
  DqFeed *joined = dq_ports_find_feed(self, lane, sender);
  return joined ? joined : g_hash_table_lookup(self->feeds_by_key, &key);
}

/* Until it shows otherwise, a new sender is taken to go on from the lane's primary one. */
static void inherit(const DqSequencer *self, DqFeed *feed, const DqArrival *arrival) {
  const DqFeed *primary = self->lanes[arrival->lane].primary;
  const guint32 sender = feed->sender;
  *feed = primary ? *primary : (DqFeed){.time = arrival->time, .front = self->first - 1};
  feed->key = key_of(arrival->lane, sender);
  feed->lane = arrival->lane;
  feed->sender = sender;
  feed->probation = (DqProbation){.link.data = feed};
  dq_feed_set_state(feed, DQ_FEED_NEW);
}

static DqFeed *add_feed(DqSequencer *self, const DqArrival *arrival, guint32 sender) {
  DqFeed *feed = g_new(DqFeed, 1);
  feed->sender = sender;
  inherit(self, feed, arrival);
  g_ptr_array_add(self->feeds, feed);
  g_hash_table_insert(self->feeds_by_key, &feed->key, feed);
  if (sender == arrival->sender)
    dq_ports_note_feed(self, feed, arrival);
  dq_senders_learn(self->senders, sender);
  return feed;
}

/* Whether a new sender goes on from one that is itself new, while the primary is silent. That makes
 * one feed of a program that opens a socket for each packet. */
static gboolean continues_new_feed(const DqSequencer *self, const DqFeed *feed,
                                   const DqArrival *arrival) {
  if (!feed || feed->state != DQ_FEED_NEW || !dq_feed_is_held(feed) ||
      !dq_is_same_host(feed, arrival))
    return FALSE;
  const DqFeed *primary = self->lanes[feed->lane].primary;
  if (primary && primary->time > feed->probation.began)
    return FALSE;
  const DqWide counter = dq_unwrap(self, feed->probation.top_counter, arrival);
  const DqWide advance = dq_locate(self, arrival, counter).slot - feed->probation.top;
  return advance >= 1 && advance <= DQ_SLACK;
}

DqFeed *dq_feeds_get(DqSequencer *self, const DqArrival *arrival) {
  DqLane *lane = &self->lanes[arrival->lane];
  guint32 sender = arrival->sender;
  DqFeed *feed = dq_feeds_look_up(self, arrival->lane, sender);
  if (!feed && continues_new_feed(self, lane->recent, arrival))
    return lane->recent;
  if (!feed && self->feeds->len >= 2 * self->rules->lanes + EXTRA_FEEDS) {
    sender = SHARED_SENDER;
    feed = dq_feeds_look_up(self, arrival->lane, sender);
  }
  /* A feed whose packets were all strays starts again from the state of the primary one. */
  if (feed && feed->state == DQ_FEED_NEW && !dq_feed_is_held(feed))
    inherit(self, feed, arrival);
  return lane->recent = feed ? feed : add_feed(self, arrival, sender);
}

void dq_feeds_forget(DqSequencer *self) {
  g_hash_table_remove_all(self->feeds_by_key);
  g_hash_table_remove_all(self->hosts);
  self->has_port_changes = FALSE;
  for (guint i = 0; i < self->feeds->len; i++) {
    DqFeed *feed = self->feeds->pdata[i];
    self->lanes[feed->lane] = (DqLane){0};
    g_clear_pointer(&feed->probation.packets, g_array_unref);
    g_free(feed);
  }
  g_ptr_array_set_size(self->feeds, 0);
  g_queue_init(&self->probations);
  self->lanes_seen = self->members = self->last_staying = 0;
}

void dq_feed_set_state(DqFeed *feed, DqFeedState state) {
  feed->state = state;
  feed->is_ordinary = state == DQ_FEED_MEMBER && !dq_feed_is_held(feed);
}

void dq_feed_admit(DqSequencer *self, DqFeed *feed, const DqPosition *at, gint64 time) {
  DqLane *lane = &self->lanes[feed->lane];
  const DqFeed *primary = lane->primary;
  if (!primary) {
    self->lanes_seen++;
    lane->first = at->slot;
    lane->first_time = time;
    self->first = MIN(self->first, at->slot);
    self->latest_first = MAX(self->latest_first, at->slot);
  }
  /* A sender that takes over from one that has stopped also takes over what that has shown. */
  const gboolean takes_over = primary && (!dq_feed_is_current(self, primary) ||
                                          (primary->time < time && primary->front < at->slot));
  if (!takes_over && feed->state == DQ_FEED_NEW) {
    feed->first = at->slot;
    feed->rate_samples[0] = feed->rate_samples[1] = (DqRateSample){.slot = at->slot, .time = time};
  }
  if (!primary || takes_over)
    lane->primary = feed;
  if (!primary || feed->state == DQ_FEED_OUT_OF_SYNC)
    feed->phase = feed->first_phase = at->phase;
  feed->front = at->slot - 1;
  self->members += feed->state == DQ_FEED_NEW;
  dq_feed_set_state(feed, DQ_FEED_MEMBER);
}

void dq_feeds_pair(DqSequencer *self, const DqFeed *first, const DqFeed *second) {
  if (g_hash_table_size(self->paths) >= 2 * self->rules->lanes + EXTRA_FEEDS)
    g_hash_table_remove_all(self->paths);
  g_hash_table_insert(self->paths, GUINT_TO_POINTER(first->sender),
                      GUINT_TO_POINTER(DQ_PATH_FIRST));
  g_hash_table_insert(self->paths, GUINT_TO_POINTER(second->sender),
                      GUINT_TO_POINTER(DQ_PATH_SECOND));
}

DqPath dq_feed_path(const DqSequencer *self, const DqFeed *feed) {
  return GPOINTER_TO_UINT(g_hash_table_lookup(self->paths, GUINT_TO_POINTER(feed->sender)));
}
