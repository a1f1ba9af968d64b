/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What flow rules look at. Plain C that the XDP program compiles too. */
#pragma once

#include <stdint.h>

/* IPv4 addresses are held as ::ffff:a.b.c.d. */
typedef union {
  uint8_t bytes[16];
  uint64_t words[2];
} DqAddress;

typedef enum {
  DQ_KIND_OTHER = 0,
  DQ_KIND_UDP,
  DQ_KIND_ECPRI,
  DQ_KIND_GRE,
} DqKind;

typedef enum { DQ_TUNNEL_NONE, DQ_TUNNEL_VXLAN, DQ_TUNNEL_GRE, DQ_TUNNEL_NVGRE } DqTunnelKind;

#define DQ_UNTAGGED 4096
#define DQ_VXLAN_PORT 4789

#define DQ_ETHERNET_HEADER 14
#define DQ_ETHERTYPE_IPV4 0x0800
#define DQ_ETHERTYPE_IPV6 0x86DD
#define DQ_ETHERTYPE_ECPRI 0xAEFE
#define DQ_ETHERTYPE_VLAN 0x8100
#define DQ_ETHERTYPE_BRIDGED 0x6558

typedef struct {
  DqAddress source, destination;
  uint32_t ip_length; /* With the IP header. */
  uint32_t length;    /* Of the payload. */
  uint16_t source_port, destination_port;
  uint16_t vlan; /* The outermost id, or DQ_UNTAGGED. */
  uint16_t ecpri_id;
  uint8_t ecpri_type;
  uint8_t kind; /* A DqKind. */
} DqTuple;

typedef struct {
  uint32_t kind; /* A DqTunnelKind. */
  uint32_t id;
  uint32_t size;      /* Of its header. */
  uint32_t ethertype; /* Of what it carries. */
} DqTunnel;

static inline int dq_is_vlan(unsigned ethertype) {
  return ethertype == DQ_ETHERTYPE_VLAN || ethertype == 0x88A8 || ethertype == 0x9100;
}

static inline uint16_t dq_read_be16(const uint8_t *at) {
  return at[0] << 8 | at[1];
}

static inline uint32_t dq_read_be32(const uint8_t *at) {
  return (uint32_t)dq_read_be16(at) << 16 | dq_read_be16(at + 2);
}

#define DQ_TUNNEL_PEEK 12

/* Reads the first DQ_TUNNEL_PEEK bytes of a payload of @kind as a tunnel's header. Any UDP payload
 * may look like VXLAN, so the caller must also compare the port with a rule's. */
static inline DqTunnel dq_tunnel_read(unsigned kind, const uint8_t *at) {
  const unsigned checksum = 0x80, routing = 0x40, key = 0x20, sequence = 0x10;
  if (kind == DQ_KIND_UDP && at[0] & 8)
    return (DqTunnel){DQ_TUNNEL_VXLAN, dq_read_be32(at + 4) >> 8, 8, DQ_ETHERTYPE_BRIDGED};
  if (kind != DQ_KIND_GRE || at[0] & routing || at[1] & 7)
    return (DqTunnel){DQ_TUNNEL_NONE};
  DqTunnel gre = {DQ_TUNNEL_GRE, 0, 4, dq_read_be16(at + 2)};
  if (at[0] & key)
    gre.id = at[0] & checksum ? dq_read_be32(at + 8) : dq_read_be32(at + 4);
  gre.size += (at[0] & checksum ? 4 : 0) + (at[0] & key ? 4 : 0) + (at[0] & sequence ? 4 : 0);
  if (at[0] == key && gre.ethertype == DQ_ETHERTYPE_BRIDGED)
    gre.kind = DQ_TUNNEL_NVGRE;
  return gre;
}
