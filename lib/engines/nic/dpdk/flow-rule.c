/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One rule in the terms of rte_flow. */
#include "engines/nic/dpdk/dpdk.h"

#include <rte_flow.h>

#define MOST_ITEMS 12

typedef union {
  struct rte_flow_item_eth eth;
  struct rte_flow_item_vlan vlan;
  struct rte_flow_item_ipv4 ipv4;
  struct rte_flow_item_ipv6 ipv6;
  struct rte_flow_item_udp udp;
  struct rte_flow_item_vxlan vxlan;
  struct rte_flow_item_gre gre;
  struct rte_flow_item_ecpri ecpri;
  struct rte_flow_item_raw raw;
} Fields;

typedef struct {
  struct rte_flow_item items[MOST_ITEMS];
  Fields specs[MOST_ITEMS], masks[MOST_ITEMS];
  guint count;
  Fields *spec, *mask; /* Of the last item. */
} Items;

/* It matches any header of its type until its mask is set. */
static void add(Items *items, enum rte_flow_item_type type) {
  items->spec = &items->specs[items->count];
  items->mask = &items->masks[items->count];
  items->items[items->count++] =
      (struct rte_flow_item){.type = type, .spec = items->spec, .mask = items->mask};
}

static void add_ip(Items *items, guint ethertype, const DqPrefix *from, const DqPrefix *to) {
  const gboolean ipv4 = ethertype == DQ_ETHERTYPE_IPV4;
  const guint skip = ipv4 ? 12 : 0;
  add(items, ipv4 ? RTE_FLOW_ITEM_TYPE_IPV4 : RTE_FLOW_ITEM_TYPE_IPV6);
  for (guint i = 0; i < 4; i++) {
    const DqPrefix *prefix = i % 2 ? to : from;
    Fields *fields = i < 2 ? items->spec : items->mask;
    guint8 *addresses =
        ipv4 ? (guint8 *)&fields->ipv4.hdr.src_addr : (guint8 *)&fields->ipv6.hdr.src_addr;
    for (guint byte = skip; byte < 16; byte++)
      addresses[i % 2 * (16 - skip) + byte - skip] =
          prefix->mask.bytes[byte] & (i < 2 ? prefix->address.bytes[byte] : 0xFF);
  }
}

static void add_udp(Items *items, DqMasked from, DqMasked to) {
  add(items, RTE_FLOW_ITEM_TYPE_UDP);
  items->spec->udp.hdr =
      (struct rte_udp_hdr){.src_port = g_htons(from.value), .dst_port = g_htons(to.value)};
  items->mask->udp.hdr =
      (struct rte_udp_hdr){.src_port = g_htons(from.mask), .dst_port = g_htons(to.mask)};
}

static void add_tunnel(Items *items, const DqPattern *pattern) {
  const DqRule *rule = pattern->rule;
  add_ip(items, pattern->outer_ethertype, &rule->outer_source, &rule->outer_destination);
  if (rule->tunnel == DQ_TUNNEL_VXLAN) {
    add_udp(items, (DqMasked){0}, (DqMasked){.value = rule->tunnel_port, .mask = G_MAXUINT16});
    add(items, RTE_FLOW_ITEM_TYPE_VXLAN);
    for (guint i = 0; i < 3 && dq_span_is_one(rule->tunnel_id); i++) {
      items->spec->vxlan.vni[i] = rule->tunnel_id.first >> (16 - 8 * i);
      items->mask->vxlan.vni[i] = 0xFF;
    }
  } else {
    add(items, rule->tunnel == DQ_TUNNEL_GRE ? RTE_FLOW_ITEM_TYPE_GRE : RTE_FLOW_ITEM_TYPE_NVGRE);
  }
  if (rule->tunnel != DQ_TUNNEL_GRE)
    add(items, RTE_FLOW_ITEM_TYPE_ETH);
}

static enum rte_flow_item_type last_type(const Items *items) {
  return items->items[items->count - 1].type;
}

/* Has the last item, which is Ethernet, a tag or GRE, say what follows it. */
static void set_ethertype(Items *items, guint16 ethertype) {
  for (guint i = 0; i < 2; i++) {
    Fields *fields = i ? items->mask : items->spec;
    const guint16 value = i ? G_MAXUINT16 : g_htons(ethertype);
    if (last_type(items) == RTE_FLOW_ITEM_TYPE_VLAN)
      fields->vlan.inner_type = value;
    else if (last_type(items) == RTE_FLOW_ITEM_TYPE_GRE)
      fields->gre.protocol = value;
    else
      fields->eth.type = value;
  }
}

static void add_ecpri(Items *items, const DqDpdkRule *nic_rule) {
  const DqRule *rule = nic_rule->pattern.rule;
  if (nic_rule->framing != DQ_FRAMING_PLAIN && last_type(items) == RTE_FLOW_ITEM_TYPE_GRE)
    add(items, RTE_FLOW_ITEM_TYPE_ETH);
  if (nic_rule->framing == DQ_FRAMING_TAGGED)
    add(items, RTE_FLOW_ITEM_TYPE_VLAN);
  set_ethertype(items, DQ_ETHERTYPE_ECPRI);
  if (!(nic_rule->tests & DQ_TESTS_ECPRI) || !dq_span_is_one(rule->ecpri_type))
    return;
  add(items, RTE_FLOW_ITEM_TYPE_ECPRI);
  items->spec->ecpri.hdr.common.u32 = g_htonl(rule->ecpri_type.first << 16);
  items->mask->ecpri.hdr.common.u32 = g_htonl(0xFF << 16);
  if (dq_span_is_one(rule->ecpri_id)) {
    items->spec->ecpri.hdr.type0.pc_id = g_htons(rule->ecpri_id.first);
    items->mask->ecpri.hdr.type0.pc_id = G_MAXUINT16;
  }
}

