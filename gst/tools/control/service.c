/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/control/service.h"

#include "tools/control/socket.h"

#define LONGEST_LINE 65536 /* With its newline. */
#define MOST_CLIENTS 32
#define ACCEPT_PAUSE_US 100000

struct ControlService {
  Listener listener;
  Controlled *run;
  GCancellable *closing;
  GThread *acceptor;
  GPtrArray *clients; /* The acceptor's own, while that runs. */
};

typedef struct {
  ControlService *service;
  GSocket *socket;
  GThread *thread;
  int has_ended; /* Atomic. */
} Client;

static void refuse(ControlService *self, GSocket *socket, const char *why) {
  g_autofree char *answer = requests_refuse(why);
  control_send_line(socket, answer, self->closing, NULL);
}

/* GDataInputStream would read a line of any length. A line without its end is never carried out,
 * because its sender may have died in the middle. */
static void answer_lines(ControlService *self, GSocket *socket) {
  g_autofree char *buffer = g_malloc(LONGEST_LINE);
  for (gsize size = 0; size < LONGEST_LINE;) {
    const gssize count =
        g_socket_receive(socket, buffer + size, LONGEST_LINE - size, self->closing, NULL);
    if (count <= 0) {
      if (count == 0 && size)
        refuse(self, socket, "The request does not end with a newline.");
      return;
    }
    size += count;
    for (char *end; (end = memchr(buffer, '\n', size));) {
      *end = '\0';
      g_autofree char *answer = requests_answer(self->run, buffer, end - buffer);
      if (!control_send_line(socket, answer, self->closing, NULL))
        return;
      size -= end + 1 - buffer;
      memmove(buffer, end + 1, size);
    }
  }
  refuse(self, socket, "The request is longer than " G_STRINGIFY(LONGEST_LINE) " bytes.");
}

static gpointer serve(gpointer data) {
  Client *client = data;
  answer_lines(client->service, client->socket);
  g_atomic_int_set(&client->has_ended, TRUE);
  g_clear_object(&client->socket);
  return NULL;
}

static void free_client(gpointer client) {
  g_thread_join(((Client *)client)->thread);
  g_free(client);
}

/* It takes @socket. */
static void add_client(ControlService *self, GSocket *socket) {
  for (guint i = self->clients->len; i-- > 0;)
    if (g_atomic_int_get(&((Client *)self->clients->pdata[i])->has_ended))
      g_ptr_array_remove_index_fast(self->clients, i);
  if (self->clients->len == MOST_CLIENTS) {
    refuse(self, socket, "There are " G_STRINGIFY(MOST_CLIENTS) " clients already. Close one.");
    g_object_unref(socket);
    return;
  }
  Client *client = g_new(Client, 1);
  *client = (Client){.service = self, .socket = socket};
  client->thread = g_thread_new("daqiri-client", serve, client);
  g_ptr_array_add(self->clients, client);
}

static gpointer accept_clients(gpointer data) {
  ControlService *self = data;
  while (!g_cancellable_is_cancelled(self->closing)) {
    GSocket *socket = g_socket_accept(self->listener.socket, self->closing, NULL);
    if (socket)
      add_client(self, socket);
    else if (!g_cancellable_is_cancelled(self->closing))
      g_usleep(ACCEPT_PAUSE_US); /* The process may be out of descriptors. */
  }
  return NULL;
}

ControlService *control_service_new(const char *path, GError **error) {
  ControlService *self = g_new(ControlService, 1);
  *self = (ControlService){.closing = g_cancellable_new(),
                           .clients = g_ptr_array_new_with_free_func(free_client)};
  if (!listener_open(&self->listener, path, error))
    g_clear_pointer(&self, control_service_free);
  return self;
}

void control_service_start(ControlService *self, Controlled *run) {
  self->run = run;
  requests_prepare(run->pipeline);
  self->acceptor = g_thread_new("daqiri-control", accept_clients, self);
}

void control_service_free(ControlService *self) {
  listener_unlink(&self->listener);
  g_cancellable_cancel(self->closing);
  g_clear_pointer(&self->acceptor, g_thread_join);
  g_ptr_array_unref(self->clients);
  g_clear_object(&self->listener.socket);
  g_object_unref(self->closing);
  g_free(self);
}
