/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Joining any number of multicast groups.
 *
 * Linux limits what one socket can join, by igmp_max_memberships (20), igmp_max_msf (10 sources)
 * and optmem_max. So the memberships are spread over as many sockets as they need. */
#pragma once

#include "net/endpoint.h"

typedef struct {
  DqAddress group, source; /* The source is zero for any. */
  guint vlan;              /* For reports that a raw link sends itself. */
} DqMembership;

static inline gboolean dq_membership_has_source(const DqMembership *membership) {
  return membership->source.words[0] || membership->source.words[1];
}

/* Appends each of @groups, for each of `multicast-source`. @groups is the value of the property
 * @setting. Names are looked up in @family, which may be AF_UNSPEC. */
gboolean dq_memberships_parse(GArray *memberships, const char *setting, const char *groups,
                              const char *sources, int family, GError **error);
/* Sorts them, and leaves out those that another includes. */
void dq_memberships_deduplicate(GArray *memberships);

/* An array of int, which closes them. */
GArray *dq_sockets_new(void);

/* Gives a new socket of that family, or -1 with @error set. */
typedef int (*DqSocketMaker)(int family, gpointer data, GError **error);

/* Joins @memberships on the interface, or with 0 by route, and appends the sockets that it needs to
 * the empty @sockets. @uri is for the error. */
gboolean dq_memberships_join(const GArray *memberships, guint interface, GArray *sockets,
                             DqSocketMaker make, gpointer data, const char *uri, GError **error);
/* A DqSocketMaker for sockets that only hold memberships. They have no port, so they get nothing.
 */
int dq_socket_new_unbound(int family, gpointer data, GError **error);
