/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making one reliable connection at a time, as a client or a server: trying again, admitting peers,
 * and the greeting that each end gives. No call waits. */
#pragma once

#include "rdma/route.h"
#include "rdma/settings.h"

#define DQ_PROTOCOL_VERSION 1

/* With wire=plain none is given. */
typedef struct {
  guint version; /* 0: there was none. */
  gboolean sends;
  DqMode mode;   /* This and the rest only from the end that sends. */
  guint refusal; /* Only in a rejection. */
  guint page_count;
  guint64 frame_size;
} DqGreeting;

typedef struct {
  DqConnector *connector;
  DqGreeting own, peer;
  DqAddress address; /* The peer's. */
  gboolean is_server;
  gint64 deadline;

  /* The rest is private. */
  const DqLinkSettings *link;
  DqReport *report;
  GArray *allowed;
  enum {
    DQ_CM_STATE_IDLE,
    DQ_CM_STATE_ROUTING,
    DQ_CM_STATE_OPENED,
    DQ_CM_STATE_CONNECTING,
    DQ_CM_STATE_UP
  } state;
  gint64 connect_deadline;
  const char *why;
} DqConnectionManager;

/* @settings are lent. Clear @manager whether or not this succeeds. */
gboolean dq_connection_manager_init(DqConnectionManager *manager, const DqRdmaSettings *settings,
                                    gboolean sends, DqReport *report, GError **error);
void dq_connection_manager_clear(DqConnectionManager *manager);

/* DQ_CM_ROUTED gives the @qp, to post receives on before the next call. After
 * DQ_CM_UNANSWERED and DQ_CM_DOWN, hang up. DQ_CM_NONE: wait for the connector or @deadline. */
DqCmEvent dq_connection_manager_next(DqConnectionManager *manager, DqQueuePair **qp,
                                     GError **error);
void dq_connection_manager_hang_up(DqConnectionManager *manager);
