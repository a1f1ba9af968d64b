/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow specifications, read as a NIC reads them. */
#include "rigs/doubles/verbs.h"

#include <arpa/inet.h>

/* They lie end to end, whatever the union's alignment. */
typedef struct ibv_flow_spec Spec __attribute__((aligned(4)));

#define EACH_SPEC(spec, attributes)                                                                \
  for (const Spec *spec = (const void *)((attributes) + 1); /* NOLINT */                           \
       (const guint8 *)(spec) < (const guint8 *)(attributes) + (attributes)->size;                 \
       (spec) = (const void *)((const guint8 *)(spec) + (spec)->hdr.size))

static gsize size_of(guint type) {
  switch (type & ~IBV_FLOW_SPEC_INNER) {
  case IBV_FLOW_SPEC_ETH: return sizeof(struct ibv_flow_spec_eth);
  case IBV_FLOW_SPEC_IPV4: return sizeof(struct ibv_flow_spec_ipv4);
  case IBV_FLOW_SPEC_IPV6: return sizeof(struct ibv_flow_spec_ipv6);
  case IBV_FLOW_SPEC_UDP: return sizeof(struct ibv_flow_spec_tcp_udp);
  case IBV_FLOW_SPEC_VXLAN_TUNNEL: return sizeof(struct ibv_flow_spec_tunnel);
  case IBV_FLOW_SPEC_ACTION_DROP: return sizeof(struct ibv_flow_spec_action_drop);
  default: return 0; /* GRE among them, as on older NICs. */
  }
}

static gboolean flow_is_valid(const struct ibv_flow_attr *attributes) {
  guint count = 0;
  EACH_SPEC(spec, attributes) {
    if (!size_of(spec->hdr.type))
      return FALSE;
    REQUIRE(spec->hdr.size == size_of(spec->hdr.type));
    count++;
  }
  REQUIRE(count == attributes->num_of_specs && attributes->port == 1);
  return TRUE;
}

static gboolean same(gconstpointer got, gconstpointer value, gconstpointer mask, gsize size) {
  for (gsize i = 0; i < size; i++) {
    guint8 wanted = ((const guint8 *)value)[i], bits = ((const guint8 *)mask)[i];
    REQUIRE((wanted & ~bits) == 0);
    if ((((const guint8 *)got)[i] & bits) != wanted)
      return FALSE;
  }
  return TRUE;
}

#define SAME(got, filter, field)                                                                   \
  same(got, &spec->filter.val.field, &spec->filter.mask.field, sizeof spec->filter.val.field)

/* Moves @at from a frame's start to its network header. */
static const guint8 *skip_ethernet(const guint8 **at) {
  const guint8 *tag = (*at)[12] == 0x81 || (*at)[12] == 0x88 ? *at + 14 : NULL;
  *at += tag ? 18 : 14;
  return tag;
}

/* A NIC looks into VXLAN only on the ports that it was given, and 4789 is the one that it starts
 * with: mlx5_vxlan_create() in drivers/net/ethernet/mellanox/mlx5/core/lib/vxlan.c. */
gboolean flow_matches(const struct ibv_flow_attr *attributes, const guint8 *frame, gboolean *drop) {
  const guint8 *at = frame, *tag = skip_ethernet(&at);
  gboolean is_udp = FALSE, holds = TRUE;
  EACH_SPEC(spec, attributes) {
    guint type = spec->hdr.type & ~IBV_FLOW_SPEC_INNER;
    if (type == IBV_FLOW_SPEC_ETH) {
      holds &= SAME(at - 2, eth, ether_type) &&
               (!spec->eth.mask.vlan_tag || (tag && SAME(tag, eth, vlan_tag)));
    } else if (type == IBV_FLOW_SPEC_IPV4) {
      holds &= at[-2] == 8 && SAME(at + 12, ipv4, src_ip) && SAME(at + 16, ipv4, dst_ip);
      is_udp = at[9] == IPPROTO_UDP && !(at[6] & 0x3F) && !at[7];
      at += (gsize)(at[0] & 15) * 4;
    } else if (type == IBV_FLOW_SPEC_IPV6) {
      holds &= at[-2] == 0x86 && SAME(at + 8, ipv6, src_ip) && SAME(at + 24, ipv6, dst_ip);
      is_udp = at[6] == IPPROTO_UDP;
      at += 40;
    } else if (type == IBV_FLOW_SPEC_UDP) {
      holds &= is_udp && SAME(at, tcp_udp, src_port) && SAME(at + 2, tcp_udp, dst_port);
      at += 8;
    } else if (type == IBV_FLOW_SPEC_VXLAN_TUNNEL) {
      holds &= (at[-6] << 8 | at[-5]) == 4789 && SAME(at + 3, tunnel, tunnel_id);
      at += 8;
      tag = skip_ethernet(&at);
    }
    *drop = type == IBV_FLOW_SPEC_ACTION_DROP;
  }
  return holds;
}

struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attributes) {
  if (!flow_is_valid(attributes) || (lacks("rules") && attributes->num_of_specs > 1))
    return refuse(EOPNOTSUPP);
  REQUIRE((qp->state >= IBV_QPS_RTR || ((Qp *)qp)->table) && attributes->priority < 16);
  Flow *flow = make(qp->context,
                    &(Flow){{0, qp->context}, (Qp *)qp, g_memdup2(attributes, attributes->size)},
                    sizeof(Flow));
  LOCK;
  flow->qp->flows++;
  DEVICE(qp->context)->flows = g_list_append(DEVICE(qp->context)->flows, flow);
  return &flow->flow;
}

int destroy_flow(struct ibv_flow *flow) {
  LOCK;
  ((Flow *)flow)->qp->flows--;
  DEVICE(flow->context)->flows = g_list_remove(DEVICE(flow->context)->flows, flow);
  g_free(((Flow *)flow)->attributes);
  return unmake(flow->context, flow);
}
