/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finding, starting and closing a port. */
#include "base/log.h"
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"
#include "base/sysfs.h"

#include <rte_flow.h>
#include <rte_mbuf_dyn.h>
#include <rte_pci.h>
#include <rte_version.h>

#define DEFAULT_MTU 9000
#define MELLANOX 0x15b3 /* Its PCI vendor id. */
#define TX_RING 1024
#define SLOT_OVERHEAD 96 /* Of net_af_packet's ring. */

/* DPDK's calls that add and remove ports are for one thread at a time. */
static GMutex ports_lock;
static gboolean taken[RTE_MAX_ETHPORTS];

static gboolean fail(DqDpdk *self, const char *action, int result, GError **error) {
  g_autofree char *log = dq_eal_take_log();
  return dq_fail(error, dq_error_from_errno(-result, DQ_ERROR_FAILED),
                 "Cannot %s dpdk://%s: %s (%s). Check mtu, pool-size and the device's arguments.",
                 action, self->name, rte_strerror(-result), log);
}

/* These have a fixed set of queues, all of which get packets. */
static gboolean has_fixed_queues(const DqDpdk *self) {
  return dq_dpdk_is(self, "net_af_packet") || dq_dpdk_is(self, "net_af_xdp") ||
         dq_dpdk_is(self, "net_pcap") || dq_dpdk_is(self, "net_ring");
}

static void choose_sizes(DqDpdk *self, const DqNicPlan *plan) {
  DqNic *nic = &self->nic;
  const struct rte_eth_dev_info *info = &self->info;
  const guint wanted = MAX(plan->queues, 1), most = MIN(info->max_rx_queues, DQ_MAX_QUEUES);
  nic->tx_queues = MIN(info->max_tx_queues, DQ_DPDK_TX_QUEUES);
  nic->rx_queues = dq_dpdk_is(self, "net_ring") ? nic->tx_queues
                   : has_fixed_queues(self)     ? most
                                                : MIN(wanted, most);
  /* net_tap has as many queues one way as the other. */
  if (!self->is_pci && !has_fixed_queues(self))
    nic->tx_queues = MIN(nic->tx_queues, nic->rx_queues);
  if (nic->ifindex)
    dq_nic_follow_interface(nic, plan);
  else if (plan->mtu)
    nic->mtu = plan->mtu;
  else
    nic->mtu = MIN(DEFAULT_MTU, MIN(info->max_mtu, info->max_rx_pktlen - DQ_FRAME_OVERHEAD));
  /* net_af_packet wants room for a slot of its ring. Some NICs count in whole kibibytes. */
  const char *slot = strstr(self->name, ",framesz=");
  guint least = slot ? g_ascii_strtoull(strchr(slot, '=') + 1, NULL, 10) : 2048;
  /* It discards a longer frame, and counts it as sent. */
  if (dq_dpdk_is(self, "net_af_packet") && least < nic->mtu + SLOT_OVERHEAD) {
    dq_report_notice(plan->report, DQ_NOTICE_WARNING,
                     "dpdk://%s cannot carry an MTU of %u. Add blocksz=16384,framesz=16384 to it.",
                     self->name, nic->mtu);
    nic->mtu = MAX(least, 2 * SLOT_OVERHEAD) - SLOT_OVERHEAD;
  }
  self->buffer_size = dq_round_up(CLAMP(least, nic->mtu + DQ_FRAME_OVERHEAD, 63U * 1024), 1024) +
                      RTE_PKTMBUF_HEADROOM;
}

/* A port that the kernel has too must leave it what no rule takes. Otherwise DPDK gets the
 * broadcasts and all that is sent to the port's address, even if it only sends. */
static gboolean isolate(DqDpdk *self, const DqNicPlan *plan, GError **error) {
  struct rte_flow_error failure = {0};
  if (!self->is_pci || !self->nic.ifindex || (plan->queues && !plan->isolate))
    return TRUE;
  if (rte_flow_isolate(self->port, 1, &failure) != 0)
    return dq_fail(error, DQ_ERROR_FAILED,
                   "dpdk://%s cannot be isolated (%s), so it would take ARP and SSH from the "
                   "kernel. Use xdp://, or set isolate=false on a daqirisrc to accept that.",
                   self->name, failure.message ? failure.message : "its driver gives no reason");
  self->isolated = self->nic.diverts_blindly = TRUE;
  if (plan->queues && plan->offload == DQ_OFFLOAD_OFF)
    dq_report_notice(plan->report, DQ_NOTICE_INFO,
                     "With offload=off, dpdk://%s takes all UDP from the kernel, also DNS and NTP.",
                     self->name);
  else if (plan->queues)
    dq_nic_mention_fragments(plan->report);
  return TRUE;
}

