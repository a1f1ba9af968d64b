/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Noticing that a stream gives no data, though packets come: because none has ever passed match, or
 * because the data's sender goes on with packets that no longer do. One thread at a time. */
#pragma once

#include "reorder/placement.h"
#include "reorder/senders.h"

typedef struct {
  const DqReorderSettings *settings;
  DqReport *report;
  DqSenders *senders;
  int input;

  /* The rest is its own. */
  gboolean has_data, has_warned;
  guint32 sender, size; /* Of the last data packet. */
  guint64 packets;      /* Of that sender since then, which are not yet counted. */
  guint64 small;        /* Those of them that are far smaller than the data. */
  guint64 usual;        /* The most that have come between two data packets. */
  gint64 first_time;    /* Of the first of those. */
  gboolean is_counting;
} DqUnmatched;

/* Call it with the @last of a batch of data packets. Up to @gap others came between them. */
static inline void dq_unmatched_see_data(DqUnmatched *self, const DqPacket *last, guint gap) {
  self->has_data = TRUE;
  self->sender = last->sender;
  self->size = last->length;
  self->usual = MAX(self->usual, MAX(self->packets, gap));
  self->packets = self->small = 0;
  self->is_counting = FALSE;
}

/* For @count packets, none of which is data. */
void dq_unmatched_see_others(DqUnmatched *unmatched, const DqPacket *packets, guint count);
/* The stream has ended. */
void dq_unmatched_end(DqUnmatched *unmatched);
/* Warns once if packets were filtered, and none was data. Publish the counters first. */
void dq_unmatched_warn_of_no_data(DqUnmatched *unmatched);
