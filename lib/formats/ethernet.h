/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Packets as Ethernet frames, which is how all captures hold them. */
#pragma once

#include "formats/format.h"
#include "packet/header-template.h"

#define DQ_LINK_TYPE_ETHERNET 1
/* The longest frame. */
#define DQ_SNAP_LENGTH 262144

/* Appends numbers of @Type to a GByteArray, in this machine's byte order. */
#define DQ_APPEND(to, Type, ...)                                                                   \
  g_byte_array_append(to, (const guint8 *)(Type[]){__VA_ARGS__}, sizeof((Type[]){__VA_ARGS__}))

static inline guint32 dq_word_at(const guint8 *at) {
  guint32 word;
  memcpy(&word, at, sizeof word);
  return word;
}

typedef struct {
  DqEncoder encoder;
  DqHeaderTemplate header_template; /* For the last packet that came without headers. */
  DqEnds ends;
} DqEthernetEncoder;

/* Appends a packet with its own headers, or with headers that are made for it. @encoder is a
 * DqEthernetEncoder. */
gboolean dq_ethernet_add_packet(DqEncoder *encoder, GByteArray *to, const DqBurst *burst,
                                guint index, GError **error);
gsize dq_ethernet_measure_packet(const DqBurst *burst, guint index);
