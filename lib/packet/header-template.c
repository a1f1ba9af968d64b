/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/header-template.h"

#include "packet/checksum.h"

static guint add(DqHeaderTemplate *self, const void *bytes, guint size) {
  guint at = self->size;
  memcpy(self->bytes + at, bytes, size);
  self->size += size;
  return at;
}

static guint add_be16(DqHeaderTemplate *self, guint value) {
  return add(self, (guint8[]){value >> 8, value & 0xFF}, 2);
}

static void add_be32(DqHeaderTemplate *self, guint32 value) {
  add_be16(self, value >> 16);
  add_be16(self, value & 0xFFFF);
}

static void add_address(DqHeaderTemplate *self, const DqAddress *address) {
  guint skip = dq_address_is_ipv4(address) ? 12 : 0;
  add(self, address->bytes + skip, sizeof address->bytes - skip);
}

static guint ethertype_of(const DqRoute *route) {
  return dq_address_is_ipv4(&route->destination) ? DQ_ETHERTYPE_IPV4 : DQ_ETHERTYPE_IPV6;
}

static void add_ethernet(DqHeaderTemplate *self, const DqHeaderTemplatePlan *plan,
                         const DqRoute *route, guint ethertype) {
  gboolean outermost = self->size == 0;
  add(self, route->destination_mac, DQ_MAC_SIZE);
  add(self, route->source_mac, DQ_MAC_SIZE);
  if (outermost && plan->tag_type)
    add_be32(self, (guint32)plan->tag_type << 16 | plan->tag);
  add_be16(self, ethertype);
  if (outermost)
    self->link_size = self->size;
}

/* IPv4 packets are never fragmented, so they need no id. */
static guint add_ip(DqHeaderTemplate *self, const DqRoute *route, guint8 protocol, guint8 ttl) {
  guint at = dq_address_is_ipv4(&route->destination)
                 ? add(self, (guint8[12]){0x45, [6] = 0x40, [8] = ttl, protocol}, 12)
                 : add(self, (guint8[8]){0x60, [6] = protocol, ttl}, 8);
  add_address(self, &route->source);
  add_address(self, &route->destination);
  return at;
}

static guint add_udp(DqHeaderTemplate *self, const DqRoute *route) {
  guint at = add_be16(self, route->source_port);
  add_be16(self, route->destination_port);
  add_be32(self, 0);
  return at;
}

static void add_tunnel(DqHeaderTemplate *self, const DqHeaderTemplatePlan *plan, guint ethertype) {
  gboolean vxlan = plan->tunnel == DQ_TUNNEL_VXLAN, gre = plan->tunnel == DQ_TUNNEL_GRE;
  add_ethernet(self, plan, &plan->outer, ethertype_of(&plan->outer));
  self->outer_ip = add_ip(self, &plan->outer, vxlan ? IPPROTO_UDP : IPPROTO_GRE, plan->ttl);
  if (vxlan) {
    self->outer_udp = add_udp(self, &plan->outer);
    add_be32(self, 0x08000000);
  } else {
    add_be16(self, !gre || plan->has_key ? 0x2000 : 0);
    add_be16(self, gre ? ethertype : DQ_ETHERTYPE_BRIDGED);
  }
  if (!gre || plan->has_key)
    add_be32(self, gre ? plan->tunnel_id : plan->tunnel_id << 8);
}

void dq_header_template_init(DqHeaderTemplate *self, const DqHeaderTemplatePlan *plan) {
  guint ethertype = plan->ethertype ? plan->ethertype : ethertype_of(&plan->inner);
  *self = (DqHeaderTemplate){0};
  if (plan->tunnel)
    add_tunnel(self, plan, ethertype);
  if (plan->tunnel != DQ_TUNNEL_GRE)
    add_ethernet(self, plan, &plan->inner, ethertype);
  if (!plan->ethertype) {
    self->ip = add_ip(self, &plan->inner, IPPROTO_UDP, plan->ttl);
    self->udp = add_udp(self, &plan->inner);
  }
}

/* @sum covers the @size bytes that follow the @headers bytes at @udp. If it is NULL, the checksum
 * is left for a NIC to complete. */
static void complete_udp(const guint8 *ip, guint8 *udp, guint headers, guint size,
                         const guint64 *sum) {
  guint64 pseudo = dq_checksum_pseudo(ip, headers + size);
  dq_write_be16(udp + 4, headers + size);
  guint16 checksum = sum ? dq_checksum_finish(dq_checksum_add(pseudo + *sum, udp, headers))
                         : (guint16)~dq_checksum_finish(pseudo);
  checksum = checksum ? checksum : 0xFFFF;
  memcpy(udp + 6, &checksum, sizeof checksum);
}

