/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/pcap.h"

#include "base/text.h"

#define MAGIC_NANOSECONDS 0xA1B23C4D
#define MAGIC_MICROSECONDS 0xA1B2C3D4
#define FILE_HEADER 24
#define RECORD_HEADER 16
#define ETHERNET 1

#define SECTION_BLOCK 0x0A0D0D0A
#define INTERFACE_BLOCK 1
#define PACKET_BLOCK 6
#define BYTE_ORDER_MAGIC 0x1A2B3C4D
#define PACKET_BLOCK_FRAME 32
#define OPTION_COMMENT 1
#define OPTION_RESOLUTION 9

#define LARGEST_DATAGRAM 65507
#define TTL 64
#define UNKNOWN_PORT 4096

#define ADD(to, Type, ...)                                                                         \
  g_byte_array_append(to, (const guint8 *)(Type[]){__VA_ARGS__}, sizeof((Type[]){__VA_ARGS__}))

static void pad(GByteArray *to, gsize size) {
  g_byte_array_append(to, (guint8[4]){0}, dq_round_up(size, 4) - size);
}

/* A block has its length at both ends. */
static void end_block(GByteArray *to, guint start) {
  const guint32 length = to->len - start + 4;
  memcpy(to->data + start + 4, &length, sizeof length);
  ADD(to, guint32, length);
}

static void add_option(GByteArray *to, guint16 code, const void *value, guint16 size) {
  ADD(to, guint16, code, size);
  pad(g_byte_array_append(to, value, size), size);
  ADD(to, guint32, 0);
}

void dq_pcap_add_header(const DqPcap *self, GByteArray *to, const char *description) {
  guint start = to->len;
  if (self->format == DQ_RECORDING_PCAP) {
    ADD(to, guint32, MAGIC_NANOSECONDS);
    ADD(to, guint16, 2, 4);
    ADD(to, guint32, 0, 0, DQ_PCAP_SNAP_LENGTH, ETHERNET);
    return;
  }
  ADD(to, guint32, SECTION_BLOCK, 0, BYTE_ORDER_MAGIC);
  ADD(to, guint16, 1, 0);
  ADD(to, gint64, -1);
  g_autofree char *comment = g_utf8_make_valid(description ? description : "", -1);
  if (*comment)
    add_option(to, OPTION_COMMENT, comment, MIN(strlen(comment), G_MAXUINT16));
  end_block(to, start);
  start = to->len;
  ADD(to, guint32, INTERFACE_BLOCK, 0);
  ADD(to, guint16, ETHERNET, 0);
  ADD(to, guint32, DQ_PCAP_SNAP_LENGTH);
  add_option(to, OPTION_RESOLUTION, (guint8[]){9}, 1);
  end_block(to, start);
}

static gsize measure_frame(const DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  const DqEnds *ends = dq_burst_ends(burst, packet);
  return packet->length + (burst->has_headers                           ? packet->header_length
                           : !ends || dq_address_is_ipv4(&ends->source) ? DQ_PLAIN_IPV4_HEADERS
                                                                        : DQ_PLAIN_IPV6_HEADERS);
}

gsize dq_pcap_measure(DqRecordingFormat format, const DqBurst *burst, guint index) {
  const gsize size = measure_frame(burst, index);
  return format == DQ_RECORDING_PCAP ? RECORD_HEADER + size
                                     : PACKET_BLOCK_FRAME + dq_round_up(size, 4);
}

/* Where the addresses are not known, they are those reserved for examples. */
static void address_header_template(DqPcap *self, const DqEnds *ends) {
  const DqEnds unknown = {dq_address_from_ipv4((guint8[]){192, 0, 2, 1}),
                          dq_address_from_ipv4((guint8[]){192, 0, 2, 2}), UNKNOWN_PORT,
                          UNKNOWN_PORT};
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

gboolean dq_pcap_add_frame(DqPcap *self, GByteArray *to, const DqBurst *burst, guint index,
                           GError **error) {
  const DqPacket *packet = &burst->packets[index];
  const DqEnds *ends = dq_burst_ends(burst, packet);
  const gsize kept = dq_burst_kept(burst, packet);
  const guint largest = burst->has_headers                           ? DQ_PCAP_SNAP_LENGTH - kept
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

gboolean dq_pcap_add_packets(DqPcap *self, GByteArray *to, const DqRecord *record, GError **error) {
  for (guint i = record->first; i < record->first + record->count; i++) {
    const guint64 time = MAX(record->burst->packets[i].time, 0);
    const guint32 size = measure_frame(record->burst, i), start = to->len;
    if (self->format == DQ_RECORDING_PCAP)
      ADD(to, guint32, time / DQ_SECOND, time % DQ_SECOND / (self->in_microseconds ? 1000 : 1),
          size, size);
    else
      ADD(to, guint32, PACKET_BLOCK, 0, 0, time >> 32, time & G_MAXUINT32, size, size);
    if (!dq_pcap_add_frame(self, to, record->burst, i, error))
      return FALSE;
    if (self->format == DQ_RECORDING_PCAPNG) {
      pad(to, size);
      end_block(to, start);
    }
  }
  return TRUE;
}

static guint32 word_at(const guint8 *at) {
  guint32 word;
  memcpy(&word, at, sizeof word);
  return word;
}

static gboolean is_zero(const guint8 *bytes, gsize size) {
  return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

gboolean dq_pcap_continue(DqPcap *self, const guint8 *file, gsize size, gsize *whole) {
  const gboolean is_classic = self->format == DQ_RECORDING_PCAP;
  if (size < FILE_HEADER)
    return FALSE;
  self->in_microseconds = word_at(file) == MAGIC_MICROSECONDS;
  if (is_classic ? (word_at(file) != MAGIC_NANOSECONDS && !self->in_microseconds) ||
                       word_at(file + 20) != ETHERNET
                 : word_at(file) != SECTION_BLOCK || word_at(file + 8) != BYTE_ORDER_MAGIC)
    return FALSE;
  gsize last = *whole = is_classic ? FILE_HEADER : 0;
  while (size - *whole >= RECORD_HEADER) {
    const guint8 *at = file + *whole;
    const gsize length = is_classic ? (gsize)word_at(at + 8) + RECORD_HEADER : word_at(at + 4);
    /* A power cut leaves zeros, which may have begun inside the packet before. */
    if (is_zero(at, RECORD_HEADER) || (!is_classic && !length)) {
      const gsize sector = (*whole - 1) / DQ_SECTOR * DQ_SECTOR;
      if (is_classic && sector > last && is_zero(file + sector, *whole - sector))
        *whole = last;
      break;
    }
    if (length > size - *whole || (!is_classic && length >= 12 && !word_at(at + length - 4)))
      break;
    if (!is_classic && (length < 12 || word_at(at + length - 4) != length))
      return FALSE;
    last = *whole;
    *whole += length;
  }
  return TRUE;
}
