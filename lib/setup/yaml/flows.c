/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From flows to a source's rules, and to a sink's headers. */
#include "setup/yaml/mapping.h"

#include "base/text.h"

/* A queue without rules would take all that is left. */
#define NOTHING "ip-length=0"

static const DqNode *find_action(const DqNode *flow, const char *type) {
  const DqNode *action;
  DQ_EACH_NODE (action, dq_node_get(flow, dq_node_get(flow, "actions") ? "actions" : "action"))
    if (dq_node_is(action, "type", type))
      break;
  return action;
}

/* Its fields are nested under @key, or lie in the action itself. */
static const DqNode *find_fields(const DqNode *flow, const char *type, const char *key) {
  const DqNode *action = find_action(flow, type);
  return dq_node_get(action, key) ? dq_node_get(action, key) : action;
}

static guint64 find_queues(const DqNode *flow) {
  const DqNode *action = find_action(flow, "queue"), *id;
  guint64 queues = 0, number;
  DQ_EACH_NODE (id, dq_node_get(action, dq_node_get(action, "ids") ? "ids" : "id"))
    queues |= dq_text_to_number(id->text, 63, &number) ? 1UL << number : 0;
  return queues;
}

gboolean dq_config_flow_reaches(const DqNode *flow, const DqNode *queue) {
  return (find_queues(flow) >> dq_node_number(queue, "id", 0) & 1) != 0;
}

static void add(GString *text, const char *name, const DqNode *node, const char *key) {
  if (dq_node_get(node, key))
    g_string_append_printf(text, ",%s=%s", name, dq_node_text(node, key));
}

static const char *tunnel_kind(const DqNode *tunnel) {
  static const char *const kinds[] = {"vxlan", "gre", "nvgre"};
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++)
    if (dq_node_is(tunnel, "type", kinds[i]) || dq_node_is(tunnel, "tunnel_type", kinds[i]))
      return kinds[i];
  return dq_node_get(tunnel, "vni") ? "vxlan" : dq_node_get(tunnel, "tni") ? "nvgre" : "gre";
}

static void add_flex_item(const DqConfig *config, const DqPart *part, const DqNode *match,
                          GString *rule) {
  const DqNode *item = dq_node_find_number(dq_map_list(part->interface, "rx", "flex_items"), "id",
                                           dq_node_number(match, "flex_item_id", G_MAXUINT64));
  if (!item || !dq_node_get(match, "val")) {
    dq_diagnostics_error(config->diagnostics, dq_node_line(match, "flex_item_id"),
                         "This match needs val, and a flex_item_id that is one of flex_items.");
    return;
  }
  if (!dq_node_get(match, "udp_dst"))
    add(rule, "udp-dst", item, "udp_dst_port");
  g_string_append_printf(rule, ",u32be@%lu=0x%lx/0x%lx", dq_node_number(item, "offset", 0),
                         dq_node_number(match, "val", 0),
                         dq_node_number(match, "mask", G_MAXUINT32));
}

static void add_match(const DqConfig *config, const DqPart *part, const DqNode *match,
                      GString *rule) {
  const DqNode *ecpri = dq_node_get(match, "ecpri");
  add(rule, "udp-src", match, "udp_src");
  add(rule, "udp-dst", match, "udp_dst");
  add(rule, "ip-src", match, "ipv4_src");
  add(rule, "ip-dst", match, "ipv4_dst");
  add(rule, "ip-length", match, "ipv4_len");
  if (dq_node_get(match, "flex_item_id") || dq_node_get(match, "val") || dq_node_get(match, "mask"))
    add_flex_item(config, part, match, rule);
  if (ecpri && !dq_node_get(ecpri, "msg_type"))
    g_string_append(rule, ",ecpri-type=0-255");
  add(rule, "ecpri-type", ecpri, "msg_type");
  add(rule, "ecpri-id", ecpri, "pc_id");
  add(rule, "ecpri-id", ecpri, "rtc_id");
}

