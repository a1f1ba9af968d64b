/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/control/socket.h"

#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LONGEST_PATH (sizeof((struct sockaddr_un){0}).sun_path - 1)
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

/* GIO would cut a long path short without a word. */
static GSocket *new_socket(const char *path, GError **error) {
  if (*path && strlen(path) <= LONGEST_PATH)
    return g_socket_new(G_SOCKET_FAMILY_UNIX, G_SOCKET_TYPE_STREAM, 0, error);
  g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS, "The path of a socket must have 1 to %zu bytes",
              LONGEST_PATH);
  return NULL;
}

GSocket *control_connect(const char *path, GError **error) {
  g_autoptr(GSocketAddress) address = g_unix_socket_address_new(path);
  g_autoptr(GSocket) socket = new_socket(path, error);
  return socket && g_socket_connect(socket, address, NULL, error) ? g_steal_pointer(&socket) : NULL;
}

static gboolean remove_stale_socket(const char *path, GError **error) {
  struct stat file;
  g_autoptr(GError) refusal = NULL;
  if (lstat(path, &file) != 0)
    return TRUE;
  if (!S_ISSOCK(file.st_mode))
    return dq_fail(error, DQ_ERROR_BUSY, "A file of that name exists, and it is no socket");
  g_autoptr(GSocket) probe = control_connect(path, &refusal);
  if (probe)
    return dq_fail(error, DQ_ERROR_BUSY, "Another program is listening there");
  if (!g_error_matches(refusal, G_IO_ERROR, G_IO_ERROR_CONNECTION_REFUSED))
    return dq_fail(error, DQ_ERROR_BUSY, "The socket that is there may be in use (%s)",
                   refusal->message);
  return unlink(path) == 0 || dq_fail(error, DQ_ERROR_DENIED,
                                      "The old socket cannot be removed (%s)", g_strerror(errno));
}

/* A socket that is bound and does not listen yet looks stale, so runs that start together take
 * turns. Another program may hold the lock for good, so the wait is short. Close the result. */
static int lock_folder(const char *path) {
  g_autofree char *name = g_path_get_dirname(path);
  const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (guint i = 0; i < LOCK_TRIES && flock(folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; i++)
    g_usleep(LOCK_PAUSE_US);
  return folder;
}

/* Linux creates the file with the mode that the socket has, so others can never connect. */
static gboolean bind_privately(Listener *self, const char *path, GError **error) {
  g_autoptr(GSocketAddress) address = g_unix_socket_address_new(path);
  g_autofree char *folder = g_get_current_dir();
  if (fchmod(g_socket_get_fd(self->socket), S_IRUSR | S_IWUSR) != 0)
    return dq_fail(error, DQ_ERROR_DENIED, "It cannot be made private (%s)", g_strerror(errno));
  if (!g_socket_bind(self->socket, address, FALSE, error))
    return FALSE;
  self->path = g_build_filename(g_path_is_absolute(path) ? "/" : folder, path, NULL);
  lstat(path, &self->file);
  return TRUE;
}

gboolean listener_open(Listener *self, const char *path, GError **error) {
  if (!(self->socket = new_socket(path, error)))
    return FALSE;
  g_socket_set_listen_backlog(self->socket, SOMAXCONN);
  const int lock = lock_folder(path);
  const gboolean is_open = remove_stale_socket(path, error) && bind_privately(self, path, error) &&
                           g_socket_listen(self->socket, error);
  if (lock >= 0)
    close(lock);
  return is_open;
}

void listener_unlink(Listener *self) {
  struct stat file;
  if (self->path && lstat(self->path, &file) == 0 && file.st_dev == self->file.st_dev &&
      file.st_ino == self->file.st_ino)
    unlink(self->path);
  g_clear_pointer(&self->path, g_free);
}

gboolean control_send_line(GSocket *socket, const char *text, GCancellable *cancellable,
                           GError **error) {
  g_autofree char *line = g_strconcat(text, "\n", NULL);
  for (const char *rest = line; *rest;) {
    const gboolean has_room = g_socket_condition_check(socket, G_IO_OUT) != 0;
    const gssize sent = g_socket_send_with_blocking(socket, rest, strlen(rest), !has_room,
                                                    has_room ? NULL : cancellable, error);
    if (sent < 0)
      return FALSE;
    rest += sent;
  }
  return TRUE;
}
