/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A double of librdmacm over that of libibverbs. It joins a client to the one server of its
 * process. */
#include "rigs/doubles/verbs.h"

#include <rdma/rdma_cma.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
  struct rdma_event_channel channel;
  GQueue events;
} Channel;

typedef struct Id {
  struct rdma_cm_id id;
  struct Id *peer;
} Id;

typedef struct {
  struct rdma_cm_event event;
  guint8 private_data[56];
} Event;

static Id *listener;

/* As librdmacm, it keeps a device open for the life of the process. */
static struct ibv_context *get_context(void) {
  static struct ibv_context *context;
  if (!context)
    context = open_context(&(struct ibv_device){.name = "fake_lo"});
  return context;
}

static Id *new_id(struct rdma_event_channel *channel) {
  const Id id = {.id = {.verbs = get_context(), .channel = channel, .port_num = 1}};
  return g_memdup2(&id, sizeof id);
}

static int post_event(Id *id, enum rdma_cm_event_type type, const struct rdma_conn_param *given) {
  Event *event = g_new0(Event, 1);
  event->event = (struct rdma_cm_event){.id = &id->id, .event = type};
  if (given)
    event->event.param.conn = *given;
  if (given && given->private_data)
    event->event.param.conn.private_data =
        memcpy(event->private_data, given->private_data, given->private_data_len);
  g_queue_push_tail(&((Channel *)id->id.channel)->events, event);
  return eventfd_write(id->id.channel->fd, 1);
}

struct rdma_event_channel *rdma_create_event_channel(void) {
  const Channel channel = {.channel = {.fd = eventfd(0, EFD_SEMAPHORE)}};
  return g_memdup2(&channel, sizeof channel);
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel) {
  g_queue_clear_full(&((Channel *)channel)->events, g_free);
  close(channel->fd);
  g_free(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event) {
  LOCK;
  if (eventfd_read(channel->fd, &(eventfd_t){0}) != 0)
    return -1;
  *event = g_queue_pop_head(&((Channel *)channel)->events);
  return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event) {
  g_free(event);
  return 0;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space space) {
  LOCK;
  *id = &new_id(channel)->id;
  return 0;
}

static void part(Id *id) {
  Id *peer = g_steal_pointer(&id->peer);
  if (!peer)
    return;
  peer->peer = NULL;
  post_event(peer, RDMA_CM_EVENT_DISCONNECTED, NULL);
}

int rdma_destroy_id(struct rdma_cm_id *id) {
  GQueue *events = &((Channel *)id->channel)->events;
  LOCK;
  part((Id *)id);
  for (guint count = events->length; count > 0; count--) {
    Event *event = g_queue_pop_head(events);
    if (event->event.id != id) {
      g_queue_push_tail(events, event);
      continue;
    }
    eventfd_read(id->channel->fd, &(eventfd_t){0});
    g_free(event);
  }
  listener = listener == (Id *)id ? NULL : listener;
  g_free(id);
  return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t size) {
  return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address) {
  struct sockaddr_in *local = &id->route.addr.src_sin;
  *local = *(struct sockaddr_in *)address;
  local->sin_port = local->sin_port ? local->sin_port : g_htons(5000);
  return 0;
}

int rdma_listen(struct rdma_cm_id *id, int backlog) {
  LOCK;
  listener = (Id *)id;
  return 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id) {
  return id->route.addr.src_sin.sin_port;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to,
                      int timeout) {
  LOCK;
  id->route.addr.dst_sin = *(struct sockaddr_in *)to;
  return post_event((Id *)id, RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout) {
  LOCK;
  return post_event((Id *)id, RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask) {
  REQUIRE(attributes->qp_state == IBV_QPS_INIT);
  *mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  return 0;
}

/* It passes no option to the provider: rdma_create_qp_ex() in librdmacm/cma.c. */
int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
  id->qp = ibv_create_qp(pd, wanted);
  return ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT}, IBV_QP_STATE);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *wanted) {
  LOCK;
  if (!listener)
    return post_event((Id *)id, RDMA_CM_EVENT_REJECTED, NULL);
  Id *caller = new_id(listener->id.channel);
  caller->id.route.addr.dst_sin = id->route.addr.dst_sin;
  caller->peer = (Id *)id;
  caller->peer->peer = caller;
  return post_event(caller, RDMA_CM_EVENT_CONNECT_REQUEST, wanted);
}

/* Each id's own queue pair is taken to the state in which it sends: rdma_accept() and
 * ucma_process_conn_resp() in librdmacm/cma.c. */
int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *wanted) {
  LOCK;
  Id *peer = ((Id *)id)->peer;
  if (!peer)
    return -1;
  Qp *near = (Qp *)id->qp, *far = (Qp *)peer->id.qp;
  REQUIRE(near && far && near->qp.state == IBV_QPS_INIT && far->qp.state == IBV_QPS_INIT);
  near->qp.state = far->qp.state = IBV_QPS_RTS;
  near->peer = far;
  far->peer = near;
  post_event(peer, RDMA_CM_EVENT_ESTABLISHED, wanted);
  return post_event((Id *)id, RDMA_CM_EVENT_ESTABLISHED, NULL);
}

int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t size) {
  const struct rdma_conn_param answer = {.private_data = data, .private_data_len = size};
  LOCK;
  Id *peer = g_steal_pointer(&((Id *)id)->peer);
  if (!peer)
    return -1;
  peer->peer = NULL;
  return post_event(peer, RDMA_CM_EVENT_REJECTED, &answer);
}

int rdma_disconnect(struct rdma_cm_id *id) {
  LOCK;
  part((Id *)id);
  return 0;
}
