/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Recognising and splitting packets that GSO or GRO made of several datagrams.
 *
 * A capture does not record the size of those datagrams. But a counter in their headers comes back
 * at that distance within a packet, each time one step further, and goes on in the next packet. */
#pragma once

#include "packet/parse.h"

/* The largest UDP payload with an MTU of 1500. */
#define DQ_LARGEST_PLAIN_PAYLOAD 1472
/* Counters are sought in so many bytes at the start of a datagram. */
#define DQ_MERGED_REACH 64

/* Where a 16-bit counter comes back within a packet. */
typedef struct {
  guint size, offset;
  gboolean is_big_endian;
  guint16 step;
} DqRepetition;

/* The state of one flow. It starts as zeros. */
typedef struct {
  guint8 last_head[DQ_MERGED_REACH];
  guint last_length;
  DqRepetition candidate;
  guint evidence; /* The steps of its counter that were seen. */
  guint searches, longest;
  guint segment_size; /* It is 0 until the evidence is enough. */
} DqMergeDetector;

/* Takes the flow's next payload, and returns the size of its datagrams if they are found to be
 * merged, or else 0. A search takes up to milliseconds, so it uses up one of the caller's @budget,
 * and one flow makes only a few. */
guint dq_merge_detector_add(DqMergeDetector *detector, const guint8 *payload, guint length,
                            guint *budget);

/* Makes @segment the frame of one datagram, with right lengths and checksums. Its payload is that
 * of the merged @frame from @offset on, and at most @size bytes. */
void dq_merged_write_segment(GByteArray *segment, const guint8 *frame, const DqParsed *parsed,
                             guint offset, guint size);
