/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "flow/flows.h"

#include "packet/parse.h"

/* The key of Microsoft's specification of RSS, which is most NICs' default. */
const guint8 dq_rss_key[DQ_RSS_KEY_SIZE] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};

#define HASHED (DQ_RSS_KEY_SIZE - 4)
/* The size of a NIC's indirection table. */
#define BUCKETS 512

/* The hash is the XOR of one term for each input byte, found by its position and its value. */
static guint32 terms[HASHED][256];

static gpointer prepare_hash(gpointer unused) {
  for (guint at = 0; at < HASHED; at++) {
    guint64 window = (guint64)dq_read_be32(dq_rss_key + at) << 8 | dq_rss_key[at + 4];
    for (guint value = 0; value < 256; value++)
      for (guint bit = 0; bit < 8; bit++)
        terms[at][value] ^= value & 0x80 >> bit ? (guint32)(window >> (8 - bit)) : 0;
  }
  return NULL;
}

guint dq_rule_queue(const DqRule *rule, const DqTuple *tuple) {
  if (rule->queues == 1)
    return rule->first_queue;
  const guint skip = dq_address_is_ipv4(&tuple->source) ? 12 : 0, size = 16 - skip;
  const guint8 ports[] = {tuple->source_port >> 8, tuple->source_port & 0xFF,
                          tuple->destination_port >> 8, tuple->destination_port & 0xFF};
  guint32 hash = 0;
  for (guint i = 0; i < size; i++)
    hash ^= terms[i][tuple->source.bytes[skip + i]] ^
            terms[size + i][tuple->destination.bytes[skip + i]];
  for (guint i = 0; i < sizeof ports; i++)
    hash ^= terms[2 * size + i][ports[i]];
  return rule->first_queue + hash % BUCKETS % rule->queues;
}

DqFlows *dq_flows_new(const GArray *rules, guint given, guint64 queues, gboolean drop_all) {
  static GOnce once = G_ONCE_INIT;
  g_once(&once, prepare_hash, NULL);
  DqFlows *flows = g_atomic_rc_box_alloc(sizeof(DqFlows) + rules->len * sizeof(DqRule));
  *flows = (DqFlows){queues, drop_all, !given && !drop_all && __builtin_popcountl(queues) == 1,
                     .count = rules->len};
  for (guint i = 0; i < rules->len; i++) {
    const DqRule *rule = &g_array_index(rules, DqRule, i);
    flows->rules[i] = *rule;
    flows->has_tunnels |= rule->tunnel != DQ_TUNNEL_NONE;
    flows->has_raw |= rule->raw;
    flows->word_reach = MAX(flows->word_reach, rule->word_offset + rule->word_size);
  }
  return flows;
}

gboolean dq_flows_open(const DqFlows *flows, const DqTuple *outer, const DqTunnel *tunnel) {
  for (guint i = 0; i < flows->count; i++)
    if (dq_rule_opens(&flows->rules[i], outer, tunnel))
      return TRUE;
  return FALSE;
}

static gboolean word_holds(const DqRule *rule, const DqFlowSubject *subject) {
  guint64 word = 0;
  if (!rule->word_size || !subject->payload)
    return TRUE;
  if (rule->word_offset + rule->word_size > subject->inner->length)
    return FALSE;
  memcpy(&word, subject->payload + rule->word_offset, rule->word_size);
  return (word & rule->word_mask) == rule->word_value;
}

const DqRule *dq_flows_match(const DqFlows *flows, const DqFlowSubject *subject, gboolean raw) {
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++)
    if ((rule->raw == raw || rule->drop) && dq_rule_holds(rule, subject->inner) &&
        dq_rule_opens(rule, subject->outer, &subject->tunnel) && word_holds(rule, subject))
      return rule;
  return NULL;
}