void dq_header_template_write(const DqHeaderTemplate *self, guint8 *head, const guint8 *payload,
                              guint size) {
  const guint end = self->size;
  const guint64 sum =
      payload && (self->udp || self->outer_udp) ? dq_checksum_add(0, payload, size) : 0;
  memcpy(head, self->bytes, end);
  if (self->ip) {
    dq_ip_set_length(head + self->ip, end - self->ip + size);
    complete_udp(head + self->ip, head + self->udp, DQ_UDP_HEADER, size, payload ? &sum : NULL);
  }
  if (self->outer_ip)
    dq_ip_set_length(head + self->outer_ip, end - self->outer_ip + size);
  if (self->outer_udp)
    complete_udp(head + self->outer_ip, head + self->outer_udp, end - self->outer_udp, size, &sum);
}

gboolean dq_address_to_group_mac(const DqAddress *address, guint8 mac[DQ_MAC_SIZE]) {
  const guint8 *last = address->bytes + 12;
  if (dq_address_is_ipv4(address) && dq_read_be32(last) == G_MAXUINT32)
    memset(mac, 0xFF, DQ_MAC_SIZE);
  else if (!dq_address_is_group(address))
    return FALSE;
  else if (dq_address_is_ipv4(address))
    memcpy(mac, (guint8[]){1, 0, 0x5E, last[1] & 0x7F, last[2], last[3]}, DQ_MAC_SIZE);
  else
    memcpy(mac, (guint8[]){0x33, 0x33, last[0], last[1], last[2], last[3]}, DQ_MAC_SIZE);
  return TRUE;
}

/* Adds the IP header of a membership report, with the router alert option. IGMPv3 allows a source
 * of 0.0.0.0, and MLDv2 needs a link-local one. */
static guint add_report_ip(DqHeaderTemplate *self, DqRoute *route, gboolean ipv4) {
  const guint8 *mac = route->source_mac;
  route->source = ipv4 ? dq_address_from_ipv4((guint8[4]){0})
                       : (DqAddress){{0xFE, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xFF, 0xFE,
                                      mac[3], mac[4], mac[5]}};
  guint at = add_ip(self, route, ipv4 ? IPPROTO_IGMP : IPPROTO_HOPOPTS, 1);
  if (ipv4) {
    self->bytes[at] = 0x46;
    add_be32(self, 0x94040000);
  } else {
    add(self, (guint8[]){IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0}, 8);
  }
  return at;
}

guint dq_membership_write(guint8 frame[DQ_MAX_REPORT], const guint8 mac[DQ_MAC_SIZE], guint vlan,
                          const DqAddress *group, const DqAddress *source) {
  const gboolean ipv4 = dq_address_is_ipv4(group);
  const guint allow_new_sources = 5, change_to_exclude = 4;
  DqHeaderTemplatePlan plan = {.tag_type = vlan == DQ_UNTAGGED ? 0 : DQ_ETHERTYPE_VLAN,
                               .tag = vlan};
  DqHeaderTemplate report = {0};
  dq_address_parse(ipv4 ? "224.0.0.22" : "ff02::16", &plan.inner.destination);
  dq_address_to_group_mac(&plan.inner.destination, plan.inner.destination_mac);
  memcpy(plan.inner.source_mac, mac, DQ_MAC_SIZE);
  add_ethernet(&report, &plan, &plan.inner, ethertype_of(&plan.inner));
  guint8 *ip = report.bytes + add_report_ip(&report, &plan.inner, ipv4);
  guint8 *message = report.bytes + add(&report, (guint8[8]){ipv4 ? 0x22 : 143, [7] = 1}, 8);
  add_be32(&report, source ? allow_new_sources << 24 | 1 : change_to_exclude << 24);
  add_address(&report, group);
  if (source)
    add_address(&report, source);

  const guint size = report.bytes + report.size - message;
  guint64 sum = ipv4 ? 0 : dq_checksum_add(htons(IPPROTO_ICMPV6) + htons(size), ip + 8, 32);
  guint16 checksum = dq_checksum_finish(dq_checksum_add(sum, message, size));
  memcpy(message + 2, &checksum, sizeof checksum);
  dq_ip_set_length(ip, report.bytes + report.size - ip);
  memcpy(frame, report.bytes, report.size);
  return report.size;
}
