/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The gate is a handler for ZeroMQ's authentication protocol (ZAP), on a thread of its own. A
 * request does not say which connection it is for. So all that are open when a peer is admitted
 * count as that peer's, and the others among them are closed when their handshake times out. */
#include "record/zmq/monitor.h"

#include "base/lock.h"

#include <errno.h>

#define ADDRESS "inproc://monitor"
#define HANDSHAKE_TIMEOUT_MS 2000
#define EVENTS                                                                                     \
  (ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED |                   \
   ZMQ_EVENT_CONNECT_RETRIED)

typedef struct __attribute__((packed)) {
  guint16 kind;
  gint32 value;
} Event;

struct DqZmqMonitor {
  void *context, *socket;
  int fd;

  GMutex lock;
  void *events;  /* The socket that they come on. It is NULL once the monitor is closed. */
  GQueue unread; /* Events that have been taken from that socket. */
  /* The descriptors of open connections. The value is TRUE if it may be the admitted peer's. */
  GHashTable *connections;

  void *requests; /* The gate's thread owns this socket. */
  GThread *gate;
  DqReport *report;
  const char *uri;
};

/* A monitor that is full would block ZeroMQ's thread, so it has no high-water mark. */
DqZmqMonitor *dq_zmq_monitor_new(void *context, void *socket) {
  DqZmqMonitor *self = g_new(DqZmqMonitor, 1);
  *self = (DqZmqMonitor){
      .context = context, .socket = socket, .connections = g_hash_table_new(NULL, NULL)};
  g_mutex_init(&self->lock);
  if (zmq_socket_monitor(socket, ADDRESS, EVENTS) == 0 &&
      (self->events = zmq_socket(context, ZMQ_PAIR)) &&
      dq_zmq_set_int(self->events, ZMQ_LINGER, 0) && dq_zmq_set_int(self->events, ZMQ_RCVHWM, 0) &&
      zmq_connect(self->events, ADDRESS) == 0 &&
      zmq_getsockopt(self->events, ZMQ_FD, &self->fd, &(size_t){sizeof self->fd}) == 0)
    return self;
  const int number = errno;
  dq_zmq_monitor_close(self);
  dq_zmq_monitor_free(self);
  errno = number;
  return NULL;
}

int dq_zmq_monitor_fd(const DqZmqMonitor *self) {
  return self->fd;
}

/* An event has two parts, which come together. The second is the address. */
static void take_events(DqZmqMonitor *self) {
  Event event;
  while (self->events && zmq_recv(self->events, &event, sizeof event, ZMQ_DONTWAIT) >= 0) {
    zmq_recv(self->events, &(char){0}, 1, 0);
    g_queue_push_tail(&self->unread, g_memdup2(&event, sizeof event));
    if (event.kind == ZMQ_EVENT_ACCEPTED)
      g_hash_table_insert(self->connections, GINT_TO_POINTER(event.value), NULL);
    else if (event.kind == ZMQ_EVENT_DISCONNECTED)
      g_hash_table_remove(self->connections, GINT_TO_POINTER(event.value));
  }
}

guint dq_zmq_monitor_next_event(DqZmqMonitor *self, int *value) {
  DQ_LOCK(&self->lock);
  take_events(self);
  g_autofree Event *event = g_queue_pop_head(&self->unread);
  if (!event)
    return 0;
  *value = event->value;
  return event->kind;
}

static gboolean may_be_admitted_peer(gpointer fd, gpointer value, gpointer unused) {
  return value != NULL;
}

static gboolean admit(DqZmqMonitor *self) {
  DQ_LOCK(&self->lock);
  take_events(self);
  if (g_hash_table_find(self->connections, may_be_admitted_peer, NULL))
    return FALSE;
  GHashTableIter iterator;
  g_hash_table_iter_init(&iterator, self->connections);
  while (g_hash_table_iter_next(&iterator, NULL, NULL))
    g_hash_table_iter_replace(&iterator, GINT_TO_POINTER(TRUE));
  return TRUE;
}

/* Only the second part of a request, its id, is needed for the reply. */
static gboolean receive_request(void *socket, char id[16]) {
  int has_more = 1;
  for (guint part = 0; has_more; part++) {
    char bytes[16] = "";
    if (TEMP_FAILURE_RETRY(zmq_recv(socket, part == 1 ? id : bytes, sizeof bytes - 1, 0)) < 0 ||
        zmq_getsockopt(socket, ZMQ_RCVMORE, &has_more, &(size_t){sizeof has_more}) != 0)
      return FALSE;
  }
  return TRUE;
}

/* Status 300 is a temporary failure, after which the peer connects again. */
static gpointer run_gate(gpointer data) {
  DqZmqMonitor *self = data;
  gboolean has_warned = FALSE;
  for (char id[16] = ""; receive_request(self->requests, id); memset(id, 0, sizeof id)) {
    const gboolean is_admitted = admit(self);
    const char *const reply[] = {"1.0", id, is_admitted ? "200" : "300", "", "", ""};
    for (guint i = 0; i < G_N_ELEMENTS(reply); i++)
      zmq_send(self->requests, reply[i], strlen(reply[i]),
               i + 1 < G_N_ELEMENTS(reply) ? ZMQ_SNDMORE : 0);
    if (!is_admitted && !has_warned)
      dq_report_notice(self->report, DQ_NOTICE_WARNING,
                       "A second consumer has connected to %s, and gets nothing until the first "
                       "has left. Give it a daqirizmqsink of its own, or set share=true to divide "
                       "the images among the consumers.",
                       self->uri);
    has_warned |= !is_admitted;
  }
  zmq_close(self->requests);
  return NULL;
}

gboolean dq_zmq_monitor_admit_one(DqZmqMonitor *self, DqReport *report, const char *uri) {
  static const char domain[] = "gst-daqiri";
  self->report = report;
  self->uri = uri;
  if (!(self->requests = zmq_socket(self->context, ZMQ_REP)) ||
      !dq_zmq_set_int(self->requests, ZMQ_LINGER, 0) ||
      zmq_bind(self->requests, "inproc://zeromq.zap.01") != 0 ||
      zmq_setsockopt(self->socket, ZMQ_ZAP_DOMAIN, domain, strlen(domain)) != 0 ||
      !dq_zmq_set_int(self->socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_TIMEOUT_MS))
    return FALSE;
  self->gate = g_thread_new("zmq-gate", run_gate, self);
  return TRUE;
}

void dq_zmq_monitor_close(DqZmqMonitor *self) {
  DQ_LOCK(&self->lock);
  zmq_socket_monitor(self->socket, NULL, 0);
  g_clear_pointer(&self->events, zmq_close);
  if (!self->gate)
    g_clear_pointer(&self->requests, zmq_close);
}

void dq_zmq_monitor_free(DqZmqMonitor *self) {
  g_clear_pointer(&self->gate, g_thread_join);
  g_queue_clear_full(&self->unread, g_free);
  g_hash_table_unref(self->connections);
  g_mutex_clear(&self->lock);
  g_free(self);
}
