/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/engine.h"

#include "engines/capture.h"
#include "engines/udp.h"

const char *const dq_rx_counters[] = {
    "packets",
    "bytes",
    "bursts",
    "dropped-kernel",
    "dropped-truncated",
    "dropped-fragments",
    "dropped-malformed",
    "dropped-protocol",
    "dropped-unmatched",
    NULL,
};

const char *const dq_tx_counters[] = {
    "packets", "bytes", "bursts", "dropped-oversize", "refused", NULL,
};

static const DqEngine engines[] = {
    {.scheme = "udp", .live = TRUE, .open_rx = dq_udp_open_rx, .open_tx = dq_udp_open_tx},
    {.scheme = "file", .open_rx = dq_capture_open},
};

const DqEngine *dq_engine_find(const char *uri, GError **error) {
  const char *scheme = g_uri_peek_scheme(uri);
  for (guint i = 0; i < G_N_ELEMENTS(engines); i++)
    if (g_strcmp0(scheme, engines[i].scheme) == 0)
      return &engines[i];
  g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
              "uri=%s names no engine. Write udp://HOST:PORT, or file:///PATH to read a capture.",
              uri);
  return NULL;
}
