/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The steps from a configuration to properties. Each mapping reports what is wrong between keys. */
#pragma once

#include "setup/yaml/config.h"

/* Checks each key by itself, and notes those without effect. Returns the configuration's node, of
 * which nothing is certain if there were errors. */
const DqNode *dq_schema_check(const DqNode *root, DqDiagnostics *diagnostics);
/* For the keys that the mapping has not asked for. */
void dq_schema_note_unused(const DqNode *config, DqDiagnostics *diagnostics);

/* uri, and what else says where a queue's packets come from or go. */
void dq_map_link(const DqConfig *config, DqPart *part);
/* flows and isolate of a source. */
void dq_map_rx_flows(const DqConfig *config, DqPart *part);
/* The headers of a sink on a raw link. */
void dq_map_tx_headers(const DqConfig *config, DqPart *part);
void dq_map_reorder(const DqConfig *config, DqPart *part);

/* The region that @name names, or NULL. */
const DqNode *dq_map_region(const DqConfig *config, const DqNode *name);

static inline gboolean dq_map_is_loopback(const DqConfig *config, const DqNode *interface) {
  return dq_node_is(config->top, "loopback", "sw") || dq_node_is(interface, "address", "loopback");
}

static inline gboolean dq_map_is_socket(const DqNode *interface) {
  return dq_node_get(interface, "socket_config") != NULL;
}

/* One list of an interface's rx or tx. */
static inline const DqNode *dq_map_list(const DqNode *interface, const char *side,
                                        const char *key) {
  return dq_node_get(dq_node_get(interface, side), key);
}
