/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Opening the sockets that receive on a udp:// URI. */
#include "base/log.h"
#include "net/memberships.h"
#include "net/udp-reader.h"
#include "net/udp-sharing.h"

#include <errno.h>
#include <netinet/udp.h>
#include <unistd.h>

/* In these two, @report is NULL for all sockets but the first. */

static void size_buffer(int fd, int asked, DqReport *report) {
  int granted = 0;
  socklen_t size = sizeof granted;
  if (!dq_socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, asked))
    dq_socket_set(fd, SOL_SOCKET, SO_RCVBUF, asked);
  getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &size);
  granted /= 2; /* The kernel reports it doubled. */
  if (granted < asked && report)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "buffer-size asked for a socket buffer of %d bytes and got %d, so a short "
                     "stall can lose packets. Run: sysctl -w net.core.rmem_max=%d",
                     asked, granted, asked);
}

static void enable_gro(int fd, gboolean wanted, DqReport *report) {
  gboolean enabled = wanted && dq_socket_set(fd, SOL_UDP, UDP_GRO, 1);
  if (!report)
    return;
  if (wanted && !enabled)
    dq_report_notice(report, DQ_NOTICE_INFO, "UDP GRO is refused (%s), so receiving is slower.",
                     g_strerror(errno));
  dq_report_label(report, "batching", enabled ? "gro" : "none");
  dq_log_info(report, "UDP GRO is %s", enabled ? "on" : "off");
}

typedef struct {
  const DqRxSettings *settings;
  DqReport *report;
  DqEndpoint local;
  gboolean has_groups;
  GArray *markers; /* Where the sockets of groups are bound to any address. */
} Listener;

static gboolean set_options(int fd, Listener *self, GError **error) {
  const DqRxSettings *settings = self->settings;
  DqReport *report = g_steal_pointer(&self->report);
  if (settings->buffer_size)
    size_buffer(fd, (int)settings->buffer_size, report);
  enable_gro(fd, settings->gro, report);
  dq_socket_set(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
  /* With unicast, a second receiver would take the traffic in silence. */
  dq_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, self->has_groups);
  /* Or the socket would get what other sockets have joined. One for IPv6 gets IPv4 too. */
  dq_socket_set(fd, SOL_IP, IP_MULTICAST_ALL, !self->has_groups);
  if (dq_endpoint_is_ipv6(&self->local)) {
    dq_socket_set(fd, SOL_IPV6, IPV6_MULTICAST_ALL, !self->has_groups);
    dq_socket_set(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1);
  } else {
    dq_socket_set(fd, SOL_IP, IP_PKTINFO, 1);
  }
  return dq_socket_apply_options(fd, settings->link.socket_options, error);
}

static gboolean mark(int fd, Listener *self, GError **error) {
  const int marker = dq_udp_mark_shareable(fd, error);
  if (marker >= 0)
    g_array_append_val(self->markers, marker);
  return marker >= 0;
}

/* With port 0, further sockets get the port that the first was given. */
static gboolean bind_socket(int fd, Listener *self, GError **error) {
  DqEndpoint *local = &self->local;
  const gboolean picks_port = self->has_groups && dq_endpoint_port(local) == 0;
  /* With this option the kernel could pick a port that another socket has. */
  if (picks_port)
    dq_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, FALSE);
  if (bind(fd, &local->any, local->size) != 0 || getsockname(fd, &local->any, &local->size) != 0)
    return dq_endpoint_explain_bind(self->settings->link.uri, error);
  if (picks_port)
    dq_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, TRUE);
  return TRUE;
}

static int make_socket(int family, gpointer data, GError **error) {
  Listener *self = data;
  const int fd = dq_socket_new_unbound(family, NULL, error);
  if (fd < 0 || (set_options(fd, self, error) && (!self->markers || mark(fd, self, error)) &&
                 bind_socket(fd, self, error)))
    return fd;
  close(fd);
  return -1;
}

/* Those of `multicast-groups`, or else the group in `uri`, or none. */
static gboolean find_memberships(Listener *self, GArray *memberships, guint *interface,
                                 GError **error) {
  const DqRxSettings *settings = self->settings;
  const char *sources = settings->multicast_source, *name = settings->link.multicast_iface;
  const int family = self->local.any.sa_family;
  if (!dq_text_is_set(settings->multicast_groups)) {
    const DqAddress host = dq_endpoint_address(&self->local);
    if (!dq_endpoint_find_interface(&self->local, name, interface, error))
      return FALSE;
    if (dq_endpoint_is_multicast(&self->local))
      return dq_memberships_parse(memberships, "uri", dq_address_text(&host).text, sources, family,
                                  error);
    return !dq_text_is_set(sources) ||
           dq_refuse(error,
                     "multicast-source=%s needs a multicast group in uri. Use flows=ip-src=.",
                     sources);
  }
  if (!g_regex_match_simple("//(0\\.0\\.0\\.0|\\[::\\]):", settings->link.uri, G_REGEX_RAW, 0))
    return dq_refuse(error, "multicast-groups needs a socket for any address. Write "
                            "uri=udp://0.0.0.0:PORT, or udp://[::]:PORT.");
  if (!dq_memberships_parse(memberships, "multicast-groups", settings->multicast_groups, sources,
                            family, error))
    return FALSE;
  if (memberships->len == 0)
    return TRUE;
  DqEndpoint group = dq_endpoint_from_address(&g_array_index(memberships, DqMembership, 0).group);
  return dq_endpoint_find_interface(&group, name, interface, error);
}

gboolean dq_udp_listen(const DqRxSettings *settings, DqReport *report, GArray *sockets,
                       GArray *markers, guint *port, GError **error) {
  g_autoptr(GArray) memberships = g_array_new(FALSE, FALSE, sizeof(DqMembership));
  Listener self = {.settings = settings, .report = report};
  const char *uri = settings->link.uri;
  guint interface = 0;
  if (!dq_endpoint_from_uri(&self.local, uri, error) ||
      !find_memberships(&self, memberships, &interface, error))
    return FALSE;
  dq_memberships_deduplicate(memberships);
  self.has_groups = memberships->len > 0;
  self.markers = self.has_groups && !dq_endpoint_is_multicast(&self.local) ? markers : NULL;
  if (self.markers && !dq_udp_check_sharers(&self.local, uri, error))
    return FALSE;
  if (self.has_groups) {
    if (!dq_memberships_join(memberships, interface, sockets, make_socket, &self, uri, error))
      return FALSE;
  } else {
    const int fd = make_socket(self.local.any.sa_family, &self, error);
    if (fd < 0)
      return FALSE;
    g_array_append_val(sockets, fd);
  }
  *port = dq_endpoint_port(&self.local);
  return TRUE;
}
