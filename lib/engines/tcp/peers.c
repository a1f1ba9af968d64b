/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/tcp/peers.h"

#include "base/log.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#define RETRY (100 * DQ_MILLISECOND)

static void free_peer(gpointer data) {
  DqPeer *peer = data;
  close(peer->fd);
  g_free(peer->data);
  g_free(peer);
}

static void close_socket(DqPeers *peers) {
  if (peers->fd >= 0)
    close(peers->fd);
  peers->fd = -1;
}

static void watch(DqPeers *peers, int operation, int fd, guint events) {
  epoll_ctl(peers->epoll, operation, fd, &(struct epoll_event){events});
}

/* Accepted connections inherit the options. */
static gboolean open_socket(DqPeers *peers, GError **error) {
  peers->fd = socket(peers->endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (peers->fd < 0)
    return dq_fail(error, DQ_ERROR_FAILED, "Cannot make a socket for %s: %s. Raise `ulimit -n`.",
                   peers->uri, g_strerror(errno));
  dq_socket_set(peers->fd, SOL_SOCKET, SO_REUSEADDR, peers->is_server);
  dq_socket_set(peers->fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
  dq_socket_set(peers->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  dq_socket_set(peers->fd, SOL_TCP, TCP_NODELAY, 1);
  return dq_socket_apply_options(peers->fd, peers->options, error);
}

static gboolean serve(DqPeers *peers, GError **error) {
  DqEndpoint *local = &peers->endpoint;
  if (bind(peers->fd, &local->any, local->size) != 0 || listen(peers->fd, DQ_MAX_PEERS) != 0 ||
      getsockname(peers->fd, &local->any, &local->size) != 0)
    return dq_endpoint_explain_bind(peers->uri, error);
  peers->port = dq_endpoint_port(local);
  watch(peers, EPOLL_CTL_ADD, peers->fd, EPOLLIN | EPOLLET);
  return TRUE;
}

gboolean dq_peers_init(DqPeers *peers, const DqLinkSettings *settings, gboolean serves_by_default,
                       guint events, DqReport *report, GError **error) {
  *peers = (DqPeers){
      .epoll = epoll_create1(EPOLL_CLOEXEC),
      .deadline = DQ_NEVER,
      .connected = g_ptr_array_new_with_free_func(free_peer),
      .is_server = settings->role ? settings->role == DQ_ROLE_SERVER : serves_by_default,
      .reconnect = settings->reconnect,
      .uri = g_strdup(settings->uri),
      .options = g_strdup(settings->socket_options),
      .events = events,
      .fd = -1,
      .timeout = settings->connect_timeout_ms * DQ_MILLISECOND,
      .report = report,
  };
  if (!dq_endpoint_from_uri(&peers->endpoint, settings->uri, error) || !open_socket(peers, error))
    return FALSE;
  if (peers->is_server)
    return serve(peers, error);
  close_socket(peers);
  peers->deadline = 0;
  return dq_check_range("uri's port", dq_endpoint_port(&peers->endpoint), 1, G_MAXUINT16, error);
}

void dq_peers_clear(DqPeers *peers) {
  close_socket(peers);
  close(peers->epoll);
  g_ptr_array_unref(peers->connected);
  g_free(peers->uri);
  g_free(peers->options);
}

static void add_peer(DqPeers *peers, int fd, int operation) {
  DqEndpoint here = {.size = sizeof here.storage}, there = here;
  getsockname(fd, &here.any, &here.size);
  getpeername(fd, &there.any, &there.size);
  DqPeer peer = {fd,
                 peers->count++,
                 {dq_endpoint_address(&there), dq_endpoint_address(&here),
                  .source_port = dq_endpoint_port(&there),
                  .destination_port = dq_endpoint_port(&here), .vlan = DQ_UNTAGGED,
                  .kind = DQ_KIND_UDP}};
  dq_log_info(peers->report, "Connected to %s port %u", dq_address_text(&peer.tuple.source).text,
              peer.tuple.source_port);
  g_ptr_array_add(peers->connected, g_memdup2(&peer, sizeof peer));
  watch(peers, operation, fd, peers->events);
}

/* @number is errno's value, or 0 at the limit. */
static void mention_waiting(DqPeers *peers, int number) {
  if (peers->has_warned || poll(&(struct pollfd){peers->fd, POLLIN}, 1, 0) != 1)
    return;
  peers->has_warned = TRUE;
  if (number)
    dq_report_notice(peers->report, DQ_NOTICE_WARNING,
                     "%s cannot take more than %u clients: %s. Others wait until one leaves. Raise "
                     "`ulimit -n`.",
                     peers->uri, peers->connected->len, g_strerror(number));
  else
    dq_report_notice(peers->report, DQ_NOTICE_WARNING,
                     "%s has %d clients, which is the limit. Others wait until one leaves. Spread "
                     "them over several ports.",
                     peers->uri, DQ_MAX_PEERS);
}

/* Those past the limit wait in the kernel's queue: closing them would lose what they have sent. */
static void accept_all(DqPeers *peers) {
  int fd = 0;
  while (peers->connected->len < DQ_MAX_PEERS &&
         (fd = accept4(peers->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
    add_peer(peers, fd, EPOLL_CTL_ADD);
  if (fd >= 0 || errno == EMFILE || errno == ENFILE)
    mention_waiting(peers, fd >= 0 ? 0 : errno);
}

/* A socket that connects to a free port of its own host can be given that very port. */
static gboolean talks_to_itself(int fd) {
  DqEndpoint here = {.size = sizeof here.storage}, there = here;
  return getsockname(fd, &here.any, &here.size) == 0 &&
         getpeername(fd, &there.any, &there.size) == 0 &&
         memcmp(&here.storage, &there.storage, here.size) == 0;
}

static void try_connecting(DqPeers *peers, gint64 now) {
  int result = connect(peers->fd, &peers->endpoint.any, peers->endpoint.size) == 0 ? 0 : errno;
  if (result == EINPROGRESS || result == EALREADY) {
    peers->deadline = peers->connect_deadline;
    return;
  }
  if ((result == 0 || result == EISCONN) && !talks_to_itself(peers->fd)) {
    add_peer(peers, peers->fd, EPOLL_CTL_MOD);
    peers->fd = -1;
    peers->deadline = DQ_NEVER;
    return;
  }
  peers->last_errno = result ? result : ECONNREFUSED;
  peers->deadline = now + RETRY;
  close_socket(peers);
}

static gboolean connect_one(DqPeers *peers, GError **error) {
  const gint64 now = dq_now();
  if (!peers->connect_deadline)
    peers->connect_deadline = peers->timeout ? now + peers->timeout : DQ_NEVER;
  if (peers->fd < 0 && now >= peers->deadline) {
    if (!open_socket(peers, error))
      return FALSE;
    watch(peers, EPOLL_CTL_ADD, peers->fd, EPOLLOUT | EPOLLET);
  }
  if (peers->fd >= 0)
    try_connecting(peers, now);
  return peers->connected->len || now < peers->connect_deadline ||
         dq_fail(error, DQ_ERROR_NOT_FOUND,
                 "Cannot connect to %s within %ld ms: %s. Start the server, or raise "
                 "connect-timeout-ms.",
                 peers->uri, peers->timeout / DQ_MILLISECOND,
                 g_strerror(peers->last_errno ? peers->last_errno : ETIMEDOUT));
}

gboolean dq_peers_update(DqPeers *peers, GError **error) {
  /* Every caller tries all sockets, so the events only need to be cleared. */
  struct epoll_event events[DQ_MAX_PEERS + 1];
  epoll_wait(peers->epoll, events, G_N_ELEMENTS(events), 0);
  if (peers->is_server)
    accept_all(peers);
  return peers->is_server || peers->connected->len || connect_one(peers, error);
}

void dq_peers_drop(DqPeers *peers, DqPeer *peer) {
  g_ptr_array_remove(peers->connected, peer);
  peers->connect_deadline = DQ_NEVER;
  if (!peers->is_server)
    peers->deadline = dq_now() + RETRY;
}
