/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The second stage of reordering: it unwraps counters, and decides from each packet's counter,
 * arrival time, sender and fingerprint what the packet is. docs/reference/sequencing.md explains
 * how. It never reads samples. One thread at a time. */
#pragma once

#include "base/clock.h"
#include "reorder/held.h"
#include "reorder/plan.h"
#include "reorder/senders.h"
#include "reorder/window.h"

/* A stream that has sent a whole frame is not probed for longer than this. */
#define DQ_PROBE_TIME (20 * DQ_MILLISECOND)
/* How long a lane is waited for, packets are held, and frames stay open in a quiet stream. */
#define DQ_QUIET_TIMEOUT DQ_SECOND
/* A gap between packets that is shorter than this says nothing about a restart. */
#define DQ_SILENCE (50 * DQ_MILLISECOND)

typedef struct DqSequencer DqSequencer;

/* How the field of the time property advances from slot to slot. */
typedef struct {
  guint64 step;   /* 0 where it is not checked. */
  guint64 jitter; /* In its ticks. */
} DqTimeStep;

/* All pointers outlive the sequencer. It keeps @learned_step, which is that of the rules or NULL,
 * up to date. */
DqSequencer *dq_sequencer_new(DqWindow *window, DqSenders *senders, DqTimeStep time_step,
                              DqStep *learned_step);
void dq_sequencer_free(DqSequencer *sequencer);

/* Says that the first packets have shown no step of the frame numbers, so the next frame will. */
void dq_sequencer_await_step(DqSequencer *sequencer);

/* Says that the first packet came well after the listening began, so that it joined no stream. */
void dq_sequencer_saw_start(DqSequencer *sequencer);

/* Takes packets up to the first whose size fits no slot, and returns how many. */
guint dq_sequencer_take(DqSequencer *sequencer, const DqArrival *arrivals, guint count);
/* Takes the packets that have waited for a layout. Their sizes fit. */
void dq_sequencer_take_held(DqSequencer *sequencer, const GArray *held);
/* For plain rules and one input, a shorter way that needs no arrivals: it places @packets for as
 * long as each only fills a hole, and returns how many. */
guint dq_sequencer_take_plain(DqSequencer *sequencer, const DqPacket *packets, DqColumns columns,
                              guint count);

/* What tiles must have been summarised by. It changes when a step is learned. */
const DqPlan *dq_sequencer_plan(const DqSequencer *sequencer);

typedef struct {
  DqTile tile;           /* It has a summary. */
  gboolean is_on_device; /* Its list of samples is. */
  DqColumns columns;     /* The rows of its packets, if the GPU has written them. */
  const DqPacket *(*get_packet)(gpointer user_data, guint index);
  /* As dq_placement_decode_one(), for the tile's packet @index. */
  gboolean (*decode)(gpointer user_data, guint index, DqArrival *arrival, DqHeaderValues *values);
  gpointer user_data;
} DqSummarized;

/* Places all data packets of a tile if they are ordinary. Otherwise it returns FALSE, and has
 * changed nothing. */
gboolean dq_sequencer_take_tile(DqSequencer *sequencer, const DqSummarized *summarized);

/* Copies the packets that are held, so that their burst can go. Flush the builder first. */
void dq_sequencer_keep(DqSequencer *sequencer, DqCopier *copier);

/* For how long no data has come, and what the sequencer then does. */
typedef enum {
  DQ_IDLE_LULL,    /* DQ_PROBE_TIME: held packets that only fill holes are placed. */
  DQ_IDLE_QUIET,   /* DQ_QUIET_TIMEOUT: all held packets are decided. Unless timeout-us is set, all
                    * frames leave but the one that a continuous stream was filling. */
  DQ_IDLE_TIMEOUT, /* timeout-us: all frames leave. */
} DqIdle;

void dq_sequencer_idle(DqSequencer *sequencer, DqIdle idle);
/* All frames leave, and no packet stays held. @was_cut says that packets came up to the end of the
 * capture or of the listening. The next packet starts a new run. */
void dq_sequencer_end(DqSequencer *sequencer, gboolean was_cut);
/* How many feeds belong to the run. */
guint dq_sequencer_members(const DqSequencer *sequencer);
/* For the end of a run: whether in every lane the earliest of @next, which are DqHeld, is the
 * packet that follows the run's last. Their timestamps' step is at least @shrinkage times the
 * run's. */
gboolean dq_sequencer_goes_on_with(DqSequencer *sequencer, const GArray *next, double shrinkage);
/* Whether @one was sent a little before @other, going by their counters. */
gboolean dq_sequencer_precedes(const DqSequencer *self, const DqArrival *one,
                               const DqArrival *other);

/* All that it has taken, and those of them that it holds. */
guint64 dq_sequencer_packets(const DqSequencer *sequencer);
guint dq_sequencer_held(const DqSequencer *sequencer);
