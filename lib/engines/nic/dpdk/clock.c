/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turning the NIC's timestamps into the system's time. */
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"

#include <rte_mbuf_dyn.h>

#define FIRST_INTERVAL_US 10000

static gboolean read_ticks(gpointer self, guint64 *ticks) {
  return rte_eth_read_clock(((DqDpdk *)self)->port, ticks) == 0;
}

static void report_no_clock(DqDpdk *self, DqReport *report) {
  dq_report_notice(
      report, DQ_NOTICE_INFO,
      "Packets get the time of the poll, because dpdk://%s cannot read the NIC's "
      "clock.%s",
      self->name,
      dq_dpdk_is_mlx5(self) && self->isolated
          ? " An isolated port needs REAL_TIME_CLOCK_ENABLE=1 for that, which mlxconfig "
            "sets."
          : "");
}

gboolean dq_dpdk_find_clock(DqDpdk *self, DqReport *report) {
  DqDpdkClock *clock = &self->clock;
  if (!(self->info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP))
    return FALSE;
  if (dq_nic_sample_clock(read_ticks, self, &clock->first) &&
      rte_mbuf_dyn_rx_timestamp_register(&clock->offset, &clock->flag) == 0)
    return TRUE;
  /* A virtual device has no NIC. */
  if (self->is_pci)
    report_no_clock(self, report);
  return FALSE;
}

void dq_dpdk_start_clock(DqDpdk *self, DqReport *report) {
  DqDpdkClock *clock = &self->clock;
  const gboolean was_read = dq_nic_sample_clock(read_ticks, self, &clock->first);
  g_usleep(FIRST_INTERVAL_US);
  if (!was_read || !dq_nic_sample_clock(read_ticks, self, &clock->last) ||
      clock->last.ticks == clock->first.ticks) {
    clock->flag = 0;
    report_no_clock(self, report);
  }
}

/* The clocks are read once a second, and at first more often, so that the length of a tick is never
 * applied to a longer time than it was measured over. */
void dq_dpdk_stamp(DqDpdk *self, struct rte_mbuf *const *buffers, DqNicFrame *frames, guint count) {
  DqDpdkClock *clock = &self->clock;
  const DqClockSample *first = &clock->first, *last = &clock->last;
  DQ_LOCK(&clock->lock);
  const gint64 now = dq_now();
  if (now - last->monotonic > MIN(last->monotonic - first->monotonic, DQ_SECOND))
    dq_nic_sample_clock(read_ticks, self, &clock->last);
  const double tick =
      (double)(last->monotonic - first->monotonic) / (double)(last->ticks - first->ticks);
  const double earliest = (double)(first->monotonic - last->monotonic - DQ_SECOND);
  const double latest = (double)(now - last->monotonic + DQ_SECOND);
  for (guint i = 0; i < count; i++) {
    const guint64 ticks = *RTE_MBUF_DYNFIELD(buffers[i], clock->offset, rte_mbuf_timestamp_t *);
    const double since = (double)(gint64)(ticks - last->ticks) * tick;
    /* DPDK does not promise that packets are stamped by the clock that it reads. */
    if (buffers[i]->ol_flags & clock->flag && since > earliest && since < latest)
      frames[i].time = last->wall + (gint64)since;
  }
}
