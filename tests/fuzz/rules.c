/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fields, flow rules and cudareorder's settings. The input is one of each, the last as lines of
 * NAME=VALUE. */
#include "flow/patterns.h"
#include "flow/syntax.h"
#include "fuzz.h"
#include "reorder/layout.h"

/* A rule on a field must take just the packets in which cudareorder reads that value. */
static void try_field(const char *text) {
  guint8 payload[64];
  DqField field;
  if (dq_field_parse(text, &field))
    return;
  g_assert(field.width && field.low + field.width <= 8 * field.bytes && field.bytes <= 8);
  for (guint i = 0; i < sizeof payload; i++)
    payload[i] = i * 167 + 13;
  const DqFieldView view = {payload, 0, sizeof payload};
  const DqTuple tuple = {.length = sizeof payload, .kind = DQ_KIND_UDP};
  const guint64 value = dq_field_read(field, view);
  g_autofree char *both = g_strdup_printf("%s=%lu;%s=%lu", text, value ^ 1, text, value);
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  const gboolean is_read = dq_rules_parse(rules, both, 0, 0, NULL);
  g_assert(is_read);
  DqFlows *flows = dq_flows_new(rules, rules->len, 1, FALSE);
  g_assert(dq_flows_match(flows, &(DqFlowSubject){&tuple, &tuple, .payload = payload}, FALSE) ==
           (dq_field_is_in(field, view) ? &flows->rules[1] : NULL));
  g_atomic_rc_box_release(flows);
}

/* A NIC must let the last ports of a rule through, unless the rule drops them. */
static void check_patterns(const DqFlows *flows, DqTests tests) {
  DqOffload offload;
  g_autoptr(GArray) patterns = dq_patterns_new(flows, tests, &offload);
  const DqPattern *all = (const DqPattern *)patterns->data;
  for (guint i = 0; i < patterns->len; i++) {
    const DqSpan span = all[i].rule->destination_port;
    const DqMasked ports = all[i].destination_port;
    const guint last = ports.value | (guint16)~ports.mask;
    g_assert(dq_span_holds(span, ports.value) && dq_span_holds(span, last));
    if (i + 1 == patterns->len || all[i + 1].rule != all[i].rule)
      g_assert_cmpuint(last, ==, MIN(span.last, G_MAXUINT16));
  }
}

static void try_flows(const char *text) {
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  GError *error = NULL;
  if (!check_outcome(dq_rules_parse(rules, text, 0, 0, &error), &error))
    return;
  DqFlows *flows = dq_flows_new(rules, rules->len, 1, FALSE);
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++) {
    const DqTuple tuple = {rule->source.address, rule->destination.address};
    g_assert(rule->kinds && dq_rule_queue(rule, &tuple) < DQ_MAX_QUEUES);
  }
  check_patterns(flows, DQ_TESTS_BASIC);
  check_patterns(flows, DQ_TESTS_ALL);
  g_atomic_rc_box_release(flows);
}

static char *find_text(GStrv lines, const char *name) {
  for (; *lines; lines++)
    if (g_str_has_prefix(*lines, name) && (*lines)[strlen(name)] == '=')
      return *lines + strlen(name) + 1;
  return NULL;
}

static guint64 find_number(GStrv lines, const char *name, guint64 otherwise) {
  const char *text = find_text(lines, name);
  return text ? g_ascii_strtoull(text, NULL, 0) : otherwise;
}

static DqReorderSettings read_settings(GStrv lines) {
#define TEXT(name) .name = find_text(lines, #name)
#define NUMBER(name, otherwise) .name = find_number(lines, #name, otherwise)
  return (DqReorderSettings){TEXT(match),
                             TEXT(sequence),
                             TEXT(sequence_step),
                             TEXT(frame),
                             TEXT(frame_step),
                             TEXT(time),
                             TEXT(time_unit),
                             TEXT(time_epoch),
                             TEXT(keep),
                             TEXT(context_match),
                             TEXT(frequency_from),
                             TEXT(byte_offset),
                             TEXT(lane),
                             TEXT(lanes),
                             TEXT(header_length),
                             TEXT(shard),
                             TEXT(input_format),
                             TEXT(output_format),
                             TEXT(levels),
                             TEXT(shape),
                             NUMBER(sequence_modulus, 0),
                             NUMBER(sequence_base, 0),
                             NUMBER(packets_per_frame, 4),
                             NUMBER(payload_offset, 0),
                             NUMBER(trailer_size, 0),
                             NUMBER(payload_size, 0),
                             NUMBER(first_size, 0),
                             NUMBER(frame_size, 0),
                             NUMBER(channels, 1),
                             NUMBER(complex_samples, 0),
                             .lane_layout = find_number(lines, "planar", 0) % 2,
                             .scale = 1};
}

/* The last slot of each kind must end inside the frame, and the last of all at its end. */
static void check_layout(const DqLayout *layout) {
  const guint places[] = {0, layout->places / 2, layout->places - 1};
  gsize end = 0;
  for (guint i = 0; i < G_N_ELEMENTS(places); i++) {
    end = dq_layout_offset(layout, places[i], layout->lanes - 1) +
          layout->out_size[dq_layout_kind(layout, places[i])];
    g_assert_cmpuint(end, <=, layout->frame_size);
  }
  g_assert_cmpuint(end, ==, layout->frame_size);
}

/* The element refuses other numbers before the core sees them. */
static gboolean is_in_range(const DqReorderSettings *settings) {
  return settings->packets_per_frame >= 1 && settings->packets_per_frame <= DQ_MAX_SLOTS &&
         settings->payload_offset <= DQ_MAX_OFFSET && settings->trailer_size <= DQ_MAX_OFFSET &&
         settings->payload_size <= DQ_MAX_PAYLOAD && settings->frame_size <= DQ_MAX_FRAME;
}

static void try_settings(const char *text) {
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  const DqReorderSettings settings = read_settings(lines);
  DqRules rules;
  DqFormat format;
  DqLayout layout;
  GError *error = NULL;
  if (!is_in_range(&settings))
    return;
  if (check_outcome(dq_rules_init(&rules, &settings, &error) &&
                        dq_format_init(&format, &settings, rules.lanes, &error) &&
                        dq_layout_check(&settings, &rules, &format, &error) &&
                        dq_layout_init(&layout, &settings, &rules, &format,
                                       MAX(settings.payload_size, 1), &error),
                    &error) &&
      !layout.by_bytes)
    check_layout(&layout);
  dq_rules_clear(&rules);
}

void fuzz_rules(Input *input) {
  static void (*const kinds[])(const char *) = {try_field, try_flows, try_settings};
  void (*const try)(const char *) = TAKE_ONE_OF(input, kinds);
  g_autofree char *text = take_text(input);
  try(text);
}
