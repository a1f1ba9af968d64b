/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving with recvmmsg. With GRO one message holds many datagrams, all but the last equal. */
#include "engines/dissector.h"
#include "engines/udp/udp.h"
#include "net/memberships.h"
#include "net/udp-drops.h"
#include "net/udp-listen.h"
#include "net/udp-message.h"
#include "net/udp-sockets.h"

#include "base/lock.h"

#include <errno.h>

#define VECTOR 32
/* Room for any datagram, and a cache line more so that the slots do not share cache sets. */
#define SLOT ((gsize)65536 + 64)
#define ROOMY_BUFFER (16 << 20)

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqDissector dissector;
  DqUdpSockets *sockets;
  GArray *markers; /* It has some if it is bound to any address and wants only its groups. */
  gboolean told_unicast;

  /* Those from @next to @count are in the burst allocator and not yet in a burst. */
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

  GMutex drops_lock;
  DqUdpDrops drops;
  guint64 reported_checksums;
} UdpRx;

static DqUdpDropReasons count_drops(UdpRx *udp) {
  DQ_LOCK(&udp->drops_lock);
  dq_udp_drops_update(&udp->drops, dq_udp_sockets_count_drops(udp->sockets));
  return udp->drops.counted;
}

static guint64 overflows(DqRx *rx) {
  return count_drops((UdpRx *)rx).overflows;
}

