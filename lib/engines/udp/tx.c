/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The transmit queue of udp://. */
#include "engines/engine.h"
#include "net/socket-options.h"
#include "net/udp-writer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

typedef struct {
  DqTx tx;
  guint max_payload;
  DqUdpWriter writer;
} UdpTx;

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  UdpTx *udp = (UdpTx *)tx;
  DqUdpWriter *writer = &udp->writer;
  const DqPacket *packets = burst->packets + first;
  gsize bytes;
  if (packets[0].length > udp->max_payload) {
    dq_report_loss(writer->report, DQ_TX_DROPPED_OVERSIZE, 1,
                   "A packet of %u bytes was dropped because a UDP datagram holds at most %u. Make "
                   "upstream send smaller buffers.",
                   packets[0].length, udp->max_payload);
    *taken = 1;
    return DQ_OK;
  }
  for (guint i = 0; i < count && packets[i].length <= udp->max_payload &&
                    dq_udp_writer_add(writer, packets[i].length) >= 0;
       i++)
    dq_udp_writer_append(writer, packets[i].data, packets[i].length);
  const int number = dq_udp_writer_send(writer, taken, &bytes);
  dq_report_add(writer->report, DQ_TX_PACKETS, *taken);
  dq_report_add(writer->report, DQ_TX_BYTES, bytes);
  if (number == 0 || number == EAGAIN)
    return number ? DQ_AGAIN : DQ_OK;
  g_set_error(error, DQ_ERROR, dq_error_from_errno(number, DQ_ERROR_WRITE),
              "Cannot send to %s: %s. Check the route, the MTU and the firewall.", writer->uri,
              g_strerror(number));
  return DQ_FAILED;
}

static void close_tx(DqTx *tx) {
  close(tx->fd);
  g_free(((UdpTx *)tx)->writer.uri);
  g_free(tx);
}

static gboolean set_interface_and_ttl(int fd, const DqEndpoint *peer, guint interface, int ttl) {
  gboolean multicast = dq_endpoint_is_multicast(peer);
  if (dq_endpoint_is_ipv6(peer))
    return (!interface || dq_socket_set(fd, SOL_IPV6, IPV6_MULTICAST_IF, (int)interface)) &&
           (!ttl ||
            dq_socket_set(fd, SOL_IPV6, multicast ? IPV6_MULTICAST_HOPS : IPV6_UNICAST_HOPS, ttl));
  struct ip_mreqn request = {.imr_ifindex = (int)interface};
  return (!interface || setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &request, sizeof request) == 0) &&
         (!ttl || dq_socket_set(fd, SOL_IP, multicast ? IP_MULTICAST_TTL : IP_TTL, ttl));
}

DqTx *dq_udp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error) {
  DqEndpoint peer;
  guint interface;
  if (!dq_endpoint_from_uri(&peer, settings->link.uri, error) ||
      !dq_check_range("uri's port", dq_endpoint_port(&peer), 1, G_MAXUINT16, error) ||
      !dq_endpoint_find_interface(&peer, settings->link.multicast_iface, &interface, error))
    return NULL;

  int fd = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd >= 0 && !dq_socket_apply_options(fd, settings->link.socket_options, error)) {
    close(fd);
    return NULL;
  }
  if (fd < 0 || !set_interface_and_ttl(fd, &peer, interface, (int)settings->ttl) ||
      connect(fd, &peer.any, peer.size) != 0) {
    g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_WRITE),
                "Cannot send to %s: %s. Check the address and the route to it.", settings->link.uri,
                g_strerror(errno));
    if (fd >= 0)
      close(fd);
    return NULL;
  }
  UdpTx *udp = g_new(UdpTx, 1);
  *udp = (UdpTx){.tx = {.send = send_packets,
                        .close = close_tx,
                        .fd = fd,
                        .events = POLLOUT,
                        .deadline = DQ_NEVER},
                 .max_payload =
                     dq_endpoint_is_ipv6(&peer) ? DQ_UDP_MAX_IPV6_PAYLOAD : DQ_UDP_MAX_IPV4_PAYLOAD,
                 .writer = {.fd = fd,
                            .uri = g_strdup(settings->link.uri),
                            .report = report,
                            .refused_counter = DQ_TX_REFUSED}};
  dq_udp_writer_set_gso(&udp->writer, settings->gso);
  return dq_text_is_set(settings->tunnel) ? dq_udp_wrap_in_tunnel(&udp->tx, settings, report, error)
                                          : &udp->tx;
}
