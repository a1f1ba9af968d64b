/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/parse.h"

#include <arpa/inet.h>

#define MAX_TAGS 8
#define MAX_HEADERS 4096
#define LEAST_FRAME 60 /* Ethernet pads shorter frames to this size. */

typedef struct {
  const guint8 *frame;
  guint size;
  DqParsed *parsed;
} Cursor;

DqAddress dq_address_from_ipv4(const void *bytes) {
  DqAddress address = {.bytes = {[10] = 0xFF, [11] = 0xFF}};
  memcpy(address.bytes + 12, bytes, 4);
  return address;
}

DqAddressText dq_address_text(const DqAddress *address) {
  const gboolean ipv4 = dq_address_is_ipv4(address);
  DqAddressText result;
  inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? 12 : 0), result.text,
            sizeof result.text);
  return result;
}

gboolean dq_address_parse(const char *text, DqAddress *address) {
  struct in_addr ipv4;
  if (inet_pton(AF_INET, text, &ipv4) != 1)
    return inet_pton(AF_INET6, text, address->bytes) == 1;
  *address = dq_address_from_ipv4(&ipv4);
  return TRUE;
}

DqTunnelKind dq_tunnel_from_name(const char *name) {
  static const char *const names[] = {"", "vxlan", "gre", "nvgre"};
  for (guint kind = DQ_TUNNEL_VXLAN; kind < G_N_ELEMENTS(names); kind++)
    if (g_ascii_strcasecmp(name, names[kind]) == 0)
      return kind;
  return DQ_TUNNEL_NONE;
}

/* @end is where the IP header says that the packet ends. */
static DqParseResult parse_udp(Cursor in, guint at, guint end) {
  DqTuple *tuple = &in.parsed->tuple;
  if (at + DQ_UDP_HEADER > end || at > MAX_HEADERS)
    return DQ_PARSED_MALFORMED;
  if (at + DQ_UDP_HEADER > in.size)
    return DQ_PARSED_SHORT;
  guint length = dq_read_be16(in.frame + at + 4);
  if (length < DQ_UDP_HEADER || at + length > end)
    return DQ_PARSED_MALFORMED;

  tuple->kind = DQ_KIND_UDP;
  tuple->source_port = dq_read_be16(in.frame + at);
  tuple->destination_port = dq_read_be16(in.frame + at + 2);
  tuple->length = length - DQ_UDP_HEADER;
  in.parsed->payload = at + DQ_UDP_HEADER;
  return at + length > in.size ? DQ_PARSED_SHORT : DQ_PARSED_PAYLOAD;
}

static gboolean is_transport(guint protocol) {
  return protocol == IPPROTO_UDP || protocol == IPPROTO_GRE;
}

static DqParseResult parse_transport(Cursor in, guint protocol, guint at, guint end) {
  if (protocol == IPPROTO_UDP)
    return parse_udp(in, at, end);
  if (at > end || at > MAX_HEADERS)
    return DQ_PARSED_MALFORMED;
  in.parsed->tuple.kind = DQ_KIND_GRE;
  in.parsed->tuple.length = end - at;
  in.parsed->payload = at;
  return end > in.size ? DQ_PARSED_SHORT : DQ_PARSED_PAYLOAD;
}

static DqParseResult accept_fragment(Cursor in, guint at, guint end) {
  guint length = end - at;
  in.parsed->payload = at;
  in.parsed->tuple.length = length;
  if (at >= end || at > MAX_HEADERS || (in.parsed->fragment.more && length % 8) ||
      in.parsed->fragment.offset + length > G_MAXUINT16)
    return DQ_PARSED_MALFORMED;
  return end > in.size ? DQ_PARSED_SHORT : DQ_PARSED_FRAGMENT;
}

static DqParseResult parse_ipv4(Cursor in, guint at) {
  DqParsed *parsed = in.parsed;
  if (at + 20 > in.size)
    return DQ_PARSED_SHORT;
  const guint8 *ip = in.frame + at;
  guint header = (ip[0] & 15) * 4, total = dq_read_be16(ip + 2), flags = dq_read_be16(ip + 6);
  if (ip[0] >> 4 != 4 || header < 20)
    return DQ_PARSED_MALFORMED;
  if (!is_transport(ip[9]))
    return DQ_PARSED_OTHER;

  parsed->tuple.source = dq_address_from_ipv4(ip + 12);
  parsed->tuple.destination = dq_address_from_ipv4(ip + 16);
  parsed->tuple.ip_length = total;
  if (!(flags & 0x3FFF))
    return parse_transport(in, ip[9], at + header, at + total);

  parsed->fragment.id = dq_read_be16(ip + 4);
  parsed->fragment.offset = (flags & 0x1FFF) * 8;
  parsed->fragment.more = (flags & 0x2000) != 0;
  parsed->fragment.protocol = ip[9];
  return accept_fragment(in, at + header, at + total);
}

static gboolean is_ipv6_option(guint protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_DSTOPTS;
}

