/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The classic pcap format. */
#include "formats/ethernet.h"

#define MAGIC_NANOSECONDS 0xA1B23C4D
#define MAGIC_MICROSECONDS 0xA1B2C3D4
#define SNAP_LENGTH_AT 16
#define LINK_TYPE_AT 20
#define FILE_HEADER 24
#define RECORD_HEADER 16

typedef struct {
  DqEthernetEncoder ethernet;
  gboolean in_microseconds; /* The file that is appended to counts those. */
} PcapEncoder;

static void add_header(const DqEncoder *encoder, GByteArray *to, guint64 size) {
  if (size)
    return;
  DQ_APPEND(to, guint32, MAGIC_NANOSECONDS);
  DQ_APPEND(to, guint16, 2, 4);
  DQ_APPEND(to, guint32, 0, 0, DQ_SNAP_LENGTH, DQ_LINK_TYPE_ETHERNET);
}

static gboolean add_packet(DqEncoder *encoder, GByteArray *to, const DqBurst *burst, guint index,
                           GError **error) {
  const guint64 time = MAX(burst->packets[index].time, 0);
  const guint64 unit = ((PcapEncoder *)encoder)->in_microseconds ? DQ_MICROSECOND : 1;
  const guint32 size = dq_ethernet_measure_packet(burst, index);
  DQ_APPEND(to, guint32, time / DQ_SECOND, time % DQ_SECOND / unit, size, size);
  return dq_ethernet_add_packet(encoder, to, burst, index, error);
}

static gsize measure_packet(const DqBurst *burst, guint index) {
  return RECORD_HEADER + dq_ethernet_measure_packet(burst, index);
}

static gboolean is_zero(const guint8 *bytes, gsize size) {
  return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static gboolean find_end(DqEncoder *encoder, const guint8 *bytes, gsize size, gsize *end) {
  PcapEncoder *self = (PcapEncoder *)encoder;
  if (size < FILE_HEADER || dq_word_at(bytes + LINK_TYPE_AT) != DQ_LINK_TYPE_ETHERNET)
    return FALSE;
  self->in_microseconds = dq_word_at(bytes) == MAGIC_MICROSECONDS;
  if (self->in_microseconds)
    dq_report_notice(encoder->report, DQ_NOTICE_INFO,
                     "Times are cut to microseconds, because the file that is appended to counts "
                     "those.");
  else if (dq_word_at(bytes) != MAGIC_NANOSECONDS)
    return FALSE;
  for (gsize last = *end = FILE_HEADER; size - *end >= RECORD_HEADER;) {
    const gsize length = (gsize)dq_word_at(bytes + *end + 8) + RECORD_HEADER;
    /* A power cut leaves zeros, which may have begun at a sector inside the packet before. */
    if (is_zero(bytes + *end, RECORD_HEADER)) {
      const gsize sector = (*end - 1) / DQ_SECTOR * DQ_SECTOR;
      if (sector > last && is_zero(bytes + sector, *end - sector))
        *end = last;
      break;
    }
    if (length > size - *end)
      break;
    last = *end;
    *end += length;
  }
  return TRUE;
}

/* Readers cut off a packet that is longer than the file's header allows. */
static gboolean prepare_append(const DqFile *file, GError **error) {
  return dq_file_write(file, &(guint32){DQ_SNAP_LENGTH}, sizeof(guint32),
                       &(guint64){SNAP_LENGTH_AT}, error);
}

const DqFileFormat dq_pcap_format = {.name = "pcap",
                                     .blurb = "Packets with headers and times, as pcap",
                                     .title = "pcap of Ethernet",
                                     .ending = ".pcap",
                                     .encoder_size = sizeof(PcapEncoder),
                                     .add_header = add_header,
                                     .add_packet = add_packet,
                                     .measure_packet = measure_packet,
                                     .find_end = find_end,
                                     .prepare_append = prepare_append};
