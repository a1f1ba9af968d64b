/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending packets end to end, to every peer, at the pace of the slowest. */
#include "engines/engine.h"
#include "engines/tcp/peers.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#define PIECES 256

/* A peer's progress is the bytes that it has had of the packets not yet taken. */
typedef struct {
  DqTx tx;
  DqPeers peers;
  DqReport *report;
} TcpTx;

static gboolean lose(TcpTx *tcp, DqPeer *peer, int number, GError **error) {
  DqPeers *peers = &tcp->peers;
  dq_peers_drop(peers, peer);
  if (!peers->connected->len && !peers->reconnect)
    return dq_fail(error, DQ_ERROR_WRITE,
                   "The peer of %s went away: %s. Set reconnect=true to wait for another.",
                   peers->uri, g_strerror(number));
  dq_report_loss(tcp->report, DQ_TX_DISCONNECTS, 1,
                 "A peer of %s went away: %s. What it had not read is lost, and sending goes on.",
                 peers->uri, g_strerror(number));
  return TRUE;
}

/* Writes until all is written or the socket is full. Returns errno's value, or 0. */
static int write_peer(DqPeer *peer, const DqPacket *packets, guint count) {
  for (;;) {
    struct iovec pieces[PIECES];
    struct msghdr header = {.msg_iov = pieces};
    gsize skip = peer->progress;
    for (guint i = 0; i < count; i++) {
      if (skip < packets[i].length)
        pieces[header.msg_iovlen++] =
            (struct iovec){(guint8 *)packets[i].data + skip, packets[i].length - skip};
      skip -= MIN(skip, packets[i].length);
    }
    gssize written = header.msg_iovlen ? sendmsg(peer->fd, &header, MSG_NOSIGNAL) : 0;
    if (written <= 0)
      return written == 0 || errno == EAGAIN ? 0 : errno;
    peer->progress += written;
  }
}

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  TcpTx *tcp = (TcpTx *)tx;
  GPtrArray *connected = tcp->peers.connected;
  const DqPacket *packets = burst->packets + first;
  gsize least = G_MAXSIZE, bytes = 0;
  count = MIN(count, PIECES);
  if (!dq_peers_update(&tcp->peers, error))
    return DQ_FAILED;
  for (guint i = connected->len; i-- > 0;) {
    DqPeer *peer = connected->pdata[i];
    int number = write_peer(peer, packets, count);
    if (!number)
      least = MIN(least, peer->progress);
    else if (!lose(tcp, peer, number, error))
      return DQ_FAILED;
  }
  while (connected->len && *taken < count && bytes + packets[*taken].length <= least)
    bytes += packets[(*taken)++].length;
  for (guint i = 0; i < connected->len; i++)
    ((DqPeer *)connected->pdata[i])->progress -= bytes;
  dq_report_add(tcp->report, DQ_TX_PACKETS, *taken);
  dq_report_add(tcp->report, DQ_TX_BYTES, bytes);
  tx->deadline = tcp->peers.deadline;
  return *taken == count ? DQ_OK : DQ_AGAIN;
}

/* Closing a socket that has unread input would discard what it has not sent. */
static DqStatus flush(DqTx *tx, GError **error) {
  TcpTx *tcp = (TcpTx *)tx;
  DqStatus status = DQ_OK;
  for (guint i = tcp->peers.connected->len; i-- > 0;) {
    DqPeer *peer = tcp->peers.connected->pdata[i];
    int unsent = 0, number = 0;
    socklen_t size = sizeof number;
    ioctl(peer->fd, SIOCOUTQ, &unsent);
    getsockopt(peer->fd, SOL_SOCKET, SO_ERROR, &number, &size);
    if (!unsent)
      dq_peers_drop(&tcp->peers, peer);
    else if (!number)
      status = DQ_AGAIN;
    else if (!lose(tcp, peer, number, error))
      return DQ_FAILED;
  }
  return status;
}

/* A peer that has had part of a packet could not find the next one's start. */
static void abandon(DqTx *tx) {
  TcpTx *tcp = (TcpTx *)tx;
  for (guint i = tcp->peers.connected->len; i-- > 0;) {
    DqPeer *peer = tcp->peers.connected->pdata[i];
    if (!peer->progress)
      continue;
    dq_peers_drop(&tcp->peers, peer);
    dq_report_loss(tcp->report, DQ_TX_DISCONNECTS, 1,
                   "A connection of %s was closed, because a flush cut a packet in two.",
                   tcp->peers.uri);
  }
}

static void close_tx(DqTx *tx) {
  dq_peers_clear(&((TcpTx *)tx)->peers);
  g_free(tx);
}

DqTx *dq_tcp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error) {
  TcpTx *tcp = g_new0(TcpTx, 1);
  if (!dq_peers_init(&tcp->peers, &settings->link, FALSE, EPOLLOUT | EPOLLET, report, error)) {
    close_tx(&tcp->tx);
    return NULL;
  }
  tcp->tx =
      (DqTx){send_packets, close_tx, tcp->peers.epoll, POLLIN, .flush = flush, .abandon = abandon};
  tcp->report = report;
  return &tcp->tx;
}
