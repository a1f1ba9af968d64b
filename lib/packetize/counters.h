/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a packetizer counts. docs/reference/counters.md says what each means. */
#pragma once

typedef enum {
  DQ_PACKETIZE_FRAMES,
  DQ_PACKETIZE_PACKETS,
  DQ_PACKETIZE_BYTES,
  DQ_PACKETIZE_BURSTS,
  DQ_PACKETIZE_CONTEXT,
  DQ_PACKETIZE_MISSING,
  DQ_PACKETIZE_MARKED,
  DQ_PACKETIZE_DISCARDED,
  DQ_PACKETIZE_BREAKS,
} DqPacketizeCounter;

extern const char *const dq_packetize_counters[];
