/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/addressing.h"

#include "base/status.h"
#include "base/text.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ether.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* For a private link: an address that is kept for documentation. */
#define NOWHERE "192.0.2.2:4096"
#define VXLAN_SOURCE_PORT 49152

static gboolean parse_mac(const char *name, const char *text, guint8 *mac, GError **error) {
  struct ether_addr parsed;
  if (strlen(text) > 17 || !ether_aton_r(text, &parsed))
    return dq_refuse(error, "%s=%s is no MAC address. Write it as 02:00:00:00:00:01.", name, text);
  memcpy(mac, &parsed, DQ_MAC_SIZE);
  return TRUE;
}

/* Keeps @port if @text has none, unless that is 0. */
static gboolean parse_socket(const char *name, const char *text, DqAddress *address, guint16 *port,
                             GError **error) {
  g_autofree char *uri = g_strconcat("udp://", text, NULL), *host = NULL;
  int given = -1;
  if (*port && dq_address_parse(text, address))
    return TRUE;
  if (!g_uri_split_network(uri, G_URI_FLAGS_NONE, NULL, &host, &given, NULL) ||
      !dq_address_parse(host, address) || given <= 0)
    return dq_refuse(error,
                     "%s=%s is no address and port. Write 192.0.2.7:4096 or [2001:db8::7]:4096.",
                     name, text);
  *port = given;
  return TRUE;
}

static gboolean find_own_address(guint ifindex, DqRoute *route) {
  const gboolean ipv4 = dq_address_is_ipv4(&route->destination);
  struct ifaddrs *all = NULL, *item = NULL;
  if (ifindex && getifaddrs(&all) == 0)
    item = all;
  while (item && !(item->ifa_addr && item->ifa_addr->sa_family == (ipv4 ? AF_INET : AF_INET6) &&
                   if_nametoindex(item->ifa_name) == ifindex))
    item = item->ifa_next;
  if (item && ipv4)
    route->source = dq_address_from_ipv4(&((struct sockaddr_in *)item->ifa_addr)->sin_addr);
  else if (item)
    memcpy(&route->source, &((struct sockaddr_in6 *)item->ifa_addr)->sin6_addr, sizeof(DqAddress));
  gboolean found = item != NULL;
  freeifaddrs(all);
  return found;
}

static gboolean find_neighbour(guint ifindex, DqRoute *route) {
  struct arpreq request = {.arp_pa.sa_family = AF_INET};
  if (!dq_address_is_ipv4(&route->destination) || !if_indextoname(ifindex, request.arp_dev))
    return FALSE;
  memcpy(&((struct sockaddr_in *)&request.arp_pa)->sin_addr, route->destination.bytes + 12, 4);
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  gboolean found = ioctl(fd, SIOCGARP, &request) == 0 && request.arp_flags & ATF_COM;
  close(fd);
  memcpy(route->destination_mac, request.arp_ha.sa_data, DQ_MAC_SIZE);
  return found;
}

static gboolean choose_source(DqRoute *route, const char *name, const char *text,
                              const DqLinkIdentity *link, GError **error) {
  if (!dq_text_is_set(text)) {
    route->source = route->destination;
    return link->is_private || find_own_address(link->ifindex, route) ||
           dq_refuse(error, "The link has no address to send from. Set %s, as 192.0.2.1.", name);
  }
  return parse_socket(name, text, &route->source, &route->source_port, error) &&
         (dq_address_is_ipv4(&route->source) == dq_address_is_ipv4(&route->destination) ||
          dq_refuse(error, "%s=%s and its destination mix IPv4 and IPv6. Use one.", name, text));
}

static gboolean plan_inner(DqHeaderTemplatePlan *plan, const DqTxSettings *settings,
                           const DqLinkIdentity *link, GError **error) {
  DqRoute *route = &plan->inner;
  gboolean given = dq_text_is_set(settings->destination);
  if (settings->ethertype)
    return dq_check_range("ethertype", settings->ethertype, 0x600, G_MAXUINT16, error) &&
           (!given || dq_refuse(error, "destination=%s and ethertype are both set. Keep one.",
                                settings->destination));
  if (!given && !link->is_private)
    return dq_refuse(error, DQ_NO_DESTINATION, settings->link.uri);
  if (!parse_socket("destination", given ? settings->destination : NOWHERE, &route->destination,
                    &route->destination_port, error))
    return FALSE;
  route->source_port = route->destination_port;
  return choose_source(route, "source", settings->source, link, error);
}

/* The pairs after the first item of @text, which must all have one of @keys. */
static GHashTable *parse_pairs(const char *name, const char *text, char **first,
                               const char *const *keys, GError **error) {
  g_auto(GStrv) items = dq_text_split(text, ",");
  g_autoptr(GHashTable) pairs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  *first = g_strdup(items[0] ? items[0] : "");
  for (guint i = 1; items[0] && items[i]; i++) {
    g_auto(GStrv) pair = g_strsplit(items[i], "=", 2);
    if (!pair[1] || !g_strv_contains(keys, g_strstrip(pair[0]))) {
      g_autofree char *list = g_strjoinv(", ", (GStrv)keys);
      g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                  "%s=%s: cannot use \"%s\". Write KEY=VALUE, with a key of %s.", name, text,
                  items[i], list);
      return NULL;
    }
    g_hash_table_insert(pairs, g_strdup(pair[0]), g_strdup(g_strstrip(pair[1])));
  }
  return g_steal_pointer(&pairs);
}

