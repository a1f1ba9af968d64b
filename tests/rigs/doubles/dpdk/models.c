/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What mlx5 and ice say that they can do, and which rules they refuse. */
#include "double.h"

/* No interface has it, so the engine takes `mtu` for the kernel's. */
#define IFINDEX 0x7fff0000

/* mlx5_ethdev.c, mlx5_dev_infos_get(), and ice_ethdev.c, ice_dev_info_get(). */
void describe_nic(const Port *port, struct rte_eth_dev_info *info) {
  const gboolean is_mlx5 = port->is_mlx5;
  const struct rte_eth_desc_lim mlx5_ring = {.nb_max = 32768, .nb_align = 1};
  const struct rte_eth_desc_lim ice_ring = {.nb_max = 4096, .nb_min = 64, .nb_align = 32};
  info->if_index = is_mlx5 ? IFINDEX : 0;
  info->max_mtu = is_mlx5 ? 9978 : 9702;
  info->max_rx_pktlen = info->max_mtu + 26;
  info->min_rx_bufsize = is_mlx5 ? 32 : 1024;
  info->max_rx_queues = info->max_tx_queues = MOST_QUEUES;
  info->max_mac_addrs = 1;
  info->rx_desc_lim = info->tx_desc_lim = is_mlx5 ? mlx5_ring : ice_ring;
  info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_TIMESTAMP |
                          RTE_ETH_RX_OFFLOAD_RSS_HASH | RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT |
                          RTE_ETH_RX_OFFLOAD_CHECKSUM;
  info->rx_queue_offload_capa = is_mlx5 ? info->rx_offload_capa : RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT;
  info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  info->rx_seg_capa = (struct rte_eth_rxseg_capa){
      .multi_pools = 1, .offset_allowed = is_mlx5, .max_nseg = is_mlx5 ? 32 : 2};
  info->hash_key_size = is_mlx5 ? 40 : 52;
  info->flow_type_rss_offloads = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6 |
                                 RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP |
                                 (is_mlx5 ? RTE_ETH_RSS_IPV6_UDP_EX : 0);
}

static gboolean has_item(const struct rte_flow_item *items, enum rte_flow_item_type type) {
  while (items->type != RTE_FLOW_ITEM_TYPE_END && items->type != type)
    items++;
  return items->type == type;
}

/* mlx5_flow_dv.c, flow_dv_validate() and flow_dv_validate_item_ipv4(), and ice_switch_filter.c,
 * ice_switch_parse_pattern(): neither takes raw bytes after a header, or a length. */
static const char *check_items(const struct rte_flow_item *items) {
  for (; items->type != RTE_FLOW_ITEM_TYPE_END; items++) {
    const struct rte_flow_item_ipv4 *ipv4 = items->mask;
    const struct rte_flow_item_ipv6 *ipv6 = items->mask;
    if (items->type == RTE_FLOW_ITEM_TYPE_RAW)
      return "no raw item";
    if (items->mask && ((items->type == RTE_FLOW_ITEM_TYPE_IPV4 && ipv4->hdr.total_length) ||
                        (items->type == RTE_FLOW_ITEM_TYPE_IPV6 && ipv6->hdr.payload_len)))
      return "no test of a length";
  }
  return NULL;
}

/* mlx5_flow.c: mlx5_get_lowest_priority(), mlx5_flow_validate_item_ecpri(),
 * mlx5_validate_action_rss() and mlx5_flow_validate_action_rss(). */
static const char *check_mlx5(guint priority, const struct rte_flow_item *items,
                              const struct rte_flow_action_rss *rss) {
  const gboolean has_ecpri = has_item(items, RTE_FLOW_ITEM_TYPE_ECPRI);
  const gboolean has_tunnel = has_item(items, RTE_FLOW_ITEM_TYPE_VXLAN) ||
                              has_item(items, RTE_FLOW_ITEM_TYPE_GRE) ||
                              has_item(items, RTE_FLOW_ITEM_TYPE_NVGRE);
  if (priority > 3)
    return "only four priorities";
  if (has_ecpri && (has_tunnel || rss))
    return "no eCPRI in a tunnel or with RSS";
  if (rss && (rss->key_len != DQ_RSS_KEY_SIZE || (rss->level > 1 && !has_tunnel)))
    return "a wrong key or level of RSS";
  return NULL;
}

/* ice_generic_flow.c, ice_flow_valid_attr(), and ice_switch_filter.c: the list of patterns,
 * ice_switch_parse_pattern() and ice_switch_parse_action(). Its few tunnels are left out. */
static const char *check_ice(guint priority, const struct rte_flow_item *items,
                             const struct rte_flow_action_rss *rss) {
  gboolean tests_a_field = FALSE;
  if (priority > 1)
    return "only two priorities";
  for (; items->type != RTE_FLOW_ITEM_TYPE_END; items++) {
    tests_a_field |= items->mask != NULL;
    if (items->type != RTE_FLOW_ITEM_TYPE_ETH && items->type != RTE_FLOW_ITEM_TYPE_IPV4 &&
        items->type != RTE_FLOW_ITEM_TYPE_IPV6 && items->type != RTE_FLOW_ITEM_TYPE_UDP)
      return "no such pattern";
  }
  if (rss && (rss->queue_num < 2 || !rte_is_power_of_2(rss->queue_num)))
    return "a group of queues is a power of two";
  return tests_a_field ? NULL : "a rule must test a field";
}

const char *check_rule(const Port *port, const struct rte_flow_attr *attributes,
                       const struct rte_flow_item *items, const struct rte_flow_action *action) {
  const struct rte_flow_action_rss *rss =
      action->type == RTE_FLOW_ACTION_TYPE_RSS ? action->conf : NULL;
  const char *refusal = check_items(items);
  return refusal ? refusal
                 : (port->is_mlx5 ? check_mlx5 : check_ice)(attributes->priority, items, rss);
}
