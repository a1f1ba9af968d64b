/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga without a device: what a device would check of each packet, before the assembly. */
#pragma once

#include "hsb/assembly.h"
#include "rdma/receive-protocol.h"

typedef struct {
  DqReceiveProtocol *protocol;
  const DqRdmaSettings *settings;
  DqReport *report;
  GArray *allowed;
  DqAssembly *assembly;
  DqIcrcCache cache;
  gboolean learns; /* The next write gives the queue pair and the key. */
} DqHsbValidator;

/* Also sets the ring, queue pair and rkey of @protocol. Clear @validator in any case. */
gboolean dq_hsb_validator_init(DqHsbValidator *validator, DqReceiveProtocol *protocol,
                               const DqRdmaSettings *settings, DqMemory memory, DqReport *report,
                               GError **error);
void dq_hsb_validator_clear(DqHsbValidator *validator);

/* DQ_AGAIN: there is no memory, so give the packet again. */
DqStatus dq_hsb_validator_pass(DqHsbValidator *validator, const DqTuple *tuple, DqPacket packet,
                               GError **error);
