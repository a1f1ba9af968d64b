/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga, the protocol of the Holoscan Sensor Bridge: RoCE writes into a ring of pages. */
#pragma once

#include "rdma/receive-protocol.h"
#include "rdma/send-protocol.h"

/* Sends on an RDMA device or a UDP socket. */
DqSendProtocolNew dq_hsb_send_new;
/* Receives on an RDMA device, which writes into the ring itself. */
DqReceiveProtocolNew dq_hsb_device_receive_new;

/* Receives from the queue of an engine: a UDP socket, a raw link or a capture. */
DqReceiveProtocolNew dq_hsb_receive_new;
/* Checks the settings of that queue, and opens nothing. */
gboolean dq_hsb_receive_check(const DqRdmaSettings *settings, GError **error);
/* These two work from any thread, as dq_queue_refresh() and dq_queue_progress() do. */
void dq_hsb_receive_refresh(DqReceiveProtocol *protocol);
guint64 dq_hsb_receive_progress(DqReceiveProtocol *protocol, gboolean all);
