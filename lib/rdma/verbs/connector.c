/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reliable connections in librdmacm's TCP port space. */
#include "rdma/verbs/verbs.h"

#include <errno.h>
#include <glib-unix.h>

#define RESOLVE_MS 2000
/* 4.096 µs times 2 to this: a packet is sent again after 268 ms, where Linux 6.1 takes 2 s. */
#define ACK_TIMEOUT 16
/* The code for 0.64 ms. The default, 0, is 655 ms. */
#define RNR_TIMER 12
#define READS_AT_ONCE 16
#define REJECTED_BY_PROGRAM 28

typedef struct {
  DqConnector connector;
  DqRdmaRoute route;
  struct rdma_event_channel *events;
  struct rdma_cm_id *listener, *request, *id;
  struct rdma_conn_param requested; /* By @request. */
  DqVerbsQueuePair *queue_pair;
  /* The kernel chooses the GID and the MTU, so a client that overrides them first lets it find a
   * path, and then starts again with that path changed. */
  gboolean probes_path;
  struct ibv_path_data path;
} Connector;

static gboolean explain(Connector *self, const char *action, GError **error) {
  const char *uri = self->route.link->uri;
  if (errno != ENODEV && errno != ENOENT)
    return self->route.remote.size
               ? dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                         "Cannot %s for %s: %s. Check local-address and the route.", action, uri,
                         g_strerror(errno))
               : dq_endpoint_explain_bind(uri, error);
  return dq_fail(error, DQ_ERROR_NOT_FOUND,
                 "uri=%s: there is no RDMA device for this address. " DQ_NO_DEVICE_REMEDY ".", uri);
}

static void set_options(Connector *self, struct rdma_cm_id *id) {
  guint8 timeout = ACK_TIMEOUT, class = self->route.link->traffic_class;
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
  if (self->route.link->traffic_class >= 0)
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class, sizeof class);
}

static gboolean resolve(Connector *self, DqEndpoint *local, GError **error) {
  if (rdma_create_id(self->events, &self->id, NULL, RDMA_PS_TCP) != 0)
    return explain(self, "make a connection", error);
  set_options(self, self->id);
  return rdma_resolve_addr(self->id, local->size ? &local->any : NULL, &self->route.remote.any,
                           RESOLVE_MS) == 0 ||
         explain(self, "find the address", error);
}

static gboolean start_connecting(DqConnector *connector, GError **error) {
  Connector *self = (Connector *)connector;
  self->probes_path = self->route.link->gid_index >= 0 || self->route.link->mtu;
  return resolve(self, &self->route.local, error);
}

/* @local is NULL where the GID is to decide the address. */
static gboolean find_gid(Connector *self, struct rdma_cm_id *id, const DqEndpoint *local,
                         struct ibv_gid_entry *gid, GError **error) {
  const DqAddress address = local ? dq_endpoint_address(local) : (DqAddress){0};
  const int index = self->route.link->gid_index;
  return (id->verbs && dq_verbs_find_gid(id->verbs, local ? &address : NULL, index, gid)) ||
         dq_refuse(error,
                   "gid-index=%d is no RoCE v2 GID of the address that %s uses here. `ibv_devinfo "
                   "-v` lists them; leave it out to have it chosen.",
                   index, self->route.link->uri);
}

