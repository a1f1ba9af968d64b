/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving with recvmmsg. With GRO one message holds many datagrams, all but the last equal. */
#include "engines/dissector.h"
#include "engines/socket/udp-message.h"
#include "engines/socket/udp.h"

#include "base/lock.h"

#include <errno.h>
#include <unistd.h>

#define VECTOR 32
/* Room for any datagram, and a cache line more so that the slots do not share cache sets. */
#define SLOT ((gsize)65536 + 64)
#define ROOMY_BUFFER (16 << 20)

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqDissector dissector;

  /* Those from @next to @count are in the arena and not yet in a burst. */
  GArray *packets;
  guint next, count;
  guint segments; /* In the last message: a guess at the next. */
  /* While messages are settled: the end of what is kept, and the room after the slots. */
  guint8 *end, *spare, *limit;

  struct mmsghdr headers[VECTOR];
  struct iovec slots[VECTOR];
  struct sockaddr_in6 senders[VECTOR];
  DqEnds ends[VECTOR];
  _Alignas(struct cmsghdr) guint8 controls[VECTOR][DQ_UDP_CONTROL];

  GMutex overflow_lock;
  guint64 overflows;
} UdpRx;

static guint64 overflows(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  DQ_LOCK(&udp->overflow_lock);
  dq_udp_count_drops(rx->fd, &udp->overflows);
  return udp->overflows;
}

/* A packet moves down to the one before, while it is in the cache, unless it lies @near enough. So
 * any size fits, and neither empty slots nor unwanted packets waste memory. */
static inline void keep(UdpRx *udp, DqPacket packet, const guint8 *datagram, gsize near) {
  if (G_LIKELY(packet.data >= datagram && packet.data < datagram + SLOT)) {
    if ((gsize)(packet.data - udp->end) > near)
      packet.data = memmove(udp->end, packet.data, packet.length);
    udp->end = (guint8 *)packet.data + packet.length;
  } else if (packet.length <= udp->limit - udp->spare) {
    /* It was joined from fragments inside a tunnel. */
    packet.data = memcpy(udp->spare, packet.data, packet.length);
    udp->spare += packet.length;
  } else {
    dq_report_loss(udp->context->report, DQ_RX_DROPPED_FRAGMENTS, 1,
                   "Too many fragmented datagrams came at once. Set gro=false.");
    return;
  }
  g_array_index(udp->packets, DqPacket, udp->count++) = packet;
}

static void settle_message(UdpRx *udp, guint index) {
  struct msghdr *header = &udp->headers[index].msg_hdr;
  guint left = udp->headers[index].msg_len;
  if (header->msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
    dq_report_loss(udp->context->report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "The kernel merged more than %zu bytes of datagrams, which were dropped. Set "
                   "gro=false, or lower the interface's gro_max_size.",
                   SLOT);
    return;
  }
  DqUdpMessage message = dq_udp_describe(&udp->headers[index], udp->rx.port);
  udp->ends[index] = dq_ends_of(&message.tuple);
  message.first.ends = index;
  message.first.sender = dq_sender_id(&message.tuple);
  udp->segments = left ? (left - 1) / message.first.length + 1 : 1;
  if (udp->packets->len < udp->count + udp->segments)
    g_array_set_size(udp->packets, udp->count + udp->segments);
  const gsize near = left;
  for (guint i = 0; i < udp->segments; i++, left -= message.first.length) {
    DqPacket packet = message.first;
    const guint8 *datagram = packet.data += (gsize)i * packet.length;
    packet.length = MIN(packet.length, left);
    if (dq_dissect_datagram(&udp->dissector, &message.tuple, &packet))
      keep(udp, packet, datagram, near);
  }
}

