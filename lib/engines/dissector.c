/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/dissector.h"

void dq_dissector_init(DqDissector *dissector, DqLink link, const DqRxContext *context) {
  *dissector =
      (DqDissector){link, context->flows, context->report, dq_fragments_new(), g_byte_array_new()};
}

void dq_dissector_clear(DqDissector *dissector) {
  dq_fragments_free(dissector->fragments);
  g_byte_array_unref(dissector->reframed);
}

static void count_lost_fragments(DqDissector *dissector) {
  guint lost = dq_fragments_take_lost(dissector->fragments);
  if (lost)
    dq_report_loss(dissector->report, DQ_RX_DROPPED_FRAGMENTS, lost,
                   "A datagram was dropped because some of its IP fragments never came. A capture "
                   "filter on ports keeps only first fragments: filter on hosts, or raise the MTU "
                   "so that the sender need not fragment.");
}

void dq_dissector_finish(DqDissector *dissector) {
  dq_fragments_flush(dissector->fragments);
  count_lost_fragments(dissector);
}

static void count_unusable(DqDissector *dissector, DqParseResult result, guint size,
                           guint wire_size) {
  DqReport *report = dissector->report;
  if (result == DQ_PARSED_OTHER)
    dq_report_add(report, DQ_RX_DROPPED_PROTOCOL, 1);
  else if (result == DQ_PARSED_SHORT && size < wire_size)
    dq_report_loss(report, DQ_RX_DROPPED_TRUNCATED, 1,
                   "A packet was dropped because the capture is truncated to a snap length: it "
                   "holds %u of %u bytes. Capture whole packets (tcpdump -s 0).",
                   size, wire_size);
  else
    dq_report_loss(report, DQ_RX_DROPPED_MALFORMED, 1,
                   "A frame of %u bytes was dropped because its headers are malformed or promise "
                   "more than it holds. Check the sender's length fields.",
                   size);
}

/* Puts an Ethernet header in place of another link's, so that offsets from it mean the same. */
static const guint8 *reframe(DqDissector *dissector, const guint8 *frame, DqParsed *parsed) {
  guint8 ethernet[DQ_ETHERNET_HEADER] = {0};
  dq_write_be16(ethernet + 12, parsed->ethertype);
  g_byte_array_set_size(dissector->reframed, 0);
  g_byte_array_append(dissector->reframed, ethernet, sizeof ethernet);
  g_byte_array_append(dissector->reframed, frame + parsed->network,
                      parsed->payload - parsed->network + parsed->tuple.length);
  parsed->payload = parsed->payload - parsed->network + DQ_ETHERNET_HEADER;
  return dissector->reframed->data;
}

gboolean dq_dissect(DqDissector *dissector, const guint8 *frame, guint size, guint wire_size,
                    gint64 time, DqPacket *packet) {
  DqParsed parsed;
  DqParseResult result = dq_parse(dissector->link, frame, size, &parsed);
  dq_fragments_tick(dissector->fragments, time);
  if (result == DQ_PARSED_FRAGMENT) {
    frame = dq_fragments_add(dissector->fragments, frame, &parsed, &size);
    wire_size = size;
    if (frame)
      result = dq_parse(dissector->link, frame, size, &parsed);
  }
  count_lost_fragments(dissector);
  if (!frame)
    return FALSE;

  /* A truncated packet of another flow is no loss. */
  gboolean identified = result == DQ_PARSED_PAYLOAD || parsed.tuple.is_udp;
  int flow = identified ? dq_flows_match(dissector->flows, &parsed.tuple) : 0;
  if (flow < 0) {
    dq_report_add(dissector->report, DQ_RX_DROPPED_UNMATCHED, 1);
    return FALSE;
  }
  if (result != DQ_PARSED_PAYLOAD) {
    count_unusable(dissector, result, size, wire_size);
    return FALSE;
  }
  if (dissector->link != DQ_LINK_ETHERNET)
    frame = reframe(dissector, frame, &parsed);
  *packet = (DqPacket){frame + parsed.payload, time, parsed.tuple.length, parsed.payload, flow};
  return TRUE;
}
