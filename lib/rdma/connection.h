/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A queue pair in use: its requests in order, their pace and their credits, its registrations, and
 * whether the peer is still there. No call waits, and one thread at a time makes them. */
#pragma once

#include "rdma/connection-manager.h"
#include "rdma/mr-cache.h"

typedef enum {
  DQ_CHANNEL_IDLE,
  DQ_CHANNEL_OPENED, /* There is a pair: post the receives that must come before it is up. */
  DQ_CHANNEL_UP,
  DQ_CHANNEL_RECEIVED,
  DQ_CHANNEL_SENT,
  DQ_CHANNEL_CLOSED, /* The pair and all its keys are gone. @was_up says if it was a connection. */
  DQ_CHANNEL_FAILED,
} DqChannelEvent;

typedef struct {
  const DqRdmaSettings *settings;
  DqReport *report;
  DqDialer dialer;
  DqPair *pair;
  DqKeyring keyring;
  int fd;
  gboolean up, was_up, broken;
  DqCompletion received;
  /* Why the connection ended, as a clause, and whether by the peer's own word. */
  char *why;
  gboolean orderly;
  gboolean overflowed; /* It was by a message larger than its receive. */

  /* Requests are numbered from 1 on each connection. */
  guint64 queued, posted, completed;
  /* Of those that take a receive: how many the peer has room for, and how many are queued. */
  guint64 credits, asked;

  /* The rest is its own. */
  GArray *backlog;
  guint first; /* In @backlog. */
  guint64 spent;
  DqCompletion completions[32];
  guint next, count;
  gboolean sends, announced, hung_up, probing, warned;
  gint64 last_life, pace_due, retry_due;
} DqChannel;

/* For connections. @settings are lent. Clear @channel whether or not these succeed. */
gboolean dq_channel_init(DqChannel *channel, const DqRdmaSettings *settings, gboolean sends,
                         DqReport *report, GError **error);
/* For a @pair that needs none, and is up at once. Takes it; with NULL this fails. */
gboolean dq_channel_init_with(DqChannel *channel, const DqRdmaSettings *settings, gboolean sends,
                              DqReport *report, DqPair *pair);
void dq_channel_clear(DqChannel *channel);

/* That a server listens on. */
static inline guint dq_channel_port(const DqChannel *channel) {
  return channel->dialer.connector ? channel->dialer.connector->port : 0;
}

/* Unless it is @thorough, it only polls for completions, without a system call. After a thorough
 * DQ_CHANNEL_IDLE, wait for @fd or dq_channel_due(). */
DqChannelEvent dq_channel_next(DqChannel *channel, gboolean thorough, GError **error);
gint64 dq_channel_due(const DqChannel *channel);

/* Returns the request's number. Its memory must stay until that has completed. */
guint64 dq_channel_queue(DqChannel *channel, DqWork work);
/* The same in pieces of at most @most bytes, of which only the last has an immediate. */
guint64 dq_channel_queue_split(DqChannel *channel, DqWork work, gsize size, gsize most);
/* Posts what can be posted, and says whether there was any. */
gboolean dq_channel_post(DqChannel *channel);
void dq_channel_receive(DqChannel *channel, const DqKey *key, const guint8 *data, guint32 length);

/* Closes the pair at once, with all its keys, and gives no event. */
void dq_channel_hang_up(DqChannel *channel);
/* Gives the connection up: DQ_CHANNEL_CLOSED comes next. The reason is a clause. */
void dq_channel_break(DqChannel *channel, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* After DQ_CHANNEL_CLOSED: counts it, and the @lost buffers. With reconnect that is a warning, and
 * otherwise an error. */
gboolean dq_channel_mourn(DqChannel *channel, guint64 lost, GError **error);
