/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The description of one packet of a burst. Plain C that the kernels compile too. */
#pragma once

#include <stdint.h>

typedef struct {
  const uint8_t *data;    /* The payload, in the burst's memory. */
  int64_t time;           /* Of arrival, in nanoseconds since 1970. */
  uint32_t length;        /* Of the payload. */
  uint16_t header_length; /* From the Ethernet header's first byte to the payload. */
  uint16_t flow;          /* The id of the rule that matched; 0 without rules. */
  uint8_t queue;          /* The one that the rule leads to. */
  uint8_t was_fragmented;
  uint16_t ends;   /* Its place among the burst's, if that has any. */
  uint32_t sender; /* As dq_sender_id() gives it, or 0 where the sender is not known. */
} DqPacket;
