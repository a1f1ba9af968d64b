/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/dissector.h"

/* A frame on its way through. */
typedef struct {
  DqWire wire;
  DqLink link;
  DqParsed parsed;
  DqParseResult result;
  DqTuple outer;
  DqTunnel tunnel;
  gboolean was_fragmented;
} Frame;

void dq_dissector_init(DqDissector *dissector, DqLink link, const DqRxContext *context) {
  *dissector =
      (DqDissector){link, context, {dq_fragments_new(), dq_fragments_new()}, g_byte_array_new()};
}

void dq_dissector_clear(DqDissector *dissector) {
  for (guint i = 0; i < G_N_ELEMENTS(dissector->fragments); i++)
    g_clear_pointer(&dissector->fragments[i], dq_fragments_free);
  g_clear_pointer(&dissector->reframed, g_byte_array_unref);
  dq_known_flows_clear(&dissector->known);
}

static void count_lost_fragments(DqDissector *dissector, DqFragments *fragments) {
  guint lost = dq_fragments_take_lost(fragments);
  if (lost)
    dq_report_loss(dissector->context->report, DQ_RX_DROPPED_FRAGMENTS, lost,
                   "A datagram was dropped because some of its IP fragments never came. A capture "
                   "filter on ports keeps only first fragments: filter on hosts, or raise the MTU "
                   "so that the sender need not fragment.");
}

void dq_dissector_finish(DqDissector *dissector) {
  for (guint i = 0; i < G_N_ELEMENTS(dissector->fragments); i++) {
    dq_fragments_flush(dissector->fragments[i]);
    count_lost_fragments(dissector, dissector->fragments[i]);
  }
}

static void count_unusable(DqReport *report, const Frame *frame) {
  const DqWire *wire = &frame->wire;
  if (frame->result == DQ_PARSED_OTHER || frame->parsed.tuple.kind == DQ_KIND_GRE)
    dq_report_add(report, DQ_RX_DROPPED_PROTOCOL, 1);
  else if (wire->size < wire->wire_size && frame->result != DQ_PARSED_MALFORMED)
    dq_report_loss(report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "A packet was dropped because the capture is truncated to a snap length: it "
                   "holds %u of %u bytes. Capture whole packets (tcpdump -s 0).",
                   wire->size, wire->wire_size);
  else
    dq_report_loss(report, DQ_RX_DROPPED_MALFORMED, 1,
                   "A frame of %u bytes was dropped because its headers are malformed or promise "
                   "more than it holds. Check the sender's length fields, and mtu.",
                   wire->size);
}

/* Gives @packet its flow and queue, or counts it. */
static gboolean steer(const DqRxContext *context, const DqRule *rule, const DqTuple *tuple,
                      DqPacket *packet) {
  guint queue = rule ? dq_rule_queue(rule, tuple) : 0;
  if (context->flows->drop_all || (rule && rule->drop)) {
    dq_report_add(context->report, DQ_RX_DROPPED_RULE, 1);
  } else if (!rule || !(context->flows->queues >> queue & 1)) {
    dq_report_add(context->report, DQ_RX_DROPPED_UNMATCHED, 1);
  } else {
    packet->flow = rule->id;
    packet->queue = queue;
    return TRUE;
  }
  return FALSE;
}

static void skip(DqWire *wire, guint size) {
  wire->data += size;
  wire->size -= size;
  wire->wire_size -= MIN(size, wire->wire_size);
  wire->readable -= size;
}

/* Puts a plain Ethernet header before @at, so that offsets from it mean the same on any link. */
static void reframe(DqDissector *dissector, Frame *frame, guint at, guint ethertype) {
  guint8 header[DQ_ETHERNET_HEADER] = {0};
  DqWire *wire = &frame->wire;
  if (frame->link == DQ_LINK_ETHERNET)
    memcpy(header, wire->data, 12);
  dq_write_be16(header + 12, ethertype);
  skip(wire, at);
  /* Once it has been copied it is writable, so the copy is never its own source. */
  if (!wire->writable || at < sizeof header) {
    g_byte_array_set_size(dissector->reframed, sizeof header);
    g_byte_array_append(dissector->reframed, wire->data, wire->size);
    wire->data = dissector->reframed->data + sizeof header;
    wire->writable = TRUE;
  }
  wire->data = memcpy((guint8 *)wire->data - sizeof header, header, sizeof header);
  wire->size += sizeof header;
  wire->wire_size += sizeof header;
  wire->readable += sizeof header;
  frame->link = DQ_LINK_ETHERNET;
  frame->parsed.payload += sizeof header - at;
  frame->parsed.network = sizeof header;
}

