/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "server.h"

#include <gmodule.h>
#include <libsoup/soup.h>

#define PATH "/metrics"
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
  char *(*write)(gpointer data);
  gpointer data;
};

/* The body of a request is not kept, since a client could fill the memory with it. */
static void ignore_body(SoupServer *soup, SoupServerMessage *message, gpointer data) {
  soup_message_body_set_accumulate(soup_server_message_get_request_body(message), FALSE);
}

static void answer(SoupServer *soup, SoupServerMessage *message, const char *path,
                   GHashTable *query, gpointer data) {
  const Server *self = data;
  const char *method = soup_server_message_get_method(message);
  if (method != SOUP_METHOD_GET && method != SOUP_METHOD_HEAD) {
    soup_server_message_set_status(message, SOUP_STATUS_METHOD_NOT_ALLOWED, NULL);
    return;
  }
  char *text = self->write(self->data);
  soup_server_message_set_response(message, "text/plain; version=0.0.4; charset=utf-8",
                                   SOUP_MEMORY_TAKE, text, strlen(text));
  soup_server_message_set_status(message, SOUP_STATUS_OK, NULL);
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
static char *listen_at(Server *self, GSocketConnectable *name, GError **error) {
  g_autoptr(GSocketAddressEnumerator) addresses = g_socket_connectable_enumerate(name);
  g_autoptr(GError) first = NULL;
  g_autoptr(GString) urls = g_string_new(NULL);
  for (GSocketAddress *address;
       (address = g_socket_address_enumerator_next(addresses, NULL, first ? NULL : &first));
       g_object_unref(address)) {
    g_autoptr(GSocketAddress) bound = NULL;
    if (!g_socket_listener_add_address(G_SOCKET_LISTENER(self->service), address,
                                       G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, NULL, &bound,
                                       first ? NULL : &first))
      continue;
    g_autofree char *place = g_socket_connectable_to_string(G_SOCKET_CONNECTABLE(bound));
    g_string_append_printf(urls, "%shttp://%s" PATH, urls->len ? " and " : "", place);
  }
  if (urls->len)
    return g_strdup(urls->str);
  g_propagate_error(error, g_steal_pointer(&first));
  return NULL;
}

static Server *start(GSocketConnectable *address, char *(*write)(gpointer data), gpointer data,
                     char **urls, GError **error) {
  Server *self = g_new(Server, 1);
  *self = (Server){g_main_context_new(), .write = write, data};
  g_main_context_push_thread_default(self->context);
  self->service = g_socket_service_new();
  g_socket_listener_set_backlog(G_SOCKET_LISTENER(self->service), BACKLOG);
  g_signal_connect(self->service, "incoming", G_CALLBACK(admit), self);
  self->soup = soup_server_new(NULL, NULL);
  g_signal_connect(self->soup, "request-started", G_CALLBACK(ignore_body), NULL);
  soup_server_add_handler(self->soup, PATH, answer, self, NULL);
  *urls = listen_at(self, address, error);
  g_main_context_pop_thread_default(self->context);
  if (*urls)
    self->thread = g_thread_new("metrics", serve, self);
  else
    g_clear_pointer(&self, stop);
  return self;
}

G_MODULE_EXPORT const ServerCalls SERVER_CALLS = {start, stop};