static gboolean start_again(Connector *self, GError **error) {
  const DqLinkSettings *link = self->route.link;
  const struct ibv_sa_path_rec *found = self->id->route.path_rec;
  DqEndpoint local = self->route.local;
  struct ibv_gid_entry gid = {found->sgid};
  if (link->gid_index >= 0 && !find_gid(self, self->id, local.size ? &local : NULL, &gid, error))
    return FALSE;
  if (link->mtu && dq_verbs_mtu(link->mtu) > found->mtu)
    return dq_refuse(error,
                     "mtu=%u is more than the %u that the interface to %s carries. Lower it.",
                     link->mtu, 128U << found->mtu, link->uri);
  const guint8 exactly = 2 << 6;
  self->path = (struct ibv_path_data){
      IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
      .path = {.dgid = found->dgid,
               .sgid = gid.gid,
               .flowlabel_hoplimit = htonl(ntohl(found->flow_label) << 8 | found->hop_limit),
               .tclass = found->traffic_class,
               .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
               .pkey = found->pkey,
               .qosclass_sl = htons(found->sl),
               .mtu = exactly | (link->mtu ? dq_verbs_mtu(link->mtu) : found->mtu),
               .rate = exactly | found->rate,
               .packetlifetime = exactly | found->packet_life_time}};
  DqAddress address;
  memcpy(&address, &gid.gid, sizeof address);
  if (!local.size && link->gid_index >= 0)
    local = dq_endpoint_from_address(&address);
  if (local.size && local.any.sa_family != self->route.remote.any.sa_family)
    return dq_refuse(error, "gid-index=%d is for %s, another kind of address than that of %s.",
                     link->gid_index, dq_address_text(&address).text, link->uri);
  self->probes_path = FALSE;
  rdma_destroy_id(g_steal_pointer(&self->id));
  return resolve(self, &local, error);
}

static gboolean find_path(Connector *self, GError **error) {
  return (self->path.flags && !self->probes_path
              ? rdma_set_option(self->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &self->path,
                                sizeof self->path)
              : rdma_resolve_route(self->id, RESOLVE_MS)) == 0 ||
         explain(self, "find a path", error);
}

static void shorten_stalls(Connector *self) {
  ibv_modify_qp(self->queue_pair->qp, &(struct ibv_qp_attr){.min_rnr_timer = RNR_TIMER},
                IBV_QP_MIN_RNR_TIMER);
}

static DqCmEvent unanswered(DqCmDetails *details, const char *why) {
  details->why = why;
  return DQ_CM_UNANSWERED;
}

static DqCmEvent handle(Connector *self, const struct rdma_cm_event *event, DqCmDetails *details,
                        GError **error) {
  switch (event->event) {
  case RDMA_CM_EVENT_ADDR_RESOLVED: return find_path(self, error) ? DQ_CM_NONE : DQ_CM_FAILED;
  case RDMA_CM_EVENT_ROUTE_RESOLVED:
    return !self->probes_path ? DQ_CM_ROUTED : start_again(self, error) ? DQ_CM_NONE : DQ_CM_FAILED;
  case RDMA_CM_EVENT_CONNECT_REQUEST:
    self->request = event->id;
    self->requested = event->param.conn;
    return DQ_CM_REQUEST;
  case RDMA_CM_EVENT_ESTABLISHED: shorten_stalls(self); return DQ_CM_UP;
  case RDMA_CM_EVENT_ADDR_ERROR:
    if (event->status != -ENODEV)
      return unanswered(details, "the host cannot be reached");
    /* Fall through. */
  case RDMA_CM_EVENT_DEVICE_REMOVAL:
    errno = ENODEV;
    explain(self, "", error);
    return DQ_CM_FAILED;
  case RDMA_CM_EVENT_REJECTED:
    return unanswered(details, event->status == REJECTED_BY_PROGRAM
                                   ? "the server refused the connection"
                                   : "the connection was refused, as nothing listens there");
  case RDMA_CM_EVENT_ROUTE_ERROR:
  case RDMA_CM_EVENT_UNREACHABLE:
  case RDMA_CM_EVENT_CONNECT_ERROR: return unanswered(details, "no RDMA device answers there");
  case RDMA_CM_EVENT_DISCONNECTED: return DQ_CM_DOWN;
  default: return DQ_CM_NONE;
  }
}

static DqCmEvent next(DqConnector *connector, DqCmDetails *details, GError **error) {
  Connector *self = (Connector *)connector;
  DqCmEvent result = DQ_CM_NONE;
  struct rdma_cm_event *event;
  while (result == DQ_CM_NONE && rdma_get_cm_event(self->events, &event) == 0) {
    const struct rdma_cm_event copy = *event;
    const DqEndpoint peer = {.storage = event->id->route.addr.dst_storage};
    *details = (DqCmDetails){dq_endpoint_address(&peer)};
    if (copy.param.conn.private_data)
      memcpy(details->greeting, copy.param.conn.private_data,
             MIN(copy.param.conn.private_data_len, DQ_GREETING_SIZE));
    /* First, or destroying its id would wait for ever. */
    rdma_ack_cm_event(event);
    result = handle(self, &copy, details, error);
  }
  return result;
}

