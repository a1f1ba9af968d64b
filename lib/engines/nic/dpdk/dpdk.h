/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The dpdk:// driver. port.c sets a port up, and the other files use it. */
#pragma once

#include "engines/nic/driver.h"

#include <rte_ethdev.h>

#define DQ_DPDK_TX_QUEUES 8
/* Attached memory is declared to DPDK in pages of this size. It is a GPU's page, and no buffer is
 * larger. */
#define DQ_DPDK_PAGE ((gsize)64 * 1024)

typedef struct {
  struct rte_mempool *pool, *heads;
  guint8 *joined; /* For frames in several segments. */
  gboolean
      has_odd_buffers; /* Some were chained, shared or foreign, so freeing must look at each. */
} DqDpdkRx;

typedef struct DqDpdkLoan DqDpdkLoan;

typedef struct {
  struct rte_mempool *pool;
  DqDpdkLoan *loan;
  int loans; /* Atomic: bursts whose payloads the NIC still has. */
  gint64 last_send;
} DqDpdkTx;

typedef struct {
  int offset;   /* Of the timestamp in an mbuf. */
  guint64 flag; /* Of an mbuf that has one. 0: packets are not stamped. */
  GMutex lock;  /* Of the readings. */
  DqClockSample first, last;
} DqDpdkClock;

/* Frames that were lost before they reached a queue. */
typedef struct {
  _Atomic guint64 total;
  GMutex lock;     /* Of the counts below, and of reading the port's statistics. */
  GArray *sockets; /* Of net_af_packet, which does not count their drops. */
  guint64 socket_drops;
  /* A ConnectX's counter of frames that the port had no room for, and a thread that reads it. */
  guint64 discards_id, first_discards, discards;
  GThread *reader;
  GAsyncQueue *stop;
} DqDpdkDrops;

typedef struct {
  DqNic nic;
  char *name;
  guint16 port;
  gboolean open, receives, is_pci, isolated, has_rules;
  DqOffloadChoice offload;
  struct rte_eth_dev_info info;
  guint buffer_size, tx_ring;
  DqDpdkRx rx[DQ_MAX_QUEUES];
  DqDpdkTx tx[DQ_DPDK_TX_QUEUES];
  DqRegion *heads;
  guint64 no_copy_flag; /* For a segment that the CPU cannot read. */

  guint8 rss_key[G_MAXUINT8];
  DqDpdkClock clock;
  DqDpdkDrops drops;

  GMutex regions_lock;
  GHashTable *regions; /* Whether each DqRegion that was tried is attached. */
} DqDpdk;

static inline gboolean dq_dpdk_is(const DqDpdk *self, const char *driver) {
  return g_str_equal(self->info.driver_name, driver);
}

static inline gboolean dq_dpdk_is_mlx5(const DqDpdk *self) {
  return g_str_has_prefix(self->info.driver_name, "mlx5_");
}

/* eal.c */
/* The first call starts DPDK, for @pci_device if that is not NULL. A failure is final. */
gboolean dq_eal_start(const char *pci_device, const char *arguments, GError **error);

/* DPDK's last few complaints, to free, and forgets them. */
char *dq_eal_take_log(void);

/* attach.c */
/* Whether the device can use addresses of this process, and so any memory but DPDK's own. */
gboolean dq_dpdk_takes_addresses(const DqDpdk *self);
gboolean dq_dpdk_attach(DqDpdk *self, DqRegion *region);
void dq_dpdk_detach_all(DqDpdk *self);

/* memory.c */
gboolean dq_dpdk_make_pools(DqDpdk *self, const DqNicPlan *plan, GError **error);
struct rte_mempool *dq_dpdk_tx_pool(DqDpdk *self, guint queue, GError **error);
void dq_dpdk_free_memory(DqDpdk *self);

/* clock.c */
/* Whether packets can be stamped. The port must be configured, and isolated if it is to be. */
gboolean dq_dpdk_find_clock(DqDpdk *self, DqReport *report);
void dq_dpdk_start_clock(DqDpdk *self, DqReport *report);
void dq_dpdk_stamp(DqDpdk *self, struct rte_mbuf *const *buffers, DqNicFrame *frames, guint count);

/* drops.c */
/* The process's packet sockets that are not among those @known. */
GArray *dq_dpdk_find_packet_sockets(const GArray *known);
void dq_dpdk_watch_discards(DqDpdk *self);
void dq_dpdk_unwatch_discards(DqDpdk *self);
guint64 dq_dpdk_count_drops(DqNic *nic);

/* burst.c */
int dq_dpdk_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error);
void dq_dpdk_release(DqNic *nic, guint queue, gpointer const *handles, guint count);
int dq_dpdk_send(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error);
gboolean dq_dpdk_reaches(DqNic *nic, guint queue, DqBurst *burst, guint size);
void dq_dpdk_end_loan(DqDpdkTx *tx);
gboolean dq_dpdk_is_idle(DqNic *nic, guint queue);

/* flow-rule.c */
/* What comes right before eCPRI's EtherType. */
typedef enum {
  DQ_FRAMING_PLAIN,   /* The last header that the pattern names. */
  DQ_FRAMING_TAGGED,  /* An Ethernet header with any tag. */
  DQ_FRAMING_BRIDGED, /* An Ethernet header inside GRE. */
} DqFraming;

/* One rule of the NIC. A pattern can need several. */
typedef struct {
  DqPattern pattern;
  DqTests tests;      /* Those of the pattern's rule that the NIC is given. */
  guint16 vlan;       /* DQ_UNTAGGED: it is not tested. */
  guint8 ip_protocol; /* If not 0, it takes all of this protocol, fragments too. */
  DqFraming framing;
  guint first_queue, queues; /* With no queues it drops. */
} DqDpdkRule;

/* Returns why the NIC refuses it, or NULL. With @validate_only the NIC's rules stay as they are. */
const char *dq_dpdk_install_rule(DqDpdk *self, const DqDpdkRule *rule, gboolean validate_only);

/* flow.c */
gboolean dq_dpdk_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                         GError **error);
