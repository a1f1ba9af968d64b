/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The tcp:// engine. */
#pragma once

#include "engines/engine.h"

DqRx *dq_tcp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error);
DqTx *dq_tcp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error);
