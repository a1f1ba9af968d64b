/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/driver.h"

#include <net/if.h>
#include <sys/ioctl.h>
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

gboolean dq_nic_interface_is_promiscuous(const DqNic *nic) {
  struct ifreq answer = {0};
  return ask(nic->ifindex, SIOCGIFFLAGS, &answer) && answer.ifr_flags & IFF_PROMISC;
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

/* The thread may be preempted between two clocks, so the quickest of five readings counts. */
gboolean dq_nic_sample_clock(gboolean (*read_ticks)(gpointer device, guint64 *ticks),
                             gpointer device, DqClockSample *sample) {
  gint64 quickest = DQ_NEVER;
  for (guint i = 0; i < 5; i++) {
    const gint64 before = dq_now(), wall = dq_wall_time();
    guint64 ticks;
    if (!read_ticks(device, &ticks))
      return FALSE;
    const gint64 duration = dq_now() - before;
    if (duration < quickest)
      *sample = (DqClockSample){
          .ticks = ticks, .monotonic = before + duration / 2, .wall = wall + duration / 2};
    quickest = MIN(quickest, duration);
  }
  return TRUE;
}
