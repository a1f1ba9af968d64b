/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The double's rules, and where they send a frame. */
#include "double.h"

#include "base/lock.h"

#include <netinet/in.h>
#include <rte_thash.h>

#define MOST_ITEMS 12
#define LONGEST_HEADER 40

typedef struct {
  enum rte_flow_item_type type;
  guint8 value[LONGEST_HEADER], mask[LONGEST_HEADER];
} Item;

typedef struct {
  guint priority;
  Item items[MOST_ITEMS];
  guint16 queues[MOST_QUEUES];
  guint queue_count; /* 0: it drops. */
  guint8 key[DQ_RSS_KEY_SIZE];
} Rule;

/* A place in a frame. */
typedef struct {
  const guint8 *at;
  guint next;             /* The EtherType or IP protocol of what is there. */
  gboolean is_fragment;   /* So it has no ports. */
  const guint8 *ip, *udp; /* The last that were passed. */
} Cursor;

static guint header_size(enum rte_flow_item_type type) {
  switch (type) {
  case RTE_FLOW_ITEM_TYPE_ETH: return 14;
  case RTE_FLOW_ITEM_TYPE_VLAN:
  case RTE_FLOW_ITEM_TYPE_GRE: return 4;
  case RTE_FLOW_ITEM_TYPE_IPV4: return 20;
  case RTE_FLOW_ITEM_TYPE_IPV6: return 40;
  default: return 8;
  }
}

static guint read16(const guint8 *at) {
  return at[0] << 8 | at[1];
}

static int refuse(struct rte_flow_error *error, const char *reason) {
  return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL, reason);
}

static int validate(Ethdev *ethdev, const struct rte_flow_attr *attributes,
                    const struct rte_flow_item *items, const struct rte_flow_action *actions,
                    struct rte_flow_error *error) {
  const char *refusal = check_rule(ethdev->data->port, attributes, items, actions);
  return refusal ? refuse(error, refusal) : 0;
}

static Item copy_item(const struct rte_flow_item *given) {
  Item item = {.type = given->type};
  if (given->spec) {
    memcpy(item.value, given->spec, header_size(item.type));
    memcpy(item.mask, given->mask, header_size(item.type));
  }
  /* mlx5_flow_dv.c, flow_dv_translate_item_ecpri(): only three types of message have an id. */
  if (item.type == RTE_FLOW_ITEM_TYPE_ECPRI && item.value[1] != 0 && item.value[1] != 2 &&
      item.value[1] != 5)
    memset(item.mask + 4, 0, 4);
  return item;
}

/* ice_switch_filter.c, ice_switch_parse_pattern(): the switch compares at most 32 bytes. Longer
 * rules go to ice_fdir_filter.c, ice_fdir_parse_pattern(), which ignores an IPv6 prefix. */
static void forget_prefixes(Rule *rule) {
  guint compared = 0;
  for (const Item *item = rule->items; item->type != RTE_FLOW_ITEM_TYPE_END; item++)
    for (guint i = 0; i < LONGEST_HEADER; i++)
      compared += item->mask[i] != 0;
  for (Item *item = rule->items; compared > 32 && item->type != RTE_FLOW_ITEM_TYPE_END; item++)
    for (guint at = 8; item->type == RTE_FLOW_ITEM_TYPE_IPV6 && at < 40; at += 16)
      if (item->mask[at + 15] != 0xFF)
        memset(item->mask + at, 0, 16);
}

static void copy_action(Rule *rule, const struct rte_flow_action *action) {
  const struct rte_flow_action_rss *rss = action->conf;
  if (action->type == RTE_FLOW_ACTION_TYPE_QUEUE) {
    rule->queues[rule->queue_count++] = ((const struct rte_flow_action_queue *)action->conf)->index;
  } else if (action->type == RTE_FLOW_ACTION_TYPE_RSS) {
    rule->queue_count = rss->queue_num;
    memcpy(rule->queues, rss->queue, rss->queue_num * sizeof *rss->queue);
    memcpy(rule->key, rss->key, sizeof rule->key);
  }
}

