/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving with recvmmsg. With GRO one message holds many datagrams, all but the last equal. */
#include "engines/endpoint.h"
#include "engines/udp.h"

#include "base/lock.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <unistd.h>

#define VECTOR 32
/* Room for any datagram, and a cache line more so that the slots do not share cache sets. */
#define SLOT (65536 + 64)
#define CONTROL 128

typedef struct {
  DqPacket next; /* Its length is that of a whole segment. */
  guint left;    /* Bytes from there on. */
  DqTuple tuple;
} Message;

typedef struct {
  DqRx rx;
  DqRxContext context;

  /* Messages @first to @count are in the arena and not yet wholly in bursts. */
  Message messages[VECTOR];
  guint first, count;
  guint segments; /* In the last message: a guess at the next. */

  struct mmsghdr headers[VECTOR];
  struct iovec slots[VECTOR];
  struct sockaddr_in6 senders[VECTOR];
  _Alignas(struct cmsghdr) guint8 controls[VECTOR][CONTROL];

  GMutex overflow_lock;
  guint64 overflows;
} UdpRx;

static guint64 overflows(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  DQ_LOCK(&udp->overflow_lock);
  guint32 info[SK_MEMINFO_VARS];
  socklen_t size = sizeof info;
  /* SO_RXQ_OVFL would only tell with a later packet. */
  if (getsockopt(rx->fd, SOL_SOCKET, SO_MEMINFO, info, &size) == 0)
    udp->overflows += (guint32)(info[SK_MEMINFO_DROPS] - (guint32)udp->overflows);
  return udp->overflows;
}

static void read_sender(Message *message, const struct sockaddr_in6 *sender) {
  gboolean ipv6 = sender->sin6_family == AF_INET6;
  if (ipv6)
    memcpy(&message->tuple.source, &sender->sin6_addr, sizeof(DqAddress));
  else
    message->tuple.source = dq_address_from_ipv4(&((const struct sockaddr_in *)sender)->sin_addr);
  message->tuple.source_port = ntohs(sender->sin6_port);
  message->next.header_length = ipv6 && !IN6_IS_ADDR_V4MAPPED(&sender->sin6_addr)
                                    ? DQ_PLAIN_IPV6_HEADERS
                                    : DQ_PLAIN_IPV4_HEADERS;
}

static void read_controls(Message *message, struct msghdr *header) {
  for (struct cmsghdr *item = CMSG_FIRSTHDR(header); item; item = CMSG_NXTHDR(header, item)) {
    const void *data = CMSG_DATA(item);
    if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPNS) {
      const struct timespec *time = data;
      message->next.time = time->tv_sec * DQ_SECOND + time->tv_nsec;
    } else if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      message->next.length = *(const int *)data;
    } else if (item->cmsg_level == SOL_IP && item->cmsg_type == IP_PKTINFO) {
      message->tuple.destination =
          dq_address_from_ipv4(&((const struct in_pktinfo *)data)->ipi_addr);
    } else if (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
      memcpy(&message->tuple.destination, data, sizeof(DqAddress));
    }
  }
}

static int match(UdpRx *udp, Message *message, guint length) {
  if (udp->context.flows->count == 0)
    return 0;
  message->tuple.length = length;
  message->tuple.ip_length = length + message->next.header_length - DQ_ETHERNET_HEADER;
  return dq_flows_match(udp->context.flows, &message->tuple);
}

/* Describes what arrived, and returns the bytes that it takes from @start on. A small message moves
 * down to the one before, while it is in the cache: any size fits, and no memory is wasted. */
