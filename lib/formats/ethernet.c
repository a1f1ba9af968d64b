/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/ethernet.h"

#define LARGEST_DATAGRAM 65507
#define TTL 64
#define UNKNOWN_PORT 4096

gsize dq_ethernet_measure_packet(const DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  const DqEnds *ends = dq_burst_ends(burst, packet);
  return packet->length + (burst->has_headers                           ? packet->header_length
                           : !ends || dq_address_is_ipv4(&ends->source) ? DQ_PLAIN_IPV4_HEADERS
                                                                        : DQ_PLAIN_IPV6_HEADERS);
}

/* Where the addresses are not known, they are those reserved for examples. */
static void address_header_template(DqEthernetEncoder *self, const DqEnds *ends) {
  const DqEnds unknown = {.source = dq_address_from_ipv4((guint8[]){192, 0, 2, 1}),
                          .destination = dq_address_from_ipv4((guint8[]){192, 0, 2, 2}),
                          .source_port = UNKNOWN_PORT,
                          .destination_port = UNKNOWN_PORT};
  ends = ends ? ends : &unknown;
  if (self->header_template.size && dq_ends_equal(ends, &self->ends))
    return;
  self->ends = *ends;
  DqHeaderTemplatePlan plan = {.inner = {.source = ends->source,
                                         .destination = ends->destination,
                                         .source_port = ends->source_port,
                                         .destination_port = ends->destination_port},
                               .ttl = TTL};
  if (dq_address_is_ipv4(&ends->source) != dq_address_is_ipv4(&ends->destination))
    plan.inner.destination =
        dq_address_is_ipv4(&ends->source) ? unknown.destination : (DqAddress){0};
  dq_address_to_group_mac(&plan.inner.destination, plan.inner.destination_mac);
  dq_header_template_init(&self->header_template, &plan);
}

gboolean dq_ethernet_add_packet(DqEncoder *encoder, GByteArray *to, const DqBurst *burst,
                                guint index, GError **error) {
  DqEthernetEncoder *self = (DqEthernetEncoder *)encoder;
  const DqPacket *packet = &burst->packets[index];
  const DqEnds *ends = dq_burst_ends(burst, packet);
  const gsize kept = dq_burst_kept(burst, packet);
  const guint largest = burst->has_headers                           ? DQ_SNAP_LENGTH - kept
                        : ends && !dq_address_is_ipv4(&ends->source) ? LARGEST_DATAGRAM + 20
                                                                     : LARGEST_DATAGRAM;
  if (packet->length > largest)
    return dq_refuse(error,
                     "A buffer of %u bytes is too long for a packet, which holds %u. Record "
                     "packets before cudareorder, and frames to .npy or a raw file.",
                     packet->length, largest);
  if (!burst->has_headers) {
    guint8 head[DQ_MAX_HEADERS];
    address_header_template(self, ends);
    dq_header_template_write(&self->header_template, head, packet->data, packet->length);
    g_byte_array_append(to, head, self->header_template.size);
  }
  g_byte_array_append(to, packet->data - kept, kept + packet->length);
  return TRUE;
}

const DqFileFormat dq_packets_format = {.name = "packets",
                                        .blurb = "A file for each packet",
                                        .has_file_per_packet = TRUE,
                                        .encoder_size = sizeof(DqEthernetEncoder),
                                        .add_packet = dq_ethernet_add_packet,
                                        .measure_packet = dq_ethernet_measure_packet};