static void add_datagram(Items *items, const DqPattern *pattern, DqTests tests) {
  const DqRule *rule = pattern->rule;
  const gboolean has_length = tests & DQ_TESTS_IP_LENGTH && dq_span_is_one(rule->ip_length);
  add_ip(items, pattern->ethertype, &rule->source, &rule->destination);
  if (has_length && pattern->ethertype == DQ_ETHERTYPE_IPV4) {
    items->spec->ipv4.hdr.total_length = g_htons(rule->ip_length.first);
    items->mask->ipv4.hdr.total_length = G_MAXUINT16;
  } else if (has_length) {
    items->spec->ipv6.hdr.payload_len = g_htons(rule->ip_length.first - DQ_IPV6_HEADER);
    items->mask->ipv6.hdr.payload_len = G_MAXUINT16;
  }
  add_udp(items, pattern->source_port, pattern->destination_port);
  if (tests & DQ_TESTS_WORD && rule->word_size) {
    add(items, RTE_FLOW_ITEM_TYPE_RAW);
    items->spec->raw = (struct rte_flow_item_raw){.relative = 1,
                                                  .offset = (gint32)rule->word_offset,
                                                  .length = rule->word_size,
                                                  .pattern = (const guint8 *)&rule->word_value};
    items->mask->raw = rte_flow_item_raw_mask;
    items->mask->raw.pattern = (const guint8 *)&rule->word_mask;
  }
}

static void add_protocol(Items *items, guint ethertype, guint8 protocol) {
  if (ethertype == DQ_ETHERTYPE_IPV4) {
    add(items, RTE_FLOW_ITEM_TYPE_IPV4);
    items->spec->ipv4.hdr.next_proto_id = protocol;
    items->mask->ipv4.hdr.next_proto_id = G_MAXUINT8;
  } else {
    add(items, RTE_FLOW_ITEM_TYPE_IPV6);
    items->spec->ipv6.hdr.proto = protocol;
    items->mask->ipv6.hdr.proto = G_MAXUINT8;
  }
}

static void describe(Items *items, const DqDpdkRule *rule) {
  static const Fields nothing;
  const DqPattern *pattern = &rule->pattern;
  add(items, RTE_FLOW_ITEM_TYPE_ETH);
  if (rule->vlan != DQ_UNTAGGED) {
    add(items, RTE_FLOW_ITEM_TYPE_VLAN);
    items->spec->vlan.tci = g_htons(rule->vlan);
    items->mask->vlan.tci = g_htons(DQ_UNTAGGED - 1);
  }
  if (pattern->rule->tunnel)
    add_tunnel(items, pattern);
  if (rule->ip_protocol)
    add_protocol(items, pattern->ethertype, rule->ip_protocol);
  else if (pattern->ethertype == DQ_ETHERTYPE_ECPRI)
    add_ecpri(items, rule);
  else if (pattern->ethertype)
    add_datagram(items, pattern, rule->tests);
  for (guint i = 0; i < items->count; i++)
    if (memcmp((const guint8 *)&items->masks[i], (const guint8 *)&nothing, sizeof nothing) == 0)
      items->items[i].spec = items->items[i].mask = NULL;
}

static gboolean is_partial(const guint8 *mask) {
  return mask[0] != 0 && mask[15] != 0xFF;
}

static gboolean tests_ipv6_prefix(const Items *items) {
  for (guint i = 0; i < items->count; i++)
    if (items->items[i].type == RTE_FLOW_ITEM_TYPE_IPV6 &&
        (is_partial((const guint8 *)&items->masks[i].ipv6.hdr.src_addr) ||
         is_partial((const guint8 *)&items->masks[i].ipv6.hdr.dst_addr)))
      return TRUE;
  return FALSE;
}

const char *dq_dpdk_install_rule(DqDpdk *self, const DqDpdkRule *rule, gboolean validate_only) {
  guint16 queues[DQ_MAX_QUEUES] = {0};
  for (guint i = 0; i < rule->queues; i++)
    queues[i] = (rule->first_queue + i) % self->nic.rx_queues;
  const struct rte_flow_action_queue one = {.index = queues[0]};
  const struct rte_flow_action_rss several = {.func = RTE_ETH_HASH_FUNCTION_TOEPLITZ,
                                              .level = rule->pattern.rule->tunnel ? 2 : 0,
                                              .types = RTE_ETH_RSS_UDP,
                                              .key_len = DQ_RSS_KEY_SIZE,
                                              .queue_num = rule->queues,
                                              .key = dq_rss_key,
                                              .queue = queues};
  struct rte_flow_action actions[] = {{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &one},
                                      {.type = RTE_FLOW_ACTION_TYPE_END}};
  if (rule->queues == 0)
    actions[0] = (struct rte_flow_action){.type = RTE_FLOW_ACTION_TYPE_DROP};
  else if (rule->queues > 1)
    actions[0] = (struct rte_flow_action){.type = RTE_FLOW_ACTION_TYPE_RSS, .conf = &several};
  const struct rte_flow_attr attributes = {.priority = rule->pattern.priority, .ingress = 1};
  struct rte_flow_error failure = {0};
  Items items = {0};
  describe(&items, rule);
  /* ice_fdir_parse_pattern() accepts such a rule, and then matches any address. */
  if (dq_dpdk_is(self, "net_ice") && tests_ipv6_prefix(&items))
    return "it may ignore an IPv6 prefix";
  if (validate_only
          ? rte_flow_validate(self->port, &attributes, items.items, actions, &failure) != 0
          : !rte_flow_create(self->port, &attributes, items.items, actions, &failure))
    return failure.message ? failure.message : rte_strerror(rte_errno);
  self->has_rules |= !validate_only;
  return NULL;
}