static gsize settle(UdpRx *udp, guint received, guint8 *start) {
  guint8 *end = start;
  udp->first = udp->count = 0;
  for (guint i = 0; i < received; i++) {
    struct msghdr *header = &udp->headers[i].msg_hdr;
    guint length = udp->headers[i].msg_len;
    guint8 *data = udp->slots[i].iov_base;
    if (header->msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
      dq_report_loss(udp->context.report, DQ_RX_DROPPED_TRUNCATED, 1,
                     "The kernel merged more than %d bytes of datagrams, which were dropped. Set "
                     "gro=false, or lower the interface's gro_max_size.",
                     SLOT);
      continue;
    }
    Message *message = &udp->messages[udp->count];
    *message = (Message){.next = {.data = data, .length = length},
                         .left = length,
                         .tuple = {.is_udp = TRUE, .destination_port = udp->rx.port}};
    read_sender(message, &udp->senders[i]);
    read_controls(message, header);
    udp->segments = length ? (length - 1) / message->next.length + 1 : 1;
    /* Or a few wanted packets among others would pin all the memory. */
    if (match(udp, message, message->next.length) < 0 &&
        match(udp, message, length - (udp->segments - 1) * message->next.length) < 0) {
      dq_report_add(udp->context.report, DQ_RX_DROPPED_UNMATCHED, udp->segments);
      continue;
    }
    if (length < SLOT / 2 && data != end)
      message->next.data = data = memmove(end, data, length);
    end = data + dq_round_up(length, 64);
    udp->count++;
  }
  return end - start;
}

static void add_segment(UdpRx *udp, Message *message, DqBurst *burst) {
  DqPacket packet = message->next;
  packet.length = MIN(packet.length, message->left);
  int flow = match(udp, message, packet.length);
  packet.flow = flow;
  if (flow >= 0)
    dq_burst_add(burst, packet);
  else
    dq_report_add(udp->context.report, DQ_RX_DROPPED_UNMATCHED, 1);
  message->next.data += packet.length;
  message->left -= packet.length;
}

static void hand_out(UdpRx *udp, DqBurst *burst) {
  dq_arena_attach(udp->context.arena, burst);
  while (udp->first < udp->count && !dq_burst_is_full(burst)) {
    Message *message = &udp->messages[udp->first];
    add_segment(udp, message, burst);
    udp->first += message->left == 0;
  }
}

static int read_socket(UdpRx *udp, guint8 *at, guint wanted) {
  for (guint i = 0; i < wanted; i++) {
    udp->slots[i] = (struct iovec){at + (gsize)i * SLOT, SLOT};
    udp->headers[i].msg_hdr = (struct msghdr){.msg_name = &udp->senders[i],
                                              .msg_namelen = sizeof udp->senders[i],
                                              .msg_iov = &udp->slots[i],
                                              .msg_iovlen = 1,
                                              .msg_control = udp->controls[i],
                                              .msg_controllen = CONTROL};
  }
  return recvmmsg(udp->rx.fd, udp->headers, wanted, MSG_DONTWAIT, NULL);
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  UdpRx *udp = (UdpRx *)rx;
  DqArena *arena = udp->context.arena;
  if (udp->first < udp->count) {
    hand_out(udp, burst);
    return DQ_OK;
  }

  guint8 *at;
  DqStatus status = dq_arena_reserve(arena, burst, SLOT, &at, error);
  if (status != DQ_OK)
    return status;
  guint wanted = (burst->capacity - burst->count - 1) / udp->segments + 1;
  wanted = MIN(MIN(wanted, VECTOR), dq_arena_room(arena) / SLOT);
  int received = read_socket(udp, at, wanted);
  if (received < 0 && (errno == EAGAIN || errno == EINTR))
    return DQ_AGAIN;
  if (received < 0) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "Cannot receive on UDP port %u: %s. Check the interface with `ip address`.",
                rx->port, g_strerror(errno));
    return DQ_FAILED;
  }
  dq_arena_commit(arena, settle(udp, received, at));
  hand_out(udp, burst);
  return (guint)received < wanted && udp->first == udp->count ? DQ_AGAIN : DQ_OK;
}

static void close_rx(DqRx *rx) {
  close(rx->fd);
  g_mutex_clear(&((UdpRx *)rx)->overflow_lock);
  g_free(rx);
}

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  guint port = 0;
  int fd = dq_udp_listen(settings, context->report, &port, error);
  if (fd < 0)
    return NULL;
  UdpRx *udp = g_new0(UdpRx, 1);
  udp->rx = (DqRx){receive, overflows, close_rx, .fd = fd, .due = DQ_NEVER, .port = port};
  udp->context = *context;
  udp->segments = 1;
  g_mutex_init(&udp->overflow_lock);
  return &udp->rx;
}