/* An E810 accepts a rule with several queues, but spreads packets by the port's own hash and key.
 * Fragments are not hashed, so those of one datagram stay on one queue. */
static void choose_hash(DqDpdk *self, struct rte_eth_conf *config) {
  const guint64 types = self->info.flow_type_rss_offloads & RTE_ETH_RSS_UDP;
  if (!self->is_pci || self->nic.rx_queues == 1 || self->offload == DQ_OFFLOAD_OFF || !types)
    return;
  memcpy(self->rss_key, dq_rss_key, DQ_RSS_KEY_SIZE);
  config->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
  config->rx_adv_conf.rss_conf =
      (struct rte_eth_rss_conf){.rss_key = self->info.hash_key_size ? self->rss_key : NULL,
                                .rss_key_len = self->info.hash_key_size,
                                .rss_hf = types};
}

static gboolean configure(DqDpdk *self, const DqNicPlan *plan, GError **error) {
  DqNic *nic = &self->nic;
  const struct rte_eth_dev_info *info = &self->info;
  /* A virtual device's MTU is the kernel's business, or nobody's. */
  struct rte_eth_conf config = {.rxmode.mtu = self->is_pci ? nic->mtu : 0};
  config.txmode.offloads =
      info->tx_offload_capa &
      (RTE_ETH_TX_OFFLOAD_MULTI_SEGS | (self->is_pci ? RTE_ETH_TX_OFFLOAD_UDP_CKSUM : 0));
  nic->checksums = (config.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;
  nic->verifies = plan->verify_checksums && info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  if (nic->verifies)
    config.rxmode.offloads |= info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;
  if (nic->split)
    config.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT | RTE_ETH_RX_OFFLOAD_SCATTER;
  choose_hash(self, &config);
  int result = rte_eth_dev_configure(self->port, nic->rx_queues, nic->tx_queues, &config);
  /* Timestamps cost a ConnectX the compression of its completions, so they are on only if they can
   * be used. That shows only once the port is configured. */
  if (result == 0 && plan->queues && dq_dpdk_find_clock(self, plan->report)) {
    config.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    result = rte_eth_dev_configure(self->port, nic->rx_queues, nic->tx_queues, &config);
  }
  dq_log_debug(plan->report,
               "The driver %s offers the offloads 0x%lx to receive and 0x%lx to send, of which "
               "0x%lx and 0x%lx are used. The port is %s",
               info->driver_name, info->rx_offload_capa, info->tx_offload_capa,
               config.rxmode.offloads, config.txmode.offloads,
               self->isolated ? "isolated" : "not isolated");
  return result == 0 || fail(self, "configure", result, error);
}

static gboolean set_up_queues(DqDpdk *self, GError **error) {
  DqNic *nic = &self->nic;
  const int node = rte_eth_dev_socket_id(self->port);
  /* A split frame takes two descriptors. */
  guint16 rx_ring = nic->ring * (nic->split ? 2 : 1), tx_ring = TX_RING;
  int result = rte_eth_dev_adjust_nb_rx_tx_desc(self->port, &rx_ring, &tx_ring);
  self->tx_ring = tx_ring;
  for (guint i = 0; i < nic->rx_queues && result == 0; i++) {
    union rte_eth_rxseg segments[] = {{.split = {.mp = self->rx[i].heads, .length = nic->split}},
                                      {.split = {.mp = self->rx[i].pool,
                                                 .length = self->buffer_size - RTE_PKTMBUF_HEADROOM,
                                                 .offset = RTE_PKTMBUF_HEADROOM}}};
    struct rte_eth_rxconf config = self->info.default_rxconf;
    if (nic->split) {
      config.offloads = RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT | RTE_ETH_RX_OFFLOAD_SCATTER;
      config.rx_seg = segments;
      config.rx_nseg = G_N_ELEMENTS(segments);
    }
    result = rte_eth_rx_queue_setup(self->port, i, rx_ring, node, &config,
                                    nic->split ? NULL : self->rx[i].pool);
  }
  for (guint i = 0; i < nic->tx_queues && result == 0; i++)
    result = rte_eth_tx_queue_setup(self->port, i, tx_ring, node, NULL);
  return result == 0 || fail(self, "set up the queues of", result, error);
}

static gboolean start(DqNic *nic, const DqNicPlan *plan, GError **error) {
  DqDpdk *self = (DqDpdk *)nic;
  self->offload = plan->offload;
  self->receives = plan->queues > 0;
  choose_sizes(self, plan);
  if (!isolate(self, plan, error) || !dq_dpdk_make_pools(self, plan, error) ||
      !configure(self, plan, error) || !set_up_queues(self, error))
    return FALSE;
  /* A ConnectX has the CPU copy short segments, unless this flag exists as it starts. */
  const int bit =
      rte_mbuf_dynflag_register(&(struct rte_mbuf_dynflag){.name = "mlx5_fine_granularity_inline"});
  self->no_copy_flag = bit < 0 ? 0 : RTE_BIT64(bit);
  /* Starting restores DPDK's idea of the mode, which net_af_packet writes to the interface. */
  if (dq_dpdk_is(self, "net_af_packet") && dq_nic_interface_is_promiscuous(nic))
    rte_eth_promiscuous_enable(self->port);
  int result = rte_eth_dev_start(self->port);
  if (result != 0)
    return fail(self, "start", result, error);
  /* Instruments often send to an address that they were built with. An interface that the kernel
   * has too is left as its owner set it. */
  if (plan->queues && !nic->ifindex)
    rte_eth_promiscuous_enable(self->port);
  /* A group that the kernel joins does not reach DPDK's queues. */
  if (plan->queues && (!nic->ifindex || (self->is_pci && !self->isolated)))
    rte_eth_allmulticast_enable(self->port);
  if (self->clock.flag)
    dq_dpdk_start_clock(self, plan->report);
  if (plan->queues)
    dq_dpdk_watch_discards(self);
  return TRUE;
}

static gboolean is_up(DqNic *nic) {
  struct rte_eth_link link = {0};
  /* Its reader will start it afresh. */
  if (dq_dpdk_is((DqDpdk *)nic, "net_ring"))
    return ((DqDpdk *)nic)->receives;
  return rte_eth_link_get_nowait(((DqDpdk *)nic)->port, &link) != 0 || link.link_status;
}

static void stop(DqNic *nic) {
  DqDpdk *self = (DqDpdk *)nic;
  guint16 other;
  if (!self->open)
    return;
  dq_dpdk_unwatch_discards(self);
  DQ_LOCK(&ports_lock);
  if (self->has_rules)
    rte_flow_flush(self->port, &(struct rte_flow_error){0});
  rte_eth_dev_stop(self->port);
  for (guint i = 0; i < DQ_DPDK_TX_QUEUES; i++)
    dq_dpdk_end_loan(&self->tx[i]);
  dq_dpdk_detach_all(self);
  rte_eth_dev_close(self->port);
  self->open = FALSE;
  taken[self->port] = FALSE;
  RTE_ETH_FOREACH_DEV_OF(other, self->info.device) {
    return;
  }
  rte_dev_remove(self->info.device);
}

static void free_dpdk(DqNic *nic) {
  DqDpdk *self = (DqDpdk *)nic;
  dq_dpdk_free_memory(self);
  g_hash_table_unref(self->regions);
  g_array_unref(self->drops.sockets);
  g_mutex_clear(&self->drops.lock);
  g_mutex_clear(&self->clock.lock);
  g_mutex_clear(&self->regions_lock);
  g_free(self->name);
  g_free(self);
}

/* A port usually has its device's name, but that of a bonded ConnectX has a longer one. */
static gboolean find_port(const char *device, guint16 *port) {
  struct rte_eth_dev_info info;
  if (rte_eth_dev_get_port_by_name(device, port) == 0)
    return TRUE;
  RTE_ETH_FOREACH_DEV(*port) {
    if (rte_eth_dev_info_get(*port, &info) == 0 && g_str_equal(rte_dev_name(info.device), device))
      return TRUE;
  }
  return FALSE;
}

/* In sysfs, or in the folder that DPDK is told to read in its place. */
static char *pci_path(const char *address) {
  const char *folder = g_getenv("SYSFS_PCI_DEVICES");
  return g_build_filename(folder ? folder : "/sys/bus/pci/devices", address, NULL);
}

/* @path is that of a PCI device, or NULL. */
static gboolean explain_probe(DqDpdk *self, const char *device, const char *path, GError **error) {
  g_autofree char *log = dq_eal_take_log();
  if (path && dq_sysfs_number(path, "vendor") == MELLANOX)
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "DPDK cannot use %s (%s). A ConnectX keeps its kernel driver. Install "
                   "librte-net-mlx5 and ibverbs-providers, and as root run: modprobe mlx5_ib",
                   device, log);
  if (path)
    return dq_fail(
        error, DQ_ERROR_NOT_FOUND,
        "DPDK cannot use %s (%s). Install its driver (apt search librte-net), and for an "
        "E810 /lib/firmware/intel/ice/ddp/ice.pkg, uncompressed. As root, run: modprobe "
        "vfio-pci; dpdk-devbind.py --bind=vfio-pci %s",
        device, log, device);
  return dq_fail(error, DQ_ERROR_NOT_FOUND,
                 "DPDK cannot make the device %s (%s). Check its name and arguments, run as root, "
                 "and install its driver (apt search librte-net).",
                 self->name, log);
}