static void parse(Frame *frame) {
  const DqWire *wire = &frame->wire;
  const DqParsed *parsed = &frame->parsed;
  frame->result = dq_parse(frame->link, wire->data, wire->readable, &frame->parsed);
  if (frame->result == DQ_PARSED_SHORT && parsed->tuple.kind == DQ_KIND_UDP &&
      parsed->payload + parsed->tuple.length <= wire->size)
    frame->result = DQ_PARSED_PAYLOAD;
  if (frame->tunnel.kind == DQ_TUNNEL_NONE) {
    frame->parsed.tuple.vlan = wire->vlan == DQ_UNTAGGED ? parsed->tuple.vlan : wire->vlan;
    frame->outer = parsed->tuple;
  }
}

/* Returns FALSE while fragments are missing. */
static gboolean join(DqDissector *dissector, Frame *frame) {
  DqFragments *fragments = dissector->fragments[frame->tunnel.kind != DQ_TUNNEL_NONE];
  DqWire *wire = &frame->wire;
  dq_fragments_tick(fragments, wire->time);
  if (G_UNLIKELY(frame->result == DQ_PARSED_FRAGMENT)) {
    wire->data = dq_fragments_add(fragments, wire->data, &frame->parsed, &wire->size);
    wire->wire_size = wire->readable = wire->size;
    wire->writable = frame->was_fragmented = TRUE;
    if (wire->data)
      parse(frame);
  }
  count_lost_fragments(dissector, fragments);
  return wire->data != NULL;
}

/* Goes on with the frame inside, if this is a tunnel that a rule looks into. */
static gboolean enter_tunnel(DqDissector *dissector, Frame *frame) {
  const DqParsed *parsed = &frame->parsed;
  DqWire *wire = &frame->wire;
  if (!dissector->context->flows->has_tunnels || frame->tunnel.kind != DQ_TUNNEL_NONE ||
      !parsed->tuple.kind || parsed->tuple.length < DQ_TUNNEL_PEEK ||
      parsed->payload + DQ_TUNNEL_PEEK > wire->size)
    return FALSE;
  DqTunnel tunnel = dq_tunnel_read(parsed->tuple.kind, wire->data + parsed->payload);
  guint inside = parsed->payload + tunnel.size, end = parsed->payload + parsed->tuple.length;
  if (!tunnel.kind || inside > MIN(end, wire->size) ||
      !dq_flows_open(dissector->context->flows, &frame->outer, &tunnel))
    return FALSE;
  frame->tunnel = tunnel;
  wire->wire_size = MIN(wire->wire_size, end);
  wire->readable = wire->size = MIN(wire->size, end);
  if (tunnel.ethertype == DQ_ETHERTYPE_BRIDGED)
    skip(wire, inside);
  else
    reframe(dissector, frame, inside, tunnel.ethertype);
  frame->link = DQ_LINK_ETHERNET;
  parse(frame);
  return TRUE;
}

static const DqRule *match(const DqDissector *dissector, const Frame *frame, gboolean raw) {
  gboolean whole = frame->result == DQ_PARSED_PAYLOAD;
  DqFlowSubject subject = {&frame->outer, &frame->parsed.tuple, frame->tunnel,
                           whole ? frame->wire.data + frame->parsed.payload : NULL};
  return dq_flows_match(dissector->context->flows, &subject, raw);
}

/* eCPRI has no IP addresses, so its sender is known by the two Ethernet addresses. */
static guint32 identify_sender(const Frame *frame) {
  DqTuple tuple = frame->parsed.tuple;
  if (tuple.kind != DQ_KIND_UDP)
    memcpy(tuple.source.bytes, frame->wire.data, 12);
  return dq_sender_id(&tuple);
}

