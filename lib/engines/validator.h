/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Deciding what a wrong checksum means. In most flows the packet is damaged. But some instruments
 * never make right checksums, and a capture on the sending host is taken before the NIC makes them.
 * Only a flow's other packets tell which it is, so the validator keeps a record of each flow.
 *
 * Its memory is bounded: the flow that was seen longest ago is forgotten. */
#pragma once

#include "base/report.h"
#include "data/burst.h"
#include "packet/checksum.h"

/* One checksum of one packet. A tunnelled packet has two. */
typedef struct {
  DqChecksumResult result;
  DqEnds ends;
  guint16 residue;              /* Of a wrong one: what dq_checksum_finish() gave, or 0. */
  gboolean addresses_are_right; /* The IPv4 header's own checksum shows it. */
  /* It is not filled in, and that is no cause for a warning: the packet came over a virtual link,
   * where nothing damages it, and is too short to be likely to hold several datagrams. */
  gboolean is_harmless;
} DqChecksumCheck;

/* In order of precedence, for a packet with several. */
typedef enum { DQ_VERDICT_PASS, DQ_VERDICT_WAIT, DQ_VERDICT_DROP } DqVerdict;

typedef struct DqValidator DqValidator;
typedef struct DqFlowRecord DqFlowRecord;

DqValidator *dq_validator_new(DqReport *report);
void dq_validator_free(DqValidator *validator);

/* With DQ_VERDICT_WAIT, @record is set to the packet's flow. That is remembered until it is given
 * to dq_flow_record_release(). */
DqVerdict dq_validator_check(DqValidator *validator, const DqChecksumCheck *check,
                             DqFlowRecord **record);
/* Counts a packet that is dropped for its checksum. */
void dq_validator_count_drop(DqValidator *validator);

typedef enum { DQ_FLOW_UNDECIDED, DQ_FLOW_VERIFIED, DQ_FLOW_NEVER_RIGHT } DqFlowState;
DqFlowState dq_validator_state(const DqValidator *validator, const DqEnds *ends);
/* It grows whenever the state of a flow changes while some of its packets wait. */
guint dq_validator_decisions(const DqValidator *validator);

/* What is now known about the packets of this flow that had to wait. */
DqVerdict dq_flow_record_verdict(const DqFlowRecord *record);
/* For a flow whose packets cannot wait for much more evidence: decides on less, if there is any. */
void dq_validator_hurry(DqValidator *validator, DqFlowRecord *record);
void dq_flow_record_release(DqFlowRecord *record);