static DqParseResult parse_ipv6(Cursor in, guint at) {
  DqParsed *parsed = in.parsed;
  if (at + DQ_IPV6_HEADER > in.size)
    return DQ_PARSED_SHORT;
  const guint8 *ip = in.frame + at;
  if (ip[0] >> 4 != 6)
    return DQ_PARSED_MALFORMED;
  memcpy(parsed->tuple.source.bytes, ip + 8, 16);
  memcpy(parsed->tuple.destination.bytes, ip + 24, 16);
  parsed->tuple.ip_length = DQ_IPV6_HEADER + dq_read_be16(ip + 4);

  guint end = at + parsed->tuple.ip_length, protocol_at = at + 6;
  at += DQ_IPV6_HEADER;
  for (guint protocol; !is_transport(protocol = in.frame[protocol_at]);) {
    if (!is_ipv6_option(protocol) && protocol != IPPROTO_FRAGMENT)
      return DQ_PARSED_OTHER;
    if (at + 8 > MIN(end, in.size))
      return at + 8 > end ? DQ_PARSED_MALFORMED : DQ_PARSED_SHORT;
    const guint8 *header = in.frame + at;
    guint place = dq_read_be16(header + 2) & 0xFFF9;
    if (protocol == IPPROTO_FRAGMENT && place) {
      if (!is_transport(header[0]) && !is_ipv6_option(header[0]))
        return DQ_PARSED_OTHER;
      parsed->fragment.id = (guint32)dq_read_be16(header + 4) << 16 | dq_read_be16(header + 6);
      parsed->fragment.offset = place & ~7U;
      parsed->fragment.more = place & 1;
      parsed->fragment.protocol = header[0];
      parsed->fragment.protocol_at = protocol_at;
      return accept_fragment(in, at + DQ_IPV6_FRAGMENT_HEADER, end);
    }
    protocol_at = at;
    at += protocol == IPPROTO_FRAGMENT ? DQ_IPV6_FRAGMENT_HEADER : (header[1] + 1U) * 8;
  }
  return parse_transport(in, in.frame[protocol_at], at, end);
}

/* Messages follow each other on 4-byte boundaries for as long as their lowest bit is set. */
static DqParseResult parse_ecpri(Cursor in, guint at) {
  guint end = at;
  for (gboolean more = TRUE; more;) {
    guint start = at + ((end - at + 3) & ~3U);
    if (start + 4 > in.size)
      return DQ_PARSED_SHORT;
    more = in.frame[start] & 1;
    end = start + 4 + dq_read_be16(in.frame + start + 2);
  }
  if (end > in.size)
    return DQ_PARSED_SHORT;
  /* Some radios understate a message's size, so it is only used to cut off Ethernet's padding. */
  gboolean may_be_padded = in.size - at <= LEAST_FRAME - DQ_ETHERNET_HEADER;
  in.parsed->payload = at;
  in.parsed->tuple.length = (may_be_padded ? end : in.size) - at;
  in.parsed->tuple.kind = DQ_KIND_ECPRI;
  in.parsed->tuple.ecpri_type = in.frame[at + 1];
  in.parsed->tuple.ecpri_id = at + 6 <= in.size ? dq_read_be16(in.frame + at + 4) : 0;
  return DQ_PARSED_PAYLOAD;
}

/* The family is in the capturing host's byte order, and IPv6's number differs between systems. */
static guint loopback_ethertype(const guint8 *header) {
  switch (header[0] | header[3]) {
  case 2: return DQ_ETHERTYPE_IPV4;
  case 10:
  case 23:
  case 24:
  case 28:
  case 30: return DQ_ETHERTYPE_IPV6;
  default: return 0;
  }
}

static guint link_ethertype(DqLink link, const guint8 *frame) {
  switch (link) {
  case DQ_LINK_ETHERNET: return dq_read_be16(frame + 12);
  case DQ_LINK_COOKED: return dq_read_be16(frame + 14);
  case DQ_LINK_COOKED2: return dq_read_be16(frame);
  case DQ_LINK_RAW_IP: return frame[0] >> 4 == 6 ? DQ_ETHERTYPE_IPV6 : DQ_ETHERTYPE_IPV4;
  default: return loopback_ethertype(frame);
  }
}

DqParseResult dq_parse(DqLink link, const guint8 *frame, guint size, DqParsed *parsed) {
  static const guint8 link_header[] = {[DQ_LINK_ETHERNET] = DQ_ETHERNET_HEADER,
                                       [DQ_LINK_COOKED] = 16,
                                       [DQ_LINK_COOKED2] = 20,
                                       [DQ_LINK_RAW_IP] = 0,
                                       [DQ_LINK_LOOPBACK] = 4};
  Cursor in = {frame, size, parsed};
  guint at = link_header[link];
  *parsed = (DqParsed){.tuple.vlan = DQ_UNTAGGED};
  if (size <= at)
    return DQ_PARSED_SHORT;

  guint ethertype = link_ethertype(link, frame);
  for (guint tags = 0; dq_is_vlan(ethertype) && tags < MAX_TAGS; tags++, at += 4) {
    if (at + 4 > size)
      return DQ_PARSED_SHORT;
    if (tags == 0)
      parsed->tuple.vlan = dq_read_be16(frame + at) % DQ_UNTAGGED;
    ethertype = dq_read_be16(frame + at + 2);
  }
  parsed->ethertype = ethertype;
  parsed->network = at;
  switch (ethertype) {
  case DQ_ETHERTYPE_IPV4: return parse_ipv4(in, at);
  case DQ_ETHERTYPE_IPV6: return parse_ipv6(in, at);
  case DQ_ETHERTYPE_ECPRI: return parse_ecpri(in, at);
  default: return DQ_PARSED_OTHER;
  }
}
