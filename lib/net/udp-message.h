/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the kernel says about a message from a socket of dq_udp_listen(). With GRO one message holds
 * many datagrams, all but the last equal. */
#pragma once

#include "base/clock.h"
#include "data/burst.h"
#include "net/endpoint.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#define DQ_UDP_CONTROL 128

typedef struct {
  DqPacket first; /* Its length is that of a whole segment. */
  DqTuple tuple;
} DqUdpMessage;

/* @port is the socket's. */
static inline DqUdpMessage dq_udp_describe(struct mmsghdr *received, guint port) {
  struct msghdr *header = &received->msg_hdr;
  const DqEndpoint sender = {.ipv6 = *(struct sockaddr_in6 *)header->msg_name};
  DqUdpMessage message = {{header->msg_iov->iov_base, .length = received->msg_len},
                          {dq_endpoint_address(&sender),
                           .source_port = ntohs(sender.ipv6.sin6_port), .destination_port = port,
                           .vlan = DQ_UNTAGGED, .kind = DQ_KIND_UDP}};
  message.first.header_length =
      dq_address_is_ipv4(&message.tuple.source) ? DQ_PLAIN_IPV4_HEADERS : DQ_PLAIN_IPV6_HEADERS;
  for (struct cmsghdr *item = CMSG_FIRSTHDR(header); item; item = CMSG_NXTHDR(header, item)) {
    const void *data = CMSG_DATA(item);
    if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPNS) {
      const struct timespec *time = data;
      message.first.time = time->tv_sec * DQ_SECOND + time->tv_nsec;
    } else if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      message.first.length = *(const int *)data;
    } else if (item->cmsg_level == SOL_IP && item->cmsg_type == IP_PKTINFO) {
      message.tuple.destination =
          dq_address_from_ipv4(&((const struct in_pktinfo *)data)->ipi_addr);
    } else if (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
      memcpy(&message.tuple.destination, data, sizeof(DqAddress));
    }
  }
  return message;
}

/* Brings @drops up to date. SO_RXQ_OVFL would only tell with a later packet. */
static inline void dq_udp_count_drops(int fd, guint64 *drops) {
  guint32 info[SK_MEMINFO_VARS];
  socklen_t size = sizeof info;
  if (getsockopt(fd, SOL_SOCKET, SO_MEMINFO, info, &size) == 0)
    *drops += (guint32)(info[SK_MEMINFO_DROPS] - (guint32)*drops);
}
