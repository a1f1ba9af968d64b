/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The dissector's last step: checking a packet's checksums, and passing, dropping or holding it. */
#pragma once

#include "engines/dissector.h"

/* A frame on its way through the dissector. */
typedef struct {
  DqRawFrame input;
  DqLink link;
  DqParsed parsed;
  DqParseResult result;
  DqTuple outer;
  DqTunnel tunnel;
  gboolean was_fragmented, is_segment;
  gboolean is_summed; /* Joining it has shown that its checksum is right. */
  DqChecksumCheck tunnel_check;
  DqDoubts doubts;
  DqExpectedChecksum expected; /* Of the packets that may follow it as a known flow. */
  gboolean is_learnable;
} DqDissected;

static inline gboolean dq_dissected_is_whole_udp(const DqDissected *frame) {
  return frame->result == DQ_PARSED_PAYLOAD && frame->parsed.tuple.kind == DQ_KIND_UDP;
}

/* For a whole UDP datagram. @check starts as DQ_CHECKSUM_NONE. Where the payload cannot be read, a
 * checksum that would need it gives DQ_CHECKSUM_WRONG. */
void dq_admission_check_udp(const DqDissected *frame, DqChecksumCheck *check);
/* Sets the frame's @tunnel_check. Call it before the tunnel's headers are taken off. */
void dq_admission_check_tunnel(DqDissected *frame);
/* For a whole UDP datagram in device memory: whether it must be read back to be verified. */
gboolean dq_admission_needs_payload(const DqDissector *dissector, const DqDissected *frame);

/* By the checksum of the tunnel around it. It counts a drop. */
DqVerdict dq_admission_check_fragment(DqDissector *dissector, const DqDissected *frame);
/* Returns whether @packet goes on at once. Otherwise it is dropped and counted, or held. */
gboolean dq_admission_decide(DqDissector *dissector, DqDissected *frame,
                             const DqChecksumCheck *check, const DqPacket *packet);