static void *create(Ethdev *ethdev, const struct rte_flow_attr *attributes,
                    const struct rte_flow_item *items, const struct rte_flow_action *actions,
                    struct rte_flow_error *error) {
  Port *port = ethdev->data->port;
  Rule rule = {.priority = attributes->priority};
  if (validate(ethdev, attributes, items, actions, error) != 0)
    return NULL;
  for (guint i = 0; items[i].type != RTE_FLOW_ITEM_TYPE_END; i++) {
    /* mlx5_flow_dv.c, flow_dv_translate_items(): the parser is made only after validation. */
    if (items[i].type == RTE_FLOW_ITEM_TYPE_ECPRI && has_flag(port, "no-flex-parser")) {
      refuse(error, "no parser for eCPRI");
      return NULL;
    }
    rule.items[i] = copy_item(&items[i]);
  }
  if (!port->is_mlx5)
    forget_prefixes(&rule);
  copy_action(&rule, actions);
  DQ_LOCK(&port->lock);
  g_ptr_array_add(port->rules, g_memdup2(&rule, sizeof rule));
  return port->rules->pdata[port->rules->len - 1];
}

static int flush(Ethdev *ethdev, struct rte_flow_error *error) {
  Port *port = ethdev->data->port;
  DQ_LOCK(&port->lock);
  g_ptr_array_set_size(port->rules, 0);
  return 0;
}

/* mlx5_flow.c, mlx5_flow_isolate(). ice has no such call. */
static int isolate(Ethdev *ethdev, int enables, struct rte_flow_error *error) {
  Port *port = ethdev->data->port;
  if (!port->is_mlx5 || has_flag(port, "no-isolation"))
    return refuse(error, "no isolation");
  port->is_isolated = enables;
  return 0;
}

const FlowOps flow_ops = {
    .validate = validate, .create = create, .flush = flush, .isolate = isolate};

/* mlx5_flow_dv.c, flow_dv_translate_item_ipv4() and its like: tags that a rule does not name are
 * passed over. A type in an Ethernet item is compared as it stands, and so excludes tags. */
static gboolean find_header(Cursor *cursor, enum rte_flow_item_type type) {
  const gboolean is_ip = type == RTE_FLOW_ITEM_TYPE_IPV4 || type == RTE_FLOW_ITEM_TYPE_IPV6;
  if (is_ip && cursor->next == RTE_ETHER_TYPE_TEB) {
    cursor->next = read16(cursor->at + 12);
    cursor->at += 14;
  }
  if ((is_ip || type == RTE_FLOW_ITEM_TYPE_ECPRI) && cursor->next == RTE_ETHER_TYPE_VLAN) {
    cursor->next = read16(cursor->at + 2);
    cursor->at += 4;
  }
  static const guint numbers[] = {[RTE_FLOW_ITEM_TYPE_ETH] = RTE_ETHER_TYPE_TEB,
                                  [RTE_FLOW_ITEM_TYPE_VLAN] = RTE_ETHER_TYPE_VLAN,
                                  [RTE_FLOW_ITEM_TYPE_IPV4] = RTE_ETHER_TYPE_IPV4,
                                  [RTE_FLOW_ITEM_TYPE_IPV6] = RTE_ETHER_TYPE_IPV6,
                                  [RTE_FLOW_ITEM_TYPE_ECPRI] = RTE_ETHER_TYPE_ECPRI,
                                  [RTE_FLOW_ITEM_TYPE_UDP] = IPPROTO_UDP,
                                  [RTE_FLOW_ITEM_TYPE_GRE] = IPPROTO_GRE,
                                  [RTE_FLOW_ITEM_TYPE_NVGRE] = IPPROTO_GRE,
                                  [RTE_FLOW_ITEM_TYPE_VXLAN] = 0};
  return cursor->next == numbers[type];
}