static void review(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  const guint64 checksums = count_drops(udp).checksums;
  if (checksums > udp->reported_checksums)
    dq_report_loss(udp->context->report, DQ_RX_DROPPED_CHECKSUM,
                   checksums - udp->reported_checksums,
                   "The kernel dropped a packet because its UDP checksum is wrong. Check the "
                   "cables, the optics and the sender. If that never makes right checksums, "
                   "receive with xdp://.");
  udp->reported_checksums = checksums;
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

/* Receivers of groups share the port, and the kernel would give such datagrams to any of them. */
static void drop_unicast(UdpRx *udp, const DqTuple *tuple) {
  dq_report_add(udp->context->report, DQ_RX_DROPPED_UNMATCHED, udp->segments);
  if (!udp->told_unicast)
    dq_report_notice(udp->context->report, DQ_NOTICE_WARNING,
                     "Datagrams to %s port %u are left out, because a source with multicast-groups "
                     "takes only its groups. Read them with another source, whose uri has that "
                     "address and which has socket-options=SO_REUSEADDR=1.",
                     dq_address_text(&tuple->destination).text, tuple->destination_port);
  udp->told_unicast = TRUE;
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
  if (udp->markers->len && !dq_address_is_group(&message.tuple.destination)) {
    drop_unicast(udp, &message.tuple);
    return;
  }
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
  dq_burst_allocator_attach(udp->context->allocator, burst);
  for (guint message = VECTOR, ends = 0; udp->next < udp->count && !dq_burst_is_full(burst);) {
    DqPacket packet = g_array_index(udp->packets, DqPacket, udp->next++);
    if (packet.ends != message)
      ends = dq_burst_add_ends(burst, &udp->ends[packet.ends]);
    message = packet.ends;
    packet.ends = ends;
    dq_burst_add(burst, packet);
  }
}

/* Packets from inside a tunnel that the dissector has held. */
static DqStatus copy_released(UdpRx *udp, DqBurst *burst, GError **error) {
  DqHoldQueue *held = &udp->dissector.held;
  while (dq_hold_queue_has_released(held) && !dq_burst_is_full(burst)) {
    DqEnds ends;
    const DqPacket packet = *dq_hold_queue_peek(held, &ends);
    const DqStatus status = dq_burst_allocator_copy(udp->context->allocator, burst, packet, error);
    if (status != DQ_OK)
      return status;
    burst->packets[burst->count - 1].ends = dq_burst_add_ends(burst, &ends);
    dq_hold_queue_pop(held);
  }
  return DQ_OK;
}

static int read_socket(UdpRx *udp, guint8 *at, guint wanted, gboolean *is_drained) {
  for (guint i = 0; i < wanted; i++) {
    udp->slots[i] = (struct iovec){at + i * SLOT, SLOT};
    udp->headers[i].msg_hdr = (struct msghdr){.msg_name = &udp->senders[i],
                                              .msg_namelen = sizeof udp->senders[i],
                                              .msg_iov = &udp->slots[i],
                                              .msg_iovlen = 1,
                                              .msg_control = udp->controls[i],
                                              .msg_controllen = DQ_UDP_CONTROL};
  }
  return dq_udp_sockets_read(udp->sockets, udp->headers, wanted, is_drained);
}

static void settle(UdpRx *udp, guint8 *start, guint received) {
  DqBurstAllocator *allocator = udp->context->allocator;
  guint8 *slots_end = start + received * SLOT;
  udp->next = udp->count = 0;
  udp->end = start;
  udp->spare = slots_end;
  udp->limit = start + dq_burst_allocator_room(allocator);
  for (guint i = 0; i < received; i++)
    settle_message(udp, i);
  dq_burst_allocator_commit(allocator, (udp->spare == slots_end ? udp->end : udp->spare) - start);
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  UdpRx *udp = (UdpRx *)rx;
  DqBurstAllocator *allocator = udp->context->allocator;
  if (udp->next < udp->count) {
    hand_out(udp, burst);
    return DQ_OK;
  }
  if (G_UNLIKELY(dq_hold_queue_has_released(&udp->dissector.held)))
    return copy_released(udp, burst, error);
  const gsize spare = udp->context->flows->has_tunnels ? VECTOR * SLOT : 0;
  guint8 *at;
  DqStatus status = dq_burst_allocator_reserve(allocator, burst, SLOT + spare, &at, error);
  if (status != DQ_OK)
    return status;
  guint wanted = (burst->capacity - burst->count - 1) / udp->segments + 1;
  wanted = MIN(MIN(wanted, VECTOR), (dq_burst_allocator_room(allocator) - spare) / SLOT);

  gboolean is_drained = TRUE;
  int received = read_socket(udp, at, wanted, &is_drained);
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
  return is_drained && udp->next == udp->count ? DQ_AGAIN : DQ_OK;
}

static void close_rx(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  g_clear_pointer(&udp->sockets, dq_udp_sockets_free);
  g_array_unref(udp->markers);
  dq_dissector_clear(&udp->dissector);
  g_array_unref(udp->packets);
  g_mutex_clear(&udp->drops_lock);
  g_free(udp);
}

static gboolean open_sockets(UdpRx *udp, const DqRxSettings *settings, GError **error) {
  g_autoptr(GArray) sockets = dq_sockets_new();
  int granted = 0;
  dq_udp_drops_init(&udp->drops);
  if (!dq_udp_listen(settings, udp->context->report, sockets, udp->markers, &udp->rx.port, error))
    return FALSE;
  getsockopt(g_array_index(sockets, int, 0), SOL_SOCKET, SO_RCVBUF, &granted,
             &(socklen_t){sizeof granted});
  udp->rx.is_roomy = granted >= ROOMY_BUFFER;
  udp->sockets = dq_udp_sockets_new(g_steal_pointer(&sockets), error);
  return udp->sockets != NULL;
}

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  UdpRx *udp = g_new0(UdpRx, 1);
  udp->rx = (DqRx){.receive = receive,
                   .close = close_rx,
                   .deadline = DQ_NEVER,
                   .overflows = overflows,
                   .overflow_counter = DQ_RX_DROPPED_KERNEL,
                   .review = review,
                   .program = dq_socket_check_flows,
                   .dissector = &udp->dissector};
  udp->context = context;
  udp->markers = dq_sockets_new();
  udp->packets = g_array_new(FALSE, FALSE, sizeof(DqPacket));
  udp->segments = 1;
  dq_dissector_init(&udp->dissector, DQ_LINK_ETHERNET, context);
  udp->dissector.holds = TRUE;
  g_mutex_init(&udp->drops_lock);
  if (!open_sockets(udp, settings, error)) {
    close_rx(&udp->rx);
    return NULL;
  }
  udp->rx.fd = dq_udp_sockets_fd(udp->sockets);
  dq_report_label(context->report, "checksums", "kernel");
  if (!settings->verify_checksums)
    dq_report_notice(context->report, DQ_NOTICE_INFO,
                     "verify-checksums=false holds only inside tunnels on udp://, because the "
                     "kernel always verifies a socket's datagrams.");
  return &udp->rx;
}
