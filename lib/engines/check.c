/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/engine.h"

#include "engines/addressing.h"
#include "engines/flow-table.h"
#include "net/endpoint.h"

static gboolean check_link(const DqLinkSettings *link, const DqEngine *engine, GError **error) {

  if (engine->is_socket)
    return dq_endpoint_check_uri(link->uri, error) &&
           dq_socket_apply_options(-1, link->socket_options, error);
  const char *name = strstr(link->uri, "://");
  return !engine->live || (name && name[3]) ||
         dq_refuse(error, "uri=%s names no device. Write its name after the ://.", link->uri);
}

static gboolean check_flows(const DqRxSettings *settings, const DqEngine *engine, GError **error) {
  DqFlowTable table = {0};
  if (!dq_flow_table_join(&table, settings, error))
    return FALSE;
  DqFlows *flows = dq_flow_table_compile(&table);
  const gboolean fine = dq_engine_check_flows(engine, flows, error);
  g_atomic_rc_box_release(flows);
  dq_flow_table_leave(&table, settings->link.queue);
  return fine;
}

gboolean dq_rx_check(const DqRxSettings *settings, GError **error) {
  const DqEngine *engine = dq_engine_find(settings->link.uri, error);
  return engine && check_link(&settings->link, engine, error) &&
         check_flows(settings, engine, error);
}

static gboolean check_headers(const DqTxSettings *settings, const DqEngine *engine,
                              GError **error) {
  gboolean is_udp = g_str_equal(engine->scheme, "udp"),
           has_tunnel = dq_text_is_set(settings->tunnel);
  const char *name = settings->raw                                                   ? "raw"
                     : dq_text_is_set(settings->vlan)                                ? "vlan"
                     : settings->ethertype && !(is_udp && has_tunnel)                ? "ethertype"
                     : has_tunnel && (!is_udp || !strstr(settings->tunnel, "vxlan")) ? "tunnel"
                     : settings->link.offload == DQ_OFFLOAD_REQUIRE ? "offload=require"
                                                                    : NULL;
  return !name || !engine->is_socket ||
         dq_refuse(
             error,
             "%s cannot be had on %s, where the system writes the headers. Use xdp://, or the "
             "kernel's own VLAN or tunnel interface.",
             name, settings->link.uri);
}

/* Whatever a link can supply is taken as given. */
static gboolean check_addresses(const DqTxSettings *settings, const DqEngine *engine,
                                GError **error) {
  const DqLinkIdentity link = {.is_private = TRUE, .is_socket = engine->is_socket};
  DqHeaderTemplatePlan plan;
  if (settings->raw || (link.is_socket && !dq_text_is_set(settings->tunnel)))
    return TRUE;
  const gboolean goes_nowhere =
      g_regex_match_simple("^dpdk://net_(ring|null)", settings->link.uri, G_REGEX_RAW, 0);
  if (!goes_nowhere && !settings->ethertype && !dq_text_is_set(settings->destination))
    return dq_refuse(error, DQ_NO_DESTINATION, settings->link.uri);
  return dq_addressing_plan(&plan, settings, &link, error);
}

gboolean dq_tx_check(const DqTxSettings *settings, GError **error) {
  if (!dq_text_is_set(settings->link.uri))
    return dq_refuse(error, "There is nowhere to send to. Set uri=udp://HOST:PORT.");
  const DqEngine *engine = dq_engine_find(settings->link.uri, error);
  if (engine && !engine->open_tx)
    return dq_refuse(
        error, "uri=%s cannot be sent to. Write udp://HOST:PORT, or record with filesink-gds.",
        settings->link.uri);
  return engine && check_link(&settings->link, engine, error) &&
         (settings->rate == 0 || dq_check_real("rate", settings->rate, 1, 1e15, error)) &&

         check_headers(settings, engine, error) && check_addresses(settings, engine, error);
}
