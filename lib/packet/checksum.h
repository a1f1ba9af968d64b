/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The Internet checksum. Sums are kept in the byte order of the wire. */
#pragma once

#include "packet/parse.h"

#include <netinet/in.h>

#define DQ_CHECKSUM_BLOCK 64

/* Sums with vector instructions. @size is a multiple of DQ_CHECKSUM_BLOCK. */
guint64 dq_checksum_sum_blocks(const guint8 *data, gsize size);

/* Only the last part of a sum may have an odd @size. */
static inline guint64 dq_checksum_add(guint64 sum, const guint8 *data, gsize size) {
  const gsize blocks = size - size % DQ_CHECKSUM_BLOCK;
  guint32 word;
  sum += blocks ? dq_checksum_sum_blocks(data, blocks) : 0;
  data += blocks;
  size -= blocks;
  for (; size >= sizeof word; size -= sizeof word, data += sizeof word) {
    memcpy(&word, data, sizeof word);
    sum += word;
  }
  guint8 rest[sizeof word] = {size > 0 ? data[0] : 0, size > 1 ? data[1] : 0,
                              size > 2 ? data[2] : 0};
  memcpy(&word, rest, sizeof word);
  return sum + word;
}

/* Gives the checksum, ready to store. Over data that includes a right checksum, it gives 0. */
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

typedef enum {
  DQ_CHECKSUM_NONE, /* The packet has no checksum, or one that proves nothing. */
  DQ_CHECKSUM_RIGHT,
  DQ_CHECKSUM_WRONG,
  DQ_CHECKSUM_UNFILLED, /* It holds only the sum of the pseudo-header, for a NIC to complete. */
  DQ_CHECKSUM_MISSING,  /* The packet has no checksum, though IPv6 requires one. */
} DqChecksumResult;

/* The checksum in a UDP header, as it is stored. */
static inline guint16 dq_checksum_field(const guint8 *udp) {
  guint16 field;
  memcpy(&field, udp + 6, sizeof field);
  return field;
}

static inline gboolean dq_checksum_is_unfilled(const guint8 *ip, const guint8 *udp, guint length) {
  return (dq_checksum_field(udp) ^ dq_checksum_finish(dq_checksum_pseudo(ip, length))) == 0xFFFF;
}

/* 0 if the checksum of the datagram of @length bytes at @udp is right. */
static inline guint16 dq_checksum_udp(const guint8 *ip, const guint8 *udp, guint length) {
  return dq_checksum_finish(dq_checksum_add(dq_checksum_pseudo(ip, length), udp, length));
}

static inline gboolean dq_checksum_ipv4_is_right(const guint8 *ip) {
  return dq_checksum_finish(dq_checksum_add(0, ip, (gsize)(ip[0] & 15) * 4)) == 0;
}

/* Sets the @length, counted with the IP header, of an IPv4 or IPv6 packet, and IPv4's checksum. */
static inline void dq_ip_set_length(guint8 *ip, guint length) {
  if (ip[0] >> 4 == 4) {
    dq_write_be16(ip + 2, MIN(length, G_MAXUINT16));
    dq_write_be16(ip + 10, 0);
    const guint16 checksum = dq_checksum_finish(dq_checksum_add(0, ip, (gsize)(ip[0] & 15) * 4));
    memcpy(ip + 10, &checksum, sizeof checksum);
  } else {
    dq_write_be16(ip + 4, MIN(length - DQ_IPV6_HEADER, G_MAXUINT16));
  }
}
