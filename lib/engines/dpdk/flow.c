/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow rules as rte_flow rules. The NIC has all of them or none, since their order matters. */
#include "engines/dpdk/dpdk.h"

#include <rte_flow.h>

#define MOST_ITEMS 12
#define MOST_PATTERNS 4096

typedef union {
  struct rte_flow_item_eth eth;
  struct rte_flow_item_vlan vlan;
  struct rte_flow_item_ipv4 ipv4;
  struct rte_flow_item_ipv6 ipv6;
  struct rte_flow_item_udp udp;
  struct rte_flow_item_vxlan vxlan;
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
  items->items[items->count++] = (struct rte_flow_item){type, items->spec, NULL, items->mask};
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
  items->spec->udp.hdr = (struct rte_udp_hdr){g_htons(from.value), g_htons(to.value)};
  items->mask->udp.hdr = (struct rte_udp_hdr){g_htons(from.mask), g_htons(to.mask)};
}

static void add_tunnel(Items *items, const DqPattern *pattern) {
  const DqRule *rule = pattern->rule;
  add_ip(items, pattern->outer_ethertype, &rule->outer_source, &rule->outer_destination);
  if (rule->tunnel == DQ_TUNNEL_VXLAN) {
    add_udp(items, (DqMasked){0}, (DqMasked){rule->tunnel_port, G_MAXUINT16});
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

static void add_ecpri(Items *items, const DqRule *rule, DqTests tests) {
  if (!tests || !dq_span_is_one(rule->ecpri_type)) {
    gboolean tagged = items->items[items->count - 1].type == RTE_FLOW_ITEM_TYPE_VLAN;
    *(tagged ? &items->spec->vlan.inner_type : &items->spec->eth.type) =
        g_htons(DQ_ETHERTYPE_ECPRI);
    *(tagged ? &items->mask->vlan.inner_type : &items->mask->eth.type) = G_MAXUINT16;
    return;
  }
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
  add_ip(items, pattern->ethertype, &rule->source, &rule->destination);
  if (tests && dq_span_is_one(rule->ip_length) && pattern->ethertype == DQ_ETHERTYPE_IPV4) {
    items->spec->ipv4.hdr.total_length = g_htons(rule->ip_length.first);
    items->mask->ipv4.hdr.total_length = G_MAXUINT16;
  } else if (tests && dq_span_is_one(rule->ip_length)) {
    items->spec->ipv6.hdr.payload_len = g_htons(rule->ip_length.first - DQ_IPV6_HEADER);
    items->mask->ipv6.hdr.payload_len = G_MAXUINT16;
  }
  add_udp(items, pattern->source_port, pattern->destination_port);
  if (tests && rule->word_size) {
    add(items, RTE_FLOW_ITEM_TYPE_RAW);
    items->spec->raw = (struct rte_flow_item_raw){.relative = 1,
                                                  .offset = (gint32)rule->word_offset,
                                                  .length = rule->word_size,
                                                  .pattern = (const guint8 *)&rule->word_value};
    items->mask->raw = rte_flow_item_raw_mask;
    items->mask->raw.pattern = (const guint8 *)&rule->word_mask;
  }
}

static void describe(Items *items, const DqPattern *pattern, DqTests tests) {
  const DqRule *rule = pattern->rule;
  add(items, RTE_FLOW_ITEM_TYPE_ETH);
  if (dq_span_is_one(rule->vlan)) {
    add(items, RTE_FLOW_ITEM_TYPE_VLAN);
    items->spec->vlan.tci = g_htons(rule->vlan.first);
    items->mask->vlan.tci = g_htons(DQ_UNTAGGED - 1);
  }
  if (rule->tunnel)
    add_tunnel(items, pattern);
  if (pattern->ethertype == DQ_ETHERTYPE_ECPRI)
    add_ecpri(items, rule, tests);
  else if (pattern->ethertype)
    add_datagram(items, pattern, tests);
}

/* Both return why the NIC refuses, or NULL. */

static const char *create(DqDpdk *self, Items *items, guint priority, const DqRule *rule,
                          DqTests tests) {
  static const Fields nothing;
  guint16 queues[DQ_MAX_QUEUES];
  for (guint i = 0; i < rule->queues; i++)
    queues[i] = (rule->first_queue + i) % self->nic.rx_queues;
  const struct rte_flow_action_queue one = {queues[0]};
  const struct rte_flow_action_rss several = {RTE_ETH_HASH_FUNCTION_TOEPLITZ,
                                              rule->tunnel ? 2 : 0,
                                              RTE_ETH_RSS_UDP,
                                              DQ_RSS_KEY_SIZE,
                                              rule->queues,
                                              dq_rss_key,
                                              queues};
  struct rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &one}, {0}};
  struct rte_flow_error failure = {0};
  if (rule->drop)
    actions[0] = (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_DROP};
  else if (tests && rule->queues > 1)
    actions[0] = (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_RSS, &several};
  for (guint i = 0; i < items->count; i++)
    if (memcmp((const guint8 *)&items->masks[i], (const guint8 *)&nothing, sizeof nothing) == 0)
      items->items[i].spec = items->items[i].mask = NULL;
  const struct rte_flow_attr attributes = {.priority = priority, .ingress = 1};
  if (!rte_flow_create(self->port, &attributes, items->items, actions, &failure))
    return failure.message ? failure.message : rte_strerror(rte_errno);
  self->has_rules = TRUE;
  return NULL;
}

