/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Pools of buffers, in DPDK's memory or attached from outside. */
#include "engines/nic/dpdk/dpdk.h"

#include <rte_errno.h>

/* mlx5 registers the pages in which a pool's buffers start, and no others. So each pool has whole
 * pages of a region, and its buffers end where the last page does. */
static gsize part_size(guint count, guint size) {
  return dq_round_up((gsize)count * size, DQ_DPDK_PAGE);
}

static guint8 *find_buffers(const DqRegion *region, guint index, guint count, guint size) {
  const gsize skipped = -(guintptr)region->data % DQ_DPDK_PAGE;
  return region->data + skipped + (index + 1) * part_size(count, size) - (gsize)count * size;
}

/* With @outside, its buffers lie in the @index-th part of that. Only one thread takes from a
 * pool, and one gives back, so the ring is safe from preemption and needs no cache. */
static struct rte_mempool *make_pool(DqDpdk *self, guint count, guint size, DqRegion *outside,
                                     guint index, gboolean is_for_rx, GError **error) {
  /* Names are for the process, and a pool can outlive its port. */
  static int serial;
  char name[RTE_MEMPOOL_NAMESIZE];
  g_snprintf(name, sizeof name, "dq%d", g_atomic_int_add(&serial, 1));
  const int node = rte_eth_dev_socket_id(self->port);
  struct rte_mempool *pool;
  if (outside) {
    guint8 *part = find_buffers(outside, index, count, size);
    const struct rte_pktmbuf_extmem memory = {.buf_ptr = part,
                                              .buf_iova = (guintptr)part,
                                              .buf_len = (gsize)count * size,
                                              .elt_size = size};
    pool = rte_pktmbuf_pool_create_extbuf(name, count, 0, 0, size, node, &memory, 1);
  } else {
    /* A stack gives back the buffers that are still in the cache. Not every DPDK has its driver. */
    pool =
        is_for_rx ? rte_pktmbuf_pool_create_by_ops(name, count, 0, 0, size, node, "stack") : NULL;
    pool = pool ? pool : rte_pktmbuf_pool_create(name, count, 0, 0, size, node);
  }
  if (!pool)
    g_set_error(error, DQ_ERROR, DQ_ERROR_NO_SPACE,
                "dpdk://%s cannot get %zu MiB for its buffers: %s. Lower pool-size, or %s.",
                self->name, (gsize)count * size / DQ_MIB, rte_strerror(rte_errno),
                rte_eal_has_hugepages() ? "run: sysctl -w vm.nr_hugepages=1024"
                                        : "set eal-args=\"--no-huge --no-shconf -m 8192\"");
  return pool;
}

/* For @count buffers of @size bytes on each queue. FALSE without an error means that the NIC cannot
 * use such memory. */
static gboolean make_region(DqDpdk *self, DqMemory memory, guint count, guint size,
                            DqRegion **region, GError **error) {
  /* An allocation need not start at a page, so it has one to spare. */
  const gsize total = self->nic.rx_queues * part_size(count, size) + DQ_DPDK_PAGE;
  *region = dq_region_new(memory, dq_round_up(total, 2 * DQ_MIB), error);
  if (*region && !dq_dpdk_attach(self, *region))
    g_clear_pointer(region, dq_region_unref);
  return *region != NULL;
}

static guint head_size(guint split) {
  return dq_round_up(RTE_PKTMBUF_HEADROOM + split, RTE_CACHE_LINE_SIZE);
}

/* Why the device cannot fill the plan's memory, as far as that is known beforehand, or NULL. */
static const char *find_obstacle(const DqDpdk *self, const DqNicPlan *plan) {
  const struct rte_eth_rxseg_capa *parts = &self->info.rx_seg_capa;
  const gboolean on_device = plan->memory.kind == DQ_MEMORY_DEVICE;
  if (dq_dpdk_is(self, "net_ring") || dq_dpdk_is(self, "net_af_xdp"))
    return "It brings buffers of its own";
  if (on_device && !(self->info.rx_queue_offload_capa & RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT &&
                     parts->max_nseg >= 2 && parts->multi_pools && parts->offset_allowed))
    return dq_dpdk_is_mlx5(self)
               ? "It does not split frames with mprq_en. Leave that argument out"
               : "Its driver cannot split frames at a fixed length. Try memory=pinned";
  /* The gap for a head is the buffer's headroom. */
  if (on_device && plan->split > RTE_PKTMBUF_HEADROOM)
    return "Set header-size to at most " G_STRINGIFY(RTE_PKTMBUF_HEADROOM);
  if (!dq_dpdk_takes_addresses(self))
    return "DPDK runs on physical addresses. Turn the IOMMU on, and bind the port to vfio-pci";
  return NULL;
}

