/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The transmit queue of udp://. */
#include "engines/addressing.h"
#include "engines/engine.h"
#include "net/udp-writer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define TUNNEL_BATCH 256

typedef struct {
  DqTx tx;
  guint max_payload;
  DqUdpWriter writer;
  /* With VXLAN, the last @added bytes of these headers go before each packet. The kernel writes the
   * outer ones. */
  DqHeaderTemplate tunnel;
  guint added;
  guint8 heads[TUNNEL_BATCH][DQ_MAX_HEADERS];
} UdpTx;

static void add_packets(UdpTx *udp, const DqPacket *packets, guint count) {
  const guint added = udp->added, most = added ? MIN(count, TUNNEL_BATCH) : count;
  for (guint i = 0; i < most && packets[i].length <= udp->max_payload - added &&
                    dq_udp_writer_add(&udp->writer, added + packets[i].length) >= 0;
       i++) {
    if (added) {
      dq_header_template_write(&udp->tunnel, udp->heads[i], packets[i].data, packets[i].length);
      dq_udp_writer_append(&udp->writer, udp->heads[i] + udp->tunnel.size - added, added);
    }
    dq_udp_writer_append(&udp->writer, packets[i].data, packets[i].length);
  }
}

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  UdpTx *udp = (UdpTx *)tx;
  DqUdpWriter *writer = &udp->writer;
  const gsize first_size = (gsize)udp->added + burst->packets[first].length;
  gsize bytes;
  if (first_size > udp->max_payload) {
    dq_report_loss(writer->report, DQ_TX_DROPPED_OVERSIZE, 1,
                   "A packet of %zu bytes was dropped because a UDP datagram holds at most %u. "
                   "Make upstream send smaller buffers.",
                   first_size, udp->max_payload);
    *taken = 1;
    return DQ_OK;
  }
  add_packets(udp, burst->packets + first, count);
  const int number = dq_udp_writer_send(writer, taken, &bytes);
  dq_report_add(writer->report, DQ_TX_PACKETS, *taken);
  dq_report_add(writer->report, DQ_TX_BYTES, bytes - (gsize)*taken * udp->added);
  if (number == 0 || number == EAGAIN)
    return number ? DQ_AGAIN : DQ_OK;
  return dq_fail_status(error, dq_error_from_errno(number, DQ_ERROR_WRITE),
                        "Cannot send to %s: %s. Check the route, the MTU and the firewall.",
                        writer->uri, g_strerror(number));
}

static void close_tx(DqTx *tx) {
  if (tx->fd >= 0)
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

static gboolean open_socket(UdpTx *udp, const DqTxSettings *settings, GError **error) {
  DqEndpoint peer;
  guint interface;
  if (!dq_endpoint_from_uri(&peer, settings->link.uri, error) ||
      !dq_check_range("uri's port", dq_endpoint_port(&peer), 1, G_MAXUINT16, error) ||
      !dq_endpoint_find_interface(&peer, settings->link.multicast_iface, &interface, error))
    return FALSE;
  const int fd = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  udp->tx.fd = udp->writer.fd = fd;
  if (fd >= 0 && !dq_socket_apply_options(fd, settings->link.socket_options, error))
    return FALSE;
  if (fd < 0 || !set_interface_and_ttl(fd, &peer, interface, (int)settings->ttl) ||
      connect(fd, &peer.any, peer.size) != 0)
    return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_WRITE),
                   "Cannot send to %s: %s. Check the address and the route to it.",
                   settings->link.uri, g_strerror(errno));
  udp->max_payload = dq_endpoint_is_ipv6(&peer) ? DQ_UDP_MAX_IPV6_PAYLOAD : DQ_UDP_MAX_IPV4_PAYLOAD;
  dq_udp_writer_set_gso(&udp->writer, settings->gso);
  return TRUE;
}

static gboolean prepare_tunnel(UdpTx *udp, const DqTxSettings *settings, GError **error) {
  const DqLinkIdentity link = {.mac = {2, [5] = 1}, .is_socket = TRUE};
  DqHeaderTemplatePlan plan;
  if (!dq_addressing_plan(&plan, settings, &link, error))
    return FALSE;
  dq_header_template_init(&udp->tunnel, &plan);
  udp->added = udp->tunnel.size - udp->tunnel.outer_udp - DQ_UDP_HEADER;
  return TRUE;
}

DqTx *dq_udp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error) {
  UdpTx *udp = g_new(UdpTx, 1);
  *udp = (UdpTx){.tx = {.send = send_packets,
                        .close = close_tx,
                        .fd = -1,
                        .events = POLLOUT,
                        .deadline = DQ_NEVER},
                 .writer = {.uri = g_strdup(settings->link.uri),
                            .report = report,
                            .refused_counter = DQ_TX_REFUSED}};
  if (open_socket(udp, settings, error) &&
      (!dq_text_is_set(settings->tunnel) || prepare_tunnel(udp, settings, error)))
    return &udp->tx;
  close_tx(&udp->tx);
  return NULL;
}
