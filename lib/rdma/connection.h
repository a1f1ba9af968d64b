/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A queue pair in use: its requests in order, their pace and their credits, its registrations, and
 * whether the peer is still there. No call waits, and one thread at a time makes them. */
#pragma once

#include "net/pacer.h"
#include "rdma/connection-manager.h"
#include "rdma/mr-cache.h"

typedef enum {
  DQ_CONNECTION_IDLE,
  DQ_CONNECTION_OPENED, /* There is a reliable queue pair. Post its first receives now. */
  DQ_CONNECTION_UP,
  DQ_CONNECTION_RECEIVED,
  DQ_CONNECTION_SENT,
  DQ_CONNECTION_CLOSED, /* The queue pair and its MRs are gone. See also @was_up. */
  DQ_CONNECTION_FAILED,
} DqConnectionEvent;

typedef struct {
  const DqRdmaSettings *settings;
  DqReport *report;
  DqConnectionManager manager;
  DqQueuePair *qp;
  DqMrCache mr_cache;
  int fd;
  gboolean up, was_up, broken;
  DqCompletion received;
  /* Why the connection ended, as a clause, and whether the peer closed it. */
  char *why;
  gboolean orderly;
  gboolean overflowed; /* A message larger than its receive ended it. */

  /* Requests are numbered from 1 on each connection. */
  guint64 queued, posted, completed;
  /* A request that uses one of the peer's receives needs a credit. These count the credits that the
   * peer has given, and those that the queued requests need. */
  guint64 credits, credits_needed;

  /* The rest is private. */
  GArray *backlog;
  guint first; /* In @backlog. */
  guint64 credits_used;
  DqCompletion completions[32];
  guint next, count;
  gboolean sends, hung_up, probing, warned;
  gint64 last_response, retry_deadline;
  DqPacer pacer;
} DqConnection;

/* For a reliable connection. @settings are borrowed. Clear @connection whether or not these
 * succeed. */
gboolean dq_connection_init(DqConnection *connection, const DqRdmaSettings *settings,
                            gboolean sends, DqReport *report, GError **error);
/* For an unreliable @qp, which is up at once. It takes @qp, and fails if that is NULL. */
gboolean dq_connection_init_with(DqConnection *connection, const DqRdmaSettings *settings,
                                 gboolean sends, DqReport *report, DqQueuePair *qp);
void dq_connection_clear(DqConnection *connection);

/* The port that a server listens on. */
static inline guint dq_connection_port(const DqConnection *connection) {
  return connection->manager.connector ? connection->manager.connector->port : 0;
}

/* Unless it is @thorough, it only polls for completions, without a system call. After a thorough
 * DQ_CONNECTION_IDLE, wait for @fd or dq_connection_deadline(). */
DqConnectionEvent dq_connection_next(DqConnection *connection, gboolean thorough, GError **error);
gint64 dq_connection_deadline(const DqConnection *connection);

/* Returns the request's number. Its memory must stay until that has completed. */
guint64 dq_connection_queue(DqConnection *connection, DqWork work);
/* The same in pieces of at most @most bytes, of which only the last has an immediate. */
guint64 dq_connection_queue_split(DqConnection *connection, DqWork work, gsize size, gsize most);
/* Posts what can be posted, and says whether there was any. */
gboolean dq_connection_post(DqConnection *connection);
void dq_connection_receive(DqConnection *connection, const DqMr *mr, const guint8 *data,
                           guint32 length);

/* Closes the queue pair at once, with all its MRs, and gives no event. */
void dq_connection_hang_up(DqConnection *connection);
/* Gives the connection up: DQ_CONNECTION_CLOSED comes next. The reason is a clause. */
void dq_connection_break(DqConnection *connection, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* After DQ_CONNECTION_CLOSED: counts it, and the @lost buffers. With reconnect that is a warning,
 * and otherwise an error. */
gboolean dq_connection_report_disconnect(DqConnection *connection, guint64 lost, GError **error);
