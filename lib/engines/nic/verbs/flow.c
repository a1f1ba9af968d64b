/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow rules for ibv_create_flow(). A queue pair gets only what a rule gives it. */
#include "engines/nic/verbs/verbs.h"

#include <errno.h>
#include <netinet/in.h>

#define MOST_PATTERNS 4096
/* The kernel's mlx5 driver has 16 priorities. */
#define BAND 7

/* The attributes, and their specifications end to end. */
typedef struct {
  struct ibv_flow_attr attributes;
  guint8 room[512];
} Flow;

static gpointer add(Flow *flow, enum ibv_flow_spec_type type, guint16 size) {
  /* Every kind begins as this one, the shortest, which has none of the union's alignment. */
  struct ibv_flow_spec_action_drop *spec = (gpointer)((guint8 *)flow + flow->attributes.size);
  spec->type = type;
  spec->size = size;
  flow->attributes.size += size;
  flow->attributes.num_of_specs++;
  return spec;
}

static void add_ethernet(Flow *flow, guint inner, guint ethertype, DqSpan vlan) {
  struct ibv_flow_spec_eth *spec = add(flow, IBV_FLOW_SPEC_ETH | inner, sizeof *spec);
  spec->val.ether_type = htons(ethertype);
  spec->mask.ether_type = ethertype ? G_MAXUINT16 : 0;
  if (dq_span_is_one(vlan)) {
    spec->val.vlan_tag = htons(vlan.first);
    spec->mask.vlan_tag = htons(DQ_UNTAGGED - 1);
  }
}

static void copy_prefix(gpointer value, gpointer mask, const DqPrefix *prefix, guint size) {
  for (guint i = 0; i < size; i++) {
    ((guint8 *)mask)[i] = prefix->mask.bytes[16 - size + i];
    ((guint8 *)value)[i] = prefix->address.bytes[16 - size + i] & ((guint8 *)mask)[i];
  }
}

static void add_ip(Flow *flow, guint inner, guint ethertype, const DqPrefix *from,
                   const DqPrefix *to) {
  if (ethertype == DQ_ETHERTYPE_IPV4) {
    struct ibv_flow_spec_ipv4 *spec = add(flow, IBV_FLOW_SPEC_IPV4 | inner, sizeof *spec);
    copy_prefix(&spec->val.src_ip, &spec->mask.src_ip, from, 4);
    copy_prefix(&spec->val.dst_ip, &spec->mask.dst_ip, to, 4);
  } else {
    struct ibv_flow_spec_ipv6 *spec = add(flow, IBV_FLOW_SPEC_IPV6 | inner, sizeof *spec);
    copy_prefix(spec->val.src_ip, spec->mask.src_ip, from, 16);
    copy_prefix(spec->val.dst_ip, spec->mask.dst_ip, to, 16);
  }
}

static void add_udp(Flow *flow, guint inner, DqMasked from, DqMasked to) {
  struct ibv_flow_spec_tcp_udp *spec = add(flow, IBV_FLOW_SPEC_UDP | inner, sizeof *spec);
  spec->val = (struct ibv_flow_tcp_udp_filter){htons(to.value), htons(from.value)};
  spec->mask = (struct ibv_flow_tcp_udp_filter){htons(to.mask), htons(from.mask)};
}

/* An mlx5 device looks into VXLAN on the standard port, and on others only if the kernel has a
 * tunnel there. A rule on the headers inside would then match nothing. */
static gboolean is_opaque(const DqRule *rule) {
  return rule->tunnel == DQ_TUNNEL_VXLAN && rule->tunnel_port != DQ_VXLAN_PORT;
}

static void add_tunnel(Flow *flow, const DqPattern *pattern) {
  const DqRule *rule = pattern->rule;
  add_ip(flow, 0, pattern->outer_ethertype, &rule->outer_source, &rule->outer_destination);
  if (rule->tunnel != DQ_TUNNEL_VXLAN) {
    add(flow, IBV_FLOW_SPEC_GRE, sizeof(struct ibv_flow_spec_gre));
    return;
  }
  add_udp(flow, 0, (DqMasked){0}, (DqMasked){rule->tunnel_port, G_MAXUINT16});
  if (is_opaque(rule))
    return;
  struct ibv_flow_spec_tunnel *spec = add(flow, IBV_FLOW_SPEC_VXLAN_TUNNEL, sizeof *spec);
  if (dq_span_is_one(rule->tunnel_id)) {
    spec->val.tunnel_id = htonl(rule->tunnel_id.first);
    spec->mask.tunnel_id = htonl(0xFFFFFF);
  }
}

static gboolean is_udp(const DqPattern *pattern) {
  return pattern->ethertype == DQ_ETHERTYPE_IPV4 || pattern->ethertype == DQ_ETHERTYPE_IPV6;
}

