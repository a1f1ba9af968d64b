/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/socket-queue-pair.h"

#include "rdma/packet.h"
#include "rdma/ring.h"

#include <errno.h>
#include <netinet/udp.h>
#include <unistd.h>

#define MOST_SEGMENTS 64
#define MOST_PAYLOAD 65507

typedef struct {
  DqQueuePair qp;
  const char *uri;
  DqReport *report;
  int fd;
  DqEndpoint remote;
  DqTuple tuple;
  guint32 remote_number, psn;
  gboolean gso, has_news;
  guint64 last_id;

  struct mmsghdr messages[DQ_MOST_POSTED];
  struct iovec pieces[DQ_MOST_POSTED][3];
  guint8 heads[DQ_MOST_POSTED][DQ_ROCE_MOST_HEAD], tails[DQ_MOST_POSTED][DQ_ROCE_MOST_TAIL];
  _Alignas(struct cmsghdr) guint8 controls[DQ_MOST_POSTED][CMSG_SPACE(sizeof(guint16))];
} Socket;

static int register_mr(DqQueuePair *qp, DqMr *key) {
  return key->region->memory.kind == DQ_MEMORY_DEVICE ? EFAULT : 0;
}

static void deregister_mr(DqQueuePair *qp, DqMr *key) {
}

static gsize wire_size(const DqWork *work) {
  return DQ_ROCE_MOST_HEAD + (work->opcode == DQ_OP_WRITE_IMMEDIATE ? 4 : 0) +
         dq_round_up(work->length, 4);
}

/* How many can share the first one's message: equal ones, and then one shorter. */
static guint run_length(const Socket *self, const DqWork *works, guint count) {
  const gsize size = wire_size(works),
              most = self->gso ? MIN(MOST_SEGMENTS, MOST_PAYLOAD / size) : 1;
  guint run = 1;
  while (run < MIN(count, most) && wire_size(&works[run - 1]) == size &&
         wire_size(&works[run]) <= size)
    run++;
  return run;
}

/* The CRC covers the IPv4 id. On a socket that is not connected and never fragments, Linux gives
 * every message the id 0, and its segments count up from there. */
static void build(Socket *self, guint message, const DqWork *works, guint first, guint run) {
  struct msghdr *header = &self->messages[message].msg_hdr;
  for (guint i = first; i < first + run; i++) {
    const DqWork *work = &works[i];
    const DqRocePacket packet = {self->remote_number,
                                 self->psn + i,
                                 .has_immediate = work->opcode == DQ_OP_WRITE_IMMEDIATE,
                                 work->remote_address,
                                 work->remote_key,
                                 .immediate = work->immediate,
                                 work->data,
                                 work->length};
    gsize sizes[2];
    dq_roce_wrap(&packet, &self->tuple, i - first, self->heads[i], self->tails[i], sizes);
    self->pieces[i][0] = (struct iovec){self->heads[i], sizes[0]};
    self->pieces[i][1] = (struct iovec){(void *)work->data, work->length};
    self->pieces[i][2] = (struct iovec){self->tails[i], sizes[1]};
  }
  *header =
      (struct msghdr){&self->remote.any, self->remote.size, self->pieces[first], 3 * (gsize)run};
  if (run > 1) {
    struct cmsghdr *item = (struct cmsghdr *)self->controls[message];
    const guint16 size = wire_size(&works[first]);
    *item = (struct cmsghdr){CMSG_LEN(sizeof size), SOL_UDP, UDP_SEGMENT};
    memcpy(CMSG_DATA(item), &size, sizeof size);
    header->msg_control = item;
    header->msg_controllen = sizeof self->controls[message];
  }
}

static void set_gso(Socket *self, gboolean enabled) {
  self->gso = enabled;
  dq_report_label(self->report, "batching", enabled ? "gso" : "none");
}

static int handle_refusal(Socket *self, int number, GError **error) {
  struct msghdr report = {0};
  while (recvmsg(self->fd, &report, MSG_ERRQUEUE) >= 0)
    ;
  if (number == ECONNREFUSED || number == EHOSTUNREACH) {
    dq_report_loss(self->report, DQ_RDMA_REFUSED, 1,
                   "Nothing listens at %s, so frames are being lost. Start the receiver first.",
                   self->uri);
  } else if (self->messages[0].msg_hdr.msg_control && (number == EIO || number == EINVAL)) {
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Segmentation offload is refused (%s), so sending is slower.",
                     g_strerror(number));
    set_gso(self, FALSE);
  } else if (number != EAGAIN && number != EINTR && number != ENOBUFS) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE,
                "the socket cannot send (%s); check the route, mtu and the firewall",
                g_strerror(number));
    return -1;
  }
  return 0;
}

