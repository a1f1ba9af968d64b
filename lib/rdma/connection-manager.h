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
  gint64 due;

  /* The rest is its own. */
  const DqLinkSettings *link;
  DqReport *report;
  GArray *allowed;
  enum { DQ_DIAL_IDLE, DQ_DIAL_ROUTING, DQ_DIAL_OPENED, DQ_DIAL_CONNECTING, DQ_DIAL_UP } state;
  gint64 gives_up;
  const char *why;
} DqDialer;

/* @settings are lent. Clear @dialer whether or not this succeeds. */
gboolean dq_dialer_init(DqDialer *dialer, const DqRdmaSettings *settings, gboolean sends,
                        DqReport *report, GError **error);
void dq_dialer_clear(DqDialer *dialer);

/* DQ_CALL_ROUTED gives the @pair, to post receives on before the next call. After
 * DQ_CALL_UNANSWERED and DQ_CALL_DOWN, hang up. DQ_CALL_NONE: wait for the connector or @due. */
DqCallEvent dq_dialer_next(DqDialer *dialer, DqPair **pair, GError **error);
void dq_dialer_hang_up(DqDialer *dialer);
