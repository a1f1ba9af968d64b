/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending with sendmmsg. With segmentation offload one message carries a run of equal packets. */
#include "engines/udp/udp.h"
#include "net/endpoint.h"
#include "net/socket-options.h"

#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>
#include <unistd.h>

#define VECTOR 64
#define MAX_SEGMENTS 64
#define MAX_IPV4_PAYLOAD 65507
#define MAX_IPV6_PAYLOAD 65527

typedef struct {
  DqTx tx;
  DqReport *report;
  char *uri;
  gboolean gso;
  guint max_payload;
  guint batch; /* The most messages in the next call. */

  struct mmsghdr headers[VECTOR];
  guint segments[VECTOR];
  struct iovec pieces[VECTOR][MAX_SEGMENTS];
  _Alignas(struct cmsghdr) guint8 controls[VECTOR][CMSG_SPACE(sizeof(guint16))];
} UdpTx;

/* How many packets can share the first one's message: equal ones, and then one shorter. */
static guint run_length(const UdpTx *udp, const DqPacket *packets, guint count) {
  guint size = packets[0].length, run = 1;
  guint limit = udp->gso && size ? MIN(MAX_SEGMENTS, MAX_IPV4_PAYLOAD / size) : 1;
  while (run < MIN(count, limit) && packets[run - 1].length == size && packets[run].length > 0 &&
         packets[run].length <= size)
    run++;
  return run;
}

static void build_message(UdpTx *udp, guint message, const DqPacket *packets, guint run) {
  struct msghdr *header = &udp->headers[message].msg_hdr;
  struct iovec *pieces = udp->pieces[message];
  guint count = 0;
  for (guint i = 0; i < run; i++) {
    if (i > 0 && packets[i].data == packets[i - 1].data + packets[i - 1].length)
      pieces[count - 1].iov_len += packets[i].length;
    else
      pieces[count++] = (struct iovec){(void *)packets[i].data, packets[i].length};
  }
  *header = (struct msghdr){.msg_iov = pieces, .msg_iovlen = count};
  udp->segments[message] = run;
  if (run > 1) {
    struct cmsghdr *item = (struct cmsghdr *)udp->controls[message];
    guint16 size = packets[0].length;
    *item = (struct cmsghdr){CMSG_LEN(sizeof size), SOL_UDP, UDP_SEGMENT};
    memcpy(CMSG_DATA(item), &size, sizeof size);
    header->msg_control = item;
    header->msg_controllen = sizeof udp->controls[message];
  }
}

static void set_gso(UdpTx *udp, gboolean enabled) {
  udp->gso = enabled;
  dq_report_label(udp->report, "batching", enabled ? "gso" : "none");
}

/* The first message was not sent, and comes again unless this fails. */
static DqStatus handle_refusal(UdpTx *udp, int number, GError **error) {
  if (number == EAGAIN || number == EINTR || number == ENOBUFS)
    return DQ_AGAIN;
  if (number == ECONNREFUSED) {
    dq_report_loss(udp->report, DQ_TX_REFUSED, 1,
                   "Nothing listens at %s, so packets are being lost. Start the receiver first.",
                   udp->uri);
    return DQ_OK;
  }
  if (udp->segments[0] > 1 && (number == EIO || number == EINVAL || number == EMSGSIZE)) {
    dq_report_notice(udp->report, DQ_NOTICE_INFO,
                     "Segmentation offload is refused (%s), so sending is slower. It needs packets "
                     "that fit the MTU, and checksum offload.",
                     g_strerror(number));
    set_gso(udp, FALSE);
    return DQ_OK;
  }
  g_set_error(error, DQ_ERROR, dq_error_from_errno(number, DQ_ERROR_WRITE),
              "Cannot send to %s: %s. Check the route, the MTU and the firewall.", udp->uri,
              g_strerror(number));
  return DQ_FAILED;
}

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  UdpTx *udp = (UdpTx *)tx;
  const DqPacket *packets = burst->packets + first;
  guint messages = 0;
  for (guint i = 0; i < count && messages < udp->batch && packets[i].length <= udp->max_payload;) {
    guint run = run_length(udp, packets + i, count - i);
    build_message(udp, messages++, packets + i, run);
    i += run;
  }
  if (messages == 0) {
    dq_report_loss(udp->report, DQ_TX_DROPPED_OVERSIZE, 1,
                   "A packet of %u bytes was dropped because a UDP datagram holds at most %u. Make "
                   "upstream send smaller buffers.",
                   packets[0].length, udp->max_payload);
    *taken = 1;
    return DQ_OK;
  }

  int sent = sendmmsg(tx->fd, udp->headers, messages, 0);
  /* An error after the first message is lost. One message alone lets the next call see it. */
  udp->batch = sent > 0 && (guint)sent < messages ? 1 : VECTOR;
  *taken = 0;
  if (sent < 0)
    return handle_refusal(udp, errno, error);
  for (int i = 0; i < sent; i++) {
    *taken += udp->segments[i];
    dq_report_add(udp->report, DQ_TX_BYTES, udp->headers[i].msg_len);
  }
  dq_report_add(udp->report, DQ_TX_PACKETS, *taken);
  return DQ_OK;
}

static void close_tx(DqTx *tx) {
  close(tx->fd);
  g_free(((UdpTx *)tx)->uri);
  g_free(tx);
}

static gboolean aim(int fd, const DqEndpoint *peer, guint interface, int ttl) {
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
  if (fd < 0 || !aim(fd, &peer, interface, (int)settings->ttl) ||
      connect(fd, &peer.any, peer.size) != 0) {
    g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_WRITE),
                "Cannot send to %s: %s. Check the address and the route to it.", settings->link.uri,
                g_strerror(errno));
    if (fd >= 0)
      close(fd);
    return NULL;
  }
  UdpTx *udp = g_new0(UdpTx, 1);
  udp->tx = (DqTx){send_packets, close_tx, fd, POLLOUT, DQ_NEVER};
  udp->report = report;
  udp->batch = VECTOR;
  udp->uri = g_strdup(settings->link.uri);
  udp->max_payload = dq_endpoint_is_ipv6(&peer) ? MAX_IPV6_PAYLOAD : MAX_IPV4_PAYLOAD;
  /* A kernel without the option would ignore the control message and send one long datagram. */
  set_gso(udp, settings->gso && dq_socket_set(fd, SOL_UDP, UDP_SEGMENT, 0));
  return dq_text_is_set(settings->tunnel) ? dq_udp_wrap_in_tunnel(&udp->tx, settings, report, error)
                                          : &udp->tx;
}
