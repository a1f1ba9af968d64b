/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the sequencer's files share. docs/internals/reordering-core.md gives the overview.
 *
 * A packet that goes on where its feed left off is placed at once. Any other opens a probation: it
 * is held, with the packets that follow it, until there is enough evidence for a verdict.
 *
 * A slot, here, is a place in one lane counted from the start of frame 0. */
#pragma once

#include "reorder/sequencer.h"

/* Packets still count as consecutive if up to this many slots are lost or swapped among them. */
#define DQ_SLACK 4
/* Unless the user sets the window, disorder is expected over up to so many slots. */
#define DQ_MAX_DISORDER 4096
/* A jump over more slots than this is an outage only if the time for it has passed. */
#define DQ_LONGEST_JUMP (1 << 24)

/* A counter as it came, and with its wraps added. Later counters are unwrapped relative to it. */
typedef struct {
  DqWide wrapped, unwrapped;
} DqCounter;

typedef struct {
  DqWide counter; /* Unwrapped. */
  DqWide frame, slot;
  DqWide phase; /* How far its timestamp lies from that of its slot. */
  guint place;
  guint64 within; /* Its position in the lane, as dq_layout_extent() counts them. */
} DqPosition;

typedef struct {
  DqWide slot;
  gint64 time;
} DqRateSample;

/* What the time before a packet says about the counter's advance. */
typedef enum {
  DQ_GAP_ORDINARY,    /* The gap says nothing, or only that the sender paused. */
  DQ_GAP_OUTAGE,      /* It fits the advance, perhaps with whole wraps. */
  DQ_GAP_UNEXPLAINED, /* It is long, and does not fit the slots that are missing. */
  DQ_GAP_UNCOUNTABLE, /* The counter may have wrapped, and nobody can tell how often. */
  DQ_GAP_RESET,       /* The counter went back, though unwrapping would take it forward. */
  DQ_GAP_SPLITS,      /* The packets before and after it need not be of the same numbered frame. */
  DQ_GAP_CATCHES_UP,  /* After a silence, this feed sends slots that the others sent before it. */
} DqGapMeaning;

typedef enum {
  DQ_VERDICT_WAIT,
  DQ_VERDICT_BELONGS, /* Each packet is placed or counted, by what it finds at its slot. */
  DQ_VERDICT_STRAY,
  DQ_VERDICT_RIVAL, /* Its sender has other data than the lane's first one. */
  /* The rest are departures: the feed's counter has left the position of the run. */
  DQ_VERDICT_JUMP, /* The same run goes on further ahead. The verdicts below begin new runs. */
  DQ_VERDICT_WENT_BACK,
  DQ_VERDICT_OFF_GRID,
  DQ_VERDICT_UNCOUNTABLE,
  DQ_VERDICT_ELSEWHERE,
  DQ_VERDICT_SPLIT,
  DQ_VERDICT_TAKEOVER,
  DQ_VERDICTS,
} DqVerdict;

static inline gboolean dq_verdict_departs(DqVerdict verdict) {
  return verdict >= DQ_VERDICT_JUMP;
}

/* The event at which a probation is classified. */
typedef enum {
  DQ_ON_GROWTH,     /* A packet has joined it. */
  DQ_ON_GOING_ON,   /* The feed's next packet goes on from where the feed was before. */
  DQ_ON_BREAK_OFF,  /* The next one does neither. */
  DQ_ON_REPETITION, /* The next one begins it over again. */
  DQ_ON_OVERDUE,    /* It has lasted too long, or the stream is quiet. */
  DQ_ON_END,
} DqTrigger;

typedef enum { DQ_SIDE_BEHIND, DQ_SIDE_AHEAD, DQ_SIDE_FAR } DqSide;

typedef struct {
  GArray *packets; /* Of DqHeld, in the order of arrival. NULL: there is no probation. */
  guint copied;    /* This many of them have been copied out of their bursts. */
  gsize bytes;
  GList link;
  DqVerdict verdict;
  DqSide side;     /* Where its first packet lies, seen from the feed's front. */
  DqWide low, top; /* Its lowest and its highest slot. */
  DqCounter top_counter;
  guint found[DQ_LOOKUP_RESULTS]; /* How many of its packets had each DqLookup. */
  gint64 began;
  gint64 time_before, usual_gap_before, longest_gap_before; /* The feed's values when it began. */
  DqRateSample rate_sample_before;
  gint64 silence;            /* Before its first packet, or 0. */
  gboolean follows_long_gap; /* That gap was long for this feed, even if it was no silence. */
  DqGapMeaning gap;
  gboolean had_time;    /* The gap was long enough to send the slots that were skipped. */
  gboolean is_off_grid; /* All its packets have @phase, which is not the feed's. */
  DqWide phase;
  DqWide primary_front; /* The front of the lane's primary feed when it began. */
} DqProbation;

