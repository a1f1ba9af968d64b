/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames under construction: their memory, the list of moves into them, and their delivery once
 * those moves are queued. One thread at a time.
 *
 * The first failure sticks. From then on frames get no memory and nothing is moved or delivered, so
 * its callers need no error paths. */
#pragma once

#include "convert/backend.h"
#include "data/frame.h"
#include "reorder/layout.h"
#include "reorder/placement.h"

/* Takes what @frame holds. FALSE: the stream is being stopped, and the frame was thrown away. */
typedef gboolean (*DqDeliverFunc)(DqFrame *frame, gpointer user_data);

typedef struct {
  const DqLayout *layout;
  DqBackend *backend;
  DqReport *report;
  DqWaker *waker;
  DqDeliverFunc deliver;
  gpointer user_data;
  gboolean drop_incomplete, is_sparse;
  DqStatus status;
  GError *error; /* Its owner frees it. */

  /* The rest is the builder's own. */
  DqPool *frames;
  guint frame_limit;
  DqMove *moves[DQ_SLOT_KINDS];
  guint counts[DQ_SLOT_KINDS];
  GArray *finished;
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

/* Gives @frame its memory. It may deliver other frames, and wait for downstream to return one. */
void dq_builder_open(DqBuilder *builder, DqFrame *frame);
/* Takes @frame, which need not have memory, and fills its holes. */
void dq_builder_finish(DqBuilder *builder, DqFrame *frame);
/* Takes a @frame of another shard. */
void dq_builder_skip(DqBuilder *builder, DqFrame *frame);

/* Queues the moves, and delivers the frames that are finished. */
void dq_builder_flush(DqBuilder *builder);

/* The packets in frames that are finished, and have not reached downstream. */
guint64 dq_builder_finished_packets(const DqBuilder *builder);

static inline void dq_builder_move(DqBuilder *builder, const DqFrame *frame, guint place,
                                   guint lane, const guint8 *from) {
  DqSlotKind kind = dq_layout_kind(builder->layout, place);
  if (G_UNLIKELY(!frame->data))
    return;
  builder->moves[kind][builder->counts[kind]++] =
      (DqMove){from, frame->data + dq_layout_offset(builder->layout, place, lane)};
  if (G_UNLIKELY(builder->counts[kind] == builder->backend->batch))
    dq_builder_flush(builder);
}
