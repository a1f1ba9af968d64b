/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The receive queue of udp://. Messages are read straight into packet memory, split into their
 * datagrams, and given to the flow rules. */
#include "engines/dissector.h"
#include "net/udp-reader.h"

#include <errno.h>

#define DEEP_BUFFER (16 << 20)

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqDissector dissector;
  DqUdpReader *reader;
  gboolean compacts, told_unicast;
  guint64 reported_checksums;

  /* Those from @next to @count are in packet memory, and not yet in a burst. The @ends of each is
   * the index of its message. */
  GArray *packets;
  guint next, count;
  guint segments; /* The datagrams in the last message, as a guess at the next. */
  /* While messages are split: the end of the packets that are kept, and the room after the slots.
   */
  guint8 *end, *spare, *limit;
} UdpRx;

static guint64 overflows(DqRx *rx) {
  return dq_udp_reader_count_drops(((UdpRx *)rx)->reader).overflows;
}

static void review(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  const guint64 checksums = dq_udp_reader_count_drops(udp->reader).checksums;
  if (checksums > udp->reported_checksums)
    dq_report_loss(udp->context->report, DQ_RX_DROPPED_CHECKSUM,
                   checksums - udp->reported_checksums,
                   "The kernel dropped a packet because its UDP checksum is wrong. Check the "
                   "cables, the optics and the sender. If that never makes right checksums, "
                   "receive with xdp://.");
  udp->reported_checksums = checksums;
}

/* Moves a packet next to the one before while it is still in the cache, unless the gap is at most
 * @near bytes. So neither the unused part of a slot nor an unwanted packet wastes memory. */
static inline void keep(UdpRx *udp, DqPacket packet, const guint8 *datagram, gsize near) {
  if (G_LIKELY(packet.data >= datagram && packet.data < datagram + DQ_UDP_SLOT)) {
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

static void split_message(UdpRx *udp, guint index) {
  DqUdpMessage *message = &udp->reader->messages[index];
  guint left = message->size;
  if (message->is_truncated) {
    dq_report_loss(udp->context->report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "Packets were dropped, because the kernel cut their message short: it merged "
                   "more than %zu bytes of datagrams, or added too much control data. Lower the "
                   "interface's gro_max_size, or set gro=false on daqirisrc.",
                   DQ_UDP_SLOT);
    return;
  }
  message->first.ends = index;
  message->first.sender = dq_sender_id(&message->tuple);
  udp->segments = left ? (left - 1) / message->first.length + 1 : 1;
  if (udp->reader->wants_groups && !dq_address_is_group(&message->tuple.destination)) {
    drop_unicast(udp, &message->tuple);
    return;
  }
  if (udp->packets->len < udp->count + udp->segments)
    g_array_set_size(udp->packets, udp->count + udp->segments);
  const gsize near = udp->compacts ? left : G_MAXSIZE;
  for (guint i = 0; i < udp->segments; i++, left -= message->first.length) {
    DqPacket packet = message->first;
    const guint8 *datagram = packet.data += (gsize)i * packet.length;
    packet.length = MIN(packet.length, left);
    if (dq_dissect_datagram(&udp->dissector, &message->tuple, &packet))
      keep(udp, packet, datagram, near);
  }
}

static void hand_out(UdpRx *udp, DqBurst *burst) {
  dq_burst_set_block(burst, udp->context->allocator->open);
  for (guint message = DQ_UDP_READER_MESSAGES, ends = 0;
       udp->next < udp->count && !dq_burst_is_full(burst);) {
    DqPacket packet = g_array_index(udp->packets, DqPacket, udp->next++);
    if (packet.ends != message) {
      const DqEnds new_ends = dq_ends_of(&udp->reader->messages[packet.ends].tuple);
      ends = dq_burst_add_ends(burst, &new_ends);
    }
    message = packet.ends;
    packet.ends = ends;
    dq_burst_add(burst, packet);
  }
}

static void split_messages(UdpRx *udp, guint8 *start, guint received) {
  DqAllocator *allocator = udp->context->allocator;
  guint8 *slots_end = start + received * DQ_UDP_SLOT;
  udp->next = udp->count = 0;
  udp->end = start;
  udp->spare = slots_end;
  udp->limit = start + dq_allocator_room(allocator);
  for (guint i = 0; i < received; i++)
    split_message(udp, i);
  dq_allocator_commit(allocator, (udp->spare == slots_end ? udp->end : udp->spare) - start);
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  UdpRx *udp = (UdpRx *)rx;
  DqAllocator *allocator = udp->context->allocator;
  if (udp->next < udp->count) {
    hand_out(udp, burst);
    return DQ_OK;
  }
  if (G_UNLIKELY(dq_hold_queue_has_released(&udp->dissector.held)))
    return dq_hold_queue_copy_released(&udp->dissector.held, burst, allocator, error);
  const gsize spare = udp->context->flows->has_tunnels ? DQ_UDP_READER_MESSAGES * DQ_UDP_SLOT : 0;
  guint8 *at;
  DqStatus status = dq_burst_reserve(burst, allocator, DQ_UDP_SLOT + spare, &at, error);
  if (status != DQ_OK)
    return status;
  guint wanted = (burst->capacity - burst->count - 1) / udp->segments + 1;
  wanted = MIN(MIN(wanted, DQ_UDP_READER_MESSAGES),
               (dq_allocator_room(allocator) - spare) / DQ_UDP_SLOT);

  const int received = dq_udp_reader_read(udp->reader, at, wanted);
  if (received < 0 && (errno == EAGAIN || errno == EINTR))
    return DQ_AGAIN;
  if (received < 0)
    return dq_fail_status(
        error, DQ_ERROR_READ,
        "Cannot receive on UDP port %u: %s. Check the interface with `ip address`.", rx->port,
        g_strerror(errno));
  split_messages(udp, at, received);
  hand_out(udp, burst);
  return udp->reader->is_drained && udp->next == udp->count ? DQ_AGAIN : DQ_OK;
}

static void close_rx(DqRx *rx) {
  UdpRx *udp = (UdpRx *)rx;
  dq_udp_reader_free(udp->reader);
  dq_dissector_clear(&udp->dissector);
  g_array_unref(udp->packets);
  g_free(udp);
}

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  DqUdpReader *reader = dq_udp_reader_new(settings, context->report, error);
  if (!reader)
    return NULL;
  UdpRx *udp = g_new(UdpRx, 1);
  *udp = (UdpRx){.rx = {.receive = receive,
                        .close = close_rx,
                        .fd = reader->fd,
                        .deadline = DQ_NEVER,
                        .overflows = overflows,
                        .overflow_counter = DQ_RX_DROPPED_KERNEL,
                        .review = review,

                        .dissector = &udp->dissector,
                        .has_deep_buffer = reader->buffer_size >= DEEP_BUFFER,
                        .port = reader->port},
                 .context = context,
                 .reader = reader,
                 .compacts = !settings->releases_at_once,
                 .packets = g_array_new(FALSE, FALSE, sizeof(DqPacket)),
                 .segments = 1};
  dq_dissector_init(&udp->dissector, DQ_LINK_ETHERNET, context);
  udp->dissector.holds = TRUE;
  dq_report_label(context->report, "checksums", "kernel");
  if (!settings->verify_checksums)
    dq_report_notice(context->report, DQ_NOTICE_INFO,
                     "verify-checksums=false holds only inside tunnels on udp://, because the "
                     "kernel always verifies a socket's datagrams.");
  return &udp->rx;
}
