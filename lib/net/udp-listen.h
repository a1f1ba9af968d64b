/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Opening the sockets that receive on a udp:// URI. */
#pragma once

#include "base/report.h"
#include "net/settings.h"

/* Appends sockets that are set up and bound as @settings say to @sockets: one, or as many as the
 * groups need. With `multicast-groups`, @markers gets descriptors that must stay open until those
 * are closed. Both arrays are from dq_sockets_new(). */
gboolean dq_udp_listen(const DqRxSettings *settings, DqReport *report, GArray *sockets,
                       GArray *markers, guint *port, GError **error);
