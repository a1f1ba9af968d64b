/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the XDP program and its loader agree on. */
#pragma once

#include "flow/rule.h"

/* The map of rules has two halves, so that the one in use is never written to. */
typedef struct {
  uint16_t first, count;
} DqXdpSelection;

/* For each destination port, the program counts the packets that it left to a local listener. */
#define DQ_XDP_PORTS 65536

/* The port for which it has left the most. */
typedef struct {
  uint32_t port, packets;
} DqXdpSpared;