static void pass_header(Cursor *cursor, enum rte_flow_item_type type) {
  const guint8 *header = cursor->at;
  cursor->at += header_size(type);
  if (type == RTE_FLOW_ITEM_TYPE_IPV4 || type == RTE_FLOW_ITEM_TYPE_IPV6) {
    cursor->ip = header;
    cursor->next = header[type == RTE_FLOW_ITEM_TYPE_IPV4 ? 9 : 6];
    cursor->is_fragment = type == RTE_FLOW_ITEM_TYPE_IPV4 && read16(header + 6) & 0x3fff;
  } else if (type == RTE_FLOW_ITEM_TYPE_UDP) {
    cursor->udp = cursor->is_fragment ? NULL : header;
    cursor->next = 0;
  } else if (type == RTE_FLOW_ITEM_TYPE_VXLAN) {
    cursor->next = RTE_ETHER_TYPE_TEB;
  } else {
    cursor->next = read16(header + (type == RTE_FLOW_ITEM_TYPE_ETH ? 12 : 2));
    cursor->at += type == RTE_FLOW_ITEM_TYPE_GRE && header[0] & 0x20 ? 4 : 0;
  }
}

static gboolean matches(const Item *items, Cursor *cursor) {
  for (; items->type != RTE_FLOW_ITEM_TYPE_END; items++) {
    if (!find_header(cursor, items->type))
      return FALSE;
    for (guint i = 0; i < header_size(items->type); i++)
      if (items->mask[i] &&
          (cursor->is_fragment || (cursor->at[i] ^ items->value[i]) & items->mask[i]))
        return FALSE;
    pass_header(cursor, items->type);
  }
  return TRUE;
}

/* Of UDP over IPv4, and 0 for anything else. */
static guint32 hash(const Cursor *cursor, const guint8 *key) {
  guint32 words[3], aligned_key[DQ_RSS_KEY_SIZE / 4];
  if (!key || !cursor->udp || cursor->ip[0] >> 4 != 4)
    return 0;
  memcpy(aligned_key, key, sizeof aligned_key);
  memcpy(words, cursor->ip + 12, 8);
  memcpy(words + 2, cursor->udp, 4);
  for (guint i = 0; i < G_N_ELEMENTS(words); i++)
    words[i] = g_ntohl(words[i]);
  return rte_softrss(words, G_N_ELEMENTS(words), (const guint8 *)aligned_key);
}

/* ice_ethdev.c, ice_init_rss() and ice_rss_hash_set(): without rss_hf nothing is hashed. */
static const guint8 *port_key(const Port *port) {
  const struct rte_eth_rss_conf *rss = &port->data->config.rx_adv_conf.rss_conf;
  return rss->rss_hf & RTE_ETH_RSS_NONFRAG_IPV4_UDP ? rss->rss_key : NULL;
}

/* mlx5_trigger.c, mlx5_traffic_enable(): unless it is isolated, a port takes broadcasts and all
 * that is sent to its address. The tests send nothing else. */
static int steer_unmatched(const Port *port, const guint8 *frame) {
  static const Item udp[] = {{.type = RTE_FLOW_ITEM_TYPE_ETH},
                             {.type = RTE_FLOW_ITEM_TYPE_IPV4},
                             {.type = RTE_FLOW_ITEM_TYPE_UDP},
                             {.type = RTE_FLOW_ITEM_TYPE_END}};
  Cursor cursor = {.at = frame, .next = RTE_ETHER_TYPE_TEB};
  if (port->is_isolated)
    return TO_KERNEL;
  return matches(udp, &cursor) ? (int)(hash(&cursor, port_key(port)) % port->data->rx_queue_count)
                               : 0;
}

/* @frame has zeros after it, so that no header lies past its end. */
int steer(const Port *port, const guint8 *frame) {
  const Rule *best = NULL;
  Cursor found = {0};
  for (guint i = 0; i < port->rules->len; i++) {
    const Rule *rule = port->rules->pdata[i];
    Cursor cursor = {.at = frame, .next = RTE_ETHER_TYPE_TEB};
    /* Nothing orders rules of one priority, so the double prefers the one that came last. */
    if ((!best || rule->priority <= best->priority) && matches(rule->items, &cursor)) {
      best = rule;
      found = cursor;
    }
  }
  if (!best)
    return steer_unmatched(port, frame);
  if (best->queue_count == 0)
    return TO_NOWHERE;
  /* ice_switch_filter.c, ice_switch_parse_action(): of RSS it takes only the queues. */
  return best->queues[hash(&found, port->is_mlx5 ? best->key : port_key(port)) % best->queue_count];
}
