/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending buffers over RDMA. They wait in a queue, and the caller or a thread of the sender's own
 * moves them on, whichever comes first. No call waits, and one thread at a time makes them. */
#pragma once

#include "rdma/send-protocol.h"

typedef struct DqRdmaSender DqRdmaSender;

/* Takes @error, on the sender's thread. Later calls give DQ_END. */
typedef void (*DqRdmaSenderFailed)(gpointer user_data, GError *error);

/* @settings are settled, and their strings lent. Only the sender counts in @report. Without
 * @failed, the next call gives the error. */
DqRdmaSender *dq_rdma_sender_new(const DqRdmaSettings *settings, DqSendProtocolNew *new_protocol,
                                 DqReport *report, DqRdmaSenderFailed failed, gpointer user_data,
                                 GError **error);
void dq_rdma_sender_free(DqRdmaSender *sender);

/* Readable when a call that gave DQ_AGAIN is worth making again. */
int dq_rdma_sender_fd(const DqRdmaSender *sender);
/* The port that a server listens on. */
guint dq_rdma_sender_port(const DqRdmaSender *sender);

/* With DQ_OK it takes @buffer, whose fence must have passed. */
DqStatus dq_rdma_sender_put(DqRdmaSender *sender, DqRdmaBuffer *buffer, GError **error);
/* Ends the stream. DQ_OK once the peer has it all. */
DqStatus dq_rdma_sender_finish(DqRdmaSender *sender, GError **error);
