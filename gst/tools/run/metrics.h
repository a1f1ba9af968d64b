/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A pipeline's counters as Prometheus text. docs/reference/metrics.md has the names. */
#pragma once

#include "tools/run/meter.h"

/* On any thread. To free. */
char *metrics_write(const Meter *meter);
