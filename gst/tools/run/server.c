/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "server.h"

#include <gmodule.h>
#include <libsoup/soup.h>

#define POLICY                                                                                     \
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; " \
  "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
#define WRONG_HOST                                                                                 \
  "This server does not answer for that host name. Use its IP address, or give the name to "       \
  "gst-daqiri run with --metrics-host.\n"
/* Each takes a descriptor, and a recorder needs those for its next file. */
#define MOST_CONNECTIONS 32
#define BACKLOG 512

struct Server {
  GMainContext *context;
  GSocketService *service;
  SoupServer *soup;
  GQueue sockets; /* Oldest first. Some may have been closed. */
  GThread *thread;
  gboolean is_stopping, has_warned;
  gboolean is_on_network; /* It listens at an address other than loopback. */
  ServerSettings settings;
};

/* The body of a request is not kept, since a client could fill the memory with it. */
static void ignore_body(SoupServer *soup, SoupServerMessage *message, gpointer data) {
  soup_message_body_set_accumulate(soup_server_message_get_request_body(message), FALSE);
}

/* Either name may end in the dot of the root. */
static gboolean is_same_name(const char *one, const char *other) {
  const gsize length = strlen(one) - g_str_has_suffix(one, ".");
  return length == strlen(other) - g_str_has_suffix(other, ".") &&
         g_ascii_strncasecmp(one, other, length) == 0;
}

/* A web site can point a name of its own at this server, and so have its visitors' browsers read
 * from it (DNS rebinding). The Host header then has that name. An address cannot be misused so, and
 * a client that sends no such header is no browser. */
static gboolean serves_host(const Server *self, SoupServerMessage *message) {
  const char *header =
      soup_message_headers_get_one(soup_server_message_get_request_headers(message), "Host");
  g_autoptr(GSocketConnectable) host = header ? g_network_address_parse(header, 0, NULL) : NULL;
  if (!host)
    return !header;
  const char *name = g_network_address_get_hostname(G_NETWORK_ADDRESS(host));
  for (char **given = self->settings.hosts; given && *given; given++)
    if (is_same_name(name, *given))
      return TRUE;
  return g_hostname_is_ip_address(name) || is_same_name(name, "localhost") ||
         is_same_name(name, g_get_host_name()) ||
         is_same_name(name,
                      g_network_address_get_hostname(G_NETWORK_ADDRESS(self->settings.address)));
}

static void respond(SoupServerMessage *message, guint status, const char *type, GBytes *body) {
  SoupMessageHeaders *headers = soup_server_message_get_response_headers(message);
  soup_message_headers_replace(headers, "Content-Type", type);
  soup_message_headers_replace(headers, "Content-Security-Policy", POLICY);
  soup_message_headers_replace(headers, "X-Content-Type-Options", "nosniff");
  soup_message_headers_replace(headers, "Cross-Origin-Resource-Policy", "same-origin");
  soup_message_headers_replace(headers, "Cache-Control", "no-store");
  if (g_bytes_get_size(body))
    soup_message_body_append_bytes(soup_server_message_get_response_body(message), body);
  soup_server_message_set_status(message, status, NULL);
}

static void refuse(SoupServerMessage *message, guint status, const char *reason) {
  g_autoptr(GBytes) body = g_bytes_new_static(reason, strlen(reason));
  respond(message, status, "text/plain; charset=utf-8", body);
}

static void answer(SoupServer *soup, SoupServerMessage *message, const char *path,
                   GHashTable *query, gpointer data) {
  const Server *self = data;
  const char *method = soup_server_message_get_method(message), *type = NULL;
  const gboolean is_metrics =
      g_str_equal(path, METRICS_PATH) || g_str_has_prefix(path, METRICS_PATH "/");
  /* Scrapers on a network use names that nobody has had to list, until a list is given. */
  const gboolean takes_any_host = is_metrics && self->is_on_network && !self->settings.hosts;
  if (!takes_any_host && !serves_host(self, message)) {
    refuse(message, SOUP_STATUS_FORBIDDEN, WRONG_HOST);
  } else if (method != SOUP_METHOD_GET && method != SOUP_METHOD_HEAD) {
    refuse(message, SOUP_STATUS_METHOD_NOT_ALLOWED, "This server is read-only.\n");
  } else {
    g_autoptr(GBytes) body =
        self->settings.answer(is_metrics ? METRICS_PATH : path, query, &type, self->settings.data);
    if (body)
      respond(message, SOUP_STATUS_OK, type, body);
    else
      refuse(message, SOUP_STATUS_NOT_FOUND, "There is nothing here. Try / or /metrics.\n");
  }
}

static void forget_closed(GQueue *sockets) {
  for (guint left = sockets->length; left > 0; left--) {
    g_autoptr(GSocket) socket = g_queue_pop_head(sockets);
    if (!g_socket_is_closed(socket))
      g_queue_push_tail(sockets, g_steal_pointer(&socket));
  }
}

