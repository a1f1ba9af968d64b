/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/dissector.h"

#include "engines/admission.h"

void dq_dissector_init(DqDissector *dissector, DqLink link, const DqRxContext *context) {
  DqValidator *validator = dq_validator_new(context->report);
  *dissector = (DqDissector){.link = link,
                             .context = context,
                             .fragments = {dq_fragments_new(context->verify_checksums),
                                           dq_fragments_new(context->verify_checksums)},
                             .reframed = g_byte_array_new(),
                             .validator = validator,
                             .held = {.validator = validator, .report = context->report},
                             .segment = g_byte_array_new()};
}

void dq_dissector_clear(DqDissector *dissector) {
  dq_hold_queue_clear(&dissector->held);
  for (guint i = 0; i < G_N_ELEMENTS(dissector->fragments); i++)
    g_clear_pointer(&dissector->fragments[i], dq_fragments_free);
  g_clear_pointer(&dissector->reframed, g_byte_array_unref);
  g_clear_pointer(&dissector->segment, g_byte_array_unref);
  g_clear_pointer(&dissector->validator, dq_validator_free);
  dq_merge_watch_clear(&dissector->merge_watch);
  dq_flow_cache_clear(&dissector->known);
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
  dq_hold_queue_flush(&dissector->held);
}

gboolean dq_dissector_review(DqDissector *dissector, gint64 now, gboolean last) {
  gboolean waits = FALSE;
  for (guint i = 0; i < G_N_ELEMENTS(dissector->fragments); i++) {
    dq_fragments_review(dissector->fragments[i], now, last);
    count_lost_fragments(dissector, dissector->fragments[i]);
    waits |= dq_fragments_wait(dissector->fragments[i]);
  }
  if (last)
    dq_hold_queue_flush(&dissector->held);
  else
    dq_hold_queue_review(&dissector->held, now);
  return waits || dq_hold_queue_waits(&dissector->held);
}

