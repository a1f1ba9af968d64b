/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counting the frames that were lost before they reached a queue. */
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"

#include <linux/if_packet.h>
#include <sys/socket.h>

#define DISCARDS_INTERVAL_US 100000

GArray *dq_dpdk_find_packet_sockets(const GArray *known) {
  GArray *found = g_array_new(FALSE, FALSE, sizeof(int));
  g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
  for (const char *name; folder && (name = g_dir_read_name(folder));) {
    int fd = (int)g_ascii_strtoll(name, NULL, 10), family = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    for (guint i = 0; known && i < known->len; i++)
      family = g_array_index(known, int, i) == fd ? 0 : family;
    if (family == AF_PACKET)
      g_array_append_val(found, fd);
  }
  return found;
}

/* These two need the lock. Both have mlx5 read its basic counters, and two threads that do so at
 * once can make it believe that one has wrapped around. */

static gboolean read_discards(DqDpdk *self, guint64 *count) {
  return rte_eth_xstats_get_by_id(self->port, &self->drops.discards_id, count, 1) == 1;
}

static void add_up(DqDpdk *self) {
  DqDpdkDrops *drops = &self->drops;
  struct rte_eth_stats counts = {0};
  rte_eth_stats_get(self->port, &counts);
  for (guint i = 0; i < drops->sockets->len; i++) {
    struct tpacket_stats since = {0};
    getsockopt(g_array_index(drops->sockets, int, i), SOL_PACKET, PACKET_STATISTICS, &since,
               &(socklen_t){sizeof since});
    drops->socket_drops += since.tp_drops;
  }
  drops->total = counts.imissed + counts.ierrors + drops->socket_drops + drops->discards;
}

/* The driver asks the kernel for all of the port's counters, which is too slow for a thread that
 * polls. */
static gpointer follow_discards(gpointer data) {
  DqDpdk *self = data;
  DqDpdkDrops *drops = &self->drops;
  guint64 count;
  while (!g_async_queue_timeout_pop(drops->stop, DISCARDS_INTERVAL_US)) {
    DQ_LOCK(&drops->lock);
    if (read_discards(self, &count) && count > drops->first_discards + drops->discards)
      drops->discards = count - drops->first_discards;
    add_up(self);
  }
  return NULL;
}

/* mlx5's basic statistics have only the frames that found a queue without buffers. If the bus or
 * the GPU takes frames too slowly, the port discards them before that. */
void dq_dpdk_watch_discards(DqDpdk *self) {
  DqDpdkDrops *drops = &self->drops;
  if (!dq_dpdk_is_mlx5(self) ||
      rte_eth_xstats_get_id_by_name(self->port, "rx_phy_discard_packets", &drops->discards_id) !=
          0 ||
      !read_discards(self, &drops->first_discards))
    return;
  drops->stop = g_async_queue_new();
  drops->reader = g_thread_new("daqiri-discards", follow_discards, self);
}

void dq_dpdk_unwatch_discards(DqDpdk *self) {
  DqDpdkDrops *drops = &self->drops;
  if (!drops->reader)
    return;
  g_async_queue_push(drops->stop, drops);
  g_thread_join(g_steal_pointer(&drops->reader));
  g_clear_pointer(&drops->stop, g_async_queue_unref);
}

/* It does not wait for the reader, which leaves a new total anyway. */
guint64 dq_dpdk_count_drops(DqNic *nic) {
  DqDpdk *self = (DqDpdk *)nic;
  DqDpdkDrops *drops = &self->drops;
  if (!drops->reader)
    g_mutex_lock(&drops->lock);
  else if (!g_mutex_trylock(&drops->lock))
    return drops->total;
  add_up(self);
  g_mutex_unlock(&drops->lock);
  return drops->total;
}
