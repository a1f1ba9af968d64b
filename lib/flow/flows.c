/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "flow/flows.h"

#include <arpa/inet.h>

#define ANY ((DqRange){0, G_MAXUINT64})

static gboolean parse_prefix(const char *text, DqPrefix *prefix) {
  g_auto(GStrv) parts = g_strsplit(text, "/", 2);
  struct in_addr ipv4;
  guint64 width = 128;
  if (!parts[0])
    return FALSE;
  if (inet_pton(AF_INET, parts[0], &ipv4) == 1) {
    prefix->address = dq_address_from_ipv4(&ipv4);
    width = 32;
  } else if (inet_pton(AF_INET6, parts[0], prefix->address.bytes) != 1) {
    return FALSE;
  }
  guint64 bits = width;
  if (parts[1] && !dq_text_to_number(parts[1], width, &bits))
    return FALSE;
  prefix->bits = 128 - width + bits;
  return TRUE;
}

/* Returns what is wrong with the test, or NULL. */
static const char *parse_test(DqFlow *flow, const char *key, const char *value) {
  const char *const range = "give a number from 0 to 65535, or a range such as 4096-4099";
  const char *const address = "give an address such as 192.0.2.7, 192.0.2.0/24 or 2001:db8::1";
  guint64 id = 0;

  if (g_str_equal(key, "id")) {
    gboolean valid = dq_text_to_number(value, G_MAXUINT16, &id);
    flow->id = id;
    return valid ? NULL : "give a number from 0 to 65535";
  }
  if (g_str_equal(key, "length"))
    return dq_text_to_range(value, G_MAXUINT16, &flow->length) ? NULL : range;

  flow->needs_udp = TRUE;
  if (g_str_equal(key, "udp-src"))
    return dq_text_to_range(value, G_MAXUINT16, &flow->source_port) ? NULL : range;
  if (g_str_equal(key, "udp-dst"))
    return dq_text_to_range(value, G_MAXUINT16, &flow->destination_port) ? NULL : range;
  if (g_str_equal(key, "ip-length"))
    return dq_text_to_range(value, G_MAXUINT16, &flow->ip_length) ? NULL : range;
  if (g_str_equal(key, "ip-src"))
    return parse_prefix(value, &flow->source) ? NULL : address;
  if (g_str_equal(key, "ip-dst"))
    return parse_prefix(value, &flow->destination) ? NULL : address;
  return "the keys are udp-src, udp-dst, ip-src, ip-dst, ip-length, length and id";
}

static gboolean parse_rule(DqFlow *flow, const char *text, GError **error) {
  g_auto(GStrv) tests = dq_text_split(text, ",");
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!tests[0])
    return dq_refuse(error, "flows: the rule \"%s\" tests nothing. Write KEY=VALUE.", text);
  for (GStrv test = tests; *test; test++) {
    g_auto(GStrv) pair = g_strsplit(*test, "=", 2);
    const char *problem = "write KEY=VALUE, with commas between tests and ; between rules";
    if (pair[1] && !g_hash_table_add(seen, g_strdup(g_strstrip(pair[0]))))
      problem = "its rule has that key already; put ; between alternatives";
    else if (pair[1])
      problem = parse_test(flow, pair[0], g_strstrip(pair[1]));
    if (problem)
      return dq_refuse(error, "flows: cannot use \"%s\": %s.", *test, problem);
  }
  return TRUE;
}

DqFlows *dq_flows_parse(const char *text, GError **error) {
  g_auto(GStrv) rules = dq_text_split(text ? text : "", ";");
  guint count = g_strv_length(rules);
  if (count > DQ_MAX_FLOWS) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "flows has %u rules and the limit is %d. Use ranges and prefixes.", count,
                DQ_MAX_FLOWS);
    return NULL;
  }
  DqFlows *flows = g_malloc(sizeof(DqFlows) + count * sizeof(DqFlow));
  flows->count = count;
  for (guint i = 0; i < count; i++) {
    flows->rules[i] = (DqFlow){
        .id = i, .source_port = ANY, .destination_port = ANY, .ip_length = ANY, .length = ANY};
    if (!parse_rule(&flows->rules[i], rules[i], error)) {
      g_free(flows);
      return NULL;
    }
  }
  return flows;
}

static gboolean prefix_holds(const DqPrefix *prefix, const DqAddress *address) {
  guint whole = prefix->bits / 8, rest = prefix->bits % 8;
  return prefix->bits == 0 ||
         (memcmp(prefix->address.bytes, address->bytes, whole) == 0 &&
          (rest == 0 || (prefix->address.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0));
}

static gboolean flow_holds(const DqFlow *flow, const DqTuple *tuple) {
  return (tuple->is_udp || !flow->needs_udp) &&
         dq_range_holds(flow->destination_port, tuple->destination_port) &&
         dq_range_holds(flow->source_port, tuple->source_port) &&
         dq_range_holds(flow->length, tuple->length) &&
         dq_range_holds(flow->ip_length, tuple->ip_length) &&
         prefix_holds(&flow->source, &tuple->source) &&
         prefix_holds(&flow->destination, &tuple->destination);
}

int dq_flows_match(const DqFlows *flows, const DqTuple *tuple) {
  for (guint i = 0; i < flows->count; i++)
    if (flow_holds(&flows->rules[i], tuple))
      return flows->rules[i].id;
  return flows->count ? -1 : 0;
}