typedef enum {
  DQ_FEED_NEW, /* None of its packets has been accepted yet. */
  DQ_FEED_MEMBER,
  DQ_FEED_RIVAL,
  DQ_FEED_OUT_OF_SYNC, /* Its counter is not that of the other feeds. */
} DqFeedState;

/* The packets of one sender in one lane, during one run. */
typedef struct {
  guint64 key; /* The lane in the high 32 bits, and the sender in the low ones. */
  guint32 sender, lane;
  DqFeedState state;
  gboolean is_ordinary; /* It is a member, and not on probation. */
  DqWide first, front;  /* Its lowest and its highest slot. */
  gint64 time;          /* Of its last packet. */
  gint64 usual_gap;     /* The longest gap between two packets, without the rare ones. */
  gint64 longest_gap;   /* The longest gap, with the rare ones but without outages. */
  /* Its rate is measured from two points: one at its start, which is right for a sender that
   * catches up after a stall, and one after its last silence, which is right for a sender that
   * pauses. */
  DqRateSample rate_samples[2];
  DqWide phase, first_phase;
  DqWide last_counter; /* Only for a feed that is excluded. */
  DqProbation probation;
} DqFeed;

typedef struct {
  DqFeed *primary; /* The member whose data counts where senders differ, or NULL. */
  DqFeed *recent;  /* That of the lane's last packet, or NULL. */
  DqWide first;    /* The lowest slot of its members. */
  gint64 first_time;
  DqWide first_byte, end_byte; /* Where frames are cut by bytes: what its packets span. */
  guint first_size;            /* Of the packet at first_byte. */
  gboolean has_bytes;
  guint64 tile; /* The number of the last tile with packets of it. */
} DqLane;

/* Which of two senders with the same bytes this is. */
typedef enum { DQ_PATH_SINGLE, DQ_PATH_FIRST, DQ_PATH_SECOND } DqPath;

/* What the field of packet-count has shown in one lane. */
typedef struct {
  guint64 seen; /* A bit for the highest count, and for each of those before it. */
  guint16 top;
  guint16 steps; /* How often it has risen by one, until that makes it trusted. */
} DqPacketCount;

typedef struct DqTileWork DqTileWork;

struct DqSequencer {
  const DqReorderSettings *settings;
  const DqRules *rules;
  const DqLayout *layout;
  DqWindow *window;
  DqReport *report;
  DqSenders *senders;
  gboolean by_frame, by_arrival, by_bytes, has_grid;
  guint fast_frames;
  DqPlan plan;
  DqTileWork *tile_work; /* NULL until there is a tile. */
  guint64 tiles;         /* That it has been offered. */
  DqWide modulus;        /* Of the counter. */
  guint64 reciprocal;    /* (2^64 - 1) / places, with which the fast path divides. */
  DqTimeStep time_step;
  gboolean lacks_step; /* The step of the frame numbers is to be learned, and one frame has come. */
  GArray *unconfirmed; /* Of DqHeld: the packets of other frames, until they show that step. */
  DqStep *learned_step;         /* That of the rules, with sequence-step=auto. */
  DqPacketCount *packet_counts; /* For each lane, or NULL. They outlast a gap. */

  /* What the stream has shown of itself. It is kept from run to run. */
  guint64 packets, placed;
  guint disorder;    /* Slots by which a packet may be behind its feed's front without suspicion. */
  guint reach;       /* Frames by which a packet may be ahead of the newest frame. */
  DqWide jitter;     /* The most by which the phase changes from packet to packet. */
  gint64 now;        /* The time of the last packet. */
  GHashTable *paths; /* The DqPath of each sender that was found to have a redundant one. */

  /* The run. */
  gboolean is_running, joined_midstream, was_flushed;
  DqVerdict cause;         /* Of its start. */
  gboolean began_suddenly; /* No silence came between it and the run before. */
  DqCounter top;
  gint64 top_time, start_time; /* Of the packet with that counter and of the first, on the host. */
  guint awaited_feeds;         /* Its first frame waits for so many members. */
  DqWide first_counter,
      first_slot; /* They tie the counter to what it counts: slots, frames or bytes. */
  DqWide start_counter, start_slot; /* Their values at its start. A learned step moves them. */
  DqWide first;                     /* The lowest slot of any lane. */
  DqWide latest_first;              /* No lane begins after this slot. */
  gint64 began, time;               /* Of its first and its last packet. */
  gint64 silence_began, silence;    /* The last time that all its feeds were silent. */
  DqLane *lanes;
  guint lanes_seen, members;
  GPtrArray *feeds;
  GHashTable *feeds_by_key;
  GHashTable *hosts;         /* Their source ports, in each lane. */
  gboolean has_port_changes; /* Some port has taken up the stream from another. */
  guint last_staying;        /* The index of the feed that any_feed_stays() found last. */