static void count_unusable(DqReport *report, const DqDissected *frame) {
  const DqRawFrame *input = &frame->input;
  if (frame->result == DQ_PARSED_OTHER || frame->parsed.tuple.kind == DQ_KIND_GRE)
    dq_report_add(report, DQ_RX_DROPPED_PROTOCOL, 1);
  else if (input->size < input->wire_size && frame->result != DQ_PARSED_MALFORMED)
    dq_report_loss(report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "A packet was dropped because the capture is truncated to a snap length: it "
                   "holds %u of %u bytes. Capture whole packets (tcpdump -s 0).",
                   input->size, input->wire_size);
  else
    dq_report_loss(report, DQ_RX_DROPPED_MALFORMED, 1,
                   "A frame of %u bytes was dropped because its headers are malformed or promise "
                   "more than it holds. Check the sender's length fields, and mtu.",
                   input->size);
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

static void skip(DqRawFrame *input, guint size) {
  input->data += size;
  input->size -= size;
  input->wire_size -= MIN(size, input->wire_size);
  input->readable -= size;
}

/* Puts a plain Ethernet header before @at, so that offsets from it mean the same on any link. */
static void reframe(DqDissector *dissector, DqDissected *frame, guint at, guint ethertype) {
  guint8 header[DQ_ETHERNET_HEADER] = {0};
  DqRawFrame *input = &frame->input;
  if (frame->link == DQ_LINK_ETHERNET)
    memcpy(header, input->data, 12);
  dq_write_be16(header + 12, ethertype);
  skip(input, at);
  /* Once it has been copied it is writable, so the copy is never its own source. */
  if (!input->writable || at < sizeof header) {
    g_byte_array_set_size(dissector->reframed, sizeof header);
    g_byte_array_append(dissector->reframed, input->data, input->size);
    input->data = dissector->reframed->data + sizeof header;
    input->writable = TRUE;
  }
  input->data = memcpy((guint8 *)input->data - sizeof header, header, sizeof header);
  input->size += sizeof header;
  input->wire_size += sizeof header;
  input->readable += sizeof header;
  frame->link = DQ_LINK_ETHERNET;
  frame->parsed.payload += sizeof header - at;
  frame->parsed.network = sizeof header;
}

static void parse(DqDissected *frame) {
  const DqRawFrame *input = &frame->input;
  const DqParsed *parsed = &frame->parsed;
  frame->result = dq_parse(frame->link, input->data, input->readable, &frame->parsed);
  if (frame->result == DQ_PARSED_SHORT && parsed->tuple.kind == DQ_KIND_UDP &&
      parsed->payload + parsed->tuple.length <= input->size)
    frame->result = DQ_PARSED_PAYLOAD;
  if (frame->tunnel.kind == DQ_TUNNEL_NONE) {
    frame->parsed.tuple.vlan = input->vlan == DQ_UNTAGGED ? parsed->tuple.vlan : input->vlan;
    frame->outer = parsed->tuple;
  }
}

static void warn_unprotected(DqDissector *dissector, const DqTuple *tuple) {
  if (!dissector->told_unprotected)
    dq_report_notice(dissector->context->report, DQ_NOTICE_WARNING,
                     "%s sends IP fragments without a UDP checksum and repeats their id. If the "
                     "end of one datagram and the start of the next are lost, only a steady pace "
                     "can show that the rest does not belong together. Turn the sender's UDP "
                     "checksums on, or raise the MTU so that it need not fragment.",
                     dq_address_text(&tuple->source).text);
  dissector->told_unprotected = TRUE;
}

/* Goes on with the whole datagram, if this fragment completes one. */
static gboolean add_fragment(DqDissector *dissector, DqFragments *fragments, DqDissected *frame) {
  DqRawFrame *input = &frame->input;
  DqJoined joined;
  const DqVerdict verdict = dq_admission_check_fragment(dissector, frame);
  /* In a capture, the fragments of one datagram can come from links of different types. */
  if (frame->link != DQ_LINK_ETHERNET) {
    input->vlan = frame->parsed.tuple.vlan;
    reframe(dissector, frame, frame->parsed.network, frame->parsed.ethertype);
    parse(frame);
  }
  if (verdict == DQ_VERDICT_DROP || !dq_fragments_add(fragments, input->data, &frame->parsed,
                                                      verdict == DQ_VERDICT_WAIT, &joined))
    return FALSE;
  input->data = joined.frame;
  input->wire_size = input->readable = input->size = joined.size;
  input->writable = frame->was_fragmented = TRUE;
  input->is_verified = FALSE;
  frame->is_summed = joined.is_right;
  frame->tunnel_check.result = joined.is_suspect ? DQ_CHECKSUM_WRONG : DQ_CHECKSUM_NONE;
  if (joined.doubt) {
    g_clear_pointer(&frame->doubts.join, g_rc_box_release);
    frame->doubts.join = joined.doubt;
  }
  parse(frame);
  if (joined.is_unprotected && frame->parsed.tuple.kind == DQ_KIND_UDP)
    warn_unprotected(dissector, &frame->parsed.tuple);
  return TRUE;
}

/* Returns FALSE while fragments are missing. */
static gboolean join(DqDissector *dissector, DqDissected *frame) {
  DqFragments *fragments = dissector->fragments[frame->tunnel.kind != DQ_TUNNEL_NONE];
  dq_fragments_tick(fragments, frame->input.time);
  const gboolean is_whole =
      G_LIKELY(frame->result != DQ_PARSED_FRAGMENT) || add_fragment(dissector, fragments, frame);
  count_lost_fragments(dissector, fragments);
  return is_whole;
}

/* Goes on with the frame inside, if this is a tunnel that a rule looks into. */
static gboolean enter_tunnel(DqDissector *dissector, DqDissected *frame) {
  const DqParsed *parsed = &frame->parsed;
  DqRawFrame *input = &frame->input;
  if (!dissector->context->flows->has_tunnels || frame->tunnel.kind != DQ_TUNNEL_NONE ||
      !parsed->tuple.kind || parsed->tuple.length < DQ_TUNNEL_PEEK ||
      parsed->payload + DQ_TUNNEL_PEEK > input->size)
    return FALSE;
  DqTunnel tunnel = dq_tunnel_read(parsed->tuple.kind, input->data + parsed->payload);
  guint inside = parsed->payload + tunnel.size, end = parsed->payload + parsed->tuple.length;
  if (!tunnel.kind || inside > MIN(end, input->size) ||
      !dq_flows_open(dissector->context->flows, &frame->outer, &tunnel))
    return FALSE;
  frame->tunnel = tunnel;
  if (dissector->context->verify_checksums)
    dq_admission_check_tunnel(frame);
  frame->is_summed = FALSE;
  input->wire_size = MIN(input->wire_size, end);
  input->readable = input->size = MIN(input->size, end);
  if (tunnel.ethertype == DQ_ETHERTYPE_BRIDGED)
    skip(input, inside);
  else
    reframe(dissector, frame, inside, tunnel.ethertype);
  frame->link = DQ_LINK_ETHERNET;
  parse(frame);
  return TRUE;
}

static const DqRule *match(const DqDissector *dissector, const DqDissected *frame, gboolean raw) {
  gboolean whole = frame->result == DQ_PARSED_PAYLOAD;
  DqFlowSubject subject = {&frame->outer, &frame->parsed.tuple, frame->tunnel,
                           whole ? frame->input.data + frame->parsed.payload : NULL};
  return dq_flows_match(dissector->context->flows, &subject, raw);
}

/* eCPRI has no IP addresses, so its sender is known by the two Ethernet addresses. */
static guint32 identify_sender(const DqDissected *frame) {
  DqTuple tuple = frame->parsed.tuple;
  if (tuple.kind != DQ_KIND_UDP)
    memcpy(tuple.source.bytes, frame->input.data, 12);
  return dq_sender_id(&tuple);
}

/* The kernel never gives a merged packet a right checksum, and a NIC never merges UDP. A caller
 * that looks at headers does this itself, but may never get a packet with a wrong checksum. */
static void watch_for_merging(DqDissector *dissector, const DqDissected *frame,
                              const DqChecksumCheck *check, const DqPacket *packet) {
  const DqRxContext *context = dissector->context;
  const gboolean is_likely = dissector->is_capture ? check->result != DQ_CHECKSUM_RIGHT
                                                   : check->result == DQ_CHECKSUM_UNFILLED;
  if (is_likely && dq_dissected_is_whole_udp(frame) && packet->header_length &&
      !frame->was_fragmented && frame->input.readable == frame->input.size &&
      !context->segment_size && (!context->keeps_truncated || check->result == DQ_CHECKSUM_WRONG))
    dq_merge_watch_add(&dissector->merge_watch, packet, &frame->parsed.tuple,
                       check->result == DQ_CHECKSUM_UNFILLED, context->report);
}

static gboolean take(DqDissector *dissector, DqDissected *frame, const DqRule *rule,
                     DqPacket *packet) {
  const DqParsed *parsed = &frame->parsed;
  const DqRawFrame *input = &frame->input;
  gboolean raw = rule && rule->raw;
  gboolean known = parsed->tuple.kind == DQ_KIND_UDP || parsed->tuple.kind == DQ_KIND_ECPRI;
  /* A truncated packet of another flow is no loss. */
  if ((known || raw) && !steer(dissector->context, rule, &parsed->tuple, packet))
    return FALSE;
  const gboolean is_cut = dissector->context->keeps_truncated && frame->result == DQ_PARSED_SHORT &&
                          input->size < input->wire_size && parsed->payload &&
                          parsed->payload <= input->size;
  if (raw ? input->size < input->wire_size || !parsed->ethertype
          : !known || (frame->result != DQ_PARSED_PAYLOAD && !is_cut)) {
    count_unusable(dissector->context->report, frame);
    return FALSE;
  }
  g_assert(rule);
  DqChecksumCheck check = {.result = DQ_CHECKSUM_NONE};
  if (dissector->context->verify_checksums && dq_dissected_is_whole_udp(frame) &&
      !frame->is_segment)
    dq_admission_check_udp(frame, &check);
  check.is_harmless = !dissector->is_capture && parsed->tuple.length <= DQ_LARGEST_PLAIN_PAYLOAD;
  if (frame->link != DQ_LINK_ETHERNET || (rule->pop_vlan && parsed->network > DQ_ETHERNET_HEADER))
    reframe(dissector, frame, parsed->network, parsed->ethertype);
  packet->header_length = raw ? 0 : parsed->payload;
  packet->data = input->data + packet->header_length;
  packet->length = raw      ? input->size
                   : is_cut ? input->size - parsed->payload
                            : parsed->tuple.length;
  packet->was_fragmented = frame->was_fragmented;
  packet->time = input->time;
  packet->sender = identify_sender(frame);
  watch_for_merging(dissector, frame, &check, packet);
  return dq_admission_decide(dissector, frame, &check, packet);
}

static gboolean is_merged(const DqRxContext *context, const DqDissected *frame) {
  return context->segment_size && dq_dissected_is_whole_udp(frame) && !frame->was_fragmented &&
         frame->parsed.tuple.length > context->segment_size;
}

/* Each datagram gets headers of its own and meets the rules, and leaves through the hold queue. The
 * checksum of a merged packet covers nothing. */
static void split(DqDissector *dissector, const DqDissected *merged) {
  const guint size = dissector->context->segment_size;
  for (guint at = 0; at < merged->parsed.tuple.length; at += size) {
    DqDissected frame = {.input = merged->input,
                         .link = merged->link,
                         .outer = merged->outer,
                         .tunnel = merged->tunnel,
                         .is_segment = TRUE};
    DqPacket packet = {0};
    dq_merged_write_segment(dissector->segment, merged->input.data, &merged->parsed, at, size);
    frame.input.data = dissector->segment->data;
    frame.input.size = frame.input.wire_size = frame.input.readable = dissector->segment->len;
    frame.input.writable = TRUE;
    parse(&frame);
    take(dissector, &frame, match(dissector, &frame, FALSE), &packet);
  }
}

static gboolean find_packet(DqDissector *dissector, DqDissected *frame, DqPacket *packet) {
  const DqRule *rule = NULL;
  do {
    enter_tunnel(dissector, frame);
    rule = dissector->context->flows->has_raw ? match(dissector, frame, TRUE) : NULL;
    if (rule && rule->raw)
      return take(dissector, frame, rule, packet);
    if (!join(dissector, frame))
      return FALSE;
  } while (enter_tunnel(dissector, frame));
  if (G_LIKELY(!is_merged(dissector->context, frame)))
    return take(dissector, frame, match(dissector, frame, FALSE), packet);
  split(dissector, frame);
  return FALSE;
}

/* For a frame that has been parsed. */
static gboolean dissect(DqDissector *dissector, DqDissected *frame, DqPacket *packet) {
  const gboolean is_found = find_packet(dissector, frame, packet);
  if (G_UNLIKELY(frame->doubts.flows[0] || frame->doubts.flows[1] || frame->doubts.join))
    dq_doubts_clear(&frame->doubts);
  if (!is_found && dq_hold_queue_waits(&dissector->held))
    dq_hold_queue_advance(&dissector->held);
  return is_found;
}

/* Whether the part that can be read is enough. */
static gboolean is_decidable(DqDissector *dissector, const DqDissected *frame) {
  const DqFlows *flows = dissector->context->flows;
  if (!dq_dissected_is_whole_udp(frame) || flows->has_tunnels ||
      is_merged(dissector->context, frame) ||
      frame->parsed.payload + flows->word_reach > frame->input.readable)
    return FALSE;
  if (!dq_admission_needs_payload(dissector, frame))
    return TRUE;
  const DqRule *rule = match(dissector, frame, FALSE);
  dissector->reads_for_checksum = flows->has_raw || (rule && !rule->drop);
  return !dissector->reads_for_checksum;
}

/* Only once such a packet has passed, since a damaged one is read back on any NIC. */
static void warn_reading_back(DqDissector *dissector) {
  if (!dissector->told_reading_back)
    dq_report_notice(dissector->context->report, DQ_NOTICE_WARNING,
                     "The NIC does not verify the UDP checksums of some packets, so each of those "
                     "is read back from the GPU to verify it, which is slow. Set memory=pinned, or "
                     "verify-checksums=false.");
  dissector->told_reading_back = TRUE;
}

DqDissection dq_dissect(DqDissector *dissector, const DqRawFrame *input, DqPacket *packet) {
  DqDissected frame = {.input = *input, .link = dissector->link};
  const gboolean was_read_back = dissector->reads_for_checksum;
  dissector->reads_for_checksum = FALSE;
  parse(&frame);
  if (input->readable < input->size && !is_decidable(dissector, &frame))
    return DQ_DISSECTED_UNREADABLE;
  if (!dissect(dissector, &frame, packet))
    return DQ_DISSECTED_NOTHING;
  if (G_UNLIKELY(was_read_back))
    warn_reading_back(dissector);
  if (frame.is_learnable && packet->data == input->data + packet->header_length &&
      input->readable == input->wire_size)
    dq_flow_cache_add(&dissector->known, dissector->context->flows, input->data, input->vlan,
                      packet, frame.expected);
  return DQ_DISSECTED_PACKET;
}

/* Waiting fragments age with each packet that the dissector sees, so then none may bypass it. */
gboolean dq_dissector_knows(const DqDissector *dissector) {
  return dissector->known.flows == dissector->context->flows &&
         !dq_fragments_wait(dissector->fragments[0]) && !dq_hold_queue_blocks(&dissector->held);
}

gboolean dq_dissect_datagram(DqDissector *dissector, DqTuple *tuple, DqPacket *packet) {
  const DqFlows *flows = dissector->context->flows;
  if (flows->trivial) {
    packet->queue = flows->rules[0].first_queue;
    return TRUE;
  }
  tuple->length = packet->length;
  tuple->ip_length = packet->length + packet->header_length - DQ_ETHERNET_HEADER;
  DqDissected frame = {
      {packet->data, packet->length, packet->length, packet->length, .time = packet->time},
      .parsed.tuple = *tuple,
      .result = DQ_PARSED_PAYLOAD,
      .outer = *tuple};
  if (enter_tunnel(dissector, &frame))
    return dissect(dissector, &frame, packet);
  return steer(dissector->context, match(dissector, &frame, FALSE), tuple, packet);
}
