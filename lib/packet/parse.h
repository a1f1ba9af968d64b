/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading a frame's headers, down to the payload. No state, and no byte is trusted. */
#pragma once

#include "packet/tuple.h"

#include <glib.h>

typedef enum {
  DQ_LINK_ETHERNET,
  DQ_LINK_COOKED,
  DQ_LINK_COOKED2,
  DQ_LINK_RAW_IP,
  DQ_LINK_LOOPBACK,
} DqLink;

DqAddress dq_address_from_ipv4(const void *bytes);
gboolean dq_address_parse(const char *text, DqAddress *address);

typedef struct {
  char text[48];
} DqAddressText;
DqAddressText dq_address_text(const DqAddress *address);

static inline gboolean dq_address_is_ipv4(const DqAddress *address) {
  return address->words[0] == 0 && dq_read_be32(address->bytes + 8) == 0xFFFF;
}

static inline gboolean dq_address_is_group(const DqAddress *address) {
  return dq_address_is_ipv4(address) ? address->bytes[12] >> 4 == 0xE : address->bytes[0] == 0xFF;
}

DqTunnelKind dq_tunnel_from_name(const char *name);

typedef enum {
  DQ_PARSED_PAYLOAD,
  DQ_PARSED_FRAGMENT,
  DQ_PARSED_OTHER, /* Not UDP, eCPRI or GRE. */
  DQ_PARSED_SHORT, /* The headers promise more bytes than there are. */
  DQ_PARSED_MALFORMED,
} DqParseResult;

/* Offsets count from the frame's first byte. */
typedef struct {
  DqTuple tuple; /* For a fragment, it has only the addresses and the length of its data. */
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

#define DQ_UDP_HEADER 8
#define DQ_IPV6_HEADER 40
#define DQ_IPV6_FRAGMENT_HEADER 8

static inline void dq_write_be16(guint8 *at, guint value) {
  at[0] = value >> 8;
  at[1] = value;
}
