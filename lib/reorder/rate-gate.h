/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Several inputs reach a change of sample rate at different times. The packets of the new rate wait
 * here until those of the old one have all come. One thread at a time. */
#pragma once

#include "reorder/schedule.h"
#include "reorder/sequencer.h"

typedef struct {
  DqSchedule *schedule;
  const DqSenders *senders;

  /* The rest is its own. */
  GArray *packets;   /* Of DqHeld. */
  GHashTable *feeds; /* The lanes and senders of those. */
  DqTuning change;   /* That they wait for. */
  gsize bytes;
  guint copied;
  guint unbroken; /* How many have come since the last packet of the old rate. */
} DqRateGate;

/* Call it with the first members set. */
void dq_rate_gate_init(DqRateGate *gate);
void dq_rate_gate_clear(DqRateGate *gate);

/* Whether a change lies ahead, so that each packet must be offered. */
gboolean dq_rate_gate_is_closed(const DqRateGate *gate);
/* Takes @arrival if it has the new rate. */
gboolean dq_rate_gate_holds(DqRateGate *gate, const DqArrival *arrival);
/* Whether the wait is over. @sequencer is that of the old rate, or NULL. */
gboolean dq_rate_gate_may_open(const DqRateGate *gate, const DqSequencer *sequencer,
                               gboolean is_idle);
/* Gives up its packets. The new rate holds from here on. */
GArray *dq_rate_gate_open(DqRateGate *gate);
/* Copies the packets that still lie in their bursts. */
void dq_rate_gate_keep(DqRateGate *gate, DqCopier *copier);
