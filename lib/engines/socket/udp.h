/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The udp:// engine: the kernel's sockets. */
#pragma once

#include "engines/engine.h"

DqRx *dq_udp_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error);
DqTx *dq_udp_open_tx(const DqTxSettings *settings, DqReport *report, GError **error);

/* Takes @socket. */
DqTx *dq_udp_wrap_in_tunnel(DqTx *socket, const DqTxSettings *settings, DqReport *report,
                            GError **error);

/* Appends sockets that are set up and bound as @settings say to @sockets: one, or as many as the
 * groups need. With `multicast-groups`, @markers gets descriptors that must stay open until those
 * are closed. Both arrays are from dq_sockets_new(). */
gboolean dq_udp_listen(const DqRxSettings *settings, DqReport *report, GArray *sockets,
                       GArray *markers, guint *port, GError **error);
