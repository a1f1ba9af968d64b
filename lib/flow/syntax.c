/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "flow/syntax.h"

#include "base/text.h"
#include "packet/field.h"
#include "packet/parse.h"

#define BIT(kind) (1U << (kind))
#define ANY_KIND 0xFF

static const char *const keys =
    "the keys are udp-src, udp-dst, ip-src, ip-dst, ip-length, length, ecpri-type, ecpri-id, vlan, "
    "a field such as u32be@4, decap, tunnel-id, tunnel-port, outer-src, outer-dst, id, queue, all, "
    "drop, raw and vlan-pop";

DqRule dq_rule_for_all(guint id, guint queue) {
  return (DqRule){.source_port = DQ_ANY,
                  .destination_port = DQ_ANY,
                  .ip_length = DQ_ANY,
                  .length = DQ_ANY,
                  .ecpri_type = DQ_ANY,
                  .ecpri_id = DQ_ANY,
                  .vlan = DQ_ANY,
                  .tunnel_id = DQ_ANY,
                  .tunnel_port = DQ_VXLAN_PORT,
                  .kinds = BIT(DQ_KIND_UDP) | BIT(DQ_KIND_ECPRI),
                  .id = id,
                  .first_queue = queue,
                  .queues = 1};
}

/* These return what is wrong, as a string to free, or NULL. */

char *dq_prefix_parse(const char *text, DqPrefix *prefix) {
  g_auto(GStrv) parts = g_strsplit(text, "/", 2);
  gboolean valid = parts[0] && dq_address_parse(parts[0], &prefix->address);
  guint64 width = valid && !strchr(parts[0], ':') ? 32 : 128, bits = width;
  if (!valid || (parts[1] && !dq_text_to_number(parts[1], width, &bits)))
    return g_strdup("give an address such as 192.0.2.7, 192.0.2.0/24 or 2001:db8::1");
  for (guint bit = 0; bit < 128 - width + bits; bit++)
    prefix->mask.bytes[bit / 8] |= 0x80 >> bit % 8;
  return NULL;
}

static char *parse_span(const char *text, guint32 max, DqSpan *span) {
  DqRange range = {0};
  gboolean valid = dq_text_to_range(text, max, &range);
  *span = (DqSpan){range.first, range.last};
  return valid ? NULL : g_strdup_printf("give a number from 0 to %u, or a range such as 2-5", max);
}

static char *parse_number(const char *text, guint16 *number) {
  guint64 value = 0;
  gboolean valid = dq_text_to_number(text, G_MAXUINT16, &value);
  *number = value;
  return valid ? NULL : g_strdup("give a number from 0 to 65535");
}

static char *parse_word(DqRule *rule, const char *key, const char *text) {
  DqField field;
  const char *problem = dq_field_parse(key, &field);
  if (problem || rule->word_size)
    return g_strdup(problem ? problem : "a rule tests one field; use a wider one, with a mask");
  g_auto(GStrv) parts = g_strsplit(text, "/", 2);
  guint64 max = dq_field_max(field), value, mask = max;
  if (!parts[0] || !dq_text_to_number(parts[0], max, &value) ||
      (parts[1] && !dq_text_to_number(parts[1], max, &mask)))
    return g_strdup_printf("give VALUE or VALUE/MASK, each from 0 to %lu", max);
  rule->word_offset = field.offset;
  rule->word_size = field.bytes;
  rule->word_mask = mask << field.low;
  rule->word_value = (value & mask) << field.low;
  if (field.big_endian) {
    rule->word_mask = GUINT64_SWAP_LE_BE(rule->word_mask) >> (64 - 8 * field.bytes);
    rule->word_value = GUINT64_SWAP_LE_BE(rule->word_value) >> (64 - 8 * field.bytes);
  }
  return NULL;
}

static char *parse_setting(DqRule *rule, const char *key, const char *value) {
  if (g_str_equal(key, "id"))
    return parse_number(value, &rule->id);
  if (g_str_equal(key, "tunnel-port"))
    return parse_number(value, &rule->tunnel_port);
  if (g_str_equal(key, "decap")) {
    rule->tunnel = dq_tunnel_from_name(value);
    return rule->tunnel ? NULL : g_strdup("the tunnels are vxlan, gre and nvgre");
  }
  if (!g_str_equal(key, "queue"))
    return strchr(key, '@') ? parse_word(rule, key, value) : g_strdup(keys);
  DqSpan queues;
  char *problem = parse_span(value, DQ_MAX_QUEUES - 1, &queues);
  rule->first_queue = queues.first;
  rule->queues = queues.last - queues.first + 1;
  return problem;
}