static gboolean get_number(GHashTable *pairs, const char *key, guint64 max, guint64 *value,
                           GError **error) {
  const char *text = g_hash_table_lookup(pairs, key);
  return !text || dq_text_to_number(text, max, value) ||
         dq_refuse(error, "%s=%s is out of range. Give a number from 0 to %lu.", key, text, max);
}

static gboolean plan_vlan(DqHeaderTemplatePlan *plan, const char *text, GError **error) {
  g_autofree char *first = NULL;
  g_autoptr(GHashTable) pairs =
      parse_pairs("vlan", text, &first, (const char *[]){"pcp", "dei", "ethertype", NULL}, error);
  guint64 id = 0, pcp = 0, dei = 0, type = DQ_ETHERTYPE_VLAN;
  if (!pairs || !get_number(pairs, "pcp", 7, &pcp, error) ||
      !get_number(pairs, "dei", 1, &dei, error) ||
      !get_number(pairs, "ethertype", G_MAXUINT16, &type, error))
    return FALSE;
  if (!dq_text_to_number(first, DQ_UNTAGGED - 1, &id) || !dq_is_vlan(type))
    return dq_refuse(error,
                     "vlan=%s is no tag. Begin with an id from 0 to 4095; ethertype can be 0x8100, "
                     "0x88a8 or 0x9100.",
                     text);
  plan->tag_type = type;
  plan->tag = pcp << 13 | dei << 12 | id;
  return TRUE;
}

static gboolean plan_outer(DqRoute *route, GHashTable *pairs, const DqLinkIdentity *link,
                           GError **error) {
  const char *to = g_hash_table_lookup(pairs, "outer-dst");
  const char *from = g_hash_table_lookup(pairs, "outer-src");
  route->source_port = VXLAN_SOURCE_PORT;
  route->destination_port = DQ_VXLAN_PORT;
  if (link->is_socket)
    return (!to && !from) ||
           dq_refuse(error, "On a socket, uri is the tunnel's far end. Leave out outer-src and "
                            "outer-dst.");
  if (!to)
    return dq_refuse(error, "tunnel needs its far end. Add outer-dst=ADDRESS.");
  return parse_socket("outer-dst", to, &route->destination, &route->destination_port, error) &&
         choose_source(route, "outer-src", from, link, error);
}

static gboolean plan_tunnel(DqHeaderTemplatePlan *plan, const char *text,
                            const DqLinkIdentity *link, char **inner_mac, GError **error) {
  static const char *const keys[] = {"tunnel-id", "outer-src", "outer-dst", "inner-mac", NULL};
  g_autofree char *kind = NULL;
  g_autoptr(GHashTable) pairs = parse_pairs("tunnel", text, &kind, keys, error);
  guint64 id = 0;
  if (!pairs)
    return FALSE;
  plan->tunnel = dq_tunnel_from_name(kind);
  if (!plan->tunnel || (link->is_socket && plan->tunnel != DQ_TUNNEL_VXLAN))
    return dq_refuse(error,
                     "tunnel=%s is not supported. Begin with vxlan, or on a raw link gre or nvgre.",
                     text);
  if (!get_number(pairs, "tunnel-id", plan->tunnel == DQ_TUNNEL_GRE ? G_MAXUINT32 : 0xFFFFFF, &id,
                  error))
    return FALSE;
  plan->tunnel_id = id;
  plan->has_key = g_hash_table_contains(pairs, "tunnel-id");
  *inner_mac = g_strdup(g_hash_table_lookup(pairs, "inner-mac"));
  return plan_outer(&plan->outer, pairs, link, error);
}

static gboolean plan_macs(DqRoute *route, const DqTxSettings *settings, const DqLinkIdentity *link,
                          GError **error) {
  memcpy(route->source_mac, link->mac, DQ_MAC_SIZE);
  if (dq_text_is_set(settings->source_mac) &&
      !parse_mac("source-mac", settings->source_mac, route->source_mac, error))
    return FALSE;
  if (dq_text_is_set(settings->destination_mac))
    return parse_mac("destination-mac", settings->destination_mac, route->destination_mac, error);
  if (link->is_private || link->is_socket)
    return parse_mac("", "ff:ff:ff:ff:ff:ff", route->destination_mac, error);
  return dq_address_to_group_mac(&route->destination, route->destination_mac) ||
         find_neighbour(link->ifindex, route) ||
         dq_refuse(error,
                   "The MAC address of the next hop is not known on %s. Set destination-mac; "
                   "`ip link` on the receiver shows it.",
                   settings->link.uri);
}

gboolean dq_addressing_plan(DqHeaderTemplatePlan *plan, const DqTxSettings *settings,
                            const DqLinkIdentity *link, GError **error) {
  g_autofree char *inner_mac = NULL;
  *plan = (DqHeaderTemplatePlan){.ethertype = settings->ethertype,
                                 .ttl = settings->ttl ? settings->ttl : 64};
  if (!plan_inner(plan, settings, link, error) ||
      (dq_text_is_set(settings->vlan) && !plan_vlan(plan, settings->vlan, error)) ||
      (dq_text_is_set(settings->tunnel) &&
       !plan_tunnel(plan, settings->tunnel, link, &inner_mac, error)) ||
      !plan_macs(plan->tunnel ? &plan->outer : &plan->inner, settings, link, error))
    return FALSE;
  if (!plan->tunnel)
    return TRUE;
  memcpy(plan->inner.source_mac, plan->outer.source_mac, DQ_MAC_SIZE);
  memcpy(plan->inner.destination_mac, plan->outer.destination_mac, DQ_MAC_SIZE);
  return !inner_mac || parse_mac("inner-mac", inner_mac, plan->inner.destination_mac, error);
}
