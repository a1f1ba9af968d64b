/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The file:// engine: pcap and pcapng files. */
#pragma once

#include "engines/engine.h"

DqRx *dq_capture_open(const DqRxSettings *settings, const DqRxContext *context, GError **error);
