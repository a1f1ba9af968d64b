/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/memberships.h"

#include <errno.h>
#include <unistd.h>

static gboolean add_sources(GArray *memberships, const DqEndpoint *group, const char *sources,
                            GError **error) {
  g_auto(GStrv) names = dq_text_split(sources ? sources : "", ",");
  DqMembership membership = {.group = dq_endpoint_address(group), .vlan = DQ_UNTAGGED};
  if (!names[0])
    g_array_append_val(memberships, membership);
  for (GStrv name = names; *name; name++) {
    DqEndpoint source;
    if (!dq_endpoint_from_host(&source, *name, 0, group->any.sa_family, "multicast-source", sources,
                               error))
      return FALSE;
    membership.source = dq_endpoint_address(&source);
    g_array_append_val(memberships, membership);
  }
  return TRUE;
}

gboolean dq_memberships_parse(GArray *memberships, const char *setting, const char *groups,
                              const char *sources, int family, GError **error) {
  g_auto(GStrv) names = dq_text_split(groups ? groups : "", ",");
  for (GStrv name = names; *name; name++) {
    DqEndpoint group;
    if (!dq_endpoint_from_host(&group, *name, 0, family, setting, *name, error))
      return FALSE;
    if (!dq_endpoint_is_multicast(&group))
      return dq_refuse(error, "%s: %s is no group. Leave it out.", setting, *name);
    if (!add_sources(memberships, &group, sources, error))
      return FALSE;
  }
  return TRUE;
}

/* By group, so that the families lie together, and with any source before single ones. */
static int compare(gconstpointer left, gconstpointer right) {
  const DqMembership *a = left, *b = right;
  const int by_group = memcmp(a->group.bytes, b->group.bytes, sizeof a->group.bytes);
  return by_group             ? by_group
         : a->vlan != b->vlan ? (int)a->vlan - (int)b->vlan
                              : memcmp(a->source.bytes, b->source.bytes, sizeof a->source.bytes);
}

void dq_memberships_deduplicate(GArray *memberships) {
  DqMembership *all = (DqMembership *)memberships->data;
  guint kept = 0;
  g_array_sort(memberships, compare);
  for (guint i = 0; i < memberships->len; i++) {
    DqMembership widened = all[i];
    if (kept && !dq_membership_has_source(&all[kept - 1]))
      widened.source = all[kept - 1].source;
    if (!kept || compare(&all[kept - 1], &widened) != 0)
      all[kept++] = all[i];
  }
  g_array_set_size(memberships, kept);
}

static void close_socket(gpointer fd) {
  close(*(int *)fd);
}

GArray *dq_sockets_new(void) {
  GArray *sockets = g_array_new(FALSE, FALSE, sizeof(int));
  g_array_set_clear_func(sockets, close_socket);
  return sockets;
}

int dq_socket_new_unbound(int family, gpointer data, GError **error) {
  const int fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0)
    g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                "Cannot make a UDP socket: %s. %s.", g_strerror(errno),
                errno == EMFILE ? "Every 20 groups take one, so raise `ulimit -n`"
                                : "Check that this host has that version of IP");
  return fd;
}

static gboolean join(int fd, guint interface, const DqMembership *membership) {
  const DqEndpoint group = dq_endpoint_from_address(&membership->group);
  const DqEndpoint source = dq_endpoint_from_address(&membership->source);
  const int level = dq_endpoint_is_ipv6(&group) ? SOL_IPV6 : SOL_IP;
  const struct group_req any = {.gr_interface = interface, .gr_group = group.storage};
  const struct group_source_req one = {
      .gsr_interface = interface, .gsr_group = group.storage, .gsr_source = source.storage};
  return dq_membership_has_source(membership)
             ? setsockopt(fd, level, MCAST_JOIN_SOURCE_GROUP, &one, sizeof one) == 0
             : setsockopt(fd, level, MCAST_JOIN_GROUP, &any, sizeof any) == 0;
}

static gboolean explain_join(const DqMembership *membership, const char *uri, GError **error) {
  const int number = errno;
  const char *remedy =
      number == ENOBUFS || number == ENOMEM
          ? "A socket may join no group at all: raise net.ipv4.igmp_max_memberships, "
            "net.ipv4.igmp_max_msf or net.core.optmem_max"
          : "Check that the interface is up. On udp://, set multicast-iface or add a route to it";
  return dq_fail(error, dq_error_from_errno(number, DQ_ERROR_FAILED),
                 "Cannot join the group %s of %s: %s. %s.",
                 dq_address_text(&membership->group).text, uri, g_strerror(number), remedy);
}

/* Whatever the last socket refuses gets a second try on a new one, whose error is the real one. */
gboolean dq_memberships_join(const GArray *memberships, guint interface, GArray *sockets,
                             DqSocketMaker make, gpointer data, const char *uri, GError **error) {
  int fd = -1, last_family = AF_UNSPEC;
  for (guint i = 0; i < memberships->len; i++) {
    const DqMembership *membership = &g_array_index(memberships, DqMembership, i);
    const int family = dq_address_is_ipv4(&membership->group) ? AF_INET : AF_INET6;
    if (family == last_family && join(fd, interface, membership))
      continue;
    last_family = family;
    fd = make(family, data, error);
    if (fd < 0)
      return FALSE;
    g_array_append_val(sockets, fd);
    if (!join(fd, interface, membership))
      return explain_join(membership, uri, error);
  }
  return TRUE;
}
