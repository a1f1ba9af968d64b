/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What reordering counts. */
#pragma once

#include "base/log.h"

typedef enum {
  DQ_REORDER_PACKETS, /* The sum of the six below. */
  DQ_REORDER_PLACED,
  DQ_REORDER_DUPLICATE,
  DQ_REORDER_LATE,
  DQ_REORDER_STRAY,
  DQ_REORDER_FILTERED,
  DQ_REORDER_MALFORMED,
  DQ_REORDER_MISSING,
  DQ_REORDER_FRAMES,
  DQ_REORDER_INCOMPLETE_FRAMES,
  DQ_REORDER_RESYNCS,
  DQ_REORDER_EDGE,      /* Of the missing. */
  DQ_REORDER_DISCARDED, /* Of the duplicate and late: those that are no proved copies. */
  DQ_REORDER_SPARSE,    /* Of the missing: those that the sensor leaves out on purpose. */
  DQ_REORDER_NEW_RUNS,  /* Of the resyncs: those that are no loss. */
  DQ_REORDER_UNMATCHED, /* Of the filtered: what the data's sender sent in place of data. */
  DQ_REORDER_UNSEEN,    /* Packets that packet-count shows to have been sent, and never came. */
  DQ_REORDER_MALFORMED_CONTEXT, /* Context packets whose values could not be used. */
  DQ_REORDER_ABSENT_FRAMES,     /* By which the stream fell short of num-frames. */
  DQ_REORDER_HELD,              /* A level, not a sum: packets whose fate later ones decide. */
} DqReorderCounter;

extern const char *const dq_reorder_counters[];
