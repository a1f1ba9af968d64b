/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A queue pair that is brought up by hand, as for an FPGA, which knows no connection manager. */
#include "rdma/verbs/verbs.h"

#include <errno.h>

/* The kernel waits a second for the peer's MAC address, which is time for one ARP request. It
 * cannot be interrupted, so this is also how long an absent peer holds up a change of state. */
#define ARP_TRIES 4

static struct ibv_context *open_device(const DqRdmaRoute *route, struct ibv_gid_entry *gid,
                                       GError **error) {
  const DqAddress local = dq_endpoint_address(&route->local);
  struct ibv_device **devices = ibv_get_device_list(NULL);
  struct ibv_context *context = NULL;
  for (struct ibv_device **device = devices; device && *device && !context; device++) {
    context = ibv_open_device(*device);
    if (context && !dq_verbs_find_gid(context, &local, route->link->gid_index, gid))
      ibv_close_device(g_steal_pointer(&context));
  }
  if (devices)
    ibv_free_device_list(devices);
  if (!context)
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "uri=%s: no RDMA device has a RoCE v2 GID for %s%s. " DQ_NO_DEVICE_REMEDY ".",
                route->link->uri, dq_address_text(&local).text,
                route->link->gid_index < 0 ? "" : " at that gid-index");
  return context;
}

static int set_destination(DqVerbsQueuePair *self, struct ibv_qp_attr *wanted) {
  int result = ETIMEDOUT;
  for (guint i = 0; i < ARP_TRIES && result == ETIMEDOUT; i++)
    result =
        ibv_modify_qp(self->qp, wanted,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
  return result;
}

static int bring_up(DqVerbsQueuePair *self, const DqRdmaRoute *route,
                    const struct ibv_gid_entry *gid) {
  const DqAddress remote = dq_endpoint_address(&route->remote);
  struct ibv_qp_attr wanted = {
      .qp_state = IBV_QPS_INIT,
      .port_num = gid->port_num,
      .qp_access_flags = route->only_receives ? IBV_ACCESS_REMOTE_WRITE : 0,
      .path_mtu = dq_verbs_mtu(self->queue_pair.mtu),
      .dest_qp_num = route->remote_number,
      .ah_attr = {.grh = {.sgid_index = gid->gid_index,
                          .hop_limit = 64,
                          .traffic_class = MAX(route->link->traffic_class, 0)},
                  .is_global = 1,
                  .port_num = gid->port_num},
  };
  memcpy(&wanted.ah_attr.grh.dgid, &remote, sizeof remote);
  int result = ibv_modify_qp(self->qp, &wanted,
                             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  wanted.qp_state = IBV_QPS_RTR;
  if (result == 0)
    result = set_destination(self, &wanted);
  wanted.qp_state = IBV_QPS_RTS;
  if (result == 0 && !route->only_receives)
    result = ibv_modify_qp(self->qp, &wanted, IBV_QP_STATE | IBV_QP_SQ_PSN);
  return result;
}

DqQueuePair *dq_verbs_open_unreliable(const DqRdmaRoute *route, GError **error) {
  struct ibv_gid_entry gid;
  struct ibv_context *context = open_device(route, &gid, error);
  DqVerbsQueuePair *self =
      context ? dq_verbs_queue_pair_new(context, gid.port_num, NULL, error) : NULL;
  if (!self) {
    g_clear_pointer(&context, ibv_close_device);
    return NULL;
  }
  self->owns_context = TRUE;
  /* An FPGA fills Ethernet frames, so its packets can be longer than the port's RoCE MTU. */
  if (route->link->mtu || route->only_receives)
    self->queue_pair.mtu = route->link->mtu ? route->link->mtu : 4096;
  const int result = bring_up(self, route, &gid);
  if (result == 0)
    return &self->queue_pair;
  const DqAddress remote = dq_endpoint_address(&route->remote);
  g_set_error(error, DQ_ERROR, dq_error_from_errno(result, DQ_ERROR_FAILED),
              "Cannot aim a queue pair of %s at %s: %s. The peer must answer ARP or have an entry "
              "in `ip neighbour`, and mtu must suit the device.",
              self->queue_pair.name, dq_address_text(&remote).text, g_strerror(result));
  self->queue_pair.close(&self->queue_pair);
  return NULL;
}
