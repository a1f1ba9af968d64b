/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/sources.h"

gboolean dq_sources_check(const DqRules *rules, const DqBurst *burst, GError **error) {
  for (guint i = 0; rules->has_sources && !burst->ends && i < rules->fields.count; i++)
    if (rules->fields.sources[i] >= DQ_FROM_UDP_SRC && !burst->packets[0].sender)
      return dq_refuse(
          error,
          "The fields udp-src, udp-dst and ip-src need the packets' addresses, which this source "
          "does not deliver. Use daqirisrc, or give each stream a pad and use the field pad.");
  return TRUE;
}

static guint64 read_end(DqFieldSource source, const DqEnds *ends) {
  if (!ends)
    return G_MAXUINT64;
  return source == DQ_FROM_IP_SRC    ? dq_address_value(ends->source.bytes)
         : source == DQ_FROM_UDP_SRC ? ends->source_port
                                     : ends->destination_port;
}

void dq_sources_read(const DqRules *rules, DqSenders *senders, DqColumns columns) {
  const DqPacket *packets = senders->burst->packets + senders->first;
  for (guint field = 0; field < rules->fields.count; field++) {
    const DqFieldSource source = rules->fields.sources[field];
    guint64 *value = columns.values + field;
    for (guint i = 0; source != DQ_FROM_PACKET && i < senders->count; i++, value += columns.width) {
      if (source == DQ_FROM_PAD || source == DQ_FROM_FLOW)
        *value = source == DQ_FROM_PAD ? (guint)MAX(senders->input, 0) : packets[i].flow;
      else if (i > 0 && packets[i].sender == packets[i - 1].sender)
        *value = *(value - columns.width);
      else
        *value = read_end(source, dq_senders_find_ends(senders, senders->first + i));
    }
  }
}
