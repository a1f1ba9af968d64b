/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading a frame's headers, down to the payload. No state, and no byte is trusted. */
#pragma once

#include <glib.h>

typedef enum {
  DQ_LINK_ETHERNET,
  DQ_LINK_COOKED,
  DQ_LINK_COOKED2,
  DQ_LINK_RAW_IP,
  DQ_LINK_LOOPBACK,
} DqLink;

/* IPv4 addresses are held as ::ffff:a.b.c.d. */
typedef struct {
  guint8 bytes[16];
} DqAddress;

DqAddress dq_address_from_ipv4(const void *bytes);

/* What flow rules look at. */
typedef struct {
  gboolean is_udp; /* Otherwise only @length is set. */
  DqAddress source, destination;
  guint16 source_port, destination_port;
  guint32 ip_length; /* With the IP header. */
  guint32 length;    /* Of the payload. */
} DqTuple;

typedef enum {
  DQ_PARSED_PAYLOAD,
  DQ_PARSED_FRAGMENT,
  DQ_PARSED_OTHER, /* Neither UDP nor eCPRI. */
  DQ_PARSED_SHORT, /* The headers promise more bytes than there are. */
  DQ_PARSED_MALFORMED,
} DqParseResult;

/* Offsets count from the frame's first byte. */
typedef struct {
  DqTuple tuple; /* Of a fragment: the addresses, and the length of its data. */
  guint16 ethertype;
  guint network; /* Where the IP or eCPRI header starts. */
  guint payload; /* Where the payload, or a fragment's data, starts. */
  struct {
    guint32 id, offset;
    gboolean more;
    guint8 protocol;
    guint protocol_at; /* IPv6: the byte that names the fragment header. */
  } fragment;
} DqParsed;

DqParseResult dq_parse(DqLink link, const guint8 *frame, guint size, DqParsed *parsed);

#define DQ_ETHERNET_HEADER 14
#define DQ_ETHERTYPE_IPV4 0x0800
#define DQ_ETHERTYPE_IPV6 0x86DD
#define DQ_ETHERTYPE_ECPRI 0xAEFE
#define DQ_IPV6_HEADER 40
#define DQ_IPV6_FRAGMENT_HEADER 8

static inline guint16 dq_read_be16(const guint8 *at) {
  return at[0] << 8 | at[1];
}

static inline void dq_write_be16(guint8 *at, guint value) {
  at[0] = value >> 8;
  at[1] = value;
}
