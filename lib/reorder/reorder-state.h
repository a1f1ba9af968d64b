/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What reorder.c, intake.c and dispatch.c share. */
#pragma once

#include "base/clock.h"
#include "data/burst.h"
#include "reorder/batcher.h"
#include "reorder/field-extractor.h"
#include "reorder/merger.h"
#include "reorder/reorder.h"

/* Packets whose headers are read together. */
#define DQ_CHUNK 256
/* If data comes this near to either end of a capture or of the listening, it was cut there. */
#define DQ_CUT_TIME (100 * DQ_MILLISECOND)

struct DqReorder {
  const DqReorderSettings *settings;
  DqRules rules;
  DqFormat format;
  DqBuilder builder;
  DqSenders senders;
  DqRateGate gate;
  DqStartup startup;
  DqContext context;
  GPtrArray *inputs;
  DqMerger merger;

  DqAllocator pinned_copies; /* For packets that the GPU cannot reach. */
  DqFieldExtractor *extractor;
  gboolean has_scanned_device;
  DqSummarizer *summarizer; /* For bursts that come without one. */
  guint64 tiled_packets;    /* Those that were taken by their summaries. */
  guint64 joined_packets;   /* Those of them that were in joined tiles. */
  DqBatcher batcher;
  DqScan gathering, waiting; /* The GPU is reading the fields of @waiting. */
  GPtrArray *unflushed;      /* The bursts whose moves are not all queued, or NULL. */

  gint64 published_held; /* The counter held, as it was last set, or -1. */
  gint64 first_burst;
  gint64 listened, listened_wall; /* When a live source began. 0 for any other. */
  gboolean has_data, has_new_data;
  gint64 last_data; /* When the last data packet was dealt with. */
  guint64 values[(DQ_MAX_FIELDS + 1) * DQ_CHUNK];
  DqArrival arrivals[DQ_CHUNK];
  DqHeaderValues header_values[DQ_CHUNK];
};

static inline gboolean dq_is_merged(const DqReorder *self, const DqReorderInput *input) {
  return input->can_wait && self->inputs->len > 1;
}

static inline gboolean dq_is_plain(const DqReorder *self, const DqReorderInput *input) {
  return self->rules.is_plain && !self->rules.has_sources && self->inputs->len == 1 &&
         !input->number;
}

/* The packets of one tile, and what is known of their headers. */
typedef struct {
  DqReorderInput *input;
  const DqBurst *burst;
  guint first, count;
  DqColumns columns; /* Their fields, if the GPU has read them. */
  DqTile tile;       /* Their summary, if its head is not NULL. It was made by @plan. */
  const DqPlan *plan;
  DqSummarizer *summarizer; /* That made it on the CPU, or NULL. */
} DqHeaders;

void dq_dispatch(DqReorder *self, const DqHeaders *headers);
/* Takes @count consecutive tiles of one input at once, by their @joined summary. Otherwise it
 * returns FALSE, and has taken no packet. */
gboolean dq_dispatch_joined(DqReorder *self, const DqHeaders *headers, guint count, DqTile joined);

/* Reads the headers of @burst where its memory allows, and sequences or queues its packets. */
DqStatus dq_intake_route(DqReorder *self, DqReorderInput *input, DqBurst *burst,
                         DqSummarizer *summarizer, GError **error);
/* Queues every move that is due, and copies the packets that are held, so that bursts can go. */
DqStatus dq_intake_flush(DqReorder *self, GError **error);
/* Starts the scan of what has been gathered, and meanwhile deals with the one before. */
DqStatus dq_intake_advance(DqReorder *self, GError **error);
/* Advances until no burst waits. */
DqStatus dq_intake_catch_up(DqReorder *self, GError **error);