  GQueue probations; /* Of DqFeed, the oldest first. */
  guint held;
  gsize held_bytes;
  gboolean is_releasing; /* Held packets are being placed, so no more probations may end. */
  GArray *early;  /* Of DqHeld: packets far ahead, which are strays or signs of a wide disorder. */
  GArray *replay; /* Of DqHeld, the next one last: they come before any new packet. */
  guint warned, named_feeds;
};

static inline DqWide dq_frame_of(const DqSequencer *self, DqWide slot) {
  return dq_floor_divide(slot, self->layout->places);
}

/* A packet's counter without its wraps, as near to @known as it can be. */
static inline DqWide dq_unwrap(const DqSequencer *self, DqCounter known, const DqArrival *arrival) {
  return known.unwrapped + dq_nearest_turn(arrival->counter - known.wrapped, self->modulus);
}

/* The inputs' own clocks may differ, so their packets' times are compared on the host's. */
static inline gint64 dq_host_time(const DqSequencer *self, gint64 time) {
  return time + self->senders->clock_offset;
}

static inline void dq_raise_top(DqSequencer *self, const DqArrival *arrival, const DqPosition *at) {
  if (at->counter <= self->top.unwrapped)
    return;
  self->top = (DqCounter){.wrapped = arrival->counter, .unwrapped = at->counter};
  self->top_time = dq_host_time(self, arrival->time);
}

static inline gboolean dq_feed_is_held(const DqFeed *feed) {
  return feed->probation.packets != NULL;
}

/* Whether its last packet is so recent that it cannot be said to have stopped. */
static inline gboolean dq_feed_is_current(const DqSequencer *self, const DqFeed *feed) {
  return self->now - feed->time <= MAX(DQ_SILENCE, 4 * feed->usual_gap);
}

/* How long a feed is waited for. That is longer if its packets are seconds apart. */
static inline gint64 dq_feed_timeout(const DqFeed *feed) {
  return MAX(DQ_QUIET_TIMEOUT, 4 * feed->usual_gap);
}

/* The fast paths take a packet only if these three hold, for the @gap before it, the slots that it
 * lies @behind the feed's front, and the @drift of its phase from the feed's first. */

static inline gboolean dq_feed_is_steady(const DqFeed *feed, gint64 gap) {
  return feed->is_ordinary && gap <= feed->usual_gap;
}

static inline gboolean dq_feed_expects(const DqSequencer *self, DqWide behind) {
  return behind <= self->disorder;
}

static inline gboolean dq_is_near_first_phase(const DqSequencer *self, DqWide drift) {
  return drift <= self->rules->counter.step.advance / 8;
}

/* sequencer.c: the general path of a packet. */

/* Call it whenever a step has changed. */
void dq_adopt_steps(DqSequencer *self);
DqPosition dq_locate(const DqSequencer *self, const DqArrival *arrival, DqWide counter);

static inline DqPosition dq_locate_held(const DqSequencer *self, const DqHeld *packet) {
  return dq_locate(self, &packet->arrival, packet->counter);
}

static inline DqLookup dq_look_up(const DqSequencer *self, const DqArrival *arrival,
                                  const DqPosition *at) {
  return dq_window_look_up(self->window, at->frame, at->within, arrival, self->reach);
}

/* Places a member's packet if its slot is empty, and otherwise counts it. */
void dq_accept(DqSequencer *self, DqFeed *feed, const DqArrival *arrival, DqPosition at);
/* Sequences the packets that wait in @replay. */
void dq_replay(DqSequencer *self);

/* sequencer-fast.c: places packets for as long as each only fills a hole in a frame that stays
 * open, and returns how many. The result is that of the general rules, which take all other
 * packets. */

/* The most open frames that it takes packets for. 0: the settings allow no fast path. */
guint dq_fast_frames(const DqSequencer *self);
guint dq_take_fast(DqSequencer *self, const DqArrival *arrivals, guint count);

/* source-ports.c */

