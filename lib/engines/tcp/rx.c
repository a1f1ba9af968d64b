/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving a stream as records of one size, or in whatever pieces it comes. */
#include "engines/dissector.h"
#include "engines/tcp/peers.h"

#include <errno.h>
#include <sys/epoll.h>

#define PIECE 65536

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqDissector dissector;
  DqPeers peers;
  guint record_size; /* A peer's data is the part of a record that has come. */
  guint turn;
  gboolean has_data, broken;
} TcpRx;

static DqStatus lose(TcpRx *tcp, DqPeer *peer, int number, GError **error) {
  DqPeers *peers = &tcp->peers;
  DqReport *report = tcp->context->report;
  if (peer->progress)
    dq_report_loss(report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "A connection ended %zu bytes into a record of %u, which were dropped. Check "
                   "record-size.",
                   peer->progress, tcp->record_size);
  dq_peers_drop(peers, peer);
  dq_report_add(report, DQ_RX_DISCONNECTS, 1);
  /* A client that connects and leaves without sending does not end a recording. */
  gboolean last =
      !peers->connected->len && !peers->reconnect && (tcp->has_data || !peers->is_server);
  if (last && number)
    return dq_fail_status(error, DQ_ERROR_READ,
                          "The connection of %s broke: %s. Set reconnect=true to wait for another.",
                          peers->uri, g_strerror(number));
  if (!last && tcp->has_data && dq_report_first(report, DQ_RX_DISCONNECTS))
    dq_report_notice(report, DQ_NOTICE_WARNING, "A peer of %s went away: %s. Receiving goes on.",
                     peers->uri, number ? g_strerror(number) : "it closed the connection");
  tcp->broken = tcp->has_data;
  return last ? DQ_END : DQ_FULL;
}

static gssize read_socket(int fd, guint8 *to, gsize size, gint64 *time) {
  _Alignas(struct cmsghdr) guint8 control[CMSG_SPACE(sizeof(struct timespec))];
  struct msghdr header = {.msg_iov = &(struct iovec){to, size},
                          .msg_iovlen = 1,
                          .msg_control = control,
                          .msg_controllen = sizeof control};
  gssize length = recvmsg(fd, &header, 0);
  const struct cmsghdr *item = length > 0 ? CMSG_FIRSTHDR(&header) : NULL;
  const struct timespec *stamp = item ? (const struct timespec *)CMSG_DATA(item) : NULL;
  *time = stamp ? stamp->tv_sec * DQ_SECOND + stamp->tv_nsec : dq_wall_time();
  return length;
}

/* Without rules, the flow id tells connections apart. */
static void add_records(TcpRx *tcp, DqPeer *peer, DqBurst *burst, DqPacket next, gsize size) {
  const guint8 *start = next.data;
  const DqEnds ends = dq_ends_of(&peer->tuple);
  guint before = burst->count;
  next.sender = dq_sender_id(&peer->tuple);
  for (; size >= next.length; size -= next.length, next.data += next.length) {
    DqPacket packet = next;
    if (dq_dissect_datagram(&tcp->dissector, &peer->tuple, &packet)) {
      packet.ends = dq_burst_add_ends(burst, &ends);
      dq_burst_add(burst, packet);
    }
  }
  if (size)
    memcpy(peer->data, next.data, size);
  peer->progress = size;
  if (burst->count > before) {
    dq_allocator_commit(tcp->context->allocator, next.data - start);
    burst->discont |= tcp->broken;
    tcp->broken = FALSE;
  }
}

static DqStatus read_peer(TcpRx *tcp, DqPeer *peer, DqBurst *burst, GError **error) {
  DqAllocator *allocator = tcp->context->allocator;
  const gsize record = tcp->record_size;
  guint8 *at;
  DqStatus status = dq_burst_reserve(burst, allocator, record ? record : PIECE, &at, error);
  if (status != DQ_OK)
    return status;
  gsize room =
      record ? MIN(dq_allocator_room(allocator) / record, burst->capacity - burst->count) * record
             : PIECE;
  gint64 time;
  gssize length = read_socket(peer->fd, at + peer->progress, room - peer->progress, &time);
  if (length < 0 && (errno == EAGAIN || errno == EINTR))
    return DQ_AGAIN;
  if (length <= 0)
    return lose(tcp, peer, length ? errno : 0, error);
  if (record && !peer->data)
    peer->data = g_malloc(record);
  if (peer->progress)
    memcpy(at, peer->data, peer->progress);
  tcp->has_data = TRUE;
  add_records(tcp, peer, burst,
              (DqPacket){at, time, record ? record : (gsize)length, DQ_PLAIN_IPV4_HEADERS,
                         peer->number & G_MAXUINT16},
              peer->progress + length);
  return DQ_OK;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  TcpRx *tcp = (TcpRx *)rx;
  GPtrArray *connected = tcp->peers.connected;
  DqStatus status = dq_peers_update(&tcp->peers, error) ? DQ_AGAIN : DQ_FAILED;
  for (guint i = 0; i < connected->len && status == DQ_AGAIN; i++)
    status = read_peer(tcp, connected->pdata[tcp->turn++ % connected->len], burst, error);
  rx->deadline = tcp->peers.deadline;
  return status == DQ_FULL && burst->count == 0 ? DQ_OK : status;
}

static void close_rx(DqRx *rx) {
  TcpRx *tcp = (TcpRx *)rx;
  dq_dissector_clear(&tcp->dissector);
  dq_peers_clear(&tcp->peers);
  g_free(tcp);
}

DqRx *dq_tcp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  TcpRx *tcp = g_new0(TcpRx, 1);
  if (!dq_peers_init(&tcp->peers, &settings->link, TRUE, EPOLLIN, context->report, error)) {
    close_rx(&tcp->rx);
    return NULL;
  }
  tcp->rx = (DqRx){.receive = receive,
                   .close = close_rx,
                   .fd = tcp->peers.epoll,
                   .lossless = TRUE,
                   .port = tcp->peers.port};
  tcp->context = context;
  tcp->record_size = settings->record_size;
  dq_dissector_init(&tcp->dissector, DQ_LINK_ETHERNET, context);
  return &tcp->rx;
}
