/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A UDP socket as an unreliable queue pair that only writes, a packet a request. */
#include "rdma/route.h"

#include "net/udp-writer.h"
#include "rdma/packet.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
  DqQueuePair qp;
  DqEndpoint remote;
  DqTuple tuple;
  guint32 remote_number, psn;
  gboolean has_completion;
  guint64 last_id;
  guint8 heads[DQ_MOST_POSTED][DQ_ROCE_MOST_HEAD], tails[DQ_MOST_POSTED][DQ_ROCE_MOST_TAIL];
  DqUdpWriter writer;
} Socket;

static int register_mr(DqQueuePair *qp, DqMr *mr) {
  return mr->region->memory.kind == DQ_MEMORY_DEVICE ? EFAULT : 0;
}

static void deregister_mr(DqQueuePair *qp, DqMr *mr) {
}

static gsize wire_size(const DqWork *work) {
  return DQ_ROCE_MOST_HEAD + (work->opcode == DQ_OP_WRITE_IMMEDIATE ? 4 : 0) +
         dq_round_up(work->length, 4);
}

/* The ICRC covers the IPv4 id. On a socket that is not connected and never fragments, Linux gives
 * every message the id 0, and its segments count up from there. */
static gboolean add_packet(Socket *self, const DqWork *work, guint index) {
  const int ip_id = dq_udp_writer_add(&self->writer, wire_size(work));
  if (ip_id < 0)
    return FALSE;
  const DqRocePacket packet = {.qp = self->remote_number,
                               .psn = self->psn + index,
                               .has_immediate = work->opcode == DQ_OP_WRITE_IMMEDIATE,
                               .address = work->remote_address,
                               .rkey = work->remote_key,
                               .immediate = work->immediate,
                               .data = work->data,
                               .length = work->length};
  gsize sizes[2];
  dq_roce_wrap(&packet, &self->tuple, ip_id, self->heads[index], self->tails[index], sizes);
  dq_udp_writer_append(&self->writer, self->heads[index], sizes[0]);
  dq_udp_writer_append(&self->writer, work->data, work->length);
  dq_udp_writer_append(&self->writer, self->tails[index], sizes[1]);
  return TRUE;
}

static int post(DqQueuePair *qp, const DqWork *works, guint count, GError **error) {
  Socket *self = (Socket *)qp;
  guint added = 0, sent;
  gsize bytes;
  while (added < count && add_packet(self, &works[added], added))
    added++;
  const int number = dq_udp_writer_send(&self->writer, &sent, &bytes);
  if (number && number != EAGAIN) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE,
                "the socket cannot send (%s); check the route, mtu and the firewall",
                g_strerror(number));
    return -1;
  }
  self->psn += sent;
  self->last_id = sent ? works[sent - 1].id : self->last_id;
  self->has_completion |= sent > 0;
  return (int)sent;
}

static guint poll_socket(DqQueuePair *qp, DqCompletion *completions, guint most) {
  Socket *self = (Socket *)qp;
  const guint count = self->has_completion;
  completions[0] = (DqCompletion){.id = self->last_id};
  self->has_completion = FALSE;
  return count;
}

static void arm(DqQueuePair *qp) {
}

static void close_socket(DqQueuePair *qp) {
  close(((Socket *)qp)->writer.fd);
  g_free(qp);
}

static gboolean set_up(Socket *self, DqRdmaRoute *route) {
  const gboolean ipv6 = dq_endpoint_is_ipv6(&route->remote);
  const int level = ipv6 ? SOL_IPV6 : SOL_IP, class = route->link->traffic_class;
  DqEndpoint *local = &route->local;
  if (!dq_socket_set(self->writer.fd, level, ipv6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER,
                     IP_PMTUDISC_DO) ||
      !dq_socket_set(self->writer.fd, level, ipv6 ? IPV6_RECVERR : IP_RECVERR, 1) ||
      (class >= 0 && !dq_socket_set(self->writer.fd, level, ipv6 ? IPV6_TCLASS : IP_TOS, class)) ||
      bind(self->writer.fd, &local->any, local->size) != 0 ||
      getsockname(self->writer.fd, &local->any, &local->size) != 0)
    return FALSE;
  self->tuple = (DqTuple){dq_endpoint_address(local), dq_endpoint_address(&route->remote),
                          .source_port = dq_endpoint_port(local),
                          .destination_port = dq_endpoint_port(&route->remote)};
  return TRUE;
}

DqQueuePair *dq_route_open_socket(DqRdmaRoute *route, const DqRdmaSettings *settings,
                                  DqReport *report, GError **error) {
  guint ip_mtu;
  if (!dq_route_complete(route, &ip_mtu, error))
    return NULL;
  const guint room = MIN(ip_mtu, G_MAXUINT16) - (dq_endpoint_is_ipv6(&route->remote) ? 48 : 28) -
                     DQ_ROCE_MOST_HEAD - 4;
  Socket *self = g_new(Socket, 1);
  *self = (Socket){.qp = {.register_mr = register_mr,
                          .deregister_mr = deregister_mr,
                          .post = post,
                          .poll = poll_socket,
                          .arm = arm,
                          .close = close_socket,
                          .fd = -1,
                          .name = "socket",
                          .mtu = settings->link.mtu ? settings->link.mtu
                                                    : MIN(1U << (g_bit_storage(room) - 1), 4096),
                          .max_message = room},
                   .remote = route->remote,
                   .remote_number = route->remote_number,
                   .writer = {.fd = socket(route->remote.any.sa_family,
                                           SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                              .peer = &self->remote,
                              .uri = settings->link.uri,
                              .report = report,
                              .refused_counter = DQ_RDMA_REFUSED}};
  if (set_up(self, route)) {
    dq_udp_writer_set_gso(&self->writer, settings->gso);
    return &self->qp;
  }
  g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_WRITE),
              "Cannot make a socket for %s: %s. Check local-address.", self->writer.uri,
              g_strerror(errno));
  close_socket(&self->qp);
  return NULL;
}
