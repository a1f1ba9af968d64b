/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga without a device: putting the packets of writes together as frames. There is no ring
 * in memory: a page's packets go straight into the frame that will leave. */
#pragma once

#include "hsb/frame-numbering.h"
#include "memory/allocator.h"
#include "rdma/packet.h"

typedef struct DqAssembly DqAssembly;

DqAssembly *dq_assembly_new(const DqRing *ring, DqMemory memory, guint64 pool_size,
                            DqReport *report);
void dq_assembly_free(DqAssembly *assembly);

/* DQ_AGAIN: there is no memory; take what is ready, and give the packet again. */
DqStatus dq_assembly_add(DqAssembly *assembly, const DqRocePacket *packet, const DqTuple *tuple,
                         gint64 time, GError **error);
/* The frames that are open become ready, with their holes. */
void dq_assembly_flush(DqAssembly *assembly);
gboolean dq_assembly_take(DqAssembly *assembly, DqRdmaBuffer *buffer);
