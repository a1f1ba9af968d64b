/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "link.h"

#include "daqiri-properties.h"

#define AT(member) klass, offset + offsetof(DqLinkSettings, member)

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
  static const GEnumValue roles[] = {
      {DQ_ROLE_AUTO, "A source listens, and a sink connects", "auto"},
      {DQ_ROLE_CLIENT, "Connect", "client"},
      {DQ_ROLE_SERVER, "Listen", "server"},
      {0},
  };
  gst_daqiri_add_string(AT(uri), "uri", NULL,
                        "udp://HOST:PORT, tcp://HOST:PORT, xdp://INTERFACE, dpdk://DEVICE or "
                        "verbs://DEVICE");
  gst_daqiri_add_uint(AT(queue), "queue", 0, "Its number among the elements that share the uri");
  gst_daqiri_add_enum(AT(offload), "offload", "GstDaqiriOffload", offloads,
                      "Where flow rules run, and where checksums are made");
  gst_daqiri_add_enum(AT(poll), "poll", "GstDaqiriPoll", polls, "How to wait");
  gst_daqiri_add_string(AT(multicast_iface), "multicast-iface", NULL,
                        "UDP: the interface for a multicast group");
  gst_daqiri_add_string(AT(socket_options), "socket-options", NULL,
                        "UDP and TCP: options such as IP_TOS=0x10,SO_PRIORITY=6");
  gst_daqiri_add_enum(AT(role), "role", "GstDaqiriRole", roles, "TCP: which end this is");
  gst_daqiri_add_boolean(AT(reconnect), "reconnect", FALSE,
                         "TCP: go on with another connection when the last has ended");
  gst_daqiri_add_uint(AT(connect_timeout_ms), "connect-timeout-ms", 30000,
                      "TCP: how long a client tries for its first connection (0: for ever)");
  gst_daqiri_add_string(AT(eal_args), "eal-args", NULL,
                        "DPDK: arguments for its environment, which starts once a process");
  gst_daqiri_add_uint(AT(mtu), "mtu", 0,
                      "DPDK: the largest IP packet (0: 9000, or a kernel interface's own)");
}

void report_unused_properties(GstElement *element, const char *uri, DqReport *report) {
  static const char *const users[][2] = {
      {"multicast-iface", "udp"},
      {"multicast-source", "udp"},
      {"buffer-size", "udp"},
      {"gro", "udp"},
      {"gso", "udp"},
      {"socket-options", "udp tcp"},
      {"role", "tcp"},
      {"reconnect", "tcp"},
      {"connect-timeout-ms", "tcp"},
      {"record-size", "tcp"},
      {"eal-args", "dpdk"},
      {"mtu", "dpdk verbs"},
      {"speed", "file"},
      {"idle-eos-ms", "udp tcp xdp dpdk verbs"},
      {"ttl", "udp xdp dpdk verbs"},
      {"destination", "udp xdp dpdk verbs"},
      {"source", "udp xdp dpdk verbs"},
      {"destination-mac", "udp xdp dpdk verbs"},
      {"source-mac", "udp xdp dpdk verbs"},
  };
  const char *scheme = g_uri_peek_scheme(uri);
  for (guint i = 0; scheme && i < G_N_ELEMENTS(users); i++) {
    GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), users[i][0]);
    g_auto(GValue) value = G_VALUE_INIT;
    if (!spec || strstr(users[i][1], scheme))
      continue;
    g_object_get_property(G_OBJECT(element), spec->name, &value);
    if (!g_param_value_defaults(spec, &value))
      dq_report_notice(report, DQ_NOTICE_INFO, "%s has no effect on %s://.", spec->name, scheme);
  }
}
