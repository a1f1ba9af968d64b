/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From an interface to its engine and addresses. */
#include "setup/yaml/mapping.h"

#include "memory/allocator.h"

typedef struct {
  char *scheme, *host;
  int port; /* Not above 0 where there is none. */
  guint line;
} End;

static void clear_end(End *end) {
  g_free(end->scheme);
  g_free(end->host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(End, clear_end)

static void map_raw(const DqConfig *config, DqPart *part) {
  const char *address = dq_node_text(part->interface, "address");
  const guint line = dq_node_line(part->interface, "address");
  const gboolean is_pci =
      address && g_regex_match_simple("(?i)^([0-9a-f]{4,5}:)?[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]$",
                                      address, G_REGEX_RAW, 0);
  const gboolean is_name = address && !g_hostname_is_ip_address(address) &&
                           g_regex_match_simple("^[\\w.-]{1,15}$", address, G_REGEX_RAW, 0);
  const char *scheme = dq_node_is(config->top, "engine", "ibverbs") ? "verbs"
                       : is_pci                                     ? "dpdk"
                                                                    : "xdp";
  if (dq_map_is_loopback(config, part->interface))
    dq_item_set(part->item, line, "uri", "dpdk://net_ring0");
  else if (is_pci || is_name)
    dq_item_set(part->item, line, "uri", "%s://%s%s", scheme,
                is_pci && strlen(address) == 7 ? "0000:" : "", address);
  else
    dq_diagnostics_error(config->diagnostics, line,
                         "address cannot be \"%s\". Give a PCI address such as 0000:17:00.0, an "
                         "interface's name, or loopback.",
                         address ? address : "");
  if (is_name && *scheme == 'x' && !dq_map_is_loopback(config, part->interface))
    dq_diagnostics_note(config->diagnostics, line,
                        "An interface that is given by name is used through AF_XDP. For DPDK, give "
                        "its PCI address.");
}

/* @side is local or remote. */
static End read_end(const DqConfig *config, const DqNode *interface, const char *side) {
  const DqNode *socket = dq_node_get(interface, "socket_config");
  g_autofree char *key = g_strconcat(side, "_addr", NULL);
  g_autofree char *ip_key = g_strconcat(side, "_ip", NULL),
                  *port_key = g_strconcat(side, "_port", NULL);
  const char *uri = dq_node_text(socket, key);
  End end = {.line = dq_node_line(socket, uri ? key : ip_key)};
  if (uri &&
      (!g_uri_split_network(uri, G_URI_FLAGS_NONE, &end.scheme, &end.host, &end.port, NULL) ||
       !g_strv_contains((const char *[]){"udp", "tcp", "roce", "rdma", NULL}, end.scheme)))
    dq_diagnostics_error(
        config->diagnostics, end.line,
        "%s cannot be \"%s\". Write udp://, tcp:// or roce://, a host, and a port up to 65535.",
        key, uri);
  if (g_strcmp0(end.scheme, "rdma") == 0)
    g_strlcpy(end.scheme, "roce", sizeof "roce");
  end.host = end.host ? end.host : g_strdup(dq_node_text(socket, ip_key));
  end.port = end.port > 0 ? end.port : (int)dq_node_number(socket, port_key, 0);
  return end;
}

static gboolean is_whole(const End *end) {
  return end->host && end->port > 0;
}

/* Where an interface names no peer, that is the file's one interface of the other mode. */
static End find_peer(const DqConfig *config, const DqPart *part, gboolean serves) {
  const DqNode *interface, *other = NULL;
  guint count = 0;
  DQ_EACH_NODE (interface, dq_node_get(config->top, "interfaces"))
    if (dq_node_is(dq_node_get(interface, "socket_config"), "mode", serves ? "client" : "server") &&
        ++count)
      other = interface;
  const char *host = serves ? NULL : dq_node_text(part->bench, "server_address");
  if (host && g_hostname_is_ip_address(host))
    return (End){NULL, g_strdup(host),
                 (int)MIN(dq_node_number(part->bench, "server_port", 0), 65536),
                 dq_node_line(part->bench, "server_port")};
  return count == 1 ? read_end(config, other, "local") : (End){0};
}

static const char *choose_scheme(const DqConfig *config, const DqPart *part, const End *local,
                                 const End *remote) {
  if (local->scheme && remote->scheme && !g_str_equal(local->scheme, remote->scheme))
    dq_diagnostics_error(config->diagnostics, remote->line,
                         "local_addr and remote_addr differ in their protocol. Give one.");
  if (local->scheme || remote->scheme)
    return local->scheme ? local->scheme : remote->scheme;
  if (dq_node_get(part->interface, "roce_config") || dq_node_is(config->top, "engine", "ibverbs"))
    return "roce";
  dq_diagnostics_note(
      config->diagnostics, local->line,
      "No address names a protocol, so it is UDP. For another, write local_addr: tcp://HOST:PORT.");
  return "udp";
}

static void map_roce(const DqConfig *config, DqPart *part, const End *local, gboolean serves) {
  const DqNode *roce = dq_node_get(part->interface, "roce_config");
  const guint64 size = dq_node_number(part->bench, "message_size", 0);
  if (dq_node_is(roce, "transport_mode", "UC"))
    dq_diagnostics_note(
        config->diagnostics, dq_node_line(roce, "transport_mode"),
        "transport_mode UC has no effect here: messages go over RC, so the peer must use that.");
  if (!serves && local->host)
    dq_item_set(part->item, local->line, "local-address", "%s", local->host);
  if (part->kind == DQ_PART_SOURCE)
    dq_item_set(part->item, part->node->line, "record-size", "%lu",
                size ? MIN(size, DQ_ALLOCATOR_BLOCK) : DQ_ALLOCATOR_BLOCK);
}

static void map_socket(const DqConfig *config, DqPart *part) {
  const DqNode *socket = dq_node_get(part->interface, "socket_config");
  const gboolean serves = dq_node_is(socket, "mode", "server"),
                 receives = part->kind == DQ_PART_SOURCE;
  g_auto(End) local = read_end(config, part->interface, "local");
  g_auto(End) remote = read_end(config, part->interface, "remote");
  g_auto(End) peer = is_whole(&remote) ? (End){0} : find_peer(config, part, serves);
  const char *scheme = choose_scheme(config, part, &local, &remote);
  const gboolean is_udp = g_str_equal(scheme, "udp"), listens = is_udp ? receives : serves;
  const char *address = dq_node_text(part->interface, "address");
  if (!local.host && address && g_hostname_is_ip_address(address))
    local.host = g_strdup(address);
  const End *end = listens ? &local : is_whole(&remote) ? &remote : &peer;
  if (is_whole(end))
    dq_item_set(part->item, end->line, "uri",
                strchr(end->host, ':') ? "%s://[%s]:%d" : "%s://%s:%d", scheme, end->host,
                end->port);
  else if (serves && listens)
    dq_diagnostics_error(
        config->diagnostics, local.line,
        "A server needs local_addr with a host and a port, as %s://192.0.2.1:4096.", scheme);
  else
    part->lacks = listens ? "local_addr has no port" : "there is no remote_addr";
  if (!is_udp && serves != receives)
    dq_item_set(part->item, dq_node_line(socket, "mode"), "role", serves ? "server" : "client");
  if (g_str_equal(scheme, "roce"))
    map_roce(config, part, &local, serves);
  else if (!listens && local.port > 0)
    dq_diagnostics_note(config->diagnostics, local.line,
                        "The port of local_addr has no effect on sending: the system chooses one.");
}

void dq_map_link(const DqConfig *config, DqPart *part) {
  const gboolean is_socket = dq_map_is_socket(part->interface);
  if (dq_node_is(config->top, "stream_type", is_socket ? "raw" : "socket"))
    dq_diagnostics_error(config->diagnostics, part->interface->line,
                         "%s has %s socket_config, and stream_type is %s. Correct one.",
                         dq_node_text(part->interface, "name"), is_socket ? "a" : "no",
                         is_socket ? "raw" : "socket");
  else if (dq_node_is(config->top, "engine", is_socket ? "dpdk" : "socket"))
    dq_diagnostics_error(config->diagnostics, dq_node_line(config->top, "engine"),
                         "engine %s does not suit an interface with%s socket_config. Leave it out.",
                         dq_node_text(config->top, "engine"), is_socket ? "" : "out");
  else
    (is_socket ? map_socket : map_raw)(config, part);
  if (dq_node_number(part->node, "id", 0))
    dq_item_set(part->item, dq_node_line(part->node, "id"), "queue", "%lu",
                dq_node_number(part->node, "id", 0));
}
