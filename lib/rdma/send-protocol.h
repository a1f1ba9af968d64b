/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a sender's buffers become requests. Each buffer is announced, placed and done, in order. */
#pragma once

#include "rdma/buffer.h"
#include "rdma/connection.h"

#define DQ_PENDING_SENDS 256

typedef struct {
  DqRdmaBuffer buffer;
  DqMr *mr;           /* NULL if it goes inline. */
  gboolean scattered; /* Its packets lie apart, where the burst says. */
  guint64 number;     /* On this connection, from 0. */
  guint64 last_work;
} DqPendingSend;

typedef struct DqSendProtocol DqSendProtocol;
struct DqSendProtocol {
  /* Queues its requests and sets @last_work, or returns FALSE to be asked again. */
  gboolean (*place)(DqSendProtocol *protocol, DqPendingSend *send);

  /* All the rest is optional. */

  gboolean (*open)(DqSendProtocol *protocol, GError **error); /* For each connection. */
  void (*on_receive)(DqSendProtocol *protocol);
  gboolean (*check)(DqSendProtocol *protocol, const DqRdmaBuffer *buffer, GError **error);
  gboolean (*announce)(DqSendProtocol *protocol, DqPendingSend *send);
  /* Whether all announcements are queued. */
  gboolean (*flush)(DqSendProtocol *protocol);
  /* Once all is placed: sends the end, and returns whether the peer has confirmed it. */
  gboolean (*end)(DqSendProtocol *protocol);
  void (*clear)(DqSendProtocol *protocol);

  /* The peer's counts on this connection: of the buffers whose memory it no longer needs, where
   * completions do not show that, and of those that it has confirmed. */
  const guint64 *landed, *taken;
  DqAccess access;    /* The access to the buffers that the peer needs. */
  gsize least_packet; /* A scattered burst is copied if its packets are smaller on average. */
};

/* Sets up @connection, which the caller clears in any case. Free the result with g_free(). */
typedef DqSendProtocol *DqSendProtocolNew(const DqRdmaSettings *settings, DqConnection *connection,
                                          DqReport *report, GError **error);
DqSendProtocolNew dq_framed_send_new, dq_plain_send_new;
