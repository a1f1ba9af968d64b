/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Probing, configuring and closing a port of the double. */
#include "double.h"

#include "base/clock.h"
#include "base/lock.h"

#include <rte_devargs.h>
#include <rte_malloc.h>
#include <unistd.h>

#define MELLANOX 0x15b3
#define INTEL 0x8086
#define DEVICE_ID 0xfffe /* No real driver claims it. */

static Port *ports[RTE_MAX_ETHPORTS];

void say(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *line = g_strdup_printf("\ndouble: %s\n", text);
  if (write(STDERR_FILENO, line, strlen(line)) < 0)
    g_error("The double cannot write its log.");
}

gboolean has_flag(const Port *port, const char *name) {
  return g_strv_contains((const char *const *)port->arguments, name);
}

Port *find_port(const PciDevice *device) {
  for (guint i = 0; i < G_N_ELEMENTS(ports); i++)
    if (ports[i] && ports[i]->pci == device)
      return ports[i];
  return NULL;
}

/* The real-time clock counts nanoseconds, here those of TAI. The other one counts cycles. */
guint64 read_ticks(const Port *port) {
  return has_flag(port, "real-time") ? dq_wall_time() + 37 * DQ_SECOND : dq_now() / 6;
}

/* mlx5_txpp.c, mlx5_txpp_read_clock(): the real-time clock is read through a BAR, which
 * mlx5_dev_configure() maps. The other clock cannot be read on an isolated port. ice_ethdev.c has
 * no such call. */
static int read_clock(Ethdev *ethdev, guint64 *ticks) {
  const Port *port = ethdev->data->port;
  if (!port->is_mlx5 ||
      (port->is_isolated && !(has_flag(port, "real-time") && port->is_configured)))
    return -ENOTSUP;
  *ticks = read_ticks(port);
  return 0;
}

static int get_info(Ethdev *ethdev, struct rte_eth_dev_info *info) {
  describe_nic(ethdev->data->port, info);
  return 0;
}

/* mlx5_ethdev.c, mlx5_dev_configure(): a key has 40 bytes. */
static int configure(Ethdev *ethdev) {
  Port *port = ethdev->data->port;
  const struct rte_eth_rss_conf *rss = &ethdev->data->config.rx_adv_conf.rss_conf;
  if (port->is_mlx5 && rss->rss_key && rss->rss_key_len != DQ_RSS_KEY_SIZE)
    return -EINVAL;
  port->is_configured = TRUE;
  return 0;
}

static int update_link(Ethdev *ethdev, int waits) {
  ethdev->data->link.link_status = RTE_ETH_LINK_UP;
  return 0;
}

/* mlx5_stats.c, mlx5_stats_get(): what the port discards is only among the extended counters. */
static int get_stats(Ethdev *ethdev, struct rte_eth_stats *stats) {
  Port *port = ethdev->data->port;
  DQ_LOCK(&port->lock);
  stats->imissed = port->missed + (port->is_mlx5 ? 0 : port->discarded);
  return 0;
}

static int get_xstats(Ethdev *ethdev, struct rte_eth_xstat *stats, guint count) {
  Port *port = ethdev->data->port;
  DQ_LOCK(&port->lock);
  if (stats && count && port->is_mlx5)
    *stats = (struct rte_eth_xstat){.value = port->discarded};
  return port->is_mlx5;
}

/* linux/mlx5_ethdev_os.c, mlx5_counters_init. */
static int get_xstat_names(Ethdev *ethdev, struct rte_eth_xstat_name *names, guint count) {
  if (names && count && ethdev->data->port->is_mlx5)
    *names = (struct rte_eth_xstat_name){.name = "rx_phy_discard_packets"};
  return ethdev->data->port->is_mlx5;
}

static int get_flow_ops(Ethdev *ethdev, const FlowOps **ops) {
  *ops = &flow_ops;
  return 0;
}

/* rte_ethdev frees the port itself. */
static int close_port(Ethdev *ethdev) {
  Port *port = ethdev->data->port;
  for (guint i = 0; i < G_N_ELEMENTS(ports); i++)
    ports[i] = ports[i] == port ? NULL : ports[i];
  unregister_pools(port);
  close(port->wire);
  g_ptr_array_unref(port->rules);
  g_ptr_array_unref(port->pools);
  g_strfreev(port->arguments);
  g_free(port->mlx5);
  g_mutex_clear(&port->lock);
  say("closed");
  return 0;
}

