/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The udp:// engine: the kernel's sockets. */
#pragma once

#include "engines/engine.h"

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error);
DqTx *dq_udp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error);

/* Takes @socket. */
DqTx *dq_udp_wrap_in_tunnel(DqTx *socket, const DqTxSettings *settings, DqReport *report,
                            GError **error);
