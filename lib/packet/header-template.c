/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/header-template.h"

#include "packet/checksum.h"

#define UDP_HEADER 8

static guint add(DqHeaderTemplate *header_template, const void *bytes, guint size) {
  guint at = header_template->size;
  memcpy(header_template->bytes + at, bytes, size);
  header_template->size += size;
  return at;
}

static guint add_be16(DqHeaderTemplate *header_template, guint value) {
  return add(header_template, (guint8[]){value >> 8, value & 0xFF}, 2);
}

static void add_be32(DqHeaderTemplate *header_template, guint32 value) {
  add_be16(header_template, value >> 16);
  add_be16(header_template, value & 0xFFFF);
}

static void add_address(DqHeaderTemplate *header_template, const DqAddress *address) {
  guint skip = dq_address_is_ipv4(address) ? 12 : 0;
  add(header_template, address->bytes + skip, sizeof address->bytes - skip);
}

static guint ethertype_of(const DqRoute *route) {
  return dq_address_is_ipv4(&route->destination) ? DQ_ETHERTYPE_IPV4 : DQ_ETHERTYPE_IPV6;
}

static void add_ethernet(DqHeaderTemplate *header_template, const DqHeaderTemplatePlan *plan,
                         const DqRoute *route, guint ethertype) {
  gboolean outermost = header_template->size == 0;
  add(header_template, route->destination_mac, DQ_MAC_SIZE);
  add(header_template, route->source_mac, DQ_MAC_SIZE);
  if (outermost && plan->tag_type)
    add_be32(header_template, (guint32)plan->tag_type << 16 | plan->tag);
  add_be16(header_template, ethertype);
  if (outermost)
    header_template->link_size = header_template->size;
}

/* IPv4 packets are never fragmented, so they need no id. */
static guint add_ip(DqHeaderTemplate *header_template, const DqRoute *route, guint8 protocol,
                    guint8 ttl) {
  guint at = dq_address_is_ipv4(&route->destination)
                 ? add(header_template, (guint8[12]){0x45, [6] = 0x40, [8] = ttl, protocol}, 12)
                 : add(header_template, (guint8[8]){0x60, [6] = protocol, ttl}, 8);
  add_address(header_template, &route->source);
  add_address(header_template, &route->destination);
  return at;
}

static guint add_udp(DqHeaderTemplate *header_template, const DqRoute *route) {
  guint at = add_be16(header_template, route->source_port);
  add_be16(header_template, route->destination_port);
  add_be32(header_template, 0);
  return at;
}

static void add_tunnel(DqHeaderTemplate *header_template, const DqHeaderTemplatePlan *plan,
                       guint ethertype) {
  gboolean vxlan = plan->tunnel == DQ_TUNNEL_VXLAN, gre = plan->tunnel == DQ_TUNNEL_GRE;
  add_ethernet(header_template, plan, &plan->outer, ethertype_of(&plan->outer));
  header_template->outer_ip =
      add_ip(header_template, &plan->outer, vxlan ? IPPROTO_UDP : IPPROTO_GRE, plan->ttl);
  if (vxlan) {
    header_template->outer_udp = add_udp(header_template, &plan->outer);
    add_be32(header_template, 0x08000000);
  } else {
    add_be16(header_template, !gre || plan->has_key ? 0x2000 : 0);
    add_be16(header_template, gre ? ethertype : DQ_ETHERTYPE_BRIDGED);
  }
  if (!gre || plan->has_key)
    add_be32(header_template, gre ? plan->tunnel_id : plan->tunnel_id << 8);
}

void dq_header_template_init(DqHeaderTemplate *header_template, const DqHeaderTemplatePlan *plan) {
  guint ethertype = plan->ethertype ? plan->ethertype : ethertype_of(&plan->inner);
  *header_template = (DqHeaderTemplate){0};
  if (plan->tunnel)
    add_tunnel(header_template, plan, ethertype);
  if (plan->tunnel != DQ_TUNNEL_GRE)
    add_ethernet(header_template, plan, &plan->inner, ethertype);
  if (!plan->ethertype) {
    header_template->ip = add_ip(header_template, &plan->inner, IPPROTO_UDP, plan->ttl);
    header_template->udp = add_udp(header_template, &plan->inner);
  }
}

static void patch_ip(guint8 *ip, guint length) {
  if (ip[0] >> 4 == 4) {
    dq_write_be16(ip + 2, length);
    dq_checksum_ipv4(ip);
  } else {
    dq_write_be16(ip + 4, length - DQ_IPV6_HEADER);
  }
}

/* @sum is that of what follows the @headers bytes at @udp. */
static void patch_udp(const guint8 *ip, guint8 *udp, guint headers, guint size,
                      const guint64 *sum) {
  guint64 pseudo = dq_checksum_pseudo(ip, headers + size);
  dq_write_be16(udp + 4, headers + size);
  guint16 checksum = sum ? dq_checksum_finish(dq_checksum_add(pseudo + *sum, udp, headers))
                         : (guint16)~dq_checksum_finish(pseudo);
  checksum = checksum ? checksum : 0xFFFF;
  memcpy(udp + 6, &checksum, sizeof checksum);
}

void dq_header_template_write(const DqHeaderTemplate *header_template, guint8 *head,
                              const guint8 *payload, guint size) {
  const guint end = header_template->size;
  const guint64 sum = payload && (header_template->udp || header_template->outer_udp)
                          ? dq_checksum_add(0, payload, size)
                          : 0;
  memcpy(head, header_template->bytes, end);
  if (header_template->ip) {
    patch_ip(head + header_template->ip, end - header_template->ip + size);
    patch_udp(head + header_template->ip, head + header_template->udp, UDP_HEADER, size,
              payload ? &sum : NULL);
  }
  if (header_template->outer_ip)
    patch_ip(head + header_template->outer_ip, end - header_template->outer_ip + size);
  if (header_template->outer_udp)
    patch_udp(head + header_template->outer_ip, head + header_template->outer_udp,
              end - header_template->outer_udp, size, &sum);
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

/* With the router alert option. IGMPv3 allows a source of 0.0.0.0; MLDv2 wants a link-local one. */
static guint add_report_ip(DqHeaderTemplate *header_template, DqRoute *route, gboolean ipv4) {
  const guint8 *mac = route->source_mac;
  route->source = ipv4 ? dq_address_from_ipv4((guint8[4]){0})
                       : (DqAddress){{0xFE, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xFF, 0xFE,
                                      mac[3], mac[4], mac[5]}};
  guint at = add_ip(header_template, route, ipv4 ? IPPROTO_IGMP : IPPROTO_HOPOPTS, 1);
  if (ipv4) {
    header_template->bytes[at] = 0x46;
    add_be32(header_template, 0x94040000);
  } else {
    add(header_template, (guint8[]){IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0}, 8);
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
  patch_ip(ip, report.bytes + report.size - ip);
  memcpy(frame, report.bytes, report.size);
  return report.size;
}