static void add_decap(const DqConfig *config, const DqNode *tunnel, GString *rule) {
  static const char *const unmatched[] = {"outer_eth_src", "outer_eth_dst", "outer_udp_src",
                                          "outer_ipv4_ttl"};
  g_string_append_printf(rule, ",decap=%s", tunnel_kind(tunnel));
  add(rule, "tunnel-id", tunnel, dq_node_get(tunnel, "vni") ? "vni" : "tni");
  add(rule, "tunnel-port", tunnel, "outer_udp_dst");
  add(rule, "outer-src", tunnel, "outer_ipv4_src");
  add(rule, "outer-dst", tunnel, "outer_ipv4_dst");
  for (guint i = 0; i < G_N_ELEMENTS(unmatched); i++)
    if (dq_node_get(tunnel, unmatched[i]))
      dq_diagnostics_note(config->diagnostics, dq_node_line(tunnel, unmatched[i]),
                          "%s has no effect on receiving: it is not matched.", unmatched[i]);
}

static void check_actions(const DqConfig *config, const DqNode *flow, const char *side,
                          const char *const *wrong) {
  if (dq_node_get(flow, "action") && dq_node_get(flow, "actions"))
    dq_diagnostics_error(config->diagnostics, flow->line,
                         "This flow has both action and actions. Keep one.");
  for (; *wrong; wrong++)
    if (find_action(flow, *wrong))
      dq_diagnostics_error(config->diagnostics, find_action(flow, *wrong)->line,
                           "%s cannot be an action under %s. Move the flow.", *wrong, side);
}

static void check_rx_flow(const DqConfig *config, const DqPart *part, const DqNode *flow) {
  const guint64 queues = find_queues(flow), run = queues ? queues >> __builtin_ctzl(queues) : 0;
  const DqNode *action = find_action(flow, "queue");
  const guint line =
      action ? dq_node_line(action, dq_node_get(action, "ids") ? "ids" : "id") : flow->line;
  check_actions(config, flow, "rx", (const char *[]){"vlan_push", "tunnel_encap", NULL});
  if (!queues)
    dq_diagnostics_error(
        config->diagnostics, line,
        "This flow leads to no queue. Give it an action with type: queue and an id.");
  if (run & (run + 1))
    dq_diagnostics_error(config->diagnostics, line,
                         "ids must be neighbours, as 2, 3, 4. Renumber the queues.");
  for (guint id = 0; id < 64; id++)
    if (queues >> id & 1 &&
        !dq_node_find_number(dq_map_list(part->interface, "rx", "queues"), "id", id))
      dq_diagnostics_error(config->diagnostics, line,
                           "There is no receive queue %u. Give the id of one of queues.", id);
}

static void add_rule(const DqConfig *config, const DqPart *part, const DqNode *flow,
                     GString *rules) {
  const DqNode *tunnel = find_fields(flow, "tunnel_decap", "tunnel");
  const guint64 queues = find_queues(flow);
  g_string_append_printf(rules, "%sid=%lu", rules->len ? ";" : "", dq_node_number(flow, "id", 0));
  add_match(config, part, dq_node_get(flow, "match"), rules);
  if (tunnel)
    add_decap(config, tunnel, rules);
  if (find_action(flow, "vlan_pop"))
    g_string_append(rules, ",vlan-pop");
  add(rules, "vlan", find_fields(flow, "vlan_pop", "vlan"), "vlan_id");
  if (queues & (queues - 1))
    g_string_append_printf(rules, ",queue=%d-%d", __builtin_ctzl(queues),
                           63 - __builtin_clzl(queues));
  else if (queues && !dq_config_flow_reaches(flow, part->node))
    g_string_append_printf(rules, ",queue=%d", __builtin_ctzl(queues));
}

static DqRange read_ports(const DqNode *match, const char *key) {
  DqRange range = {0, G_MAXUINT16};
  if (dq_node_get(match, key))
    dq_text_to_range(dq_node_text(match, key), G_MAXUINT16, &range);
  return range;
}

