/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A pipeline's counters as Prometheus text. docs/reference/metrics.md has the names. */
#pragma once

#include "tools/run/meter.h"

/* To free. It reads the counters afresh on any thread, but not during meter_read(). */
char *metrics_write(const Meter *meter);
