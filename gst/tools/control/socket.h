/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The control socket: a Unix socket that only its owner can reach, and that carries lines. */
#pragma once

#include <gio/gio.h>
#include <sys/stat.h>

typedef struct {
  GSocket *socket;
  char *path;       /* Absolute. NULL until the socket is there. */
  struct stat file; /* So that a file which has taken its place is not removed. */
} Listener;

/* It replaces a socket on which nothing listens, and nothing else. Start with zeros. Whether or not
 * this succeeds, unlink @listener and release its socket. */
gboolean listener_open(Listener *listener, const char *path, GError **error);
void listener_unlink(Listener *listener);

GSocket *control_connect(const char *path, GError **error);
/* Sends @text and a newline. @cancellable only ends a wait for a reader that is slow. */
gboolean control_send_line(GSocket *socket, const char *text, GCancellable *cancellable,
                           GError **error);
