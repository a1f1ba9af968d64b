/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Getting the bytes of announced buffers into memory, in each mode of wire=framed. */
#pragma once

#include "rdma/framed/control-channel.h"
#include "rdma/receive-blocks.h"
#include "rdma/ring.h"

typedef struct {
  DqCargo cargo;
  DqExtent source; /* Where it is to be read. In mode=post, @key is its page. */
  gsize record_length;
  /* The landing's own. */
  DqKey *key;
  gsize arrived;
  guint64 last_work;
} DqArrival;

/* Each buffer is announced, placed, landed and taken, in order. */
typedef struct {
  DqChannel *channel;
  DqTalk *talk;
  DqMode mode; /* 0 while there is no connection. */
  DqBlocks blocks;
  DqArrival arrivals[DQ_WINDOW];
  guint64 announced, placed, landed, taken;
  gboolean is_starved;

  /* mode=post */
  DqRing ring;
  DqKey *pages;
  DqStream *stream;
} DqLanding;

static inline DqArrival *dq_landing_at(DqLanding *landing, guint64 number) {
  return &landing->arrivals[number % DQ_WINDOW];
}

/* A failure of these with DQ_ERROR_SETTINGS is one to tell the peer. */

/* The connection is up, and its talk open. */
gboolean dq_landing_begin(DqLanding *landing, GError **error);
/* Takes the buffer of @record. */
gboolean dq_landing_announce(DqLanding *landing, DqRecord *record, GError **error);
/* Takes the channel's last receive. */
gboolean dq_landing_receive(DqLanding *landing, GError **error);
/* Grants blocks, and places and lands what can be. */
gboolean dq_landing_advance(DqLanding *landing, GError **error);
/* The pair is closed. Returns how many buffers had not landed. Those that had can still be taken.
 */
guint64 dq_landing_end(DqLanding *landing);
