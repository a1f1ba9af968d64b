/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A UDP socket as an unreliable queue pair that only writes, a packet a request. */
#pragma once

#include "rdma/route.h"
#include "rdma/settings.h"

/* The queue pair for wire=fpga that the uri asks for, a socket or an RDMA device's. Gives the most
 * bytes of a write in @write_size. */
DqQueuePair *dq_open_writer(const DqRdmaSettings *settings, DqReport *report, guint *write_size,
                            GError **error);
