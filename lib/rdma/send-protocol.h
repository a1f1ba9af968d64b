/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a sender's buffers become requests. Each buffer is announced, placed and done, in order. */
#pragma once

#include "rdma/buffer.h"
#include "rdma/connection.h"

#define DQ_PENDING_SENDS 256

typedef struct {
  DqRdmaBuffer buffer;
  DqMr *key;          /* NULL if it goes inline. */
  gboolean scattered; /* Its packets lie apart, where the burst says. */
  guint64 number;     /* On this connection, from 0. */
  guint64 last_work;
} DqPendingSend;

typedef struct DqSendProtocol DqSendProtocol;
struct DqSendProtocol {
  /* Queues its requests and sets @last_work, or returns FALSE to be asked again. */
  gboolean (*place)(DqSendProtocol *wire, DqPendingSend *send);

  /* All the rest is optional. */

  gboolean (*open)(DqSendProtocol *wire, GError **error); /* For each connection. */
  void (*on_receive)(DqSendProtocol *wire);
  gboolean (*check)(DqSendProtocol *wire, const DqRdmaBuffer *buffer, GError **error);
  gboolean (*announce)(DqSendProtocol *wire, DqPendingSend *send);
  /* Whether all announcements are queued. */
  gboolean (*flush)(DqSendProtocol *wire);
  /* Whether the peer has what it needs of the memory, once the requests have completed. */
  gboolean (*has_landed)(DqSendProtocol *wire, const DqPendingSend *send);
  /* All is placed. Whether the peer knows the end. */
  gboolean (*end)(DqSendProtocol *wire);
  /* How many buffers the peer has confirmed on this connection. */
  guint64 (*taken)(DqSendProtocol *wire);
  void (*clear)(DqSendProtocol *wire);

  DqAccess access;    /* That the peer needs to the buffers. */
  gsize least_packet; /* It sends a scattered burst whose packets have this size on average. */
};

/* Each sets up @connection, which the caller clears in any case. Free the result with g_free(). */
DqSendProtocol *dq_framed_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                   DqReport *report, GError **error);
DqSendProtocol *dq_plain_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                  DqReport *report, GError **error);
DqSendProtocol *dq_fpga_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                 DqReport *report, GError **error);
