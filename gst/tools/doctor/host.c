/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The kernel's settings for memory, sockets and cores. */
#include "tools/doctor/doctor.h"

#include "memory/region.h"

#include <sys/resource.h>

#define CPUS "/sys/devices/system/cpu"
#define SOCKET_BUFFER ((gint64)(64 * DQ_MIB))

static void examine_huge_pages(void) {
  const gint64 small =
      MAX(0, dq_sysfs_number("/sys/kernel/mm/hugepages/hugepages-2048kB", "free_hugepages"));
  const gint64 large =
      MAX(0, dq_sysfs_number("/sys/kernel/mm/hugepages/hugepages-1048576kB", "free_hugepages"));
  print_result(small || large ? VERDICT_OK : VERDICT_ABSENT, "hugepages",
               "echo 1024 | sudo tee /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
               "%ld of 2 MiB and %ld of 1 GiB are free%s", small, large,
               small || large ? "" : ". DPDK on a PCI device and memory=huge need some");
}

static void examine_memlock(void) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY)
    print_result(VERDICT_OK, "memlock", NULL, "unlimited");
  else
    print_result(limit.rlim_cur < 4 * DQ_GIB ? VERDICT_ABSENT : VERDICT_OK, "memlock",
                 "sudo prlimit --pid $$ --memlock=unlimited",
                 "%lu KiB. Raw links and RoCE lock all their buffers", limit.rlim_cur / 1024);
}

static void examine_socket_buffer(void) {
  const gint64 most = dq_sysfs_number("/proc/sys/net/core", "rmem_max");
  g_autofree char *remedy = g_strdup_printf("sudo sysctl -w net.core.rmem_max=%ld", SOCKET_BUFFER);
  if (most < 0)
    print_result(VERDICT_UNKNOWN, "rmem_max", remedy,
                 "it is not shown here, as in many containers. Set it on the host");
  else
    print_result(most < SOCKET_BUFFER ? VERDICT_SLOW : VERDICT_OK, "rmem_max", remedy,
                 "%ld bytes%s", most,
                 most < SOCKET_BUFFER ? ", so a UDP socket drops packets in a short stall" : "");
}

static void examine_governor(void) {
  g_auto(GStrv) cores = dq_sysfs_find(CPUS "/cpu[0-9]*/cpufreq");
  guint saving = 0;
  for (GStrv core = cores; *core; core++) {
    g_autofree char *governor = dq_sysfs_text(*core, "scaling_governor");
    saving += g_strcmp0(governor, "performance") != 0;
  }
  if (!*cores)
    print_result(VERDICT_UNKNOWN, "CPU governor", NULL,
                 "the kernel does not set the clock, as in a virtual machine");
  else
    print_result(saving ? VERDICT_SLOW : VERDICT_OK, "CPU governor",
                 "echo performance | sudo tee " CPUS "/cpu*/cpufreq/scaling_governor",
                 "performance on %u of %u cores", g_strv_length(cores) - saving,
                 g_strv_length(cores));
}

static void examine_isolation(void) {
  g_autofree char *cores = dq_sysfs_text(CPUS, "isolated");
  if (cores && *cores)
    print_result(VERDICT_OK, "CPU isolation", NULL, "cores %s are isolated: give them as cpu-core",
                 cores);
  else
    print_result(
        VERDICT_SLOW, "CPU isolation",
        "sudoedit /etc/default/grub && sudo update-grub  # add isolcpus=CORES nohz_full=CORES "
        "rcu_nocbs=CORES",
        "no core is isolated, so other work interrupts polling");
}

void examine_system(void) {
  examine_huge_pages();
  examine_memlock();
  examine_socket_buffer();
  examine_governor();
  examine_isolation();
}
