/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/zmq/socket.h"

#include "net/endpoint.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SCHEME "tcp://"
#define LINGER_MS 100

gboolean dq_zmq_check_uri(const char *uri, GError **error) {
  return uri && g_str_has_prefix(uri, SCHEME)
             ? dq_endpoint_check_uri(uri, error)
             : dq_refuse(error, "Cannot use uri=%s. Write tcp://HOST:PORT.", uri ? uri : "");
}

/* The stream has no password, so only a host that is named opens it to the network. ZeroMQ's users
 * write * for every address. */
static gboolean find_endpoint(const char *uri, DqEndpoint *endpoint, GError **error) {
  g_autofree char *host = NULL;
  int port = 0;
  if (!dq_zmq_check_uri(uri, error))
    return FALSE;
  g_uri_split_network(uri, G_URI_FLAGS_NONE, NULL, &host, &port, NULL);
  const char *meant = !dq_text_is_set(host)    ? "127.0.0.1"
                      : g_str_equal(host, "*") ? "0.0.0.0"
                                               : host;
  return dq_endpoint_from_host(endpoint, meant, port, AF_UNSPEC, "uri", uri, error);
}

static gboolean watch(DqZmqSocket *self, int fd) {
  return epoll_ctl(self->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static gboolean make_sockets(DqZmqSocket *self, const DqZmqSocketSettings *settings,
                             gboolean is_ipv6) {
  const gint64 max_size = (gint64)settings->max_size;
  int fd;
  const int mark = (int)settings->high_water_mark;
  return (self->epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 && (self->context = zmq_ctx_new()) &&
         (self->socket = zmq_socket(self->context, settings->is_sender ? ZMQ_PUSH : ZMQ_PULL)) &&
         dq_zmq_set_int(self->socket, ZMQ_LINGER, settings->is_sender ? LINGER_MS : 0) &&
         dq_zmq_set_int(self->socket, settings->is_sender ? ZMQ_SNDHWM : ZMQ_RCVHWM, mark) &&
         dq_zmq_set_int(self->socket, ZMQ_IPV6, is_ipv6) &&
         dq_zmq_set_int(self->socket, ZMQ_TCP_KEEPALIVE, 1) &&
         zmq_setsockopt(self->socket, ZMQ_MAXMSGSIZE, &max_size, sizeof max_size) == 0 &&
         zmq_getsockopt(self->socket, ZMQ_FD, &fd, &(size_t){sizeof fd}) == 0 && watch(self, fd) &&
         (self->monitor = dq_zmq_monitor_new(self->context, self->socket)) &&
         watch(self, dq_zmq_monitor_fd(self->monitor)) &&
         (!settings->admits_one ||
          dq_zmq_monitor_admit_one(self->monitor, settings->report, settings->uri));
}

static gboolean bind_socket(DqZmqSocket *self, const char *address, const char *uri,
                            GError **error) {
  char bound[128];
  size_t size = sizeof bound;
  if (zmq_bind(self->socket, address) != 0 ||
      zmq_getsockopt(self->socket, ZMQ_LAST_ENDPOINT, bound, &size) != 0)
    return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                   "Cannot listen on %s: %s. Give an address of this machine, and a free port.",
                   uri, zmq_strerror(errno));
  self->port = g_ascii_strtoull(strrchr(bound, ':') + 1, NULL, 10);
  return TRUE;
}

gboolean dq_zmq_socket_open(DqZmqSocket *self, const DqZmqSocketSettings *settings,
                            GError **error) {
  DqEndpoint endpoint;
  *self = (DqZmqSocket){.epoll = -1};
  if (!find_endpoint(settings->uri, &endpoint, error))
    return FALSE;
  const gboolean is_ipv6 = dq_endpoint_is_ipv6(&endpoint);
  const DqAddress host = dq_endpoint_address(&endpoint);
  g_autofree char *address =
      g_strdup_printf(SCHEME "%s%s%s:%u", is_ipv6 ? "[" : "", dq_address_text(&host).text,
                      is_ipv6 ? "]" : "", dq_endpoint_port(&endpoint));
  if (!make_sockets(self, settings, is_ipv6))
    return dq_fail(error, DQ_ERROR_FAILED, "Cannot make a ZeroMQ socket: %s.", zmq_strerror(errno));
  if (settings->is_sender)
    return bind_socket(self, address, settings->uri, error);
  return zmq_connect(self->socket, address) == 0 ||
         dq_refuse(error, "Cannot connect to %s: %s.", settings->uri, zmq_strerror(errno));
}

void dq_zmq_socket_close(DqZmqSocket *self) {
  if (self->monitor)
    dq_zmq_monitor_close(self->monitor);
  if (self->socket)
    zmq_close(self->socket);
  while (self->context && zmq_ctx_term(self->context) != 0 && errno == EINTR)
    continue;
  g_clear_pointer(&self->monitor, dq_zmq_monitor_free);
  if (self->epoll >= 0)
    close(self->epoll);
  *self = (DqZmqSocket){.epoll = -1};
}

gboolean dq_zmq_socket_can_send(DqZmqSocket *self) {
  int events = 0;
  size_t size = sizeof events;
  return zmq_getsockopt(self->socket, ZMQ_EVENTS, &events, &size) == 0 && (events & ZMQ_POLLOUT);
}

DqStatus dq_zmq_socket_wait(DqZmqSocket *self, DqWaker *waker, gint64 deadline) {
  return dq_waker_wait(waker, self->epoll, POLLIN, deadline);
}
