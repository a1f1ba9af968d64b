/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Pinning a borrowed thread to a core, and giving it back as it was. */
#pragma once

#include "base/status.h"

#include <sched.h>

typedef struct {
  gboolean pinned;
  cpu_set_t before;
} DqAffinity;

/* Checks the `cpu-core` property, and finds the core's NUMA node (-1: unknown, or no core). */
gboolean dq_affinity_check(int core, int *node, GError **error);

/* Both act on the calling thread. A @core of -1 pins nothing. */
gboolean dq_affinity_pin(DqAffinity *affinity, int core, GError **error);
void dq_affinity_restore(DqAffinity *affinity);
