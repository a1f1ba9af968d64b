/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/pinning.h"

#include <sys/resource.h>

const char *dq_nic_gpudirect_remedy(const DqGpu *gpu) {
  return gpu->is_integrated
             ? "This GPU shares the host's memory, so set memory=pinned, which needs no copy."
             : "Load NVIDIA's open kernel modules, or nvidia-peermem.";
}

gboolean dq_nic_explain_pinning(const char *device, gsize size, int number, GError **error) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  g_autofree char *allowed = limit.rlim_cur == RLIM_INFINITY
                                 ? g_strdup("any amount")
                                 : g_strdup_printf("%lu KiB", (gulong)limit.rlim_cur / 1024);
  return dq_fail(error, DQ_ERROR_NO_SPACE,
                 "Cannot lock %zu KiB of memory for %s, where %s may be locked: %s. Run `ulimit -l "
                 "unlimited`, or lower pool-size.",
                 size / 1024, device, allowed, g_strerror(number));
}