static void hand_out(UdpRx *udp, DqBurst *burst) {
  dq_arena_attach(udp->context->arena, burst);
  for (guint message = VECTOR, ends = 0; udp->next < udp->count && !dq_burst_is_full(burst);) {
    DqPacket packet = g_array_index(udp->packets, DqPacket, udp->next++);
    if (packet.ends != message)
      ends = dq_burst_add_ends(burst, &udp->ends[packet.ends]);
    message = packet.ends;
    packet.ends = ends;
    dq_burst_add(burst, packet);
  }
}

static int read_socket(UdpRx *udp, guint8 *at, guint wanted) {
  for (guint i = 0; i < wanted; i++) {
    udp->slots[i] = (struct iovec){at + i * SLOT, SLOT};
    udp->headers[i].msg_hdr = (struct msghdr){.msg_name = &udp->senders[i],
                                              .msg_namelen = sizeof udp->senders[i],
                                              .msg_iov = &udp->slots[i],
                                              .msg_iovlen = 1,
                                              .msg_control = udp->controls[i],
                                              .msg_controllen = DQ_UDP_CONTROL};
  }
  return recvmmsg(udp->rx.fd, udp->headers, wanted, MSG_DONTWAIT, NULL);
}

static void settle(UdpRx *udp, guint8 *start, guint received) {
  DqArena *arena = udp->context->arena;
  guint8 *slots_end = start + received * SLOT;
  udp->next = udp->count = 0;
  udp->end = start;
  udp->spare = slots_end;
  udp->limit = start + dq_arena_room(arena);
  for (guint i = 0; i < received; i++)
    settle_message(udp, i);
  dq_arena_commit(arena, (udp->spare == slots_end ? udp->end : udp->spare) - start);
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  UdpRx *udp = (UdpRx *)rx;
  DqArena *arena = udp->context->arena;
  if (udp->next < udp->count) {
    hand_out(udp, burst);
    return DQ_OK;
  }
  const gsize spare = udp->context->flows->has_tunnels ? VECTOR * SLOT : 0;
  guint8 *at;
  DqStatus status = dq_arena_reserve(arena, burst, SLOT + spare, &at, error);
  if (status != DQ_OK)
    return status;
  guint wanted = (burst->capacity - burst->count - 1) / udp->segments + 1;
  wanted = MIN(MIN(wanted, VECTOR), (dq_arena_room(arena) - spare) / SLOT);

  int received = read_socket(udp, at, wanted);
  if (received < 0 && (errno == EAGAIN || errno == EINTR))
    return DQ_AGAIN;
  if (received < 0) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "Cannot receive on UDP port %u: %s. Check the interface with `ip address`.",
                rx->port, g_strerror(errno));
    return DQ_FAILED;
  }
  settle(udp, at, received);
  hand_out(udp, burst);
  return (guint)received < wanted && udp->next == udp->count ? DQ_AGAIN : DQ_OK;
}

static void close_rx(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  close(rx->fd);
  dq_dissector_clear(&udp->dissector);
  g_array_unref(udp->packets);
  g_mutex_clear(&udp->overflow_lock);
  g_free(udp);
}

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  guint port = 0;
  int fd = dq_udp_listen(settings, context->report, &port, error);
  if (fd < 0)
    return NULL;
  UdpRx *udp = g_new0(UdpRx, 1);
  udp->rx = (DqRx){receive,
                   close_rx,
                   fd,
                   DQ_NEVER,
                   overflows,
                   DQ_RX_DROPPED_KERNEL,
                   .program = dq_socket_check_flows,
                   .dissector = &udp->dissector,
                   .port = port};
  int granted = 0;
  getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &(socklen_t){sizeof granted});
  udp->rx.is_roomy = granted >= ROOMY_BUFFER;
  udp->context = context;
  udp->packets = g_array_new(FALSE, FALSE, sizeof(DqPacket));
  udp->segments = 1;
  dq_dissector_init(&udp->dissector, DQ_LINK_ETHERNET, context);
  g_mutex_init(&udp->overflow_lock);
  return &udp->rx;
}
