/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Any engine's DqRx as a series of bursts: waiting, batching and the end of a run. */
#pragma once

#include "engines/engine.h"

typedef struct DqReceiver DqReceiver;

/* Takes the members of @context but its allocator. Its report counts by dq_rx_counters, and
 * like its waker outlives the receiver. It opens a DqRx of @engine, or if that is NULL, takes @rx.
 */
DqReceiver *dq_receiver_new(const DqRxSettings *settings, const DqRxContext *context,
                            const DqEngine *engine, DqRx *rx, GError **error);
void dq_receiver_free(DqReceiver *receiver);

/* Waits for a burst of at least one packet. After DQ_WAKE_FINISH it gives what had arrived by
 * then, and DQ_END. */
DqStatus dq_receiver_next(DqReceiver *receiver, DqBurst **burst, GError **error);

/* Takes the timeout and the speed of @settings, for the next burst. */
void dq_receiver_update(DqReceiver *receiver, const DqRxSettings *settings);

/* Ends the run at @deadline, unless a packet comes first. */
void dq_receiver_end_if_idle(DqReceiver *receiver, gint64 deadline);

/* These work from any thread. */

DqRx *dq_receiver_rx(const DqReceiver *receiver);
/* For the packets that are read from now on. */
void dq_receiver_set_flows(DqReceiver *receiver, const DqFlows *flows);
/* Brings the count of the kernel's or the NIC's drops up to date. */
void dq_receiver_refresh(DqReceiver *receiver);
