/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is wrong with the settings of a source or a sink on any machine. Nothing is opened. */
#pragma once

#include "engines/engine.h"

gboolean dq_rx_check(const DqRxSettings *settings, GError **error);
gboolean dq_tx_check(const DqTxSettings *settings, GError **error);
