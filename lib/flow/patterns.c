/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "flow/patterns.h"

#include "packet/parse.h"

/* Many NICs cannot mask a port, so a short range gets a pattern for each of its ports. */
#define SHORT_RANGE 16

static gboolean is_simple(DqSpan span, gboolean supported) {
  return dq_span_is_any(span) || (supported && dq_span_is_one(span));
}

/* A ConnectX tests the eCPRI id only in IQ data, real-time control and delay measurement. */
static gboolean has_testable_id(DqSpan type) {
  return dq_span_is_one(type) && (type.first == 0 || type.first == 2 || type.first == 5);
}

static gboolean is_exact(const DqRule *rule, DqTests tests) {
  const gboolean tests_ecpri = (tests & DQ_TESTS_ECPRI) != 0;
  return dq_span_is_any(rule->length) &&
         is_simple(rule->ip_length, (tests & DQ_TESTS_IP_LENGTH) != 0) &&
         is_simple(rule->ecpri_type, tests_ecpri) &&
         is_simple(rule->ecpri_id, tests_ecpri && has_testable_id(rule->ecpri_type)) &&
         is_simple(rule->vlan, TRUE) && (tests & DQ_TESTS_WORD || !rule->word_size) &&
         (tests & DQ_TESTS_RSS || rule->queues == 1) &&
         (!rule->word_size || rule->kinds == 1U << DQ_KIND_UDP) &&
         is_simple(rule->tunnel_id, rule->tunnel == DQ_TUNNEL_VXLAN);
}

/* Takes the next ports off the front of @span: a single port if @singly, or else the largest block
 * that one mask covers. */
static gboolean next_ports(DqSpan *span, gboolean singly, DqMasked *ports) {
  guint size = 1;
  span->last = MIN(span->last, G_MAXUINT16);
  if (span->first > span->last)
    return FALSE;
  while (!singly && span->first % (2 * size) == 0 && span->first + 2 * size - 1 <= span->last)
    size *= 2;
  *ports = (DqMasked){span->first, ~(size - 1)};
  span->first += size;
  return TRUE;
}

static gboolean is_short(DqSpan span) {
  return span.last - span.first < SHORT_RANGE;
}

static gboolean fits_family(const DqPrefix *prefix, guint ethertype) {
  return !prefix->mask.words[0] ||
         dq_address_is_ipv4(&prefix->address) == (ethertype == DQ_ETHERTYPE_IPV4);
}

static void add_udp(GArray *patterns, DqPattern pattern) {
  const DqRule *rule = pattern.rule;
  if (!fits_family(&rule->source, pattern.ethertype) ||
      !fits_family(&rule->destination, pattern.ethertype))
    return;
  for (DqSpan from = rule->source_port;
       next_ports(&from, is_short(rule->source_port), &pattern.source_port);)
    for (DqSpan to = rule->destination_port;
         next_ports(&to, is_short(rule->destination_port), &pattern.destination_port);)
      g_array_append_val(patterns, pattern);
}

static void add_protocols(GArray *patterns, DqPattern pattern) {
  const DqRule *rule = pattern.rule;
  if (rule->kinds >> DQ_KIND_OTHER & 1) {
    g_array_append_val(patterns, pattern);
    return;
  }
  pattern.ethertype = DQ_ETHERTYPE_ECPRI;
  if (rule->kinds >> DQ_KIND_ECPRI & 1)
    g_array_append_val(patterns, pattern);
  for (guint i = 0; i < 2 && rule->kinds >> DQ_KIND_UDP & 1; i++) {
    pattern.ethertype = i ? DQ_ETHERTYPE_IPV6 : DQ_ETHERTYPE_IPV4;
    add_udp(patterns, pattern);
  }
}

static void add_rule(GArray *patterns, const DqRule *rule, guint priority) {
  DqPattern pattern = {rule, priority};
  if (!rule->tunnel)
    add_protocols(patterns, pattern);
  for (guint i = 0; i < 2 && rule->tunnel; i++) {
    pattern.outer_ethertype = i ? DQ_ETHERTYPE_IPV6 : DQ_ETHERTYPE_IPV4;
    if (fits_family(&rule->outer_source, pattern.outer_ethertype) &&
        fits_family(&rule->outer_destination, pattern.outer_ethertype))
      add_protocols(patterns, pattern);
  }
}

static gboolean spans_overlap(DqSpan a, DqSpan b) {
  return a.first <= b.last && b.first <= a.last;
}

static gboolean prefixes_overlap(const DqPrefix *a, const DqPrefix *b) {
  DqPrefix both = {
      a->address,
      {.words = {a->mask.words[0] & b->mask.words[0], a->mask.words[1] & b->mask.words[1]}}};
  return dq_prefix_holds(&both, &b->address);
}

/* Whether one packet could match the patterns of both rules. */
static gboolean rules_overlap(const DqRule *a, const DqRule *b) {
  if (a->tunnel != b->tunnel)
    return TRUE;
  return a->kinds & b->kinds && spans_overlap(a->source_port, b->source_port) &&
         spans_overlap(a->destination_port, b->destination_port) &&
         prefixes_overlap(&a->source, &b->source) &&
         prefixes_overlap(&a->destination, &b->destination);
}

GArray *dq_patterns_new(const DqFlows *flows, DqTests tests, DqOffload *offload) {
  GArray *patterns = g_array_new(FALSE, FALSE, sizeof(DqPattern));
  g_autofree DqPattern *earlier = g_new(DqPattern, flows->count + 1);
  guint count = 0;
  *offload = DQ_OFFLOAD_HARDWARE;
  /* The rules for tunnels come first, as in software. */
  for (guint bare = 0; bare < 2; bare++) {
    for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++) {
      if ((rule->tunnel == DQ_TUNNEL_NONE) != bare)
        continue;
      /* NICs have few priorities, so rules that do not overlap share one. */
      guint priority = 0;
      for (guint i = 0; i < count; i++)
        priority =
            MAX(priority, rules_overlap(earlier[i].rule, rule) ? earlier[i].priority + 1 : 0);
      earlier[count++] = (DqPattern){rule, priority};
      /* A rule that drops is left to software if an earlier rule overlaps it. The NIC may lack one
       * of the earlier rule's tests, and would then not apply the two as written. */
      gboolean exact = is_exact(rule, tests) && !(rule->drop && priority > 0);
      if (exact || !rule->drop)
        add_rule(patterns, rule, priority);
      *offload = exact ? *offload : DQ_OFFLOAD_MIXED;
    }
  }
  return patterns;
}
