/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From a uri and its overrides to the two ends of a queue pair, and who may be at the other. */
#pragma once

#include "flow/rule.h"
#include "rdma/queue-pair.h"
#include "rdma/settings.h"

#define DQ_ROCE_PORT 4791

/* The uri is the local end if this one @listens, and otherwise the remote one. */
gboolean dq_route_init(DqRdmaRoute *route, const DqLinkSettings *link, gboolean listens,
                       GError **error);
/* Asks the kernel for the local end, where that is not given or is any address, and for the largest
 * IP packet. Nothing is sent. */
gboolean dq_route_complete(DqRdmaRoute *route, guint *ip_mtu, GError **error);

/* `allow-peer`, as an array of DqPrefix. An empty one allows all. */
GArray *dq_peers_parse(const DqLinkSettings *link, GError **error);
gboolean dq_peers_allow(const GArray *allowed, const DqAddress *peer);

const DqRdmaDriver *dq_rdma_driver(const DqLinkSettings *link, GError **error);
/* Completes @route, and opens an unreliable queue pair on an RDMA device. */
DqQueuePair *dq_route_open_unreliable(DqRdmaRoute *route, GError **error);
/* The same on a UDP socket, which can only write. */
DqQueuePair *dq_route_open_socket(DqRdmaRoute *route, const DqRdmaSettings *settings,
                                  DqReport *report, GError **error);
