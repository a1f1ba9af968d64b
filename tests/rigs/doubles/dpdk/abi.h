/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a driver needs of DPDK 22.11 on x86-64, whose packages leave the headers for drivers out.
 *
 * Each type has only the fields that the double uses, at the offsets that offsetof() gives for the
 * struct that its comment names. */
#pragma once

#include <glib-object.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_pci.h>

#define AT(offset, field)                                                                          \
  struct {                                                                                         \
    char before_##offset[offset];                                                                  \
    field;                                                                                         \
  }

typedef struct Port Port;
typedef union Ethdev Ethdev;

/* rte_eth_dev_data, in lib/ethdev/ethdev_driver.h. */
typedef union {
  AT(64, void **rx_queues);
  AT(72, void **tx_queues);
  AT(80, guint16 rx_queue_count);
  AT(96, Port *port);
  AT(104, struct rte_eth_link link);
  AT(112, struct rte_eth_conf config);
  AT(2384, guint16 mtu);
  AT(2400, struct rte_ether_addr *addresses);
} EthdevData;

/* rte_flow_ops, in lib/ethdev/rte_flow_driver.h. */
typedef struct {
  int (*validate)(Ethdev *, const struct rte_flow_attr *, const struct rte_flow_item *,
                  const struct rte_flow_action *, struct rte_flow_error *);
  void *(*create)(Ethdev *, const struct rte_flow_attr *, const struct rte_flow_item *,
                  const struct rte_flow_action *, struct rte_flow_error *);
  void *unused_2;
  int (*flush)(Ethdev *, struct rte_flow_error *);
  void *unused_4;
  int (*isolate)(Ethdev *, int, struct rte_flow_error *);
  void *unused[64];
} FlowOps;

/* eth_dev_ops, in lib/ethdev/ethdev_driver.h: an array of calls, and the places of some. */
typedef GCallback EthdevOps[113];
enum {
  OP_CONFIGURE = 0,
  OP_START = 1,
  OP_STOP = 2,
  OP_CLOSE = 5,
  OP_UPDATE_LINK = 7,
  OP_STATS = 18,
  OP_XSTATS = 20,
  OP_XSTAT_NAMES = 22,
  OP_INFO = 24,
  OP_SET_UP_RX = 41,
  OP_SET_UP_TX = 45,
  OP_FLOW_OPS = 70,
  OP_READ_CLOCK = 79,
};

/* rte_eth_dev, in the same header. */
union Ethdev {
  eth_rx_burst_t receive;
  AT(8, eth_tx_burst_t send);
  AT(48, EthdevData *data);
  AT(64, const GCallback *ops);
  AT(72, struct rte_device *device);
};

/* rte_pci_device, in drivers/bus/pci/bus_pci_driver.h. */
typedef union {
  AT(16, char device);
  AT(88, struct rte_pci_id id);
} PciDevice;

/* rte_pci_driver, in the same header. */
typedef struct {
  void *unused_0[4];
  const char *name;
  void *unused_40;
  int (*probe)(void *driver, PciDevice *device);
  int (*remove)(PciDevice *device);
  int (*map)(PciDevice *device, void *address, guint64 iova, size_t size);
  int (*unmap)(PciDevice *device, void *address, guint64 iova, size_t size);
  const struct rte_pci_id *ids;
  guint64 flags;
} PciDriver;

/* mlx5_pmd_mr, in drivers/common/mlx5/mlx5_common_mr.h. */
typedef struct {
  guint32 key;
  void *address;
  size_t size;
  void *object, *unused;
} Mlx5Region;

/* mlx5_common_device, in drivers/common/mlx5/mlx5_common.h. Zeros are empty lists and open locks.
 */
typedef union {
  AT(40, void *domain);
  AT(104, int (*register_memory)(void *domain, void *address, size_t size, Mlx5Region *region));
  AT(112, void (*deregister_memory)(Mlx5Region *region));
  char whole[4096];
} Mlx5Device;

void rte_pci_register(PciDriver *driver);
Ethdev *rte_eth_dev_allocate(const char *name);
void rte_eth_dev_probing_finish(Ethdev *ethdev);
int mlx5_mr_mempool_register(Mlx5Device *device, struct rte_mempool *pool, bool is_external);
int mlx5_mr_mempool_unregister(Mlx5Device *device, struct rte_mempool *pool);