gboolean dq_is_same_host(const DqFeed *feed, const DqArrival *arrival);
/* @feed has just been made for @arrival. */
void dq_ports_note_feed(DqSequencer *self, DqFeed *feed, const DqArrival *arrival);
/* The feed that this port of a host has joined, or NULL. */
DqFeed *dq_ports_find_feed(const DqSequencer *self, guint lane, guint32 sender);
/* Whether @arrival shows if a new port belongs to its host's feed. */
gboolean dq_ports_await(const DqSequencer *self, const DqArrival *arrival);
/* Decides that. Returns TRUE if the port's packets are queued for replay, with @packet after them.
 */
gboolean dq_ports_decide(DqSequencer *self, const DqHeld *packet);

/* feeds.c */

DqFeed *dq_feeds_look_up(DqSequencer *self, guint lane, guint32 sender);
/* That of a packet, or NULL if it takes the general path to tell. */
static inline DqFeed *dq_feeds_find(DqSequencer *self, const DqArrival *arrival) {
  DqFeed *feed = self->lanes[arrival->lane].recent;
  if (G_LIKELY(feed && feed->sender == arrival->sender))
    return feed;
  return dq_ports_await(self, arrival) ? NULL
                                       : dq_feeds_look_up(self, arrival->lane, arrival->sender);
}
/* Gives the feed of a packet, and makes one if there is none. */
DqFeed *dq_feeds_get(DqSequencer *self, const DqArrival *arrival);
void dq_feeds_forget(DqSequencer *self);
/* Makes it a member, whose first packet lies @at. */
void dq_feed_admit(DqSequencer *self, DqFeed *feed, const DqPosition *at, gint64 time);
void dq_feed_set_state(DqFeed *feed, DqFeedState state);
/* Notes that the two feeds' senders are redundant. That is remembered from run to run. */
void dq_feeds_pair(DqSequencer *self, const DqFeed *first, const DqFeed *second);
DqPath dq_feed_path(const DqSequencer *self, const DqFeed *feed);

/* packet-count.c */

void dq_count_packet(DqSequencer *self, const DqFeed *feed, const DqArrival *arrival);
/* The counts that are still open are lost, and the next ones need not follow on. */
void dq_end_packet_counts(DqSequencer *self);

/* timing.c: the evidence of arrival times. */

/* The whole turns to add to @counter, for a packet that arrived before the run's newest did. That
 * happens where the thread of one input falls behind that of another. */
DqWide dq_turns_of_delay(DqSequencer *self, const DqArrival *arrival, DqWide counter);
/* Whether its packets came up to the last of the run. */
gboolean dq_feed_was_sending(const DqSequencer *self, const DqFeed *feed);
/* The longest that it can be without a packet while it is sending. */
gint64 dq_feed_longest_pause(const DqSequencer *self, const DqFeed *feed);
/* For a packet that comes @gap after its feed's last. An outage moves @at on by its wraps. */
DqGapMeaning dq_explain_gap(const DqSequencer *self, const DqFeed *feed, gint64 gap,
                            const DqArrival *arrival, DqPosition *at);
/* Call it once the feed has the time of the packet after @gap. */
void dq_learn_gap(DqFeed *feed, gint64 gap, DqGapMeaning meaning);
gboolean dq_had_time(const DqFeed *feed, gint64 gap, DqWide advance);
/* grid.c: whether timestamps keep to their grid. */

DqWide dq_phase_change(const DqSequencer *self, DqWide phase, DqWide before);
gboolean dq_is_off_grid(const DqSequencer *self, const DqFeed *feed, DqWide phase);
/* Whether a packet has the new phase that the feed's probation began with. */
gboolean dq_keeps_phase(const DqSequencer *self, const DqFeed *feed, DqWide phase);
void dq_learn_phase(DqSequencer *self, DqFeed *feed, const DqPosition *at);
/* A frame number has come that lies @distance from another. It sets a step that is being learned,
 * if that is still unknown or turns out to be a multiple of the true one. */
void dq_learn_frame_step(DqSequencer *self, DqWide distance);
/* Whether the counter has a step, or there is a time, that packets must keep to. */
gboolean dq_has_grid(const DqSequencer *self);
/* Learns the steps again from the packets that wait in @replay, which begin a new run. */
void dq_relearn_steps(DqSequencer *self);

/* verdict.c */

DqVerdict dq_classify(DqSequencer *self, DqFeed *feed, DqTrigger trigger);
/* Whether the probation begins where its feed did, as a sender that starts again does. */
gboolean dq_starts_over(const DqSequencer *self, const DqFeed *feed);

/* probation.c. A verdict can end the run, and so free all feeds. */

