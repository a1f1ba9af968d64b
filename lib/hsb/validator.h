/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga without a device: what a device would check of each packet, before the assembly. */
#pragma once

#include "hsb/assembly.h"
#include "rdma/receive-protocol.h"

typedef struct {
  DqReceiveWire *wire;
  const DqRdmaSettings *settings;
  DqReport *report;
  GArray *allowed;
  DqAssembly *assembly;
  DqIcrcCache cache;
  gboolean learns; /* The next write gives the queue pair and the key. */
} DqGate;

/* Also gives @wire its ring, queue pair and key. Clear @gate whether or not this succeeds. */
gboolean dq_gate_init(DqGate *gate, DqReceiveWire *wire, const DqRdmaSettings *settings,
                      DqMemory memory, DqReport *report, GError **error);
void dq_gate_clear(DqGate *gate);

/* DQ_AGAIN: there is no memory, so give the packet again. */
DqStatus dq_gate_pass(DqGate *gate, const DqTuple *tuple, DqPacket packet, GError **error);
