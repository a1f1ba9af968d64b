/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The roce module: queue pairs by libibverbs, and connections by librdmacm. */
#pragma once

#include "rdma/queue-pair.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define DQ_NO_DEVICE_REMEDY                                                                        \
  "`rdma link` lists the devices. They need `modprobe rdma_ucm` and the package "                  \
  "ibverbs-providers; `rdma link add rxe0 type rxe netdev INTERFACE` makes one in software, and "  \
  "roceasrc and roceasink need none with uri=udp://"

typedef struct {
  DqQueuePair queue_pair;
  struct ibv_context *context;
  gboolean owns_context;
  struct ibv_device_attr limits;
  struct ibv_pd *pd;
  struct ibv_comp_channel *events;
  struct ibv_cq *cq;
  struct ibv_qp *qp;
  GHashTable *regions;
} DqVerbsQueuePair;

/* queue-pair.c */
/* A reliable queue pair for @id, or without one an unreliable queue pair in the reset state. */
DqVerbsQueuePair *dq_verbs_queue_pair_new(struct ibv_context *context, guint8 port,
                                          struct rdma_cm_id *id, GError **error);
/* The RoCE v2 entry for @local: that of gid-index, which must fit, or else the first. Without
 * @local, any address will do. */
gboolean dq_verbs_find_gid(struct ibv_context *context, const DqAddress *local, int index,
                           struct ibv_gid_entry *found);

static inline enum ibv_mtu dq_verbs_mtu(guint bytes) {
  return g_bit_storage(bytes) - 8;
}

/* connector.c */
DqConnector *dq_verbs_new_connector(const DqRdmaRoute *route, GError **error);

/* unreliable.c */
DqQueuePair *dq_verbs_open_unreliable(const DqRdmaRoute *route, GError **error);
