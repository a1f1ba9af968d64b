/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A known flow must never say of a frame what the parser and the rules would not. */
#include "engines/dissector.h"
#include "flow/syntax.h"

#define SIZE 70

/* From 192.0.2.1:1000 to 192.0.2.9:2000, with 20 bytes of payload, and padding. */
static const guint8 first[SIZE] = {[12] = 0x08, 0,  0x45, 0,    0,    48,   0, 1, 0,   0,
                                   64,          17, 0,    0,    192,  0,    2, 1, 192, 0,
                                   2,           9,  0x03, 0xE8, 0x07, 0xD0, 0, 28};

static void ignore(DqNoticeLevel level, const char *text, gpointer data) {
}

static gboolean dissect(DqDissector *dissector, const guint8 *frame, guint size, guint vlan,
                        DqPacket *packet) {
  const DqRawFrame wire = {frame, size, size, size, FALSE, vlan};
  *packet = (DqPacket){0};
  return dq_dissect(dissector, &wire, packet) == DQ_DISSECTED_PACKET;
}

/* Whether @frame is known after the first. */
static gboolean compare(const DqRxContext *context, const guint8 *frame, guint size, guint vlan) {
  DqDissector dissector;
  DqPacket packet;
  dq_dissector_init(&dissector, DQ_LINK_ETHERNET, context);
  dissector.learns = TRUE;
  g_assert_true(dissect(&dissector, first, SIZE, DQ_UNTAGGED, &packet));
  const DqCachedFlow *flow =
      dq_dissector_knows(&dissector)
          ? dq_flow_cache_find(&dissector.known, frame, size, vlan, dissector.known.entries)
          : NULL;
  if (flow) {
    const DqPacket told = flow->packet;
    g_assert_true(dissect(&dissector, frame, size, vlan, &packet));
    g_assert_true(packet.data == frame + told.header_length && packet.length == told.length);
    g_assert_true(packet.flow == told.flow && packet.queue == told.queue);
  }
  dq_dissector_clear(&dissector);
  return flow != NULL;
}

static void test_rules(gconstpointer text) {
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  const gboolean can_know = !strchr(text, '@');
  DqReport report;
  guint known = 0;
  g_assert_true(dq_rules_parse(rules, text, 1, 0, NULL));
  dq_report_init(&report, dq_rx_counters, ignore, NULL);
  const DqRxContext context = {dq_flows_new(rules, rules->len, 3, FALSE), .report = &report};
  for (guint bit = 0; bit < 8 * SIZE; bit++) {
    guint8 frame[SIZE];
    memcpy(frame, first, SIZE);
    frame[bit / 8] ^= 1 << bit % 8;
    known += compare(&context, frame, SIZE, DQ_UNTAGGED);
  }
  /* The MAC addresses, 8 bytes that may change, and all after the headers. */
  g_assert_cmpuint(known, ==, can_know ? 8 * (12 + 8 + SIZE - DQ_PLAIN_IPV4_HEADERS) : 0);
  for (guint size = 0; size <= SIZE; size++)
    g_assert_cmpint(compare(&context, first, size, DQ_UNTAGGED), ==, can_know && size >= 62);
  g_assert_false(compare(&context, first, SIZE, 0) ||
                 compare(&context, (guint8[SIZE]){0}, SIZE, 0));
  g_atomic_rc_box_release((gpointer)context.flows);
  dq_report_clear(&report);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_data_func("/known-flows/all", "all", test_rules);
  g_test_add_data_func("/known-flows/rules", "ip-src=192.0.2.1,udp-dst=2000,length=20,queue=1;all",
                       test_rules);
  g_test_add_data_func("/known-flows/word", "u16be@0=0;all", test_rules);
  return g_test_run();
}
