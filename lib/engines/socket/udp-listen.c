/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Setting up the receiving socket. */
#include "engines/socket/endpoint.h"
#include "engines/socket/options.h"
#include "engines/socket/udp.h"

#include <errno.h>
#include <netinet/udp.h>
#include <unistd.h>

static void size_buffer(int fd, int asked, DqReport *report) {
  int granted = 0;
  socklen_t size = sizeof granted;
  if (!dq_socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, asked))
    dq_socket_set(fd, SOL_SOCKET, SO_RCVBUF, asked);
  getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &size);
  granted /= 2; /* The kernel reports it doubled. */
  if (granted < asked)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "buffer-size asked for a socket buffer of %d bytes and got %d, so a short "
                     "stall can lose packets. Run: sysctl -w net.core.rmem_max=%d",
                     asked, granted, asked);
}

static void enable_gro(int fd, gboolean wanted, DqReport *report) {
  gboolean enabled = wanted && dq_socket_set(fd, SOL_UDP, UDP_GRO, 1);
  if (wanted && !enabled)
    dq_report_notice(report, DQ_NOTICE_INFO, "UDP GRO is refused (%s), so receiving is slower.",
                     g_strerror(errno));
  dq_report_label(report, "batching", enabled ? "gro" : "none");
}

static gboolean explain_join(const DqRxSettings *settings, GError **error) {
  return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                 "Cannot join the group of %s: %s. Set multicast-iface, or add a route to it.",
                 settings->link.uri, g_strerror(errno));
}

static gboolean join(int fd, const DqEndpoint *group, guint interface, const DqRxSettings *settings,
                     GError **error) {
  gboolean ipv6 = dq_endpoint_is_ipv6(group);
  int level = ipv6 ? SOL_IPV6 : SOL_IP;
  /* Or the socket would get what other sockets have joined, from any interface. */
  dq_socket_set(fd, level, ipv6 ? IPV6_MULTICAST_ALL : IP_MULTICAST_ALL, 0);

  const char *list = settings->multicast_source ? settings->multicast_source : "";
  g_auto(GStrv) sources = dq_text_split(list, ",");
  if (!sources[0])
    return dq_socket_join(fd, interface, group, NULL) || explain_join(settings, error);
  for (GStrv name = sources; *name; name++) {
    DqEndpoint source;
    if (!dq_endpoint_from_host(&source, *name, 0, group->any.sa_family, "multicast-source", list,
                               error))
      return FALSE;
    if (!dq_socket_join(fd, interface, group, &source))
      return explain_join(settings, error);
  }
  return TRUE;
}

/* A socket that is bound to no address takes them all. */
static gboolean join_listed(int fd, const DqEndpoint *local, const DqRxSettings *settings,
                            GError **error) {
  const char *list = settings->multicast_groups;
  g_auto(GStrv) names = dq_text_split(list, ",");
  if (!g_regex_match_simple("//(0\\.0\\.0\\.0|\\[::\\]):", settings->link.uri, G_REGEX_RAW, 0))
    return dq_refuse(error,
                     "multicast-groups=%s needs a socket for any address. Write "
                     "uri=udp://0.0.0.0:PORT, or udp://[::]:PORT.",
                     list);
  for (GStrv name = names; *name; name++) {
    DqEndpoint group;
    guint interface;
    if (!dq_endpoint_from_host(&group, *name, 0, local->any.sa_family, "multicast-groups", list,
                               error))
      return FALSE;
    if (!dq_endpoint_is_multicast(&group))
      return dq_refuse(error, "multicast-groups=%s: %s is no group. Leave it out.", list, *name);
    if (!dq_endpoint_find_interface(&group, settings->link.multicast_iface, &interface, error) ||
        !join(fd, &group, interface, settings, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean set_up(int fd, DqEndpoint *local, const DqRxSettings *settings, DqReport *report,
                       GError **error) {
  gboolean multicast = dq_endpoint_is_multicast(local);
  gboolean has_list = dq_text_is_set(settings->multicast_groups);
  guint interface = 0;
  if (!has_list &&
      !dq_endpoint_find_interface(local, settings->link.multicast_iface, &interface, error))
    return FALSE;
  if (!multicast && !has_list && dq_text_is_set(settings->multicast_source))
    return dq_refuse(error,
                     "multicast-source=%s needs a multicast group in uri. Use flows=ip-src=.",
                     settings->multicast_source);

  if (settings->buffer_size)
    size_buffer(fd, (int)settings->buffer_size, report);
  enable_gro(fd, settings->gro, report);
  dq_socket_set(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
  /* With unicast, a second receiver would take the traffic in silence. */
  dq_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, multicast);
  if (dq_endpoint_is_ipv6(local))
    dq_socket_set(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1);
  else
    dq_socket_set(fd, SOL_IP, IP_PKTINFO, 1);
  if (!dq_socket_apply_options(fd, settings->link.socket_options, error))
    return FALSE;
  if (has_list ? !join_listed(fd, local, settings, error)
               : multicast && !join(fd, local, interface, settings, error))
    return FALSE;
  if (bind(fd, &local->any, local->size) != 0 || getsockname(fd, &local->any, &local->size) != 0)
    return dq_endpoint_explain_bind(settings->link.uri, error);
  return TRUE;
}

int dq_udp_listen(const DqRxSettings *settings, DqReport *report, guint *port, GError **error) {
  DqEndpoint local;
  if (!dq_check_range("buffer-size", settings->buffer_size, 0, G_MAXINT / 2, error) ||
      !dq_endpoint_from_uri(&local, settings->link.uri, error))
    return -1;
  int fd = socket(local.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) {
    dq_endpoint_explain_bind(settings->link.uri, error);
  } else if (set_up(fd, &local, settings, report, error)) {
    *port = dq_endpoint_port(&local);
  } else {
    close(fd);
    fd = -1;
  }
  return fd;
}
