/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where the kernel has an interface on the port, a socket joins, and the kernel answers queries.
 * Otherwise reports go out unasked, more often than any switch forgets. */
#include "engines/nic/groups.h"

#include "base/lock.h"
#include "net/memberships.h"

#define FIRST_REPORTS 3
#define FIRST_INTERVAL DQ_SECOND
#define INTERVAL (30 * DQ_SECOND)
/* Reports go out a few at a time, so that neither the ring nor the switch is overrun. */
#define REPORTS_A_TICK 32
#define TICK DQ_MILLISECOND

struct DqGroups {
  DqDevice *device;
  GArray *listed; /* Of DqMembership: those of `multicast-groups`. */
  GMutex lock;
  GArray *memberships, *sockets;
  guint rounds, next; /* Of reports. */
  _Atomic gint64 deadline;
};

static GArray *new_memberships(void) {
  return g_array_new(FALSE, FALSE, sizeof(DqMembership));
}

DqGroups *dq_groups_new(DqDevice *device, const DqRxSettings *settings, GError **error) {
  DqGroups *groups = g_new(DqGroups, 1);
  *groups = (DqGroups){.device = device,
                       .listed = new_memberships(),
                       .memberships = new_memberships(),
                       .sockets = dq_sockets_new(),
                       .deadline = DQ_NEVER};
  g_mutex_init(&groups->lock);
  if (!dq_memberships_parse(groups->listed, "multicast-groups", settings->multicast_groups,
                            settings->multicast_source, AF_UNSPEC, error))
    g_clear_pointer(&groups, dq_groups_free);
  return groups;
}

void dq_groups_free(DqGroups *groups) {
  g_array_unref(groups->listed);
  g_array_unref(groups->memberships);
  g_array_unref(groups->sockets);
  g_mutex_clear(&groups->lock);
  g_free(groups);
}

static gboolean is_one(const DqPrefix *prefix) {
  return (prefix->mask.words[0] & prefix->mask.words[1]) == G_MAXUINT64;
}

static GArray *list_wanted(const DqGroups *groups, const DqFlows *flows) {
  GArray *wanted = g_array_copy(groups->listed);
  for (const DqRule *rule = flows->rules; rule < flows->rules + flows->count; rule++) {
    const DqPrefix *to = rule->tunnel ? &rule->outer_destination : &rule->destination;
    const DqPrefix *from = rule->tunnel ? &rule->outer_source : &rule->source;
    const DqMembership membership = {.group = to->address,
                                     .source = is_one(from) ? from->address : (DqAddress){{0}},
                                     .vlan = dq_span_is_one(rule->vlan) ? rule->vlan.first
                                                                        : DQ_UNTAGGED};
    if (!rule->drop && is_one(to) && dq_address_is_group(&to->address))
      g_array_append_val(wanted, membership);
  }
  dq_memberships_deduplicate(wanted);
  return wanted;
}

/* The new ones are joined before the old are left, so that no group lapses. */
gboolean dq_groups_set(DqGroups *groups, const DqFlows *flows, GError **error) {
  const guint ifindex = groups->device->nic->ifindex;
  g_autoptr(GArray) wanted = list_wanted(groups, flows);
  g_autoptr(GArray) sockets = dq_sockets_new();
  if (ifindex && !dq_memberships_join(wanted, ifindex, sockets, dq_socket_new_unbound, NULL,
                                      groups->device->uri, error))
    return FALSE;
  DQ_LOCK(&groups->lock);
  g_array_unref(groups->memberships);
  g_array_unref(groups->sockets);
  groups->memberships = g_steal_pointer(&wanted);
  groups->sockets = g_steal_pointer(&sockets);
  groups->rounds = groups->next = 0;
  groups->deadline = groups->memberships->len && !ifindex ? 0 : DQ_NEVER;
  return TRUE;
}

static gboolean send_report(DqNic *nic, const DqMembership *membership) {
  DqNicOutFrame frame = {.data = (const guint8 *)""};
  const guint size =
      dq_membership_write(frame.head, nic->mac, membership->vlan, &membership->group,
                          dq_membership_has_source(membership) ? &membership->source : NULL);
  return nic->ops->send(nic, 0, &(DqNicTxBatch){.frames = &frame, .count = 1, .head_size = size},
                        NULL) > 0;
}

void dq_groups_tick(DqGroups *groups, gint64 now) {
  if (G_LIKELY(now < groups->deadline))
    return;
  DQ_LOCK(&groups->lock);
  DqNic *nic = groups->device->nic;
  if (!nic->ops->is_up(nic)) {
    groups->deadline = now + FIRST_INTERVAL;
    return;
  }
  const guint end = MIN(groups->next + REPORTS_A_TICK, groups->memberships->len);
  g_mutex_lock(&groups->device->tx_locks[0]);
  while (groups->next < end &&
         send_report(nic, &g_array_index(groups->memberships, DqMembership, groups->next)))
    groups->next++;
  g_mutex_unlock(&groups->device->tx_locks[0]);
  if (groups->next < groups->memberships->len) {
    groups->deadline = now + TICK;
    return;
  }
  groups->next = 0;
  groups->deadline = now + (++groups->rounds < FIRST_REPORTS ? FIRST_INTERVAL : INTERVAL);
}
