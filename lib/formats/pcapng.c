/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* pcapng. Each run writes a section with one interface. */
#include "formats/ethernet.h"

#define SECTION_BLOCK 0x0A0D0D0A
#define INTERFACE_BLOCK 1
#define PACKET_BLOCK 6
#define BYTE_ORDER_MAGIC 0x1A2B3C4D
#define SHORTEST_BLOCK 12
#define SHORTEST_SECTION 24
#define PACKET_BLOCK_OVERHEAD 32
#define OPTION_COMMENT 1
#define OPTION_RESOLUTION 9

static void pad(GByteArray *to, gsize size) {
  g_byte_array_append(to, (guint8[4]){0}, dq_round_up(size, 4) - size);
}

/* A block has its length at both ends. */
static void end_block(GByteArray *to, guint start) {
  const guint32 length = to->len - start + 4;
  memcpy(to->data + start + 4, &length, sizeof length);
  DQ_APPEND(to, guint32, length);
}

static void add_option(GByteArray *to, guint16 code, const void *value, guint16 size) {
  DQ_APPEND(to, guint16, code, size);
  pad(g_byte_array_append(to, value, size), size);
  DQ_APPEND(to, guint32, 0);
}

static void add_header(const DqEncoder *encoder, GByteArray *to, guint64 size) {
  guint start = to->len;
  DQ_APPEND(to, guint32, SECTION_BLOCK, 0, BYTE_ORDER_MAGIC);
  DQ_APPEND(to, guint16, 1, 0);
  DQ_APPEND(to, gint64, -1);
  g_autofree char *comment =
      g_utf8_make_valid(encoder->description ? encoder->description : "", -1);
  if (*comment)
    add_option(to, OPTION_COMMENT, comment, MIN(strlen(comment), G_MAXUINT16));
  end_block(to, start);
  start = to->len;
  DQ_APPEND(to, guint32, INTERFACE_BLOCK, 0);
  DQ_APPEND(to, guint16, DQ_LINK_TYPE_ETHERNET, 0);
  DQ_APPEND(to, guint32, DQ_SNAP_LENGTH);
  add_option(to, OPTION_RESOLUTION, (guint8[]){9}, 1);
  end_block(to, start);
}

static gboolean add_packet(DqEncoder *encoder, GByteArray *to, const DqBurst *burst, guint index,
                           GError **error) {
  const guint64 time = MAX(burst->packets[index].time, 0);
  const guint32 size = dq_ethernet_measure_packet(burst, index), start = to->len;
  DQ_APPEND(to, guint32, PACKET_BLOCK, 0, 0, time >> 32, time & G_MAXUINT32, size, size);
  if (!dq_ethernet_add_packet(encoder, to, burst, index, error))
    return FALSE;
  pad(to, size);
  end_block(to, start);
  return TRUE;
}

static gsize measure_packet(const DqBurst *burst, guint index) {
  return PACKET_BLOCK_OVERHEAD + dq_round_up(dq_ethernet_measure_packet(burst, index), 4);
}

static gboolean find_end(DqEncoder *encoder, const guint8 *bytes, gsize size, gsize *end) {
  if (size < SHORTEST_SECTION || dq_word_at(bytes) != SECTION_BLOCK ||
      dq_word_at(bytes + 8) != BYTE_ORDER_MAGIC)
    return FALSE;
  for (*end = 0; size - *end >= SHORTEST_BLOCK;) {
    const gsize length = dq_word_at(bytes + *end + 4);
    /* A crash cuts a block off, and a power cut leaves zeros in place of one of its lengths. */
    if (!length || length > size - *end ||
        (length >= SHORTEST_BLOCK && !dq_word_at(bytes + *end + length - 4)))
      break;
    if (length < SHORTEST_BLOCK || dq_word_at(bytes + *end + length - 4) != length)
      return FALSE;
    *end += length;
  }
  return TRUE;
}

const DqFileFormat dq_pcapng_format = {.name = "pcapng",
                                       .blurb = "Packets with headers and times, as pcapng",
                                       .title = "pcapng",
                                       .ending = ".pcapng",
                                       .encoder_size = sizeof(DqEthernetEncoder),
                                       .add_header = add_header,
                                       .add_packet = add_packet,
                                       .measure_packet = measure_packet,
                                       .find_end = find_end};
