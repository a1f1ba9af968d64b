/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Headers, fragments and tunnels. The input picks a link and rules, and then has frames, each
 * after its flags [1] and its size [2]. */
#include "engines/dissector.h"
#include "flow/syntax.h"
#include "fuzz.h"

enum {
  WRITABLE = 1,
  TAGGED = 2,
  CUT = 4,
  SPLIT = 8,
  MUCH_LATER = 16,
  FROM_SOCKET = 32,
  REVIEW = 64
};

static const char *const rule_sets[] = {
    "all",
    "udp-dst=4096-4099,vlan-pop,queue=0-1;ecpri-id=7;ip-src=192.0.2.0/24,drop;vlan=5,queue=3",
    "u16be@2=0x100/0xf00;u64le@40=0,drop;all,vlan-pop",
    "raw,vlan=5,vlan-pop;udp-dst=9,drop;raw,udp-dst=4096;raw,u8@0=1;all",
    "decap=vxlan,tunnel-id=0-99,vlan-pop;decap=gre,udp-dst=4096;decap=nvgre,u8@9=0;all",
    "decap=vxlan,raw;decap=gre,raw,vlan-pop;decap=nvgre,drop;raw,udp-dst=9",
};

static const DqFlows *take_flows(Input *input) {
  static DqFlows *made[G_N_ELEMENTS(rule_sets)];
  const guint set = take_number(input, 1) % G_N_ELEMENTS(rule_sets);
  if (made[set])
    return made[set];
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  const gboolean is_read = dq_rules_parse(rules, rule_sets[set], 1, 0, NULL);
  g_assert(is_read);
  return made[set] = dq_flows_new(rules, rules->len, 3, FALSE);
}

/* Lost fragments are counted by the datagram, and later. */
static guint64 count_dropped(const DqReport *report) {
  guint64 sum = 0;
  for (guint counter = 0; counter < DQ_RX_COUNTERS; counter++)
    sum += counter == DQ_RX_DROPPED_FRAGMENTS ? 0 : report->unpublished[counter];
  return sum;
}

/* Recording a packet, and offset-base=link, need the headers before it to be its own. */
static void check_packet(const DqRxContext *context, const DqPacket *packet) {
  const guint size = packet->header_length + packet->length;
  g_autofree guint8 *frame = g_memdup2(packet->data - packet->header_length, size);
  DqParsed parsed;
  g_assert(context->flows->queues >> packet->queue & 1);
  if (!packet->header_length)
    return;
  const DqParseResult result = dq_parse(DQ_LINK_ETHERNET, frame, size, &parsed);
  g_assert(result == DQ_PARSED_PAYLOAD || (context->keeps_truncated && result == DQ_PARSED_SHORT));
  g_assert_cmpuint(parsed.payload, ==, packet->header_length);
  g_assert(parsed.tuple.length == packet->length || result == DQ_PARSED_SHORT ||
           parsed.tuple.kind == DQ_KIND_ECPRI);
}

/* Only the head is there, as where the rest is in device memory. */
static DqDissection dissect_head(DqDissector *dissector, DqRawFrame wire, guint size) {
  g_autofree guint8 *head = g_memdup2(wire.data, size);
  DqPacket packet;
  wire.data = head;
  wire.readable = size;
  wire.writable = TRUE;
  const DqDissection result = dq_dissect(dissector, &wire, &packet);
  g_assert(result != DQ_DISSECTED_PACKET ||
           (packet.data - packet.header_length >= head && packet.data <= head + size &&
            packet.data - head + packet.length <= wire.size));
  return result;
}

static gboolean dissect_frame(DqDissector *dissector, const DqRawFrame *wire) {
  const DqFlowCache *known = &dissector->known;
  const DqCachedFlow *flow =
      dq_dissector_knows(dissector)
          ? dq_flow_cache_find(known, wire->data, wire->size, wire->vlan, known->entries)
          : NULL;
  if (flow && !dq_cached_flow_accepts(flow, wire->data, FALSE))
    flow = NULL;
  const DqPacket expected = flow ? flow->packet : (DqPacket){0};
  DqPacket packet;
  const gboolean is_taken = dq_dissect(dissector, wire, &packet) == DQ_DISSECTED_PACKET;
  if (is_taken)
    check_packet(dissector->context, &packet);
  g_assert(!flow || (is_taken && packet.data == wire->data + expected.header_length &&
                     packet.length == expected.length && packet.flow == expected.flow &&
                     packet.queue == expected.queue));
  return is_taken;
}

