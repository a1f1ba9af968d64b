/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells systemd how a run is doing. Outside a service, or without libsystemd, it does nothing. */
#pragma once

#include "tools/run/meter.h"

typedef struct {
  gint64 watchdog_period, next_feed; /* In microseconds. The period is 0 without a watchdog. */
} Notifier;

/* Says that the sources listen. */
void notifier_start(Notifier *notifier);
/* Call it on each turn of the main loop and from nowhere else, so that a hang is noticed. */
void notifier_feed_watchdog(Notifier *notifier);
void notifier_show(const Meter *meter);
void notifier_announce_end(void);
