/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/packet.h"

#include "base/big-endian.h"

#include <libdeflate.h>
#include <netinet/in.h>

#define BTH 12
#define RETH 16
#define ICRC 4
#define UDP 8
#define IPV4 20
#define DONT_FRAGMENT 0x4000
#define POLYNOMIAL 0xEDB88320U
#define ONE 0x80000000U /* Among polynomials, whose bits CRC-32 keeps reversed. */

enum { FIRST = 0x26, MIDDLE, LAST, LAST_IMMEDIATE, ONLY, ONLY_IMMEDIATE };

gboolean dq_roce_parse(const guint8 *at, gsize size, DqRocePacket *packet) {
  if (size < BTH + ICRC || size % 4)
    return FALSE;
  const guint opcode = dq_get(&at, 1), flags = dq_get(&at, 1), pad = flags >> 4 & 3;
  at += 2;
  *packet = (DqRocePacket){.qp = dq_get(&at, 4) & DQ_PSN_MASK,
                           .starts = opcode == FIRST || opcode >= ONLY,
                           .ends = opcode >= LAST,
                           .has_immediate = opcode == LAST_IMMEDIATE || opcode == ONLY_IMMEDIATE};
  packet->psn = dq_get(&at, 4) & DQ_PSN_MASK;
  const gsize rest =
      BTH + (packet->starts ? RETH : 0) + (packet->has_immediate ? 4 : 0) + pad + ICRC;
  if (opcode < FIRST || opcode > ONLY_IMMEDIATE || flags & 15 || size < rest)
    return FALSE;
  if (packet->starts) {
    packet->address = dq_get(&at, 8);
    packet->rkey = dq_get(&at, 4);
    packet->total = dq_get(&at, 4);
  }
  packet->immediate = packet->has_immediate ? dq_get(&at, 4) : 0;
  packet->data = at;
  packet->length = size - rest;
  return !packet->starts ||
         (packet->ends ? packet->length == packet->total : packet->length < packet->total);
}

/* Over the headers up to the end of @bth, with ones for all that a router may change. */
static guint32 begin_crc(const DqTuple *tuple, guint16 id, const guint8 *bth, gsize payload) {
  guint8 bytes[8 + 40 + UDP + BTH], *at = bytes;
  dq_put(&at, 8, G_MAXUINT64);
  if (dq_address_is_ipv4(&tuple->source)) {
    dq_put(&at, 2, 0x45FF);
    dq_put(&at, 2, IPV4 + UDP + payload);
    dq_put(&at, 2, id);
    dq_put(&at, 2, DONT_FRAGMENT);
    dq_put(&at, 4, 0xFF00FFFF | IPPROTO_UDP << 16);
    at = mempcpy(mempcpy(at, tuple->source.bytes + 12, 4), tuple->destination.bytes + 12, 4);
  } else {
    dq_put(&at, 4, 0x6FFFFFFF);
    dq_put(&at, 2, UDP + payload);
    dq_put(&at, 2, IPPROTO_UDP << 8 | 0xFF);
    at = mempcpy(mempcpy(at, &tuple->source, 16), &tuple->destination, 16);
  }
  dq_put(&at, 2, tuple->source_port);
  dq_put(&at, 2, tuple->destination_port);
  dq_put(&at, 2, UDP + payload);
  dq_put(&at, 2, 0xFFFF);
  memcpy(at, bth, BTH);
  at[4] = 0xFF;
  return libdeflate_crc32(0, bytes, at + BTH - bytes);
}

void dq_roce_wrap(const DqRocePacket *packet, const DqTuple *tuple, guint16 id, guint8 *head,
                  guint8 *tail, gsize sizes[2]) {
  const guint pad = -packet->length & 3, migrated = 0x40, default_partition = 0xFFFF;
  guint8 *at = head;
  dq_put(&at, 1, packet->has_immediate ? ONLY_IMMEDIATE : ONLY);
  dq_put(&at, 1, migrated | pad << 4);
  dq_put(&at, 2, default_partition);
  dq_put(&at, 4, packet->qp);
  dq_put(&at, 4, packet->psn & DQ_PSN_MASK);
  dq_put(&at, 8, packet->address);
  dq_put(&at, 4, packet->rkey);
  dq_put(&at, 4, packet->length);
  if (packet->has_immediate)
    dq_put(&at, 4, packet->immediate);
  sizes[0] = at - head;
  sizes[1] = pad + ICRC;
  memset(tail, 0, pad);
  guint32 crc = begin_crc(tuple, id, head, sizes[0] + packet->length + sizes[1]);
  crc = libdeflate_crc32(crc, head + BTH, sizes[0] - BTH);
  crc = packet->length ? libdeflate_crc32(crc, packet->data, packet->length) : crc;
  crc = GUINT32_TO_LE(libdeflate_crc32(crc, tail, pad));
  memcpy(tail + pad, &crc, ICRC);
}

static guint32 multiply(guint32 a, guint32 b) {
  guint32 product = 0;
  for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0))
    product ^= a & ONE ? b : 0;
  return product;
}

/* x to the power of -8 times @size, which takes a CRC's register back over so many bytes. */
static guint32 rewinder(gsize size) {
  guint32 power = (POLYNOMIAL ^ ONE) << 1 | 1, result = ONE;
  for (gsize bits = 8 * size; bits; bits >>= 1, power = multiply(power, power))
    result = bits & 1 ? multiply(result, power) : result;
  return result;
}

/* A CRC is linear. So the difference from the CRC with id 0, taken back to where the id lies, is
 * the id and the flags, and 15 of its bits must be zero. */
gboolean dq_roce_is_intact(const guint8 *bytes, gsize size, const DqTuple *tuple,
                           DqIcrcCache *cache) {
  guint32 given;
  memcpy(&given, bytes + size - ICRC, ICRC);
  const guint32 difference =
      GUINT32_FROM_LE(given) ^
      libdeflate_crc32(begin_crc(tuple, 0, bytes, size), bytes + BTH, size - BTH - ICRC);
  if (difference == 0 || !dq_address_is_ipv4(&tuple->source))
    return difference == 0;
  if (cache->size != size)
    *cache = (DqIcrcCache){size, rewinder(IPV4 - 4 + UDP + size - ICRC)};
  return (GUINT32_SWAP_LE_BE(multiply(difference, cache->factor)) & 0xFFFF & ~DONT_FRAGMENT) == 0;
}
