/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns the NIC's timestamps into the system's Unix time.
 *
 * What libibverbs calls a wall clock is the NIC's PTP clock, which drifts or runs on TAI, and whose
 * format depends on the firmware. So packets are stamped with the NIC's free-running counter, and
 * that is compared with the system's clock ten times a second while packets come. */
#pragma once

#include "engines/nic/driver.h"

#include <infiniband/verbs.h>

/* Each receive queue has its own. */
typedef struct {
  struct ibv_context *context;
  DqClockSample sample; /* The latest. */
  guint64 first_ticks;
  double tick;      /* In nanoseconds. */
  gint64 last_time; /* That a frame was given. */
  int has_failed;   /* Atomic. The timestamps turned out not to be the counter's. */
} DqVerbsClock;

/* Returns FALSE if the counter cannot be read. @kilohertz is its nominal frequency. */
gboolean dq_verbs_clock_init(DqVerbsClock *clock, struct ibv_context *context, guint64 kilohertz);
/* Replaces the counter's value in each frame's time with Unix time, or with 0 once it has failed.
 * @count is at least 1. */
void dq_verbs_clock_convert(DqVerbsClock *clock, DqNicFrame *frames, guint count);