static const EthdevOps ops = {
    [OP_CONFIGURE] = G_CALLBACK(configure),     [OP_START] = G_CALLBACK(start_queues),
    [OP_STOP] = G_CALLBACK(stop_queues),        [OP_CLOSE] = G_CALLBACK(close_port),
    [OP_UPDATE_LINK] = G_CALLBACK(update_link), [OP_STATS] = G_CALLBACK(get_stats),
    [OP_XSTATS] = G_CALLBACK(get_xstats),       [OP_XSTAT_NAMES] = G_CALLBACK(get_xstat_names),
    [OP_INFO] = G_CALLBACK(get_info),           [OP_SET_UP_RX] = G_CALLBACK(set_up_rx),
    [OP_SET_UP_TX] = G_CALLBACK(set_up_tx),     [OP_FLOW_OPS] = G_CALLBACK(get_flow_ops),
    [OP_READ_CLOCK] = G_CALLBACK(read_clock),
};

/* The socket that the argument with that @prefix names. Its size is 0 if there is no such one. */
static Plug find_plug(const Port *port, const char *prefix) {
  Plug plug = {.address.sun_family = AF_UNIX};
  for (GStrv argument = port->arguments; *argument; argument++)
    if (g_str_has_prefix(*argument, prefix))
      plug.size = sizeof plug.address.sun_family + 1 +
                  g_strlcpy(plug.address.sun_path + 1, *argument + strlen(prefix),
                            sizeof plug.address.sun_path - 1);
  return plug;
}

static int open_wire(const Port *port) {
  const Plug own = find_plug(port, "wire=");
  const int wire = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (bind(wire, (const struct sockaddr *)&own.address, own.size) != 0)
    g_error("The double cannot bind its wire: %s.", g_strerror(errno));
  return wire;
}

static int probe(void *driver, PciDevice *pci) {
  struct rte_device *device = (struct rte_device *)&pci->device;
  Port *port = rte_zmalloc(NULL, sizeof *port, 0);
  *port = (Port){.is_mlx5 = pci->id.vendor_id == MELLANOX,
                 .pci = pci,
                 .arguments = g_strsplit(rte_dev_devargs(device)->args, ",", -1),
                 .rules = g_ptr_array_new_with_free_func(g_free),
                 .pools = g_ptr_array_new(),
                 .mlx5 = g_new0(Mlx5Device, 1)};
  g_mutex_init(&port->lock);
  port->wire = open_wire(port);
  port->peer = find_plug(port, "peer=");
  /* linux/mlx5_os.c, mlx5_dev_spawn(): a bond's port is named after its RDMA device too. */
  g_autofree char *name =
      g_strconcat(rte_dev_name(device), has_flag(port, "bond") ? "_mlx5_bond_0" : "", NULL);
  Ethdev *ethdev = rte_eth_dev_allocate(name);
  port->data = ethdev->data;
  port->data->port = port;
  port->data->addresses = rte_malloc(NULL, sizeof *port->data->addresses, 0);
  memset(port->data->addresses, 2, sizeof *port->data->addresses);
  ethdev->receive = receive_frames;
  ethdev->send = send_frames;
  ethdev->ops = ops;
  ethdev->device = device;
  rte_eth_dev_probing_finish(ethdev);
  guint16 number = 0;
  rte_eth_dev_get_port_by_name(name, &number);
  ports[number] = port;
  return 0;
}

static int remove_device(PciDevice *device) {
  if (find_port(device))
    g_critical("A device is removed while its port is open.");
  return 0;
}

__attribute__((constructor)) static void register_drivers(void) {
  static const char *const names[] = {"mlx5_pci", "net_ice"};
  static struct rte_pci_id ids[2][2];
  static PciDriver drivers[2];
  for (guint i = 0; i < G_N_ELEMENTS(drivers); i++) {
    ids[i][0] = (struct rte_pci_id){.class_id = RTE_CLASS_ANY_ID,
                                    .vendor_id = i ? INTEL : MELLANOX,
                                    .device_id = DEVICE_ID,
                                    .subsystem_vendor_id = RTE_PCI_ANY_ID,
                                    .subsystem_device_id = RTE_PCI_ANY_ID};
    drivers[i] = (PciDriver){.name = names[i],
                             .probe = probe,
                             .remove = remove_device,
                             .map = map_memory,
                             .unmap = unmap_memory,
                             .ids = ids[i]};
    rte_pci_register(&drivers[i]);
  }
}