static void describe(Flow *flow, const DqPattern *pattern) {
  const DqRule *rule = pattern->rule;
  const guint inner = rule->tunnel ? IBV_FLOW_SPEC_INNER : 0;
  add_ethernet(flow, 0, inner ? pattern->outer_ethertype : pattern->ethertype, rule->vlan);
  if (inner)
    add_tunnel(flow, pattern);
  if (is_udp(pattern) && !is_opaque(rule)) {
    add_ip(flow, inner, pattern->ethertype, &rule->source, &rule->destination);
    add_udp(flow, inner, pattern->source_port, pattern->destination_port);
  }
  if (rule->drop)
    add(flow, IBV_FLOW_SPEC_ACTION_DROP, sizeof(struct ibv_flow_spec_action_drop));
}

static Flow new_flow(const DqVerbs *self, guint priority, guint flags) {
  return (Flow){{.type = IBV_FLOW_ATTR_NORMAL,
                 .size = sizeof(struct ibv_flow_attr),
                 .priority = priority,
                 .port = self->port,
                 .flags = flags}};
}

/* Returns errno's value, or 0. */
static int create(GPtrArray *made, Flow *flow, struct ibv_qp *qp) {
  struct ibv_flow *rule = ibv_create_flow(qp, &flow->attributes);
  if (rule)
    g_ptr_array_add(made, rule);
  return rule ? 0 : dq_verbs_errno();
}

/* Software hands each packet to the right reader, whichever queue the NIC has put it in. So where
 * the NIC cannot choose as the rule does, one queue takes all, and @lack says why. */
static struct ibv_qp *choose_target(DqVerbs *self, const DqPattern *pattern, const char **lack) {
  const DqRule *rule = pattern->rule;
  struct ibv_qp *first = self->rx[rule->first_queue % self->nic.rx_queues].qp, *qp = NULL;
  /* Several of these can have equal specifications, and each of their queues would get a copy. */
  if (is_opaque(rule))
    return self->rx[0].qp;
  /* An eCPRI message has nothing to hash. */
  if (rule->queues == 1 || rule->drop ||
      (!rule->tunnel && pattern->ethertype == DQ_ETHERTYPE_ECPRI))
    return first;
  if (rule->tunnel || !is_udp(pattern))
    *lack = "has RSS only for UDP outside tunnels";
  else if (self->kind == DQ_VERBS_QUEUE_PAIRS || !dq_verbs_has_rss(self))
    *lack = "has no RSS for these queues";
  else if (!(qp = dq_verbs_get_hash_qp(self, rule->first_queue, rule->queues, pattern->ethertype)))
    *lack = "refuses RSS over that number of queues";
  return qp ? qp : first;
}

/* If software must do a part of the work, @lack says why, as a predicate of the device. */
static int create_all(DqVerbs *self, GPtrArray *made, const DqFlows *flows, const char **lack) {
  DqOffload offload;
  g_autoptr(GArray) patterns = dq_patterns_new(flows, DQ_TESTS_RSS, &offload);
  int number = patterns->len > MOST_PATTERNS ? E2BIG : 0;
  if (offload != DQ_OFFLOAD_HARDWARE)
    *lack = "has no rule for some of their tests";
  for (guint i = 0; i < patterns->len && number == 0; i++) {
    const DqPattern *pattern = &g_array_index(patterns, DqPattern, i);
    Flow flow = new_flow(self, self->first_priority + pattern->priority, 0);
    if (is_opaque(pattern->rule))
      *lack = "looks into VXLAN only on port " G_STRINGIFY(DQ_VXLAN_PORT);
    if (is_opaque(pattern->rule) && pattern->rule->drop)
      continue;
    describe(&flow, pattern);
    number =
        pattern->priority >= BAND ? E2BIG : create(made, &flow, choose_target(self, pattern, lack));
  }
  return number;
}

static void destroy(gpointer flow) {
  ibv_destroy_flow(flow);
}

/* The new rules are made before the old go, so that no packet falls between. They alternate
 * between two bands of priority, or a NIC would give a packet to both. */
gboolean dq_verbs_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                          GError **error) {
  DqVerbs *self = (DqVerbs *)nic;
  g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func(destroy);
  self->first_priority = self->first_priority ? 0 : BAND;
  const char *lack = NULL;
  int number = self->offload == DQ_OFFLOAD_OFF && flows->count
                   ? ECANCELED
                   : create_all(self, made, flows, &lack);
  *offload = lack ? DQ_OFFLOAD_MIXED : DQ_OFFLOAD_HARDWARE;
  if (number == 0 && lack)
    *why = g_strdup_printf("verbs://%s %s", self->name, lack);
  if (number != 0) {
    /* A copy of every frame, so that the kernel keeps its own. */
    Flow all = new_flow(self, 2 * BAND, IBV_FLOW_ATTR_FLAGS_DONT_TRAP);
    *offload = DQ_OFFLOAD_SOFTWARE;
    *why = g_strdup_printf("verbs://%s refuses them (%s)", self->name, g_strerror(number));
    if (self->takes_all)
      return TRUE;
    g_ptr_array_set_size(made, 0);
    add_ethernet(&all, 0, 0, DQ_ANY);
    int refusal = create(made, &all, self->rx[0].qp);
    if (refusal)
      return dq_verbs_fail(self, "make a flow rule", refusal, error);
  }
  self->takes_all = number != 0;
  g_clear_pointer(&self->flows, g_ptr_array_unref);
  self->flows = g_steal_pointer(&made);
  return TRUE;
}
