/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/link.h"

#include "flow/rule.h"
#include "memory/allocator.h"
#include "private/properties.h"

#define AT(member) klass, offset + offsetof(DqLinkSettings, member)

void add_connection_properties(gpointer klass, guint offset) {
  static const GEnumValue roles[] = {
      {DQ_ROLE_AUTO, "A source listens, and a sink connects", "auto"},
      {DQ_ROLE_CLIENT, "Connect", "client"},
      {DQ_ROLE_SERVER, "Listen", "server"},
      {0},
  };
  gst_daqiri_add_enum(AT(role), "role", "GstDaqiriRole", roles,
                      "Which end of a connection this is");
  gst_daqiri_add_boolean(AT(reconnect), "reconnect", FALSE,
                         "Go on with another connection when the last has ended");
  gst_daqiri_add_uint(AT(connect_timeout_ms), "connect-timeout-ms", 30000,
                      "How long a client tries for its first connection (0: for ever)");
  gst_daqiri_add_string(AT(allow_peer), "allow-peer", NULL,
                        "RoCE: the only peers, as 192.0.2.7,198.51.100.0/24 (none: any)");
  gst_daqiri_add_string(AT(local_address), "local-address", NULL,
                        "RoCE: the address to connect or send from (none: the route's)");
  gst_daqiri_add_int(AT(gid_index), "gid-index", -1,
                     "RoCE: the GID to use (-1: the RoCE v2 one of the local address)");
  gst_daqiri_add_int(AT(traffic_class), "traffic-class", -1,
                     "RoCE: the IP traffic class, which is DSCP times 4 (-1: the system's)");
  gst_daqiri_set_range(klass, "gid-index", -1, 255);
  gst_daqiri_set_range(klass, "traffic-class", -1, 255);
}

void add_link_properties(gpointer klass, guint offset) {
  static const GEnumValue offloads[] = {
      {DQ_OFFLOAD_AUTO, "In the NIC where it accepts, or else in software", "auto"},
      {DQ_OFFLOAD_REQUIRE, "In the NIC, or an error", "require"},
      {DQ_OFFLOAD_OFF, "In software", "off"},
      {0},
  };
  static const GEnumValue polls[] = {
      {DQ_POLL_SLEEP, "Sleep while there is nothing to do", "sleep"},
      {DQ_POLL_BUSY, "Keep a core spinning", "busy"},
      {0},
  };
  gst_daqiri_add_string(AT(uri), "uri", NULL,
                        "udp://HOST:PORT, tcp://HOST:PORT, xdp://INTERFACE, dpdk://DEVICE, "
                        "verbs://DEVICE or roce://HOST:PORT");
  gst_daqiri_add_uint(AT(queue), "queue", 0, "Its number among the elements that share the uri");
  gst_daqiri_add_enum(AT(offload), "offload", "GstDaqiriOffload", offloads,
                      "Where flow rules run, and where checksums are made");
  gst_daqiri_add_enum(AT(poll), "poll", "GstDaqiriPoll", polls, "How to wait");
  gst_daqiri_add_string(AT(multicast_iface), "multicast-iface", NULL,
                        "UDP: the interface for a multicast group");
  gst_daqiri_add_string(AT(socket_options), "socket-options", NULL,
                        "UDP and TCP: options such as IP_TOS=0x10,SO_PRIORITY=6");
  add_connection_properties(klass, offset);
  gst_daqiri_add_string(AT(eal_args), "eal-args", NULL,
                        "DPDK: arguments for its environment, which starts once a process");
  gst_daqiri_add_uint(AT(mtu), "mtu", 0,
                      "The largest IP packet, on a port that the kernel lacks (0: 9000). RoCE: "
                      "a packet's payload (0: the path's)");
  gst_daqiri_set_range(klass, "queue", 0, DQ_MAX_QUEUES - 1);
  gst_daqiri_set_range(klass, "mtu", 0, 16000);
}

void add_pool_size_property(gpointer klass, guint offset) {
  gst_daqiri_add_uint64(klass, offset, "pool-size", DQ_DEFAULT_POOL_SIZE,
                        "The most bytes of packets that downstream may hold");
  gst_daqiri_set_range(klass, "pool-size", 4 * DQ_ALLOCATOR_BLOCK, 1024 * DQ_GIB);
}

void report_unused_property(GstElement *element, const char *name, const char *where,
                            DqReport *report) {
  GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  g_auto(GValue) value = G_VALUE_INIT;
  if (!spec)
    return;
  g_object_get_property(G_OBJECT(element), name, &value);
  /* A pipeline file leaves a property empty where its variable is not given. */
  const gboolean is_empty =
      G_VALUE_HOLDS_STRING(&value) && g_strcmp0(g_value_get_string(&value), "") == 0;
  if (!is_empty && !g_param_value_defaults(spec, &value))
    dq_report_notice(report, DQ_NOTICE_INFO, "%s has no effect on %s.", name, where);
}

void report_unused_properties(GstElement *element, const char *uri, DqReport *report) {
  static const char *const users[][2] = {
      {"multicast-groups", "udp xdp dpdk verbs"},
      {"multicast-iface", "udp"},
      {"multicast-source", "udp xdp dpdk verbs"},
      {"buffer-size", "udp"},
      {"gro", "udp"},
      {"gso", "udp"},
      {"socket-options", "udp tcp"},
      {"role", "tcp roce"},
      {"reconnect", "tcp roce"},
      {"connect-timeout-ms", "tcp roce"},
      {"record-size", "tcp roce"},
      {"allow-peer", "roce"},
      {"local-address", "roce"},
      {"gid-index", "roce"},
      {"traffic-class", "roce"},
      {"eal-args", "dpdk"},
      {"mtu", "dpdk verbs roce"},
      {"striding", "verbs"},
      {"speed", "file"},
      {"segment-size", "file xdp dpdk verbs"},
      {"idle-eos-ms", "udp tcp xdp dpdk verbs roce"},
      {"ttl", "udp xdp dpdk verbs"},
      {"destination", "udp xdp dpdk verbs"},
      {"source", "udp xdp dpdk verbs"},
      {"destination-mac", "udp xdp dpdk verbs"},
      {"source-mac", "udp xdp dpdk verbs"},
  };
  const char *scheme = g_uri_peek_scheme(uri);
  g_autofree char *where = g_strconcat(scheme, "://", NULL);
  for (guint i = 0; scheme && i < G_N_ELEMENTS(users); i++)
    if (!strstr(users[i][1], scheme))
      report_unused_property(element, users[i][0], where, report);
}
