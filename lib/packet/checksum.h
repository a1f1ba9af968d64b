/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The Internet checksum. Sums are kept in the byte order of the wire. */
#pragma once

#include <glib.h>
#include <netinet/in.h>

/* Only the last part of a sum may have an odd @size. */
static inline guint64 dq_checksum_add(guint64 sum, const guint8 *data, gsize size) {
  guint32 word;
  for (; size >= sizeof word; size -= sizeof word, data += sizeof word) {
    memcpy(&word, data, sizeof word);
    sum += word;
  }
  word = 0;
  memcpy(&word, data, size);
  return sum + word;
}

/* What to store, as it is. 0 over data that holds its right checksum. */
static inline guint16 dq_checksum_finish(guint64 sum) {
  while (sum >> 16)
    sum = (sum & 0xFFFF) + (sum >> 16);
  return ~sum;
}

/* The part of a UDP checksum that comes from the IP header at @ip. */
static inline guint64 dq_checksum_pseudo(const guint8 *ip, guint udp_length) {
  guint64 sum = htons(IPPROTO_UDP) + htons(udp_length);
  return ip[0] >> 4 == 4 ? dq_checksum_add(sum, ip + 12, 8) : dq_checksum_add(sum, ip + 8, 32);
}

/* Fills in the checksum of an IPv4 header. */
static inline void dq_checksum_ipv4(guint8 *ip) {
  ip[10] = ip[11] = 0;
  guint16 checksum = dq_checksum_finish(dq_checksum_add(0, ip, (gsize)(ip[0] & 15) * 4));
  memcpy(ip + 10, &checksum, sizeof checksum);
}
