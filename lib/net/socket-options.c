/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The socket-options property. */
#include "net/endpoint.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

typedef struct {
  const char *name;
  int level, number;
  gboolean is_text;
} Option;

#define OPTION(level, name)                                                                        \
  { #name, level, name }

static const Option options[] = {
    OPTION(SOL_SOCKET, SO_RCVBUF),
    OPTION(SOL_SOCKET, SO_SNDBUF),
    OPTION(SOL_SOCKET, SO_PRIORITY),
    OPTION(SOL_SOCKET, SO_MARK),
    OPTION(SOL_SOCKET, SO_BUSY_POLL),
    OPTION(SOL_SOCKET, SO_KEEPALIVE),
    OPTION(SOL_SOCKET, SO_BROADCAST),
    OPTION(SOL_SOCKET, SO_REUSEADDR),
    OPTION(SOL_SOCKET, SO_REUSEPORT),
    {"SO_BINDTODEVICE", SOL_SOCKET, SO_BINDTODEVICE, TRUE},
    OPTION(SOL_IP, IP_TOS),
    OPTION(SOL_IP, IP_MTU_DISCOVER),
    OPTION(SOL_IP, IP_MULTICAST_LOOP),
    OPTION(SOL_IPV6, IPV6_TCLASS),
    OPTION(SOL_IPV6, IPV6_V6ONLY),
    OPTION(SOL_TCP, TCP_NODELAY),
    OPTION(SOL_TCP, TCP_MAXSEG),
    OPTION(SOL_TCP, TCP_KEEPIDLE),
    OPTION(SOL_TCP, TCP_USER_TIMEOUT),
    {"TCP_CONGESTION", SOL_TCP, TCP_CONGESTION, TRUE},
};

static gboolean find_option(const char *name, Option *option) {
  g_auto(GStrv) numbers = g_strsplit(name, ":", 2);
  guint64 level, number;
  for (guint i = 0; i < G_N_ELEMENTS(options); i++) {
    *option = options[i];
    if (g_ascii_strcasecmp(name, option->name) == 0)
      return TRUE;
  }
  if (!numbers[0] || !numbers[1] || !dq_text_to_number(numbers[0], G_MAXINT, &level) ||
      !dq_text_to_number(numbers[1], G_MAXINT, &number))
    return FALSE;
  *option = (Option){name, (int)level, (int)number};
  return TRUE;
}

gboolean dq_socket_apply_options(int fd, const char *text, GError **error) {
  g_auto(GStrv) items = dq_text_split(text ? text : "", ",");
  for (GStrv item = items; *item; item++) {
    g_auto(GStrv) pair = g_strsplit(*item, "=", 2);
    Option option;
    guint64 number = 0;
    if (!pair[1] || !find_option(g_strstrip(pair[0]), &option) ||
        (!option.is_text && !dq_text_to_number(pair[1], G_MAXUINT32, &number)))
      return dq_refuse(error,
                       "socket-options: cannot use \"%s\". Write a known name and a value, as "
                       "IP_TOS=0x10, or numbers as LEVEL:OPTION=VALUE.",
                       *item);
    const guint32 word = number;
    const char *name = g_strstrip(pair[1]);
    if (fd >= 0 &&
        setsockopt(fd, option.level, option.number, option.is_text ? (const void *)name : &word,
                   option.is_text ? strlen(name) : sizeof word) != 0)
      return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_SETTINGS),
                     "socket-options: \"%s\" is refused: %s. Check that it suits the protocol, and "
                     "whether it needs CAP_NET_ADMIN.",
                     *item, g_strerror(errno));
  }
  return TRUE;
}