static gboolean take(DqDissector *dissector, Frame *frame, const DqRule *rule, DqPacket *packet) {
  const DqParsed *parsed = &frame->parsed;
  const DqWire *wire = &frame->wire;
  gboolean raw = rule && rule->raw;
  gboolean known = parsed->tuple.kind == DQ_KIND_UDP || parsed->tuple.kind == DQ_KIND_ECPRI;
  /* A truncated packet of another flow is no loss. */
  if ((known || raw) && !steer(dissector->context, rule, &parsed->tuple, packet))
    return FALSE;
  const gboolean is_cut = dissector->context->keeps_truncated && frame->result == DQ_PARSED_SHORT &&
                          wire->size < wire->wire_size && parsed->payload &&
                          parsed->payload <= wire->size;
  if (raw ? wire->size < wire->wire_size || !parsed->ethertype
          : !known || (frame->result != DQ_PARSED_PAYLOAD && !is_cut)) {
    count_unusable(dissector->context->report, frame);
    return FALSE;
  }
  g_assert(rule);
  if (frame->link != DQ_LINK_ETHERNET || (rule->pop_vlan && parsed->network > DQ_ETHERNET_HEADER))
    reframe(dissector, frame, parsed->network, parsed->ethertype);
  packet->header_length = raw ? 0 : parsed->payload;
  packet->data = wire->data + packet->header_length;
  packet->length = raw ? wire->size : is_cut ? wire->size - parsed->payload : parsed->tuple.length;
  packet->was_fragmented = frame->was_fragmented;
  packet->time = wire->time;
  packet->sender = identify_sender(frame);
  return TRUE;
}

/* For a frame that has been parsed. */
static gboolean dissect(DqDissector *dissector, Frame *frame, DqPacket *packet) {
  const DqRule *rule = NULL;
  do {
    enter_tunnel(dissector, frame);
    rule = dissector->context->flows->has_raw ? match(dissector, frame, TRUE) : NULL;
    if (rule && rule->raw)
      return take(dissector, frame, rule, packet);
    if (!join(dissector, frame))
      return FALSE;
  } while (enter_tunnel(dissector, frame));
  return take(dissector, frame, match(dissector, frame, FALSE), packet);
}

/* Whether the part that can be read is enough. */
static gboolean is_decidable(const DqFlows *flows, const Frame *frame) {
  return frame->result == DQ_PARSED_PAYLOAD && frame->parsed.tuple.kind == DQ_KIND_UDP &&
         !flows->has_tunnels && frame->parsed.payload + flows->word_reach <= frame->wire.readable;
}

DqDissection dq_dissect(DqDissector *dissector, const DqWire *wire, DqPacket *packet) {
  Frame frame = {.wire = *wire, .link = dissector->link};
  parse(&frame);
  if (wire->readable < wire->size && !is_decidable(dissector->context->flows, &frame))
    return DQ_DISSECTED_UNREADABLE;
  if (!dissect(dissector, &frame, packet))
    return DQ_DISSECTED_NOTHING;
  if (dissector->learns && packet->data == wire->data + packet->header_length &&
      wire->readable == wire->wire_size)
    dq_known_flows_add(&dissector->known, dissector->context->flows, wire->data, wire->vlan,
                       packet);
  return DQ_DISSECTED_PACKET;
}

/* Fragments that wait grow old by the packets that pass. */
gboolean dq_dissector_knows(const DqDissector *dissector) {
  return dissector->known.flows == dissector->context->flows &&
         !dq_fragments_wait(dissector->fragments[0]);
}

gboolean dq_dissect_datagram(DqDissector *dissector, DqTuple *tuple, DqPacket *packet) {
  const DqFlows *flows = dissector->context->flows;
  if (flows->trivial) {
    packet->queue = flows->rules[0].first_queue;
    return TRUE;
  }
  tuple->length = packet->length;
  tuple->ip_length = packet->length + packet->header_length - DQ_ETHERNET_HEADER;
  Frame frame = {
      {packet->data, packet->length, packet->length, packet->length, .time = packet->time},
      .parsed.tuple = *tuple,
      .result = DQ_PARSED_PAYLOAD,
      .outer = *tuple};
  if (enter_tunnel(dissector, &frame))
    return dissect(dissector, &frame, packet);
  return steer(dissector->context, match(dissector, &frame, FALSE), tuple, packet);
}