static gboolean dissect_datagram(DqDissector *dissector, const DqRawFrame *wire) {
  DqTuple tuple = {.destination_port = DQ_VXLAN_PORT, .vlan = DQ_UNTAGGED, .kind = DQ_KIND_UDP};
  DqPacket packet = {wire->data, wire->time, wire->size, DQ_PLAIN_IPV4_HEADERS};
  const gboolean is_taken = dq_dissect_datagram(dissector, &tuple, &packet);
  if (is_taken && packet.data != wire->data)
    check_packet(dissector->context, &packet);
  return is_taken;
}

/* Returns how many there were. */
static guint take_released(DqDissector *dissector) {
  guint count = 0;
  for (const DqPacket *packet; (packet = dq_hold_queue_peek(&dissector->held, NULL)); count++) {
    check_packet(dissector->context, packet);
    dq_hold_queue_pop(&dissector->held);
  }
  return count;
}

static guint count_held(const DqDissector *dissector) {
  return dissector->held.in_order.packets.length + dissector->held.aside.packets.length;
}

static void give_frame(DqDissector *dissector, Input *input, gint64 *time) {
  const gboolean is_ethernet = dissector->link == DQ_LINK_ETHERNET;
  const guint flags = take_number(input, 1), head = flags & 128 ? 64 : 42;
  const guint64 dropped = count_dropped(dissector->context->report);
  const guint held = count_held(dissector);
  gsize size = take_number(input, 2);
  g_autofree guint8 *bytes = take_bytes(input, &size);
  *time += flags & MUCH_LATER ? 20 * DQ_SECOND : 1;
  const DqRawFrame wire = {bytes,
                           size,
                           size + (flags & CUT ? 100 : 0),
                           size,
                           (flags & WRITABLE) != 0,
                           flags & TAGGED ? 5 : DQ_UNTAGGED,
                           *time};
  const DqDissection first = flags & SPLIT && is_ethernet && size > head
                                 ? dissect_head(dissector, wire, head)
                                 : DQ_DISSECTED_UNREADABLE;
  const gboolean is_taken = first != DQ_DISSECTED_UNREADABLE ? first == DQ_DISSECTED_PACKET
                            : flags & FROM_SOCKET && is_ethernet
                                ? dissect_datagram(dissector, &wire)
                                : dissect_frame(dissector, &wire);
  if (flags & REVIEW)
    dq_hold_queue_review(&dissector->held, *time);
  const gint64 fates = (gint64)(count_dropped(dissector->context->report) - dropped) + is_taken +
                       take_released(dissector) + count_held(dissector) - held;
  /* A merged packet has many fates, and a fragment may have none yet or end a held datagram. */
  g_assert(fates == 1 || (fates > 1 && dissector->context->segment_size) ||
           (fates <= 0 && (dq_fragments_wait(dissector->fragments[0]) ||
                           dq_fragments_wait(dissector->fragments[1]) || held)));
}

void fuzz_packets(Input *input) {
  const guint choice = take_number(input, 1);
  const DqLink link = choice % 8 <= DQ_LINK_LOOPBACK ? choice % 8 : DQ_LINK_ETHERNET;
  g_auto(DqReport) report;
  const DqRxContext context = {take_flows(input), .report = &report, .keeps_truncated = choice >> 7,
                               .verify_checksums = !(choice & 8),
                               .segment_size = choice & 16 ? 24 : 0};
  DqDissector dissector;
  report_init(&report);
  dq_dissector_init(&dissector, link, &context);
  dissector.learns = link == DQ_LINK_ETHERNET && choice & 64;
  dissector.holds = TRUE;
  dissector.is_capture = choice & 32;
  for (gint64 time = 0; input->left;)
    give_frame(&dissector, input, &time);
  dq_dissector_finish(&dissector);
  take_released(&dissector);
  g_assert(count_held(&dissector) == 0);
  dq_dissector_clear(&dissector);
}