static DqQueuePair *open_queue_pair(DqConnector *connector, GError **error) {
  Connector *self = (Connector *)connector;
  if (self->request) {
    self->id = g_steal_pointer(&self->request);
    set_options(self, self->id);
  }
  self->queue_pair = dq_verbs_queue_pair_new(self->id->verbs, self->id->port_num, self->id, error);
  return self->queue_pair ? &self->queue_pair->queue_pair : NULL;
}

static gboolean proceed(DqConnector *connector, const guint8 *greeting) {
  Connector *self = (Connector *)connector;
  const struct ibv_device_attr *limits = &self->queue_pair->limits;
  /* A peer without a greeting only sends messages. */
  const int reads = greeting ? READS_AT_ONCE : 0;
  struct rdma_conn_param wanted = {greeting,
                                   greeting ? DQ_GREETING_SIZE : 0,
                                   MIN(reads, limits->max_qp_rd_atom),
                                   MIN(reads, limits->max_qp_init_rd_atom),
                                   .retry_count = 7,
                                   .rnr_retry_count = 7};
  if (!self->listener)
    return rdma_connect(self->id, &wanted) == 0;
  wanted.responder_resources = MIN(wanted.responder_resources, self->requested.responder_resources);
  wanted.initiator_depth = MIN(wanted.initiator_depth, self->requested.initiator_depth);
  if (rdma_accept(self->id, &wanted) != 0)
    return FALSE;
  shorten_stalls(self);
  return TRUE;
}

static void refuse(DqConnector *connector, const guint8 *greeting) {
  Connector *self = (Connector *)connector;
  rdma_reject(self->request, greeting, DQ_GREETING_SIZE);
  rdma_destroy_id(g_steal_pointer(&self->request));
}

static void hang_up(DqConnector *connector) {
  Connector *self = (Connector *)connector;
  if (self->queue_pair) {
    rdma_disconnect(self->id);
    self->queue_pair->queue_pair.close(&self->queue_pair->queue_pair);
    self->queue_pair = NULL;
    self->id->qp = NULL;
  }
  g_clear_pointer(&self->id, rdma_destroy_id);
}

static void free_connector(DqConnector *connector) {
  Connector *self = (Connector *)connector;
  hang_up(connector);
  g_clear_pointer(&self->listener, rdma_destroy_id);
  g_clear_pointer(&self->events, rdma_destroy_event_channel);
  g_free(self);
}

static gboolean serve(Connector *self, GError **error) {
  struct ibv_gid_entry gid;
  if (rdma_create_id(self->events, &self->listener, NULL, RDMA_PS_TCP) != 0)
    return explain(self, "listen", error);
  set_options(self, self->listener);
  if (rdma_bind_addr(self->listener, &self->route.local.any) != 0 ||
      rdma_listen(self->listener, 16) != 0)
    return explain(self, "listen", error);
  self->connector.port = ntohs(rdma_get_src_port(self->listener));
  return self->route.link->gid_index < 0 ||
         find_gid(self, self->listener, &self->route.local, &gid, error);
}

DqConnector *dq_verbs_new_connector(const DqRdmaRoute *route, GError **error) {
  Connector *self = g_new(Connector, 1);
  *self = (Connector){
      {start_connecting, next, open_queue_pair, proceed, refuse, hang_up, free_connector},
      *route,
      rdma_create_event_channel()};
  if (self->events) {
    self->connector.fd = self->events->fd;
    g_unix_set_fd_nonblocking(self->events->fd, TRUE, NULL);
  } else {
    errno = ENODEV;
    explain(self, "", error);
  }
  if (self->events && (route->remote.size || serve(self, error)))
    return &self->connector;
  free_connector(&self->connector);
  return NULL;
}
