/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving buffers over RDMA: waiting for them, ending a run, and bringing them to the GPU where
 * the device could not. One thread at a time makes the calls. */
#pragma once

#include "base/waker.h"
#include "rdma/receive-protocol.h"

typedef struct DqIntake DqIntake;

/* @settings are settled, and their strings lent. */
DqIntake *dq_intake_new(const DqRdmaSettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error);
void dq_intake_free(DqIntake *intake);

const DqReceiveWire *dq_intake_wire(const DqIntake *intake);

/* Waits for the next buffer. After DQ_WAKE_FINISH it gives what has arrived, and then DQ_END. */
DqStatus dq_intake_next(DqIntake *intake, DqCargo *cargo, GError **error);
