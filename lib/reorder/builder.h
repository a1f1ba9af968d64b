/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames under construction: their memory, the list of moves into them, and their delivery once
 * those moves are queued. One thread at a time.
 *
 * The first failure sticks. From then on frames get no memory and nothing is moved or delivered, so
 * its callers need no error paths. */
#pragma once

#include "convert/backend.h"
#include "data/validity.h"
#include "reorder/layout.h"
#include "reorder/pieces.h"
#include "reorder/placement.h"
#include "reorder/tile.h"

/* Takes what @frame holds, which has a type and the samples of so many @packets. */
typedef void (*DqTakeFrameFunc)(DqFrame *frame, guint packets, gpointer user_data);

/* A frame, with what it needs until it is delivered. */
typedef struct {
  DqFrame frame;
  /* Packets that begin or end inside a sample gather in @raw before they are converted. @gathered
   * lists them as DqHoles. Both are NULL until there is one. */
  DqBlock *raw;
  GArray *gathered;
  guint packets;          /* That were placed in it. */
  gboolean is_incomplete; /* It lacks packets. The rest of a short packet's slot does not count. */
} DqDraft;

static inline void dq_draft_clear(DqDraft *draft) {
  dq_frame_clear(&draft->frame);
  g_clear_pointer(&draft->raw, dq_block_unref);
  g_clear_pointer(&draft->gathered, g_array_unref);
  *draft = (DqDraft){0};
}

typedef struct {
  const DqLayout *layout;
  const DqFormat *format;
  DqBackend *backend;
  DqReport *report;
  DqWaker *waker;
  DqTakeFrameFunc deliver;
  gpointer user_data;
  gboolean drop_incomplete, is_sparse;
  guint64 most_frames;                    /* After so many the status is DQ_END. 0: no limit. */
  guint64 opened_frames, finished_frames; /* So far. The window counts the first. */
  DqStatus status;
  GError *error; /* Its owner frees it. */

  /* The rest is the builder's own. */
  DqFrameType *type;      /* An atomic GRcBox, for the frames that finish next. */
  gboolean has_fine_mask; /* Its slots are not those of the packets. */
  DqPool *frames, *raw_frames;
  guint frame_limit;
  DqMove *moves[DQ_SLOT_KINDS];
  guint counts[DQ_SLOT_KINDS];
  DqMove *tile_moves; /* For the CPU: that of each packet of a tile, or zeros. */
  guint tile_count;
  DqPieces pieces, raw_pieces;
  GArray *finished;    /* Of DqDraft. */
  guint64 undelivered; /* The packets in finished frames that a stop has overtaken. */
  gint64 excess_holes; /* Bytes by which holes have lately exceeded data. */
  guint64 next_hole_warning;
  gboolean discont, skipped_discont, warned;
} DqBuilder;

/* Call it with the first members set. @window frames can be open at once. */
void dq_builder_init(DqBuilder *builder, guint window);
void dq_builder_clear(DqBuilder *builder);
/* Allows so many more @frames to be open. */
void dq_builder_widen(DqBuilder *builder, guint frames);

/* From now on, a mask can show holes that begin and end at any multiple of @size input bytes. */
void dq_builder_refine_mask(DqBuilder *builder, guint64 size);

/* Gives @draft its memory. It may deliver other frames, and wait for downstream to return one. */
void dq_builder_open(DqBuilder *builder, DqDraft *draft);
/* Takes @draft, which need not have memory, and fills its holes. These are the slots that its mask
 * lacks, or else the DqHoles in @holes, in order, from which it makes the mask. */
void dq_builder_finish(DqBuilder *builder, DqDraft *draft, const GArray *holes);
/* Takes a @draft of another shard. */
void dq_builder_skip(DqBuilder *builder, DqDraft *draft);

/* Moves @size bytes to @offset in a lane of a frame that is cut by bytes. */
void dq_builder_move_bytes(DqBuilder *builder, DqDraft *draft, guint lane, guint64 offset,
                           const guint8 *from, guint size);
/* Moves the whole samples of a packet that is shorter than its slot. Returns the rest of the slot.
 */
DqHole dq_builder_move_short(DqBuilder *builder, const DqDraft *draft, guint place,
                             const DqArrival *arrival);

/* Full slots, or packets of the usual size, that lie end to end in one lane of a frame. They are a
 * part of a tile's table. */
typedef struct {
  DqWide frame;
  guint64 within; /* The first one's position in the lane. */
  guint lane, count;
  const guint32 *fingerprints;
  const guint16 *packets;
  /* It is valid during a call, or if it @is_on_device until the moves are done. */
  const guint8 *const *samples;
  gboolean is_on_device;
} DqRow;

/* Moves the @filled ones of @row into @frame. Call the second function after a tile's last row. */
void dq_builder_move_row(DqBuilder *builder, const DqFrame *frame, const DqRow *row, guint filled);
void dq_builder_end_tile(DqBuilder *builder);

/* Queues the moves, and delivers the frames that are finished. */
void dq_builder_flush(DqBuilder *builder);

/* The packets in frames that are finished, and have not reached downstream. */
guint64 dq_builder_finished_packets(const DqBuilder *builder);

static inline void dq_builder_add_move(DqBuilder *builder, DqSlotKind kind, DqMove move) {
  builder->moves[kind][builder->counts[kind]++] = move;
  if (G_UNLIKELY(builder->counts[kind] == builder->backend->batch))
    dq_builder_flush(builder);
}

static inline void dq_builder_move(DqBuilder *builder, const DqFrame *frame, guint place,
                                   guint lane, const guint8 *from) {
  if (G_LIKELY(frame->data))
    dq_builder_add_move(
        builder, dq_layout_kind(builder->layout, place),
        (DqMove){.from = from, .to = frame->data + dq_layout_offset(builder->layout, place, lane)});
}
