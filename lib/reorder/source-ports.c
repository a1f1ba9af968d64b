/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Senders that change their source port, to spread their packets over queues or paths. The ports of
 * such a host make one feed, or their packets would overtake each other while some are held.
 *
 * A new port that takes up the stream could still be a rival that is a little ahead. So it joins
 * the feed only when another port goes on from it with the very next slot. */
#include "reorder/sequencer-state.h"

/* A host that has used so many ports for one feed may use any. */
#define MANY_PORTS 16

/* One host in one lane. */
typedef struct {
  guint64 key;
  DqFeed *feed;      /* It takes the packets of @ports. */
  DqFeed *newest;    /* The last feed that was made for the host. */
  DqFeed *candidate; /* It has taken up the stream from @feed, or is NULL. */
  guint count;
  guint16 ports[MANY_PORTS];
} Host;

/* The low 16 bits of a sender stand for its source port. */
static guint64 key_of(guint lane, guint32 sender) {
  return (guint64)lane << 32 | sender >> 16;
}

static Host *find_host(const DqSequencer *self, guint lane, guint32 sender) {
  return g_hash_table_lookup(self->hosts, &(guint64){key_of(lane, sender)});
}

gboolean dq_is_same_host(const DqFeed *feed, const DqArrival *arrival) {
  return key_of(feed->lane, feed->sender) == key_of(arrival->lane, arrival->sender);
}

/* The slots by which a packet lies beyond the highest of @feed. */
static DqWide measure_advance(const DqSequencer *self, const DqFeed *feed,
                              const DqArrival *arrival) {
  const gboolean is_held = dq_feed_is_held(feed);
  const DqWide counter =
      dq_unwrap(self, is_held ? feed->probation.top_counter : self->top, arrival);
  return dq_locate(self, arrival, counter).slot - (is_held ? feed->probation.top : feed->front);
}

/* A few packets may be lost or overtaken between the two. */
static gboolean takes_up(const DqSequencer *self, const DqFeed *feed, const DqArrival *arrival) {
  const DqWide advance = measure_advance(self, feed, arrival);
  return feed->state <= DQ_FEED_MEMBER && advance != 0 && ABS(advance) <= DQ_SLACK;
}

static void start_over(Host *host, DqFeed *feed) {
  host->feed = feed;
  host->ports[0] = feed->sender;
  host->count = 1;
}

void dq_ports_note_feed(DqSequencer *self, DqFeed *feed, const DqArrival *arrival) {
  Host *host = find_host(self, feed->lane, feed->sender);
  if (!host) {
    host = g_new0(Host, 1);
    host->key = key_of(feed->lane, feed->sender);
    start_over(host, feed);
    g_hash_table_insert(self->hosts, &host->key, host);
  } else if (takes_up(self, host->feed, arrival)) {
    host->candidate = feed;
  } else if (host->newest->state == DQ_FEED_MEMBER && takes_up(self, host->newest, arrival)) {
    start_over(host, host->newest);
    host->candidate = feed;
  }
  host->newest = feed;
  self->has_port_changes |= host->candidate != NULL;
}

DqFeed *dq_ports_find_feed(const DqSequencer *self, guint lane, guint32 sender) {
  const Host *host = self->has_port_changes ? find_host(self, lane, sender) : NULL;
  for (guint i = 0; host && i < host->count; i++)
    if (host->count == MANY_PORTS || host->ports[i] == (guint16)sender)
      return host->feed;
  return NULL;
}

static Host *find_undecided(const DqSequencer *self, const DqArrival *arrival) {
  Host *host = self->has_port_changes ? find_host(self, arrival->lane, arrival->sender) : NULL;
  return host && host->candidate && host->candidate->sender != arrival->sender ? host : NULL;
}

gboolean dq_ports_await(const DqSequencer *self, const DqArrival *arrival) {
  return find_undecided(self, arrival) != NULL;
}

/* A rival or a redundant feed sends for slots that are filled. */
static gboolean has_own_slots(const DqFeed *feed) {
  const guint *found = feed->probation.found;
  return feed->state <= DQ_FEED_MEMBER && !found[DQ_FOUND_CONFLICT] && !found[DQ_FOUND_COPY];
}

gboolean dq_ports_decide(DqSequencer *self, const DqHeld *packet) {
  Host *host = find_undecided(self, &packet->arrival);
  DqFeed *candidate = host ? g_steal_pointer(&host->candidate) : NULL;
  if (!candidate || host->count == MANY_PORTS || !has_own_slots(candidate) ||
      measure_advance(self, candidate, &packet->arrival) != 1)
    return FALSE;
  host->ports[host->count++] = candidate->sender;
  if (candidate->state == DQ_FEED_MEMBER)
    host->feed = candidate;
  self->lanes[candidate->lane].recent = host->feed;
  if (candidate->state == DQ_FEED_MEMBER || !dq_feed_is_held(candidate))
    return FALSE;
  dq_held_append(self->replay, packet);
  dq_run_replay_feed(self, candidate);
  return TRUE;
}
