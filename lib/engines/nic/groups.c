/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where the kernel has an interface on the port, a socket joins, and the kernel answers queries.
 * Otherwise reports go out unasked, more often than any switch forgets. */
#include "engines/nic/groups.h"

#include "base/lock.h"
#include "engines/socket/endpoint.h"

#include <errno.h>
#include <unistd.h>

#define FIRST_REPORTS 3
#define FIRST_INTERVAL DQ_SECOND
#define INTERVAL (30 * DQ_SECOND)

typedef struct {
  DqAddress group, source; /* The source is zero for any. */
  guint vlan;
  int fd; /* One socket holds few groups. */
} Membership;

struct DqGroups {
  DqDevice *device;
  GMutex lock;
  GArray *memberships;
  guint reports;
  _Atomic gint64 due;
};

static void clear_membership(gpointer data) {
  if (((Membership *)data)->fd >= 0)
    close(((Membership *)data)->fd);
}

static GArray *new_memberships(void) {
  GArray *memberships = g_array_new(FALSE, FALSE, sizeof(Membership));
  g_array_set_clear_func(memberships, clear_membership);
  return memberships;
}

DqGroups *dq_groups_new(DqDevice *device) {
  DqGroups *groups = g_new(DqGroups, 1);
  *groups = (DqGroups){device, .memberships = new_memberships(), .due = DQ_NEVER};
  g_mutex_init(&groups->lock);
  return groups;
}

void dq_groups_free(DqGroups *groups) {
  g_array_unref(groups->memberships);
  g_mutex_clear(&groups->lock);
  g_free(groups);
}

static gboolean is_one(const DqPrefix *prefix) {
  return (prefix->mask.words[0] & prefix->mask.words[1]) == G_MAXUINT64;
}

static gboolean has_source(const Membership *membership) {
  return membership->source.words[0] || membership->source.words[1];
}

static gboolean join(const DqDevice *device, Membership *membership, GError **error) {
  DqEndpoint group = dq_endpoint_from_address(&membership->group);
  DqEndpoint source = dq_endpoint_from_address(&membership->source);
  membership->fd = socket(group.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  return dq_socket_join(membership->fd, device->nic->ifindex, &group,
                        has_source(membership) ? &source : NULL) ||
         dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                 "Cannot join a group of flows on %s: %s. Check the group's address, and that the "
                 "interface is up.",
                 device->uri, g_strerror(errno));
}

/* The new ones are joined before the old are left, so that no group lapses. */
gboolean dq_groups_set(DqGroups *groups, const DqFlows *flows, GError **error) {
  g_autoptr(GArray) wanted = new_memberships();
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++) {
    const DqPrefix *to = rule->tunnel ? &rule->outer_destination : &rule->destination;
    const DqPrefix *from = rule->tunnel ? &rule->outer_source : &rule->source;
    if (rule->drop || !is_one(to) || !dq_address_is_group(&to->address))
      continue;
    Membership membership = {to->address, is_one(from) ? from->address : (DqAddress){{0}},
                             dq_span_is_one(rule->vlan) ? rule->vlan.first : DQ_UNTAGGED, -1};
    gboolean joined = !groups->device->nic->ifindex || join(groups->device, &membership, error);
    g_array_append_val(wanted, membership);
    if (!joined)
      return FALSE;
  }
  DQ_LOCK(&groups->lock);
  g_array_unref(groups->memberships);
  groups->memberships = g_steal_pointer(&wanted);
  groups->reports = 0;
  groups->due = groups->memberships->len && !groups->device->nic->ifindex ? 0 : DQ_NEVER;
  return TRUE;
}

void dq_groups_tick(DqGroups *groups, gint64 now) {
  if (G_LIKELY(now < groups->due))
    return;
  DQ_LOCK(&groups->lock);
  DqNic *nic = groups->device->nic;
  gboolean up = nic->ops->is_up(nic);
  g_mutex_lock(&groups->device->tx_locks[0]);
  for (guint i = 0; up && i < groups->memberships->len; i++) {
    const Membership *membership = &g_array_index(groups->memberships, Membership, i);
    DqNicOutFrame frame = {{0}, (const guint8 *)""};
    guint size = dq_membership_write(frame.head, nic->mac, membership->vlan, &membership->group,
                                     has_source(membership) ? &membership->source : NULL);
    nic->ops->send(nic, 0, &(DqNicParcel){&frame, 1, size}, NULL);
  }
  g_mutex_unlock(&groups->device->tx_locks[0]);
  groups->reports += up;
  groups->due = now + (groups->reports < FIRST_REPORTS ? FIRST_INTERVAL : INTERVAL);
}
