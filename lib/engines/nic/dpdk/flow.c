/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Choosing the rules that the NIC gets. It has all of them or none, since their order matters.
 *
 * An isolated port gets only what its rules match, and the kernel gets the rest. So there the rules
 * must cover all that the user's do, and must not cover ARP or TCP unless the user's do. */
#include "engines/nic/dpdk/dpdk.h"

#include <netinet/in.h>
#include <rte_flow.h>

#define MOST_RULES 4096
#define KIND(name) (1U << DQ_KIND_##name)

/* A rule without tests, which matches every frame. */
static const DqRule any = {.vlan = {.last = G_MAXUINT32}, .ecpri_type = {.last = G_MAXUINT32}};

static GArray *new_rules(void) {
  return g_array_new(FALSE, FALSE, sizeof(DqDpdkRule));
}

/* mlx5 takes an EtherType to mean that the frame has no tag, and GRE carries eCPRI in two ways. */
static void add_framings(GArray *rules, DqDpdkRule rule) {
  const DqTunnelKind tunnel = rule.pattern.rule->tunnel;
  g_array_append_val(rules, rule);
  rule.framing = DQ_FRAMING_TAGGED;
  if (tunnel || rule.vlan == DQ_UNTAGGED)
    g_array_append_val(rules, rule);
  rule.framing = DQ_FRAMING_BRIDGED;
  if (tunnel == DQ_TUNNEL_GRE)
    g_array_append_val(rules, rule);
}

/* All packets of those @kinds go where @rule sends them. */
static void add_kinds(GArray *rules, DqDpdkRule rule, guint kinds) {
  rule.pattern.ethertype = DQ_ETHERTYPE_ECPRI;
  if (kinds & KIND(ECPRI))
    add_framings(rules, rule);
  for (guint i = 0; i < 4; i++) {
    rule.pattern.ethertype = i % 2 ? DQ_ETHERTYPE_IPV6 : DQ_ETHERTYPE_IPV4;
    rule.ip_protocol = i < 2 ? IPPROTO_UDP : IPPROTO_GRE;
    if (kinds & (i < 2 ? KIND(UDP) : KIND(GRE)))
      g_array_append_val(rules, rule);
  }
}

/* For a `raw` rule, whose pattern is any frame. That may take no more than the rule does. */
static void add_frames(GArray *rules, DqDpdkRule rule) {
  const DqRule *given = rule.pattern.rule;
  /* Other protocols have no length. */
  if (!dq_span_holds(given->length, 0)) {
    rule.queues = MIN(rule.queues, 1);
    add_kinds(rules, rule, given->kinds);
  } else if (dq_span_is_any(given->vlan)) {
    g_array_append_val(rules, rule);
  } else {
    for (rule.vlan = given->vlan.first; rule.vlan <= given->vlan.last; rule.vlan++)
      g_array_append_val(rules, rule);
  }
}

static void add_pattern(const DqDpdk *self, GArray *rules, DqPattern pattern, DqTests tests) {
  const DqRule *given = pattern.rule;
  const gboolean is_ecpri = pattern.ethertype == DQ_ETHERTYPE_ECPRI;
  /* eCPRI has no addresses or ports to hash, and mlx5 refuses RSS on it. */
  const guint queues = tests & DQ_TESTS_RSS && !is_ecpri ? given->queues : 1;
  const DqDpdkRule rule = {.pattern = pattern,
                           .tests = tests,
                           .vlan = dq_span_is_one(given->vlan) ? given->vlan.first : DQ_UNTAGGED,
                           .first_queue = given->first_queue,
                           .queues = given->drop ? 0 : queues};
  if (self->isolated && is_ecpri)
    add_framings(rules, rule);
  else if (self->isolated && !pattern.ethertype && !given->tunnel)
    add_frames(rules, rule);
  else
    g_array_append_val(rules, rule);
}

static GArray *translate(const DqDpdk *self, const DqFlows *flows, DqTests tests,
                         DqOffload *offload) {
  g_autoptr(GArray) patterns = dq_patterns_new(flows, tests, offload);
  GArray *rules = new_rules();
  for (guint i = 0; i < patterns->len && rules->len <= MOST_RULES; i++) {
    DqPattern pattern = g_array_index(patterns, DqPattern, i);
    /* net_tap needs a priority for each rule. NICs have only a few. */
    pattern.priority = dq_dpdk_is(self, "net_tap") ? i : pattern.priority;
    add_pattern(self, rules, pattern, tests);
  }
  return rules;
}

static void flush(DqDpdk *self) {
  if (self->has_rules)
    rte_flow_flush(self->port, &(struct rte_flow_error){0});
  self->has_rules = FALSE;
}

/* This and the functions that call it return why the NIC refuses, or NULL. */
static const char *install(DqDpdk *self, const GArray *rules, gboolean validate_only) {
  const char *refusal = rules->len > MOST_RULES ? "they are too many" : NULL;
  if (!validate_only)
    flush(self);
  for (guint i = 0; i < rules->len && !refusal; i++)
    refusal = dq_dpdk_install_rule(self, &g_array_index(rules, DqDpdkRule, i), validate_only);
  return refusal;
}

static const char *install_flows(DqDpdk *self, const DqFlows *flows, DqTests tests,
                                 gboolean validate_only, DqOffload *offload) {
  g_autoptr(GArray) rules = translate(self, flows, tests, offload);
  return install(self, rules, validate_only);
}

