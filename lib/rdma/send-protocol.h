/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How an outlet's buffers become requests. Each buffer is announced, placed and done, in order. */
#pragma once

#include "rdma/buffer.h"
#include "rdma/connection.h"

#define DQ_LOADS 256

typedef struct {
  DqCargo cargo;
  DqKey *key;         /* NULL if it goes inline. */
  gboolean scattered; /* Its packets lie apart, where the burst says. */
  guint64 number;     /* On this connection, from 0. */
  guint64 last_work;
} DqLoad;

typedef struct DqSendWire DqSendWire;
struct DqSendWire {
  /* Queues its requests and sets @last_work, or returns FALSE to be asked again. */
  gboolean (*place)(DqSendWire *wire, DqLoad *load);

  /* All the rest is optional. */

  gboolean (*open)(DqSendWire *wire, GError **error); /* For each connection. */
  void (*hear)(DqSendWire *wire);
  gboolean (*check)(DqSendWire *wire, const DqCargo *cargo, GError **error);
  gboolean (*announce)(DqSendWire *wire, DqLoad *load);
  /* Whether all announcements are queued. */
  gboolean (*flush)(DqSendWire *wire);
  /* Whether the peer has what it needs of the memory, once the requests have completed. */
  gboolean (*has_landed)(DqSendWire *wire, const DqLoad *load);
  /* All is placed. Whether the peer knows the end. */
  gboolean (*end)(DqSendWire *wire);
  /* How many buffers the peer has confirmed on this connection. */
  guint64 (*taken)(DqSendWire *wire);
  void (*clear)(DqSendWire *wire);

  DqAccess access;    /* That the peer needs to the buffers. */
  gsize least_packet; /* It sends a scattered burst whose packets have this size on average. */
};

/* Each sets up @channel, which the caller clears in any case. Free the result with g_free(). */
DqSendWire *dq_framed_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                               GError **error);
DqSendWire *dq_plain_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                              GError **error);
DqSendWire *dq_fpga_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                             GError **error);
