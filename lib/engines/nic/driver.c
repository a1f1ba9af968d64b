/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/driver.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define LEAST_BUFFERS 1024

static gboolean ask(guint ifindex, unsigned long question, struct ifreq *answer) {
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  gboolean answered = if_indextoname(ifindex, answer->ifr_name) && ioctl(fd, question, answer) == 0;
  close(fd);
  return answered;
}

void dq_nic_describe(DqNic *nic, guint ifindex) {
  struct ifreq answer = {0};
  nic->ifindex = ifindex;
  nic->mtu = ask(ifindex, SIOCGIFMTU, &answer) ? answer.ifr_mtu : 1500;
  if (ask(ifindex, SIOCGIFHWADDR, &answer))
    memcpy(nic->mac, answer.ifr_hwaddr.sa_data, DQ_MAC_SIZE);
}

void dq_nic_follow_interface(DqNic *nic, const DqNicPlan *plan) {
  char name[IF_NAMESIZE];
  dq_nic_describe(nic, nic->ifindex);
  if (!if_indextoname(nic->ifindex, name))
    nic->mtu = plan->mtu ? plan->mtu : nic->mtu;
  else if (plan->mtu && plan->mtu != nic->mtu)
    dq_report_notice(plan->report, DQ_NOTICE_WARNING,
                     "mtu=%u has no effect, because the kernel has %s at %u. Run: ip link set %s "
                     "mtu %u",
                     plan->mtu, name, nic->mtu, name, plan->mtu);
}

gboolean dq_nic_interface_is_up(DqNic *nic) {
  struct ifreq answer = {0};
  return !ask(nic->ifindex, SIOCGIFFLAGS, &answer) || answer.ifr_flags & IFF_RUNNING;
}

guint dq_nic_divide_buffers(DqNic *nic, gsize size, gsize buffer_size, guint most) {
  guint count = CLAMP(size / buffer_size / MAX(nic->rx_queues, 1), LEAST_BUFFERS, 1 << 20);
  nic->ring = 1U << (g_bit_storage(MIN(count / 2, most)) - 1);
  nic->spare = count - nic->ring - 4 * DQ_NIC_BATCH;
  return count;
}

void dq_nic_mention_fragments(DqReport *report) {
  dq_report_notice(
      report, DQ_NOTICE_INFO,
      "IP fragments have no ports, so the NIC's rules leave them to the kernel. If the "
      "sender fragments, set offload=off.");
}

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
