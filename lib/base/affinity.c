/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/affinity.h"

#include <errno.h>
#include <numa.h>
#include <unistd.h>

gboolean dq_affinity_check(int core, int *node, GError **error) {
  long cores = MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);
  if (core < -1 || core >= cores)
    return dq_refuse(error, "cpu-core=%d does not exist. Give a core from 0 to %ld, or -1 for any.",
                     core, cores - 1);
  *node = core >= 0 && numa_available() == 0 ? numa_node_of_cpu(core) : -1;
  return TRUE;
}

gboolean dq_affinity_pin(DqAffinity *affinity, int core, GError **error) {
  if (core < 0)
    return TRUE;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  affinity->pinned = sched_getaffinity(0, sizeof affinity->before, &affinity->before) == 0 &&
                     sched_setaffinity(0, sizeof only, &only) == 0;
  return affinity->pinned ||
         dq_refuse(error,
                   "Cannot run on cpu-core=%d: %s. Choose a core that is online and in this "
                   "process's cpuset.",
                   core, g_strerror(errno));
}

void dq_affinity_restore(DqAffinity *affinity) {
  if (affinity->pinned)
    sched_setaffinity(0, sizeof affinity->before, &affinity->before);
  affinity->pinned = FALSE;
}
