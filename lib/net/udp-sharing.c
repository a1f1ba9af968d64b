/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/udp-sharing.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The columns of /proc/net/udp. */
enum { LOCAL_ADDRESS = 1, INODE = 9, COLUMNS };

/* An abstract name belongs to the network namespace, as the port does, and goes with its socket. */
static struct sockaddr_un name_marker(guint64 inode) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  g_snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "gst-daqiri-groups-%lu", inode);
  return name;
}

int dq_udp_mark_shareable(int fd, GError **error) {
  struct stat status = {0};
  fstat(fd, &status);
  const struct sockaddr_un name = name_marker(status.st_ino);
  const int marker = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (marker >= 0 && bind(marker, (const struct sockaddr *)&name, sizeof name) == 0 &&
      shutdown(marker, SHUT_RD) == 0)
    return marker;
  g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_FAILED),
              "Cannot make a Unix socket, by which receivers of groups know each other: %s. Raise "
              "`ulimit -n`, and allow AF_UNIX.",
              g_strerror(errno));
  if (marker >= 0)
    close(marker);
  return -1;
}

static gboolean is_marked(guint64 inode) {
  const struct sockaddr_un name = name_marker(inode);
  const int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const gboolean is_there = connect(probe, (const struct sockaddr *)&name, sizeof name) == 0;
  close(probe);
  return is_there;
}

/* The inode of an unmarked socket on any address and that port, or 0. */
static guint64 find_unmarked(const char *table, guint port) {
  g_autofree char *text = NULL, *wanted = g_strdup_printf(":%04X", port);
  if (!g_file_get_contents(table, &text, NULL, NULL))
    return 0;
  char *lines = NULL;
  for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
    char *columns[COLUMNS] = {0}, *rest = NULL;
    for (guint i = 0; i < COLUMNS; i++)
      columns[i] = strtok_r(i ? NULL : line, " ", &rest);
    const char *address = columns[LOCAL_ADDRESS];
    if (!columns[INODE] || !g_str_equal(address + strspn(address, "0"), wanted))
      continue;
    const guint64 inode = g_ascii_strtoull(columns[INODE], NULL, 10);
    if (!is_marked(inode))
      return inode;
  }
  return 0;
}

static guint64 find_other_program(guint port) {
  const guint64 inode = find_unmarked("/proc/thread-self/net/udp", port);
  return inode ? inode : find_unmarked("/proc/thread-self/net/udp6", port);
}

/* A receiver that stops between the two looks has lost its marker, so a second look must agree. */
gboolean dq_udp_check_sharers(const DqEndpoint *local, const char *uri, GError **error) {
  const guint port = dq_endpoint_port(local);
  return !port || !find_other_program(port) || !find_other_program(port) ||
         dq_fail(
             error, DQ_ERROR_BUSY,
             "Cannot listen on %s: Address already in use, by a program whose unicast datagrams "
             "this would take. Stop it, choose another port, or give one group as "
             "uri=udp://GROUP:PORT.",
             uri);
}
