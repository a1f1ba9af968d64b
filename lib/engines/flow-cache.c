/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/flow-cache.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

void dq_flow_cache_clear(DqFlowCache *known) {
  if (known->flows)
    g_atomic_rc_box_release((gpointer)known->flows);
  *known = (DqFlowCache){0};
}

void dq_flow_cache_add(DqFlowCache *known, const DqFlows *flows, const guint8 *frame, guint vlan,
                       const DqPacket *packet, DqExpectedChecksum expected) {
  /* Only UDP on IPv4 without a tag or an option has headers of that length, and this EtherType. */
  if (flows->has_tunnels || flows->has_raw || flows->word_reach || packet->was_fragmented ||
      packet->header_length != DQ_PLAIN_IPV4_HEADERS ||
      dq_read_be16(frame + 12) != DQ_ETHERTYPE_IPV4)
    return;
  const DqFlowKey key = dq_flow_key_read(frame, vlan);
  if (known->flows != flows) {
    dq_flow_cache_clear(known);
    known->flows = g_atomic_rc_box_acquire((gpointer)flows);
  }
  known->entries[dq_flow_key_hash(key)] =
      (DqCachedFlow){.key = key,
                     .packet = *packet,
                     .expected = expected,
                     .checksum = dq_checksum_field(packet->data - DQ_UDP_HEADER)};
}

gboolean dq_cached_flow_has_right_checksum(const guint8 *frame, guint length) {
  return dq_checksum_udp(frame + DQ_ETHERNET_HEADER, frame + DQ_PLAIN_IPV4_HEADERS - DQ_UDP_HEADER,
                         DQ_UDP_HEADER + length) == 0;
}