static gboolean ports_meet(const DqNode *one, const DqNode *other, const char *key) {
  const DqRange a = read_ports(one, key), b = read_ports(other, key);
  return a.first <= b.last && b.first <= a.last;
}

/* Whether @flow comes before one of this queue's own, and may take some of its packets. A port
 * tries the rules queue by queue, so this queue must then have that rule too. */
static gboolean goes_before(const DqPart *part, const DqNode *flows, const DqNode *flow) {
  const DqNode *match = dq_node_get(flow, "match"), *later;
  gboolean is_later = FALSE;
  DQ_EACH_NODE (later, flows) {
    const DqNode *own = dq_node_get(later, "match");
    if (is_later && dq_config_flow_reaches(later, part->node) &&
        ports_meet(match, own, "udp_dst") && ports_meet(match, own, "udp_src"))
      return TRUE;
    is_later |= later == flow;
  }
  return FALSE;
}

void dq_map_rx_flows(const DqConfig *config, DqPart *part) {
  const DqNode *rx = dq_node_get(part->interface, "rx"), *flows = dq_node_get(rx, "flows"), *flow;
  const gboolean is_first = part->node == dq_node_at(dq_node_get(rx, "queues"), 0);
  const gboolean has_nic =
      !dq_map_is_socket(part->interface) && !dq_map_is_loopback(config, part->interface);
  const gboolean isolates =
      dq_node_flag(rx, "flow_isolation", FALSE) && (has_nic || dq_node_at(flows, 0));
  g_autoptr(GString) rules = g_string_new(NULL);
  guint line = part->node->line;
  DQ_EACH_NODE (flow, flows) {
    if (is_first)
      check_rx_flow(config, part, flow);
    line = dq_config_flow_reaches(flow, part->node) && !rules->len ? flow->line : line;
    if (dq_config_flow_reaches(flow, part->node) || goes_before(part, flows, flow))
      add_rule(config, part, flow, rules);
  }
  if (rules->len || isolates || !is_first)
    dq_item_set(part->item, line, "flows", "%s", rules->len ? rules->str : NOTHING);
  if (rules->len && is_first && !isolates)
    dq_item_set(part->item, dq_node_line(rx, "flow_isolation"), "isolate", "false");
}

/* The benchmark's port, or else the first of the flow's. */
static guint64 choose_port(const DqPart *part, const char *bench_key, const DqNode *match,
                           const char *key) {
  const char *text = dq_node_text(match, key);
  DqRange range = {0};
  if (text)
    dq_text_to_range(text, G_MAXUINT16, &range);
  const guint64 port = dq_node_number(part->bench, bench_key, range.first);
  return port <= G_MAXUINT16 ? port : 0;
}

static gboolean holds_port(const DqPart *part, const char *bench_key, const DqNode *match,
                           const char *key) {
  return dq_range_holds(read_ports(match, key), choose_port(part, bench_key, match, key));
}

/* A sink has one set of headers, so it takes the first flow that they match. */
static const DqNode *choose_tx_flow(const DqConfig *config, const DqPart *part) {
  const DqNode *flow, *chosen = NULL;
  DQ_EACH_NODE (flow, dq_map_list(part->interface, "tx", "flows")) {
    const DqNode *match = dq_node_get(flow, "match");
    check_actions(config, flow, "tx", (const char *[]){"vlan_pop", "tunnel_decap", "queue", NULL});
    if (!chosen && holds_port(part, "udp_src_port", match, "udp_src") &&
        holds_port(part, "udp_dst_port", match, "udp_dst"))
      chosen = flow;
    else
      dq_diagnostics_note(config->diagnostics, flow->line,
                          "Flow %s has no effect on transmit queue %s: a sink takes the first flow "
                          "that has its ports.",
                          dq_node_text(flow, "id"), dq_node_text(part->node, "id"));
  }
  return chosen;
}

