/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The last stage of reordering: the open frames, which of their slots are filled, and what filled
 * the slots of the frames that left lately. It knows nothing of senders, counters or silences.
 *
 * A complete frame leaves by itself, once those before it have. The sequencer says when one with
 * holes leaves. One thread at a time. */
#pragma once

#include "reorder/builder.h"
#include "reorder/extents.h"
#include "reorder/stamper.h"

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
  /* Its frame has no info until a packet comes, and none after it has left. The mask is written
   * then. Until that, the info's count of missing slots is 0 only once the frame is complete. */
  DqDraft draft;
  /* What filled it: a fingerprint or 0 for each place of each lane, or else each lane's extents.
   * That stays for a while after the frame has left. */
  guint32 *fingerprints;
  DqExtents *extents;
  guint64 unfilled;     /* Bytes, where it has extents. */
  GArray *rests;        /* Of DqHole: what short packets have left of their slots. Or NULL. */
  guint *taken;         /* For DQ_NEXT_FREE: the places of each lane. */
  DqLaneValues *values; /* For each lane, or NULL. */
  gboolean is_own;      /* The packets of another shard's frame are tracked, and not moved. */
} DqWindowFrame;

/* The holes of one lane so far, in the units of dq_layout_extent(). */
typedef struct {
  guint64 lost, edge;
} DqLaneHoles;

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
  gboolean any_left; /* Since the last break. Until then, earlier frames can still open. */
  /* While the caller sets either of these, no first frame after a break leaves by itself. */
  gboolean holds_first, awaits_input;
  gboolean has_skipped; /* The last break left out the frames from @skipped_from on. */
  DqWide skipped_from;
  gboolean is_renumbered; /* The caller sets it if indices no longer follow the sender's count. */
  guint32 compared;       /* The bits of a fingerprint that a copy has to match. */

  guint64 *edges; /* For each lane. The caller fills these in before a frame with holes leaves. */
  DqStamper stamper;

  /* The rest is private. */
  DqWide index_shift;
  gboolean has_forgotten;
  DqWindowFrame *ring; /* Frame f is at f & ring_mask. */
  guint ring_mask;
  guint32 *spare;
  DqLaneHoles *lane_holes;
  GArray *holes; /* Of DqHole: those of the frame that left last, if it was cut by bytes. */
} DqWindow;

/* All pointers outlive the window. This initialises @builder, and clearing clears it. */
void dq_window_init(DqWindow *window, const DqReorderSettings *settings, const DqRules *rules,
                    DqBuilder *builder);
void dq_window_clear(DqWindow *window);

static inline DqWindowFrame *dq_window_at(const DqWindow *window, DqWide frame) {
  return &window->ring[(guint)frame & window->ring_mask];
}

static inline guint32 *dq_window_cell(const DqLayout *layout, const DqWindowFrame *entry,
                                      guint place, guint lane) {
  return entry->fingerprints + (gsize)lane * layout->places + place;
}

/* These two make a break, after all frames have left. The first begins a run with @frame. The
 * second goes on in the same run, and counts the frames between as missing. */
void dq_window_start(DqWindow *window, DqWide frame, gint64 time);
void dq_window_skip(DqWindow *window, DqWide frame, gint64 time);

/* Makes @frame the newest. Frames must then leave until no more than the limit are open. */
void dq_window_extend(DqWindow *window, DqWide frame, gint64 time);
/* Makes @frame the first open one, if it lies before that and still can open. */
void dq_window_open_earlier(DqWindow *window, DqWide frame);

/* The place that a packet without one takes, which is the last where its lane is full. */
guint dq_window_next_place(const DqWindow *window, DqWide frame, guint lane);
/* Frames count as near if they are fewer than @reach from the open ones. @within is a position in
 * the lane, as dq_layout_extent() counts them. */
DqLookup dq_window_look_up(const DqWindow *window, DqWide frame, guint64 within,
                           const DqArrival *arrival, guint reach);
/* These two are for a packet that finds a hole, in a frame that is no later than the newest. */
void dq_window_place(DqWindow *window, DqWide frame, guint place, const DqArrival *arrival);
/* Places as much as fits in the frame, of a packet of which @done bytes lie in earlier frames.
 * Returns how many bytes that is. */
guint dq_window_place_bytes(DqWindow *window, DqWide frame, guint64 offset,
                            const DqArrival *arrival, guint done);

/* Whether all its packets find holes. Its frame has not left. */
gboolean dq_window_has_room(const DqWindow *window, const DqRow *row);
/* Opens a @frame that is no later than the newest, for a first packet that arrived at @time. */
void dq_window_open(DqWindow *window, DqWide frame, gint64 time);
/* Its frame is open, and has room. The caller has noted its header values. */
void dq_window_place_row(DqWindow *window, const DqRow *row);

/* The first open frame leaves. With @has_edges, so many of each lane's holes as the window's edges
 * say lie outside the stream, and are no loss. */
void dq_window_leave(DqWindow *window, gboolean has_edges);
void dq_window_leave_complete(DqWindow *window);

/* Whether @frame belongs to this shard. */
gboolean dq_window_owns(const DqWindow *window, DqWide frame);
/* The packets in frames that have not left. */
guint64 dq_window_open_packets(const DqWindow *window);

/* holes.c. Amounts are in the units of dq_layout_extent(). */

/* Counts the holes of a frame that leaves, and warns of the first. It writes the frame's mask, or
 * returns its DqHoles where the mask is finer than the packets. */
GArray *dq_window_settle_holes(DqWindow *window, DqWindowFrame *entry, gboolean has_edges);
/* Counts holes in a lane, of which @edge lie outside the stream. */
void dq_window_count_missing(DqWindow *window, guint lane, guint64 missing, guint64 edge);
/* Holes that were counted as loss turn out to lie outside the stream. */
void dq_window_excuse(DqWindow *window, guint lane, guint64 edge);