void dq_probation_open(DqSequencer *self, DqFeed *feed, const DqHeld *packet, DqPosition at,
                       gint64 gap, DqGapMeaning meaning);
/* Returns FALSE if the probation has ended without @packet, which is then still to be dealt with.
 */
gboolean dq_probation_extend(DqSequencer *self, DqFeed *feed, const DqHeld *packet, gint64 gap);
/* Takes back what the feed has learned from the arrival times of its held packets. */
void dq_probation_restore_times(DqFeed *feed);
/* Ends it, and gives the caller its packets. */
GArray *dq_probation_close(DqSequencer *self, DqFeed *feed);
/* Carries out a verdict that does not depart. */
void dq_probation_resolve(DqSequencer *self, DqFeed *feed, DqVerdict verdict);
/* Ends the probations that only fill holes before @frame. */
void dq_probations_release(DqSequencer *self, DqWide frame, gboolean also_newcomers);

/* disorder.c */

/* Counts strays, or keeps them in @early if they may be early packets of a shuffled stream. */
void dq_set_strays_aside(DqSequencer *self, DqFeed *feed, const GArray *packets);
/* A packet was @depth slots out of order. */
void dq_learn_disorder(DqSequencer *self, DqWide depth, gboolean is_certain);
/* Decides the packets in @early, if it is time to or with @at_once. */
void dq_review_early(DqSequencer *self, gboolean at_once);

/* runs.c */

void dq_run_start(DqSequencer *self, const DqArrival *first);
/* For a feed whose verdict departs. The run follows it once no other feed stays. */
void dq_run_depart(DqSequencer *self, DqFeed *feed);
/* Ends its probation without a verdict, and has its packets sequenced again. */
void dq_run_replay_feed(DqSequencer *self, DqFeed *feed);
/* Makes a new sender on probation a member, and has its packets sequenced again. */
void dq_run_admit(DqSequencer *self, DqFeed *feed);
/* Decides the probations that are overdue, or with @all every one. */
void dq_run_review(DqSequencer *self, DqTrigger trigger, gboolean all);
/* Decides every probation, and sequences the packets that this frees. */
void dq_run_decide_all(DqSequencer *self, DqTrigger trigger);

/* leaving.c: when frames with holes leave, and which holes are loss. */

/* Whether the run's first frame waits for an input that has not been heard yet. Where the inputs
 * take turns, that one may have an earlier frame. */
gboolean dq_awaits_input(const DqSequencer *self);
/* Opens frames up to @frame. It refuses if that would push out what most lanes still fill. */
gboolean dq_advance(DqSequencer *self, const DqFeed *feed, DqWide frame);
/* For packets that arrive from @first to @last, reach up to @frame, and are of feeds whose fronts
 * lie at @front or further on. Whether the same frames leave, if those fronts only move at the end.
 */
gboolean dq_leaves_alike(const DqSequencer *self, DqWide front, DqWide frame, gint64 first,
                         gint64 last);
void dq_leave_before(DqSequencer *self, DqWide frame);
/* The stream is quiet: all frames leave but those that a continuous stream was filling. */
void dq_leave_finished(DqSequencer *self);
/* All frames leave, as the run's last. */
void dq_leave_run(DqSequencer *self, gboolean was_cut);

/* warnings.c */

void dq_count_unplaced(DqSequencer *self, const DqFeed *feed, DqLookup lookup, DqWide frame);
/* For packets of a feed that is excluded: a rival, or one that is out of sync. */
void dq_count_excluded(DqSequencer *self, const DqFeed *feed, guint packets);
void dq_warn_of_rival(DqSequencer *self, const DqFeed *rival);
void dq_warn_of_lost_sync(DqSequencer *self, const DqFeed *feed);
/* Logs an @event with the evidence of the feed's probation. @why is a sentence. */
void dq_log_probation(DqSequencer *self, const DqFeed *feed, const char *event, const char *why);
void dq_log_outage(DqSequencer *self, const DqFeed *feed, gint64 gap, DqWide slot);
void dq_report_lag(DqSequencer *self, const DqFeed *feed);
void dq_count_break(DqSequencer *self, const DqFeed *feed, DqVerdict cause);
void dq_count_unseen(DqSequencer *self, const DqFeed *feed, guint packets);

/* frame-step.c */

/* While the step is lacking, it holds a packet of another frame than the first. That may queue
 * those that it holds for replay. */
gboolean dq_awaits_frame_step(DqSequencer *self, const DqHeld *packet);
/* If at @least so many held packets are of one frame, that gives the step, and all are queued for
 * replay. */
void dq_confirm_frame_step(DqSequencer *self, guint least);
