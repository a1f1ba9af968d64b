/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving buffers over RDMA: waiting for them, ending a run, and bringing them to the GPU where
 * the device could not. One thread at a time makes the calls. */
#pragma once

#include "base/waker.h"
#include "rdma/receive-protocol.h"

typedef struct DqRdmaReceiver DqRdmaReceiver;

/* @settings are settled, and their strings lent. */
DqRdmaReceiver *dq_rdma_receiver_new(const DqRdmaSettings *settings,
                                     DqReceiveProtocolNew *new_protocol, DqMemory memory,
                                     DqReport *report, DqWaker *waker, GError **error);
void dq_rdma_receiver_free(DqRdmaReceiver *receiver);

DqReceiveProtocol *dq_rdma_receiver_protocol(const DqRdmaReceiver *receiver);

/* Waits for the next buffer. After DQ_WAKE_FINISH it gives what has arrived, and then DQ_END. */
DqStatus dq_rdma_receiver_next(DqRdmaReceiver *receiver, DqRdmaBuffer *buffer, GError **error);
