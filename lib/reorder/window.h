/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The last stage of reordering: the open frames, which of their slots are filled, and what filled
 * the slots of the frames that left lately. It knows nothing of senders, counters or silences.
 *
 * A complete frame leaves by itself, once those before it have. The sequencer says when one with
 * holes leaves. One thread at a time. */
#pragma once

#include "reorder/builder.h"

/* Frames that are open at once, unless the user sets a number or the window has to grow. */
#define DQ_DEFAULT_WINDOW 4
/* With a frame field and no sequence, packets fill their lane in the order of arrival. */
#define DQ_NEXT_FREE G_MAXUINT

/* What a packet finds at its slot. */
typedef enum {
  DQ_FOUND_HOLE,     /* It is empty, in a frame that is open or can open. */
  DQ_FOUND_COPY,     /* It was filled by a packet with the same fingerprint. */
  DQ_FOUND_CONFLICT, /* It was filled by another packet. */
  DQ_FOUND_LATE,     /* It was empty when its frame left. */
  DQ_FOUND_TOO_OLD,  /* It lies before all that the window remembers. */
  DQ_FOUND_TOO_FAR,  /* It lies far beyond the newest frame. */
  DQ_LOOKUP_RESULTS,
} DqLookup;

typedef struct {
  /* It has no info until a packet comes, and none after it has left. Its mask is written then. */
  DqFrame frame;
  guint32 *fingerprints; /* Of each slot, or 0. They stay for a while after the frame has left. */
  guint *taken;          /* For DQ_NEXT_FREE: the places of each lane. */
  gboolean is_own;       /* The packets of another shard's frame are tracked, and not moved. */
} DqWindowFrame;

typedef struct {
  const DqReorderSettings *settings;
  const DqRules *rules;
  const DqLayout *layout;
  DqBuilder *builder;
  guint least, limit; /* Frames that stay open: at least, and at most. */
  guint history;      /* Frames that are remembered after they have left. */

  /* Frames are numbered as the run's counter says, without wrapping. */
  DqWide oldest; /* The first that is remembered. */
  DqWide next;   /* The first that has not left. */
  DqWide newest; /* The last that a packet has reached. */
  gint64 left_time, newest_time;
  gboolean any_left;    /* Since the last break. Until then, earlier frames can still open. */
  gboolean holds_first; /* While the caller sets this, no first frame after a break leaves. */
  gboolean has_skipped; /* The last break left out the frames from @skipped_from on. */
  DqWide skipped_from;
  gboolean is_renumbered; /* The caller sets it if indices no longer follow the sender's count. */
  guint32 compared;       /* The bits of a fingerprint that a copy has to match. */

  /* The rest is private. */
  DqWide index_shift, shard_shift;
  gboolean has_forgotten;
  DqWindowFrame *ring; /* Frame f is at f & ring_mask. */
  guint ring_mask;
  guint32 *spare;
} DqWindow;

/* All pointers outlive the window. This initialises @builder, and clearing clears it. */
void dq_window_init(DqWindow *window, const DqReorderSettings *settings, const DqRules *rules,
                    DqBuilder *builder);
void dq_window_clear(DqWindow *window);

static inline DqWindowFrame *dq_window_at(const DqWindow *window, DqWide frame) {
  return &window->ring[(guint)frame & window->ring_mask];
}

/* These two make a break, after all frames have left. The first begins a run with @frame, whose
 * index is @index. The second goes on in the same run, and counts the frames between as missing. */
void dq_window_start(DqWindow *window, DqWide frame, DqWide index, gint64 time);
void dq_window_skip(DqWindow *window, DqWide frame, gint64 time);

/* Makes @frame the newest. Frames must then leave until no more than the limit are open. */
void dq_window_extend(DqWindow *window, DqWide frame, gint64 time);
/* Makes @frame the first open one, if it lies before that and still can open. */
void dq_window_open_earlier(DqWindow *window, DqWide frame);

/* The place that a packet without one takes, which is the last where its lane is full. */
guint dq_window_next_place(const DqWindow *window, DqWide frame, guint lane);
/* Frames count as near if they are fewer than @reach from the open ones. */
DqLookup dq_window_look_up(const DqWindow *window, DqWide frame, guint place,
                           const DqArrival *arrival, guint reach);
/* For a packet that finds a hole, in a frame that is no later than the newest. */
void dq_window_place(DqWindow *window, DqWide frame, guint place, const DqArrival *arrival);

/* The first open frame leaves. @edge of its holes lie outside the stream, and are no loss. */
void dq_window_leave(DqWindow *window, guint edge);
void dq_window_leave_complete(DqWindow *window);

/* Counts missing @slots, of which @edge lie outside the stream. */
void dq_window_count_missing(const DqWindow *window, guint64 slots, guint64 edge);
/* Whether @frame belongs to this shard. */
gboolean dq_window_owns(const DqWindow *window, DqWide frame);
/* The packets in frames that have not left. */
guint64 dq_window_open_packets(const DqWindow *window);
