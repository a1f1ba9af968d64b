/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the rules last said of UDP packets on plain IPv4. The next with the same addresses, ports,
 * length and tag then needs neither the parser nor the rules. */
#pragma once

#include "data/burst.h"
#include "flow/flows.h"
#include "packet/checksum.h"
#include "packet/parse.h"

#define DQ_CACHED_FLOW_BITS 8

typedef guint64 DqFlowWords __attribute__((vector_size(16), aligned(8)));

/* The 32 bytes before the payload, without those that change from packet to packet. The first two
 * hold the tag, and are never 0. */
typedef struct {
  DqFlowWords words[2];
} DqFlowKey;

/* The UDP checksum that a packet needs to be like the one before. */
typedef enum {
  DQ_EXPECT_ANY,
  DQ_EXPECT_SAME, /* For one that is 0, or not filled in. */
  DQ_EXPECT_RIGHT,
} DqExpectedChecksum;

typedef struct {
  DqFlowKey key;
  DqPacket packet; /* Each is like this one, but for its address and time. */
  DqExpectedChecksum expected;
  guint16 checksum;
} DqCachedFlow;

typedef struct {
  const DqFlows *flows; /* That the entries hold for. A reference, or NULL. */
  DqCachedFlow entries[1 << DQ_CACHED_FLOW_BITS];
} DqFlowCache;

void dq_flow_cache_clear(DqFlowCache *known);
/* @flows have made @packet of this Ethernet frame. @vlan is a tag that the NIC took off. */
void dq_flow_cache_add(DqFlowCache *known, const DqFlows *flows, const guint8 *frame, guint vlan,
                       const DqPacket *packet, DqExpectedChecksum expected);

/* @frame has at least DQ_PLAIN_IPV4_HEADERS bytes. */
static inline DqFlowKey dq_flow_key_read(const guint8 *frame, guint vlan) {
  DqFlowWords words[2];
  memcpy(&words[0], frame + DQ_PLAIN_IPV4_HEADERS - 32, 16);
  memcpy(&words[1], frame + DQ_PLAIN_IPV4_HEADERS - 16, 16);
  /* Left out: the end of the MAC address, the service, the id, the hops and both checksums. */
  return (DqFlowKey){{(words[0] & (DqFlowWords){0xFFFF00FFFFFF0000, 0x0000FF00FFFF0000}) |
                          (DqFlowWords){vlan | 0x8000},
                      words[1] & (DqFlowWords){G_MAXUINT64, 0x0000FFFFFFFFFFFF}}};
}

static inline gboolean dq_flow_keys_equal(DqFlowKey a, DqFlowKey b) {
  const DqFlowWords difference = (a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]);
  return (difference[0] | difference[1]) == 0;
}

static inline guint dq_flow_key_hash(DqFlowKey key) {
  return (key.words[1][0] * 0x9E3779B97F4A7C15 ^ key.words[1][1]) * 0xBF58476D1CE4E5B9 >>
         (64 - DQ_CACHED_FLOW_BITS);
}

/* Or NULL. @last is the flow of the packet before, or any entry. */
static inline const DqCachedFlow *dq_flow_cache_find(const DqFlowCache *known, const guint8 *frame,
                                                     guint size, guint vlan,
                                                     const DqCachedFlow *last) {
  if (size < DQ_PLAIN_IPV4_HEADERS)
    return NULL;
  const DqFlowKey key = dq_flow_key_read(frame, vlan);
  if (G_UNLIKELY(!dq_flow_keys_equal(key, last->key))) {
    last = &known->entries[dq_flow_key_hash(key)];
    if (!dq_flow_keys_equal(key, last->key))
      return NULL;
  }
  return size - DQ_PLAIN_IPV4_HEADERS >= last->packet.length ? last : NULL;
}

/* Sums a frame of a known flow, whose payload has @length bytes. */
gboolean dq_cached_flow_has_right_checksum(const guint8 *frame, guint length);

/* Whether the checksum of a frame of @flow lets it pass. If not, the general path decides. */
static inline gboolean dq_cached_flow_accepts(const DqCachedFlow *flow, const guint8 *frame,
                                              gboolean is_verified_by_nic) {
  if (flow->expected == DQ_EXPECT_RIGHT)
    return is_verified_by_nic || dq_cached_flow_has_right_checksum(frame, flow->packet.length);
  return dq_checksum_field(frame + DQ_PLAIN_IPV4_HEADERS - DQ_UDP_HEADER) == flow->checksum ||
         flow->expected == DQ_EXPECT_ANY;
}
