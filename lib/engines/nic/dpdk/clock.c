/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turning the NIC's timestamps into the system's time. */
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"

#include <rte_mbuf_dyn.h>

#define TRIES 3
#define FIRST_INTERVAL_US 10000

/* The thread can be preempted between two clocks, so the quickest of several tries counts. */
static gboolean read_clocks(DqDpdk *self, DqDpdkReading *best) {
  gint64 least = G_MAXINT64;
  for (guint i = 0; i < TRIES; i++) {
    DqDpdkReading reading = {.steady = dq_now()};
    if (rte_eth_read_clock(self->port, &reading.ticks) != 0)
      return FALSE;
    reading.wall = dq_wall_time();
    const gint64 taken = dq_now() - reading.steady;
    if (taken < least) {
      least = taken;
      *best = reading;
    }
  }
  return TRUE;
}

static void tell_no_clock(DqDpdk *self, DqReport *report) {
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
  if (read_clocks(self, &clock->first) &&
      rte_mbuf_dyn_rx_timestamp_register(&clock->offset, &clock->flag) == 0)
    return TRUE;
  /* A virtual device has no NIC. */
  if (self->is_pci)
    tell_no_clock(self, report);
  return FALSE;
}

void dq_dpdk_start_clock(DqDpdk *self, DqReport *report) {
  DqDpdkClock *clock = &self->clock;
  const gboolean was_read = read_clocks(self, &clock->first);
  g_usleep(FIRST_INTERVAL_US);
  if (!was_read || !read_clocks(self, &clock->last) || clock->last.ticks == clock->first.ticks) {
    clock->flag = 0;
    tell_no_clock(self, report);
  }
}

/* The clocks are read once a second, and at first more often, so that the length of a tick is never
 * applied to a longer time than it was measured over. */
void dq_dpdk_stamp(DqDpdk *self, struct rte_mbuf *const *buffers, DqNicFrame *frames, guint count) {
  DqDpdkClock *clock = &self->clock;
  const DqDpdkReading *first = &clock->first, *last = &clock->last;
  DQ_LOCK(&clock->lock);
  const gint64 now = dq_now();
  if (now - last->steady > MIN(last->steady - first->steady, DQ_SECOND))
    read_clocks(self, &clock->last);
  const double tick = (double)(last->steady - first->steady) / (double)(last->ticks - first->ticks);
  const double earliest = (double)(first->steady - last->steady - DQ_SECOND);
  const double latest = (double)(now - last->steady + DQ_SECOND);
  for (guint i = 0; i < count; i++) {
    const guint64 ticks = *RTE_MBUF_DYNFIELD(buffers[i], clock->offset, rte_mbuf_timestamp_t *);
    const double since = (double)(gint64)(ticks - last->ticks) * tick;
    /* DPDK does not promise that packets are stamped by the clock that it reads. */
    if (buffers[i]->ol_flags & clock->flag && since > earliest && since < latest)
      frames[i].time = last->wall + (gint64)since;
  }
}