static void map_address(DqPart *part, const char *property, const char *bench_key, const char *own,
                        guint64 port, const char *otherwise) {
  const char *address = dq_node_text(part->bench, bench_key);
  address = address && g_hostname_is_ip_address(address) && !strchr(address, ':') ? address
            : own                                                                 ? own
                                                                                  : otherwise;
  if (address && port)
    dq_item_set(part->item, part->node->line, property, "%s:%lu", address, port);
}

static void map_mac(DqPart *part, const char *property, const DqNode *node, const char *key) {
  const char *text = dq_node_text(node, key);
  if (text && g_regex_match_simple("(?i)^([0-9a-f]{1,2}:){5}[0-9a-f]{1,2}$", text, G_REGEX_RAW, 0))
    dq_item_set(part->item, dq_node_line(node, key), property, "%s", text);
}

static void map_vlan(DqPart *part, const DqNode *vlan) {
  g_autoptr(GString) text = g_string_new(NULL);
  add(text, "pcp", vlan, "pcp");
  add(text, "dei", vlan, "dei");
  add(text, "ethertype", vlan, "ethertype");
  dq_item_set(part->item, vlan->line, "vlan", "%lu%s", dq_node_number(vlan, "vlan_id", 0),
              text->str);
}

static void map_tunnel(DqPart *part, const DqNode *tunnel) {
  g_autoptr(GString) text = g_string_new(tunnel_kind(tunnel));
  const DqSetting *inner = dq_item_get(part->item, "destination-mac");
  add(text, "tunnel-id", tunnel, dq_node_get(tunnel, "vni") ? "vni" : "tni");
  add(text, "outer-src", tunnel, "outer_ipv4_src");
  if (dq_node_get(tunnel, "outer_ipv4_src") && dq_node_number(tunnel, "outer_udp_src", 0))
    g_string_append_printf(text, ":%lu", dq_node_number(tunnel, "outer_udp_src", 0));
  add(text, "outer-dst", tunnel, "outer_ipv4_dst");
  if (dq_node_get(tunnel, "outer_ipv4_dst") && dq_node_number(tunnel, "outer_udp_dst", 0))
    g_string_append_printf(text, ":%lu", dq_node_number(tunnel, "outer_udp_dst", 0));
  if (inner)
    g_string_append_printf(text, ",inner-mac=%s", inner->value);
  dq_item_set(part->item, tunnel->line, "tunnel", "%s", text->str);
  if (dq_node_get(tunnel, "outer_ipv4_ttl"))
    dq_item_set(part->item, tunnel->line, "ttl", "%lu",
                dq_node_number(tunnel, "outer_ipv4_ttl", 0));
  map_mac(part, "source-mac", tunnel, "outer_eth_src");
  map_mac(part, "destination-mac", tunnel, "outer_eth_dst");
}

void dq_map_tx_headers(const DqConfig *config, DqPart *part) {
  const DqNode *flow = choose_tx_flow(config, part), *match = dq_node_get(flow, "match");
  const DqNode *vlan = find_fields(flow, "vlan_push", "vlan"),
               *tunnel = find_fields(flow, "tunnel_encap", "tunnel");
  const gboolean is_private = dq_map_is_loopback(config, part->interface);
  if (!dq_map_is_socket(part->interface)) {
    map_address(part, "source", "ip_src_addr", dq_node_text(match, "ipv4_src"),
                choose_port(part, "udp_src_port", match, "udp_src"),
                is_private ? "192.0.2.1" : NULL);
    map_address(part, "destination", "ip_dst_addr", dq_node_text(match, "ipv4_dst"),
                choose_port(part, "udp_dst_port", match, "udp_dst"),
                is_private ? "192.0.2.2" : NULL);
    if (!dq_node_get(part->node, "offloads"))
      map_mac(part, "source-mac", part->bench, "eth_src_addr");
    map_mac(part, "destination-mac", part->bench, "eth_dst_addr");
    if (!is_private && !dq_item_get(part->item, "destination"))
      part->lacks = "bench_tx gives it no ip_dst_addr and udp_dst_port";
  }
  if (vlan)
    map_vlan(part, vlan);
  if (tunnel)
    map_tunnel(part, tunnel);
}
