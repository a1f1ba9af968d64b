/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Any engine's transmit queue, paced. */
#pragma once

#include "engines/engine.h"

typedef struct DqSender DqSender;

/* @report counts by dq_tx_counters. It and @waker outlive the sender. */
DqSender *dq_sender_new(const DqTxSettings *settings, DqReport *report, DqWaker *waker,
                        GError **error);
void dq_sender_free(DqSender *sender);

/* Sends the packets of a host @burst from @done on, and advances that. After DQ_INTERRUPTED the
 * same call goes on where it stopped. */
DqStatus dq_sender_send(DqSender *sender, const DqBurst *burst, guint *done, GError **error);
