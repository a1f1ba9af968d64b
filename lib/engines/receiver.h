/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Any engine's receive queue as a series of bursts: waiting, batching and the end of a run. */
#pragma once

#include "engines/engine.h"

typedef struct DqReceiver DqReceiver;

/* @report counts by dq_rx_counters. It and @waker outlive the receiver. */
DqReceiver *dq_receiver_new(const DqRxSettings *settings, DqMemory memory, DqReport *report,
                            DqWaker *waker, GError **error);
void dq_receiver_free(DqReceiver *receiver);

/* Waits for a burst of at least one packet. After DQ_WAKE_FINISH it gives what had arrived by
 * then, and DQ_END. */
DqStatus dq_receiver_next(DqReceiver *receiver, DqBurst **burst, GError **error);

/* Brings the count of the kernel's drops up to date. From any thread. */
void dq_receiver_refresh(DqReceiver *receiver);

guint dq_receiver_port(const DqReceiver *receiver);
