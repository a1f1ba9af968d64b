/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending buffers over RDMA. They wait in a queue, and the caller or a thread of the outlet's own
 * moves them on, whichever comes first. No call waits, and one thread at a time makes them. */
#pragma once

#include "rdma/buffer.h"
#include "rdma/settings.h"

typedef struct DqOutlet DqOutlet;

/* Takes @error, on the outlet's thread. Later calls give DQ_END. */
typedef void (*DqOutletFailed)(gpointer user_data, GError *error);

/* @settings are settled, and their strings lent. Only the outlet counts in @report. Without
 * @failed, the next call gives the error. */
DqOutlet *dq_outlet_new(const DqRdmaSettings *settings, DqReport *report, DqOutletFailed failed,
                        gpointer user_data, GError **error);
void dq_outlet_free(DqOutlet *outlet);

/* Readable when a call that gave DQ_AGAIN is worth making again. */
int dq_outlet_fd(const DqOutlet *outlet);
/* That a server listens on. */
guint dq_outlet_port(const DqOutlet *outlet);

/* With DQ_OK it takes @cargo, whose fence must have passed. */
DqStatus dq_outlet_put(DqOutlet *outlet, DqCargo *cargo, GError **error);
/* Ends the stream. DQ_OK once the peer has it all. */
DqStatus dq_outlet_finish(DqOutlet *outlet, GError **error);