static void flush(DqDpdk *self) {
  if (self->has_rules)
    rte_flow_flush(self->port, &(struct rte_flow_error){0});
  self->has_rules = FALSE;
}

static const char *create_all(DqDpdk *self, const DqFlows *flows, DqTests tests,
                              DqOffload *offload) {
  g_autoptr(GArray) patterns = dq_patterns_new(flows, tests, offload);
  const char *refusal = patterns->len > MOST_PATTERNS ? "they are too many" : NULL;
  flush(self);
  for (guint i = 0; i < patterns->len && !refusal; i++) {
    const DqPattern *pattern = &g_array_index(patterns, DqPattern, i);
    Items items = {0};
    describe(&items, pattern, tests);
    /* This one wants a priority for each. Others have only a few. */
    refusal = create(self, &items, dq_dpdk_is(self, "net_tap") ? i : pattern->priority,
                     pattern->rule, tests);
  }
  return refusal;
}

static const char *create_for_all(DqDpdk *self, gboolean drop) {
  Items items = {0};
  add(&items, RTE_FLOW_ITEM_TYPE_ETH);
  flush(self);
  return create(self, &items, 0, &(DqRule){.queues = 1, .drop = drop}, DQ_TESTS_BASIC);
}

gboolean dq_dpdk_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                         GError **error) {
  DqDpdk *self = (DqDpdk *)nic;
  const char *refusal = "offload=off";
  if (self->offload != DQ_OFFLOAD_OFF && flows->drop_all) {
    *offload = DQ_OFFLOAD_HARDWARE;
    refusal = create_for_all(self, TRUE);
  } else if (self->offload != DQ_OFFLOAD_OFF && (!flows->trivial || self->isolated)) {
    refusal = create_all(self, flows, DQ_TESTS_ALL, offload);
    refusal = refusal ? create_all(self, flows, DQ_TESTS_BASIC, offload) : NULL;
  }
  if (!refusal && *offload == DQ_OFFLOAD_MIXED)
    *why = g_strdup_printf("dpdk://%s lacks some of their tests", self->name);
  if (!refusal)
    return TRUE;
  *offload = DQ_OFFLOAD_SOFTWARE;
  *why = g_strdup_printf("dpdk://%s refuses them (%s)", self->name, refusal);
  flush(self);
  return !self->isolated || !(refusal = create_for_all(self, FALSE)) ||
         dq_fail(error, DQ_ERROR_FAILED, "dpdk://%s takes no flow rule (%s). Set isolate=false.",
                 self->name, refusal);
}
