/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A ZeroMQ socket with a context of its own, the events of its connections, and waits that a waker
 * can end. One thread at a time. */
#pragma once

#include "base/waker.h"
#include "record/zmq/monitor.h"

#define DQ_ZMQ_DEFAULT_URI "tcp://127.0.0.1:31001"
/* What one socket and its first connection open. libzmq aborts if it cannot get some of them. */
#define DQ_ZMQ_DESCRIPTORS 13

typedef struct {
  gboolean is_sender; /* It binds a PUSH socket. A receiver connects a PULL socket. */
  const char *uri;
  guint high_water_mark;
  guint64 max_size;    /* Of a message that comes in. */
  gboolean admits_one; /* A sender serves one peer at a time, and warns @report of another. */
  DqReport *report;
} DqZmqSocketSettings;

typedef struct {
  void *context, *socket;
  DqZmqMonitor *monitor;
  int epoll;  /* Readable when either socket may have news. */
  guint port; /* That a sender has bound. */
} DqZmqSocket;

/* Without looking the host up. */
gboolean dq_zmq_check_uri(const char *uri, GError **error);

/* Close @socket whether or not this succeeds. */
gboolean dq_zmq_socket_open(DqZmqSocket *socket, const DqZmqSocketSettings *settings,
                            GError **error);
/* A sender's messages get a tenth of a second to leave. */
void dq_zmq_socket_close(DqZmqSocket *socket);

gboolean dq_zmq_socket_can_send(DqZmqSocket *socket);
/* ZeroMQ signals only changes. So take all events first, and find that the socket is not ready. */
DqStatus dq_zmq_socket_wait(DqZmqSocket *socket, DqWaker *waker, gint64 deadline);