static gboolean probe(DqDpdk *self, const DqLinkSettings *settings, GError **error) {
  g_autofree char *device = g_strndup(self->name, strcspn(self->name, ","));
  struct rte_pci_addr address;
  char full[PCI_PRI_STR_SIZE];
  self->is_pci = rte_pci_addr_parse(device, &address) == 0;
  if (self->is_pci)
    rte_pci_device_name(&address, full, sizeof full);
  g_autofree char *path = self->is_pci ? pci_path(full) : NULL;
  if (path && !g_file_test(path, G_FILE_TEST_EXISTS))
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "uri=dpdk://%s: there is no such PCI device. `lspci -D` lists them.",
                   self->name);
  if (!dq_eal_start(self->is_pci ? self->name : NULL, settings->eal_args, error))
    return FALSE;

  DQ_LOCK(&ports_lock);
  const char *port_name = self->is_pci ? full : device;
  /* Once DPDK has started, it finds a PCI device only by its own spelling of the address. */
  g_autofree char *devargs = g_strconcat(port_name, self->name + strlen(device), NULL);
  g_autoptr(GArray) before = dq_dpdk_find_packet_sockets(NULL);
  if (find_port(port_name, &self->port) && taken[self->port])
    return dq_fail(error, DQ_ERROR_BUSY,
                   "dpdk://%s is in use under another uri. Spell it the same on every element.",
                   self->name);
  if (!find_port(port_name, &self->port) &&
      (rte_dev_probe(devargs) != 0 || !find_port(port_name, &self->port)))
    return explain_probe(self, device, path, error);
  self->open = TRUE;
  taken[self->port] = TRUE;
  int result = rte_eth_dev_info_get(self->port, &self->info);
  if (result == 0 && dq_dpdk_is(self, "net_af_packet") &&
      RTE_VERSION < RTE_VERSION_NUM(25, 3, 0, 0)) {
    g_array_unref(self->drops.sockets);
    self->drops.sockets = dq_dpdk_find_packet_sockets(before);
  }
  return result == 0 || fail(self, "query", result, error);
}

