/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The descriptions of a burst's packets. A table is apart from its burst, so that the boundaries
 * can outlive the memory without a copy. Any thread may make these calls. */
#pragma once

#include "data/packet.h"
#include "memory/pool.h"

/* An atomic GRcBox. */
typedef struct {
  DqPacket *packets;
  DqBlock *block; /* The pinned memory that they lie in, or NULL if they follow here. */
} DqPacketTable;

/* With a @gpu, a large table lies where that can read it, as long as such memory lasts. */
DqPacketTable *dq_packet_table_new(guint capacity, DqGpu *gpu);
void dq_packet_table_unref(DqPacketTable *table);