/* libsoup has no limit, and does not tell of a client that sends nothing. The oldest makes room, so
 * that such clients cannot keep a scraper out. */
static gboolean admit(GSocketService *service, GSocketConnection *connection, GObject *source,
                      gpointer data) {
  Server *self = data;
  g_autoptr(GSocketAddress) here = g_socket_connection_get_local_address(connection, NULL);
  g_autoptr(GSocketAddress) there = g_socket_connection_get_remote_address(connection, NULL);
  forget_closed(&self->sockets);
  if (self->sockets.length == MOST_CONNECTIONS) {
    g_autoptr(GSocket) oldest = g_queue_pop_head(&self->sockets);
    g_socket_shutdown(oldest, TRUE, TRUE, NULL);
    if (!self->has_warned)
      g_printerr("WARNING: --metrics has more than %d connections, so the oldest are closed. "
                 "Listen on an address that only scrapers reach.\n",
                 MOST_CONNECTIONS);
    self->has_warned = TRUE;
  }
  if (here && there &&
      soup_server_accept_iostream(self->soup, G_IO_STREAM(connection), here, there, NULL))
    g_queue_push_tail(&self->sockets, g_object_ref(g_socket_connection_get_socket(connection)));
  return TRUE;
}

static gpointer serve(gpointer data) {
  Server *self = data;
  g_main_context_push_thread_default(self->context);
  while (!g_atomic_int_get(&self->is_stopping))
    g_main_context_iteration(self->context, TRUE);
  g_main_context_pop_thread_default(self->context);
  return NULL;
}

static void stop(Server *self) {
  g_atomic_int_set(&self->is_stopping, TRUE);
  g_main_context_wakeup(self->context);
  g_clear_pointer(&self->thread, g_thread_join);
  g_main_context_push_thread_default(self->context);
  g_socket_service_stop(self->service);
  g_socket_listener_close(G_SOCKET_LISTENER(self->service));
  soup_server_disconnect(self->soup);
  /* The cancelled accept holds the service until it is dispatched. */
  while (g_main_context_iteration(self->context, FALSE))
    ;
  g_object_unref(self->service);
  g_object_unref(self->soup);
  g_queue_clear_full(&self->sockets, g_object_unref);
  g_main_context_pop_thread_default(self->context);
  g_main_context_unref(self->context);
  g_free(self);
}

/* A name can have several addresses. The error is that of the first. */
static GStrv listen_at(Server *self, GSocketConnectable *name, GError **error) {
  g_autoptr(GSocketAddressEnumerator) addresses = g_socket_connectable_enumerate(name);
  g_autoptr(GError) first = NULL;
  g_autoptr(GStrvBuilder) urls = g_strv_builder_new();
  gboolean is_listening = FALSE;
  for (GSocketAddress *address;
       (address = g_socket_address_enumerator_next(addresses, NULL, first ? NULL : &first));
       g_object_unref(address)) {
    g_autoptr(GSocketAddress) bound = NULL;
    if (!g_socket_listener_add_address(G_SOCKET_LISTENER(self->service), address,
                                       G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, NULL, &bound,
                                       first ? NULL : &first))
      continue;
    g_autofree char *place = g_socket_connectable_to_string(G_SOCKET_CONNECTABLE(bound));
    g_autofree char *url = g_strconcat("http://", place, NULL);
    g_strv_builder_add(urls, url);
    is_listening = TRUE;
    self->is_on_network |= !g_inet_address_get_is_loopback(
        g_inet_socket_address_get_address(G_INET_SOCKET_ADDRESS(bound)));
  }
  if (is_listening)
    return g_strv_builder_end(urls);
  g_propagate_error(error, g_steal_pointer(&first));
  return NULL;
}

static Server *start(const ServerSettings *settings, GStrv *urls, GError **error) {
  Server *self = g_new(Server, 1);
  *self = (Server){.context = g_main_context_new(), .settings = *settings};
  g_main_context_push_thread_default(self->context);
  self->service = g_socket_service_new();
  g_socket_listener_set_backlog(G_SOCKET_LISTENER(self->service), BACKLOG);
  g_signal_connect(self->service, "incoming", G_CALLBACK(admit), self);
  self->soup = soup_server_new(NULL, NULL);
  g_signal_connect(self->soup, "request-started", G_CALLBACK(ignore_body), NULL);
  soup_server_add_handler(self->soup, NULL, answer, self, NULL);
  *urls = listen_at(self, settings->address, error);
  g_main_context_pop_thread_default(self->context);
  if (*urls)
    self->thread = g_thread_new("metrics", serve, self);
  else
    g_clear_pointer(&self, stop);
  return self;
}

G_MODULE_EXPORT const ServerCalls SERVER_CALLS = {start, stop};