static int post(DqQueuePair *qp, const DqWork *works, guint count, GError **error) {
  Socket *self = (Socket *)qp;
  guint messages = 0, taken = 0;
  for (guint i = 0, run; i < count; i += run) {
    run = run_length(self, works + i, count - i);
    build(self, messages++, works, i, run);
  }
  const int sent = sendmmsg(self->fd, self->messages, messages, 0);
  if (sent < 0)
    return handle_refusal(self, errno, error);
  for (int i = 0; i < sent; i++)
    taken += self->messages[i].msg_hdr.msg_iovlen / 3;
  /* An error after the first message is only in the socket's queue of errors. */
  struct msghdr report = {0};
  if (taken < count && recvmsg(self->fd, &report, MSG_ERRQUEUE) >= 0)
    handle_refusal(self, ECONNREFUSED, NULL);
  self->psn += taken;
  self->last_id = works[taken - 1].id;
  self->has_news = TRUE;
  return (int)taken;
}

static guint poll_socket(DqQueuePair *qp, DqCompletion *completions, guint most) {
  Socket *self = (Socket *)qp;
  const guint count = self->has_news;
  completions[0] = (DqCompletion){.id = self->last_id};
  self->has_news = FALSE;
  return count;
}

static void arm(DqQueuePair *qp) {
}

static void close_socket(DqQueuePair *qp) {
  close(((Socket *)qp)->fd);
  g_free(qp);
}

static gboolean set_up(Socket *self, DqRdmaRoute *route) {
  const gboolean ipv6 = dq_endpoint_is_ipv6(&route->remote);
  const int level = ipv6 ? SOL_IPV6 : SOL_IP, class = route->link->traffic_class;
  DqEndpoint *local = &route->local;
  if (!dq_socket_set(self->fd, level, ipv6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER, IP_PMTUDISC_DO) ||
      !dq_socket_set(self->fd, level, ipv6 ? IPV6_RECVERR : IP_RECVERR, 1) ||
      (class >= 0 && !dq_socket_set(self->fd, level, ipv6 ? IPV6_TCLASS : IP_TOS, class)) ||
      bind(self->fd, &local->any, local->size) != 0 ||
      getsockname(self->fd, &local->any, &local->size) != 0)
    return FALSE;
  self->tuple = (DqTuple){dq_endpoint_address(local), dq_endpoint_address(&route->remote),
                          .source_port = dq_endpoint_port(local),
                          .destination_port = dq_endpoint_port(&route->remote)};
  return TRUE;
}

static DqQueuePair *open_socket(DqRdmaRoute *route, const DqRdmaSettings *settings,
                                DqReport *report, GError **error) {
  guint ip_mtu;
  if (!dq_route_complete(route, &ip_mtu, error))
    return NULL;
  const guint room = MIN(ip_mtu, G_MAXUINT16) - (dq_endpoint_is_ipv6(&route->remote) ? 48 : 28) -
                     DQ_ROCE_MOST_HEAD - 4;
  Socket *self = g_new(Socket, 1);
  *self = (Socket){
      {register_mr, NULL, deregister_mr, post, poll_socket, arm, close_socket, -1, "socket",
       .mtu = settings->link.mtu ? settings->link.mtu : MIN(1U << (g_bit_storage(room) - 1), 4096),
       .max_message = room},
      settings->link.uri,
      report,
      socket(route->remote.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
      route->remote,
      .remote_number = route->remote_number};
  if (set_up(self, route)) {
    set_gso(self, settings->gso && dq_socket_set(self->fd, SOL_UDP, UDP_SEGMENT, 0));
    return &self->qp;
  }
  g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_WRITE),
              "Cannot make a socket for %s: %s. Check local-address.", self->uri,
              g_strerror(errno));
  close_socket(&self->qp);
  return NULL;
}

DqQueuePair *dq_open_writer(const DqRdmaSettings *settings, DqReport *report, guint *write_size,
                            GError **error) {
  DqRdmaRoute route;
  if (!dq_route_init(&route, &settings->link, FALSE, error))
    return NULL;
  route.remote_number = settings->qp_number;
  DqQueuePair *qp = dq_rdma_uses_socket(settings) ? open_socket(&route, settings, report, error)
                                                  : dq_route_open_unreliable(&route, error);
  if (!qp)
    return NULL;
  *write_size = settings->message_size ? settings->message_size : qp->mtu;
  if (*write_size % DQ_RING_UNIT == 0 && *write_size <= qp->max_message)
    return qp;
  g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
              "%s=%u must be a multiple of %d, up to the %u bytes that the way to %s carries.",
              settings->message_size ? "message-size" : "mtu", *write_size, DQ_RING_UNIT,
              qp->max_message, settings->link.uri);
  qp->close(qp);
  return NULL;
}