/* The tests that the NIC may lack, and that @flows has. */
static DqTests list_tests(const DqFlows *flows) {
  DqTests tests = DQ_TESTS_BASIC;
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++)
    tests |= (rule->queues > 1 ? DQ_TESTS_RSS : 0) |
             (dq_span_is_one(rule->ecpri_type) ? DQ_TESTS_ECPRI : 0) |
             (dq_span_is_one(rule->ip_length) ? DQ_TESTS_IP_LENGTH : 0) |
             (rule->word_size ? DQ_TESTS_WORD : 0);
  return tests;
}

/* Those of the @wanted tests that the NIC accepts, each tried by itself. */
static DqTests find_tests(DqDpdk *self, const DqFlows *flows, DqTests wanted,
                          gboolean validate_only) {
  DqTests found = DQ_TESTS_BASIC;
  DqOffload offload;
  for (DqTests test = 1; test <= wanted; test <<= 1)
    if (wanted & test && !install_flows(self, flows, found | test, validate_only, &offload))
      found |= test;
  return found;
}

/* Validating disturbs no traffic, so it comes first. A driver can still refuse a rule that it
 * validated, as mlx5 does if the firmware has no parser for eCPRI. */
static const char *install_most(DqDpdk *self, const DqFlows *flows, DqOffload *offload) {
  const DqTests agreed = find_tests(self, flows, list_tests(flows), TRUE);
  const char *refusal = install_flows(self, flows, agreed, FALSE, offload);
  if (refusal && agreed)
    refusal = install_flows(self, flows, find_tests(self, flows, agreed, FALSE), FALSE, offload);
  return refusal;
}

/* The user's patterns, all with one action so that they need no priorities. With 1 for @queues they
 * go to the first queue, and with 0 they are dropped. */
static const char *install_unordered(DqDpdk *self, const DqFlows *flows, guint queues) {
  g_autoptr(GArray) ordered = translate(self, flows, DQ_TESTS_BASIC, &(DqOffload){0});
  g_autoptr(GArray) rules = new_rules();
  if (ordered->len > MOST_RULES)
    return "they are too many";
  for (guint i = 0; i < ordered->len; i++) {
    DqDpdkRule rule = g_array_index(ordered, DqDpdkRule, i);
    rule.pattern.priority = rule.first_queue = 0;
    rule.queues = queues;
    if (!rule.pattern.rule->drop || queues == 0)
      g_array_append_val(rules, rule);
  }
  return install(self, rules, FALSE);
}

/* All packets of the protocols that the user's rules look at go to the first queue. */
static const char *install_protocols(DqDpdk *self, const DqFlows *flows) {
  g_autoptr(GArray) rules = new_rules();
  const DqDpdkRule all = {.pattern.rule = &any, .vlan = DQ_UNTAGGED, .queues = 1};
  guint kinds = 0;
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++) {
    if (rule->drop)
      continue;
    if (rule->tunnel)
      kinds |= rule->tunnel == DQ_TUNNEL_VXLAN ? KIND(UDP) : KIND(GRE);
    else if (rule->kinds & KIND(OTHER) && dq_span_holds(rule->length, 0))
      add_frames(rules, (DqDpdkRule){.pattern.rule = rule, .vlan = DQ_UNTAGGED, .queues = 1});
    else
      kinds |= rule->kinds;
  }
  add_kinds(rules, all, kinds);
  return install(self, rules, FALSE);
}

static const char *drop_all(DqDpdk *self, const DqFlows *flows) {
  if (self->isolated)
    return install_unordered(self, flows, 0);
  flush(self);
  return dq_dpdk_install_rule(self, &(DqDpdkRule){.pattern.rule = &any, .vlan = DQ_UNTAGGED},
                              FALSE);
}

/* Has the NIC deliver all that the rules may take, for software to apply them. */
static gboolean fall_back(DqDpdk *self, const DqFlows *flows, const char *refusal, char **why,
                          GError **error) {
  /* The refusal may be the driver's own text, which its next call can overwrite. */
  g_autofree char *reason = g_strdup_printf("dpdk://%s refuses them (%s)", self->name, refusal);
  if (!self->isolated)
    flush(self);
  if (!self->isolated || (self->offload != DQ_OFFLOAD_OFF && !install_unordered(self, flows, 1))) {
    *why = g_steal_pointer(&reason);
    return TRUE;
  }
  *why = g_strconcat(reason,
                     ". It takes all packets of their protocols from the kernel, and with "
                     "UDP that includes DNS and NTP",
                     NULL);
  if (!(refusal = install_protocols(self, flows)))
    return TRUE;
  g_set_error(
      error, DQ_ERROR, DQ_ERROR_FAILED,
      "dpdk://%s takes no flow rule (%s). Run as root, or set isolate=false, which takes ARP "
      "and SSH on this port from the kernel.",
      self->name, refusal);
  flush(self);
  return FALSE;
}

gboolean dq_dpdk_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                         GError **error) {
  DqDpdk *self = (DqDpdk *)nic;
  const char *refusal = "offload=off";
  if (self->offload != DQ_OFFLOAD_OFF && flows->drop_all) {
    *offload = DQ_OFFLOAD_HARDWARE;
    refusal = drop_all(self, flows);
  } else if (self->offload != DQ_OFFLOAD_OFF && (!flows->trivial || self->isolated)) {
    refusal = install_most(self, flows, offload);
  }
  if (!refusal && *offload == DQ_OFFLOAD_MIXED)
    *why = g_strdup_printf("dpdk://%s lacks some of their tests", self->name);
  if (!refusal)
    return TRUE;
  *offload = DQ_OFFLOAD_SOFTWARE;
  return fall_back(self, flows, refusal, why, error);
}