static char *parse_test(DqRule *rule, const char *key, const char *value) {
  const struct {
    const char *key;
    DqSpan *span;
    DqPrefix *prefix;
    guint32 max;
    guint8 kinds;
  } tests[] = {
      {"udp-src", &rule->source_port, NULL, G_MAXUINT16, BIT(DQ_KIND_UDP)},
      {"udp-dst", &rule->destination_port, NULL, G_MAXUINT16, BIT(DQ_KIND_UDP)},
      {"ip-length", &rule->ip_length, NULL, G_MAXUINT16, BIT(DQ_KIND_UDP)},
      {"ip-src", NULL, &rule->source, 0, BIT(DQ_KIND_UDP)},
      {"ip-dst", NULL, &rule->destination, 0, BIT(DQ_KIND_UDP)},
      {"ecpri-type", &rule->ecpri_type, NULL, G_MAXUINT8, BIT(DQ_KIND_ECPRI)},
      {"ecpri-id", &rule->ecpri_id, NULL, G_MAXUINT16, BIT(DQ_KIND_ECPRI)},
      {"length", &rule->length, NULL, G_MAXUINT16, ANY_KIND},
      {"vlan", &rule->vlan, NULL, DQ_UNTAGGED - 1, ANY_KIND},
      {"tunnel-id", &rule->tunnel_id, NULL, G_MAXUINT32, ANY_KIND},
      {"outer-src", NULL, &rule->outer_source, 0, ANY_KIND},
      {"outer-dst", NULL, &rule->outer_destination, 0, ANY_KIND},
  };
  for (guint i = 0; i < G_N_ELEMENTS(tests); i++) {
    if (!g_str_equal(key, tests[i].key))
      continue;
    rule->kinds &= tests[i].kinds;
    return tests[i].span ? parse_span(value, tests[i].max, tests[i].span)
                         : dq_prefix_parse(value, tests[i].prefix);
  }
  return parse_setting(rule, key, value);
}

static char *parse_flag(DqRule *rule, const char *flag) {
  if (g_str_equal(flag, "drop"))
    rule->drop = true;
  else if (g_str_equal(flag, "raw"))
    rule->raw = true;
  else if (g_str_equal(flag, "vlan-pop"))
    rule->pop_vlan = true;
  else if (!g_str_equal(flag, "all"))
    return g_strdup("write KEY=VALUE, with commas between tests and ; between rules");
  return NULL;
}

static gboolean check_rule(DqRule *rule, GHashTable *seen, const char *text, GError **error) {
  static const char *const of_tunnels[] = {"tunnel-id", "tunnel-port", "outer-src", "outer-dst"};
  for (guint i = 0; i < G_N_ELEMENTS(of_tunnels); i++)
    if (!rule->tunnel && g_hash_table_contains(seen, of_tunnels[i]))
      return dq_refuse(error, "flows: the rule \"%s\" has %s and no tunnel. Add decap.", text,
                       of_tunnels[i]);
  if (rule->raw && rule->kinds == dq_rule_for_all(0, 0).kinds && !rule->word_size)
    rule->kinds = ANY_KIND;
  return rule->kinds ||
         dq_refuse(error, "flows: the rule \"%s\" tests both eCPRI and IP. Put ; between them.",
                   text);
}

static gboolean parse_rule(DqRule *rule, const char *text, GError **error) {
  g_auto(GStrv) tests = dq_text_split(text, ",");
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!tests[0])
    return dq_refuse(error, "flows: the rule \"%s\" tests nothing. Write KEY=VALUE.", text);
  for (GStrv test = tests; *test; test++) {
    g_auto(GStrv) pair = g_strsplit(*test, "=", 2);
    g_autofree char *problem = NULL;
    if (!g_hash_table_add(seen, g_strdup(g_strstrip(pair[0]))))
      problem = g_strdup("its rule has that key already; put ; between alternatives");
    else
      problem =
          pair[1] ? parse_test(rule, pair[0], g_strstrip(pair[1])) : parse_flag(rule, pair[0]);
    if (problem)
      return dq_refuse(error, "flows: cannot use \"%s\": %s.", *test, problem);
  }
  return check_rule(rule, seen, text, error);
}

gboolean dq_rules_parse(GArray *rules, const char *text, guint first_id, guint queue,
                        GError **error) {
  g_auto(GStrv) texts = dq_text_split(text ? text : "", ";");
  for (guint i = 0; texts[i]; i++) {
    DqRule rule = dq_rule_for_all(first_id + i, queue);
    if (!parse_rule(&rule, texts[i], error))
      return FALSE;
    g_array_append_val(rules, rule);
  }
  return TRUE;
}
