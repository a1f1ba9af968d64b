/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Getting the bytes of announced buffers into memory, in each mode of wire=framed. */
#pragma once

#include "rdma/framed/control-channel.h"
#include "rdma/receive-blocks.h"
#include "rdma/ring.h"

typedef struct {
  DqRdmaBuffer buffer;
  DqExtent source; /* Where it is to be read. In mode=post, @rkey is its page. */
  gsize record_length;
  /* The receive window's own. */
  DqMr *mr;
  gsize arrived;
  guint64 last_work;
} DqPendingReceive;

/* A buffer is announced by its record, placed when it has memory, landed when its bytes are there,
 * and taken when it is passed on. Buffers go through each step in order. */
typedef struct {
  DqConnection *connection;
  DqControlChannel *control;
  DqMode mode; /* 0 while there is no connection. */
  DqBlocks blocks;
  DqPendingReceive arrivals[DQ_WINDOW];
  guint64 announced, placed, landed, taken;
  gboolean is_starved;

  /* mode=post */
  DqRing ring;
  DqMr *pages;
  DqStream *stream;
} DqReceiveWindow;

static inline DqPendingReceive *dq_receive_window_at(DqReceiveWindow *window, guint64 number) {
  return &window->arrivals[number % DQ_WINDOW];
}

/* Where one of these fails, the caller sends the error to the peer. */

/* The connection is up, and its control channel open. */
gboolean dq_receive_window_begin(DqReceiveWindow *window, GError **error);
/* Takes the buffer of @record. */
gboolean dq_receive_window_announce(DqReceiveWindow *window, DqControlRecord *record,
                                    GError **error);
/* Takes the connection's last receive. */
gboolean dq_receive_window_receive(DqReceiveWindow *window, GError **error);
/* Grants blocks, and places and lands what can be. */
gboolean dq_receive_window_advance(DqReceiveWindow *window, GError **error);
/* The queue pair is closed. Returns how many buffers had not landed. Those that had can still be
 * taken.
 */
guint64 dq_receive_window_end(DqReceiveWindow *window);
