/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The roce:// engine: a packet is a bare message on a reliable connection, as with wire=plain. */
#pragma once

#include "engines/engine.h"

DqRx *dq_roce_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error);
DqTx *dq_roce_open_tx(const DqTxSettings *settings, DqReport *report, GError **error);