/* Returns why the device refuses the memory, or NULL. That counts only without an error. */
static const char *make_regions(DqDpdk *self, const DqNicPlan *plan, guint count, GError **error) {
  static const char *const locked = "It cannot lock that memory. Run `ulimit -l unlimited`";
  const DqMemory pinned = {
      .kind = DQ_MEMORY_PINNED, .node = plan->memory.node, .gpu = plan->memory.gpu};
  const gboolean on_device = plan->memory.kind == DQ_MEMORY_DEVICE;
  if (on_device && !make_region(self, pinned, count, head_size(plan->split), &self->heads, error))
    return locked;
  /* DPDK does not register memory by dma-buf. */
  if (!make_region(self, plan->memory, count, self->buffer_size, &self->nic.region, error))
    return on_device ? "It cannot register the GPU's memory. Run `modprobe nvidia-peermem`, lower "
                       "pool-size to fit the GPU's BAR1, or set memory=pinned"
                     : locked;
  self->nic.split = on_device ? plan->split : 0;
  return NULL;
}

/* Pinned and device memory are attached where the device can fill them. */
static gboolean choose_memory(DqDpdk *self, const DqNicPlan *plan, guint count, GError **error) {
  g_autoptr(GError) failure = NULL;
  self->nic.memory = plan->memory;
  if (plan->memory.kind != DQ_MEMORY_PINNED && plan->memory.kind != DQ_MEMORY_DEVICE)
    return TRUE;
  const char *obstacle = find_obstacle(self, plan);
  obstacle = obstacle ? obstacle : make_regions(self, plan, count, &failure);
  if (failure) {
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
  }
  if (obstacle) {
    self->nic.memory = DQ_HOST_MEMORY;
    dq_report_notice(
        plan->report, DQ_NOTICE_INFO,
        "Packets are copied on their way, because dpdk://%s cannot fill %s memory. %s.", self->name,
        dq_memory_name(plan->memory.kind), obstacle);
  }
  return TRUE;
}

gboolean dq_dpdk_make_pools(DqDpdk *self, const DqNicPlan *plan, GError **error) {
  DqNic *nic = &self->nic;
  guint count = dq_nic_divide_buffers(nic, plan->size, self->buffer_size,
                                      MIN(self->info.rx_desc_lim.nb_max, 8192));
  if (plan->queues && !choose_memory(self, plan, count, error))
    return FALSE;
  for (guint i = 0; i < nic->rx_queues; i++) {
    DqDpdkRx *rx = &self->rx[i];
    rx->pool = make_pool(self, count, self->buffer_size, nic->region, i, TRUE, error);
    /* There are no more heads than payloads. mlx5 loses a frame, uncounted, if it gets a new buffer
     * for the head and then none for the rest. */
    if (rx->pool && nic->split)
      rx->heads = make_pool(self, count, head_size(nic->split), self->heads, i, TRUE, error);
    if (!rx->pool || (nic->split && !rx->heads))
      return FALSE;
  }
  return TRUE;
}

/* A port has several transmit queues in case sinks come, and a pool only for those that do. */
struct rte_mempool *dq_dpdk_tx_pool(DqDpdk *self, guint queue, GError **error) {
  /* A loopback's buffers are also lent by its reader. */
  guint count = 2 * self->tx_ring + 4 * DQ_NIC_BATCH + (self->nic.is_private ? self->nic.spare : 0);
  if (!self->tx[queue].pool)
    self->tx[queue].pool = make_pool(self, count, self->buffer_size, NULL, 0, FALSE, error);
  return self->tx[queue].pool;
}

void dq_dpdk_free_memory(DqDpdk *self) {
  for (guint i = 0; i < DQ_MAX_QUEUES; i++) {
    rte_mempool_free(self->rx[i].pool);
    rte_mempool_free(self->rx[i].heads);
    g_free(self->rx[i].joined);
  }
  for (guint i = 0; i < DQ_DPDK_TX_QUEUES; i++)
    rte_mempool_free(self->tx[i].pool);
  g_clear_pointer(&self->heads, dq_region_unref);
  g_clear_pointer(&self->nic.region, dq_region_unref);
}