/* net_af_packet has the kernel join IP fragments, and cuts off what does not fit a slot of its
 * ring. Its own default of 2,048 bytes would lose nearly every such datagram. */
static char *complete_devargs(const char *name) {
  const gboolean needs_slots = g_str_has_prefix(name, "net_af_packet") &&
                               !strstr(name, ",framesz=") && !strstr(name, ",blocksz=");
  return g_strconcat(name, needs_slots ? ",blocksz=32768,framesz=32768" : "", NULL);
}

DqNic *DQ_NIC_OPEN(const char *name, const DqLinkSettings *settings, GError **error) {
  static const DqNicOps ops = {.start = start,
                               .stop = stop,
                               .free = free_dpdk,
                               .receive = dq_dpdk_receive,
                               .release = dq_dpdk_release,
                               .overflows = dq_dpdk_count_drops,
                               .program = dq_dpdk_program,
                               .send = dq_dpdk_send,
                               .reaches = dq_dpdk_reaches,
                               .is_idle = dq_dpdk_is_idle,
                               .is_up = is_up};
  DqDpdk *self = g_new(DqDpdk, 1);
  *self =
      (DqDpdk){.nic.ops = &ops,
               .name = complete_devargs(name),
               .regions = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)dq_region_unref, NULL),
               .drops.sockets = g_array_new(FALSE, FALSE, sizeof(int))};
  g_mutex_init(&self->regions_lock);
  g_mutex_init(&self->clock.lock);
  g_mutex_init(&self->drops.lock);
  if (!probe(self, settings, error)) {
    stop(&self->nic);
    free_dpdk(&self->nic);
    return NULL;
  }
  rte_eth_macaddr_get(self->port, (struct rte_ether_addr *)self->nic.mac);
  /* The kernel's side of a tap is the other end of the wire. */
  self->nic.ifindex = dq_dpdk_is(self, "net_tap") ? 0 : self->info.if_index;
  self->nic.is_private = dq_dpdk_is(self, "net_ring") || dq_dpdk_is(self, "net_null");
  return &self->nic;
}
