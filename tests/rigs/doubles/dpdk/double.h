/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A PCI driver for DPDK that behaves as a ConnectX under mlx5 or an E810 under ice, for
 * eal-args=-d.
 *
 * DPDK's own PCI bus finds it in the folder SYSFS_PCI_DEVICES, so the checks of rte_ethdev and the
 * memory registration of librte_common_mlx5 are the real ones. Comments name the functions of DPDK
 * 22.11 that each other behaviour is read from. None of it has been compared with a NIC.
 *
 * Frames come as datagrams on the abstract Unix socket that the device's argument `wire` names.
 * What becomes of them is written to standard error, in lines that start with "double:". What would
 * harm a real NIC or host is a critical message. With `peer`, frames are sent to that other wire,
 * and nothing is written about them. The other arguments are flags:
 *
 *   real-time       The firmware has REAL_TIME_CLOCK_ENABLE=1.
 *   no-peermem      Device memory cannot be registered.
 *   no-flex-parser  The firmware cannot parse eCPRI.
 *   no-isolation    The port cannot be isolated.
 *   bond            The port is a bond's. */
#pragma once

#include "abi.h"
#include "flow/flows.h"

#include <sys/socket.h>
#include <sys/un.h>

#define MOST_QUEUES 64
#define MOST_FRAME 16384
#define TO_KERNEL (-1)
#define TO_NOWHERE (-2)

typedef struct {
  Port *port;
  guint count; /* Of segments a frame. */
  struct rte_eth_rxseg_split segments[2];
  guint depth;          /* In frames. */
  GQueue empty, filled; /* Of mbufs: a frame's segments follow each other in the first. */
} RxQueue;

typedef struct {
  struct sockaddr_un address;
  socklen_t size;
} Plug;

struct Port {
  gboolean is_mlx5;
  PciDevice *pci;
  EthdevData *data;
  GStrv arguments;
  int wire;
  Plug peer;
  gboolean is_configured, is_isolated;

  GMutex lock; /* Of all that follows. */
  guint64 missed, discarded;
  GPtrArray *rules;
  RxQueue rx[MOST_QUEUES];
  GQueue sent; /* Of mbufs that are not freed yet. */
  Mlx5Device *mlx5;
  GPtrArray *pools; /* That it has registered. */
};

/* driver.c */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);
gboolean has_flag(const Port *port, const char *name);
guint64 read_ticks(const Port *port);

/* models.c */
void describe_nic(const Port *port, struct rte_eth_dev_info *info);
/* Why the driver refuses the rule, or NULL. */
const char *check_rule(const Port *port, const struct rte_flow_attr *attributes,
                       const struct rte_flow_item *items, const struct rte_flow_action *action);

/* flow.c */
extern const FlowOps flow_ops;
/* A queue, TO_KERNEL or TO_NOWHERE. */
int steer(const Port *port, const guint8 *frame);

/* memory.c */
int map_memory(PciDevice *device, void *address, guint64 iova, size_t size);
int unmap_memory(PciDevice *device, void *address, guint64 iova, size_t size);
Port *find_port(const PciDevice *device);
/* Whether the NIC then reaches all of every buffer. */
gboolean register_pool(Port *port, struct rte_mempool *pool);
void unregister_pools(Port *port);
gboolean is_on_device(const void *address);
void dma_write(Port *port, struct rte_mbuf *buffer, const guint8 *from);
void dma_read(Port *port, struct rte_mbuf *buffer, guint8 *to);

/* queues.c */
int set_up_rx(Ethdev *ethdev, guint16 index, guint16 descriptors, guint node,
              const struct rte_eth_rxconf *config, struct rte_mempool *pool);
int set_up_tx(Ethdev *ethdev, guint16 index, guint16 descriptors, guint node,
              const struct rte_eth_txconf *config);
int start_queues(Ethdev *ethdev);
int stop_queues(Ethdev *ethdev);
guint16 receive_frames(void *queue, struct rte_mbuf **buffers, guint16 most);
guint16 send_frames(void *queue, struct rte_mbuf **buffers, guint16 count);
