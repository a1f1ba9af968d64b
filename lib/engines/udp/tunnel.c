/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* VXLAN on a socket: each packet is copied behind the tunnel's header and the frame's. */
#include "engines/addressing.h"
#include "engines/engine.h"

#define BATCH 256
#define UDP_HEADER 8

typedef struct {
  DqTx tx;
  DqTx *socket;
  DqReport *report;
  DqHeaderTemplate header_template;
  GByteArray *bytes;
} Tunnel;

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  Tunnel *tunnel = (Tunnel *)tx;
  const DqHeaderTemplate *header_template = &tunnel->header_template;
  const guint skip = header_template->outer_udp + UDP_HEADER, added = header_template->size - skip;
  const gsize stride = DQ_MAX_HEADERS + G_MAXUINT16;
  g_autoptr(DqBurst) wrapped = dq_burst_new(MIN(count, BATCH));
  g_byte_array_set_size(tunnel->bytes, BATCH * stride);
  guint8 *next = tunnel->bytes->data;
  for (const DqPacket *packet = burst->packets + first; !dq_burst_is_full(wrapped); packet++) {
    /* One that is too long stays so, and is never read. */
    guint size = MIN(packet->length, G_MAXUINT16);
    dq_header_template_write(header_template, next, packet->data, size);
    dq_burst_add(wrapped, (DqPacket){next + skip, .length = added + size});
    next = mempcpy(next + header_template->size, packet->data, size);
  }
  guint64 *counters = tunnel->report->unpublished, before = counters[DQ_TX_PACKETS];
  DqStatus status = tunnel->socket->send(tunnel->socket, wrapped, 0, wrapped->count, taken, error);
  counters[DQ_TX_BYTES] -= (counters[DQ_TX_PACKETS] - before) * added;
  return status;
}

static void close_tunnel(DqTx *tx) {
  Tunnel *tunnel = (Tunnel *)tx;
  tunnel->socket->close(tunnel->socket);
  g_byte_array_unref(tunnel->bytes);
  g_free(tunnel);
}

DqTx *dq_udp_wrap_in_tunnel(DqTx *socket, const DqTxSettings *settings, DqReport *report,
                            GError **error) {
  Tunnel *tunnel = g_new(Tunnel, 1);
  DqHeaderTemplatePlan plan;
  *tunnel = (Tunnel){{send_packets, close_tunnel, socket->fd, socket->events, DQ_NEVER},
                     socket,
                     report,
                     .bytes = g_byte_array_new()};
  if (!dq_addressing_plan(&plan, settings, &(DqLinkIdentity){{2, [5] = 1}, .is_socket = TRUE},
                          error)) {
    close_tunnel(&tunnel->tx);
    return NULL;
  }
  dq_header_template_init(&tunnel->header_template, &plan);
  return &tunnel->tx;
}
