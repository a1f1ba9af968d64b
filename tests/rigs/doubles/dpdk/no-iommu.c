/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* For LD_PRELOAD: tells the engine that DPDK runs on physical addresses, as it does on a host
 * without an IOMMU. DPDK's own libraries get the truth, since they need huge pages for that. */
#include <dlfcn.h>
#include <rte_eal.h>
#include <string.h>

enum rte_iova_mode rte_eal_iova_mode(void) {
  Dl_info caller = {.dli_fname = ""};
  dladdr(__builtin_return_address(0), &caller);
  return strstr(caller.dli_fname, "libdq-dpdk") ? RTE_IOVA_PA : RTE_IOVA_VA;
}
