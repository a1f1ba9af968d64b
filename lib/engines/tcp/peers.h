/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The connections of a TCP client or server: making them, losing them and making them again. No
 * call waits. */
#pragma once

#include "engines/engine.h"
#include "net/endpoint.h"

#define DQ_MAX_PEERS 256

typedef struct {
  int fd;
  guint number; /* In order of connection, from 0. */
  DqTuple tuple;
  gsize progress; /* The engine's, like @data, which is freed with g_free(). */
  guint8 *data;
} DqPeer;

typedef struct {
  int epoll;       /* Readable when there is something to do. */
  gint64 deadline; /* Or else the time. */
  GPtrArray *connected;
  gboolean is_server, reconnect;
  guint port;

  /* The rest is private. */
  char *uri, *options;
  DqEndpoint endpoint;
  guint events, count;
  int fd; /* That listens, or is connecting. */
  int last_errno;
  gboolean has_warned;
  gint64 timeout, connect_deadline;
  DqReport *report;
} DqPeers;

/* The epoll set watches connections for @events. Clear @peers whether or not this succeeds. */
gboolean dq_peers_init(DqPeers *peers, const DqLinkSettings *settings, gboolean serves_by_default,
                       guint events, DqReport *report, GError **error);
void dq_peers_clear(DqPeers *peers);

/* Accepts or connects. Call it before looking at the connections. */
gboolean dq_peers_update(DqPeers *peers, GError **error);
void dq_peers_drop(DqPeers *peers, DqPeer *peer);
