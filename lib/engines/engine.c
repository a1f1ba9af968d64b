/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/engine.h"

const char *const dq_rx_counters[] = {
    "packets",
    "bytes",
    "bursts",
    "dropped-kernel",
    "dropped-nic",
    "dropped-truncated",
    "dropped-fragments",
    "dropped-malformed",
    "dropped-checksum",
    "dropped-protocol",
    "dropped-unmatched",
    "dropped-rule",
    "dropped-queue",
    "copied",
    "disconnects",
    NULL,
};

const char *const dq_tx_counters[] = {
    "packets", "bytes", "bursts", "dropped-oversize", "refused", "copied", "disconnects", NULL,
};

static const DqEngine engines[] = {
    {"udp", TRUE, dq_udp_open_rx, dq_udp_open_tx, .is_socket = TRUE},
    {"tcp", TRUE, dq_tcp_open_rx, dq_tcp_open_tx, .is_socket = TRUE},
    {"xdp", TRUE, dq_nic_open_rx, dq_nic_open_tx},
    {"dpdk", TRUE, dq_nic_open_rx, dq_nic_open_tx},
    {"verbs", TRUE, dq_nic_open_rx, dq_nic_open_tx},
    {"roce", TRUE, dq_roce_open_rx, dq_roce_open_tx, .is_socket = TRUE},
    {"file", FALSE, dq_capture_open},
};

char *dq_uri_from_text(const char *text) {
  if (!dq_text_is_set(text) || strstr(text, "://") || dq_engine_find(text, NULL) ||
      g_regex_match_simple("^[^/]*:\\d+$", text, G_REGEX_RAW, 0))
    return g_strdup(text);
  g_autofree char *path = g_canonicalize_filename(text, NULL);
  return g_filename_to_uri(path, NULL, NULL);
}

const DqEngine *dq_engine_find(const char *uri, GError **error) {
  const char *scheme = g_uri_peek_scheme(uri);
  for (guint i = 0; i < G_N_ELEMENTS(engines); i++)
    if (g_strcmp0(scheme, engines[i].scheme) == 0)
      return &engines[i];
  g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
              "uri=%s names no engine. Write udp://HOST:PORT, tcp://HOST:PORT, xdp://INTERFACE, "
              "dpdk://DEVICE, verbs://DEVICE, roce://HOST:PORT or the path of a capture.",
              uri);
  return NULL;
}

gboolean dq_engine_check_flows(const DqEngine *engine, const DqFlows *flows, GError **error) {
  for (const DqRule *rule = flows->rules; engine->is_socket && rule < flows->rules + flows->count;
       rule++)
    if (rule->tunnel > DQ_TUNNEL_VXLAN || !dq_span_is_any(rule->vlan) ||
        (!rule->tunnel && (rule->raw || !(rule->kinds >> DQ_KIND_UDP & 1))))
      return dq_refuse(error,
                       "flows: the rule with id %u needs whole frames, for a VLAN, GRE, eCPRI or "
                       "raw, and a socket has none. Use xdp://, or the kernel's own VLAN or tunnel "
                       "interface.",
                       rule->id);
  return TRUE;
}
