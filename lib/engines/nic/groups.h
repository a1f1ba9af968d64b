/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Joining the multicast groups that flow rules or `multicast-groups` name, on a link that bypasses
 * the kernel. */
#pragma once

#include "engines/nic/device.h"

typedef struct DqGroups DqGroups;

/* @device has started to receive, and outlives it. */
DqGroups *dq_groups_new(DqDevice *device, const DqRxSettings *settings, GError **error);
void dq_groups_free(DqGroups *groups);

/* From any thread. */
gboolean dq_groups_set(DqGroups *groups, const DqFlows *flows, GError **error);
/* Call it often, from one thread. */
void dq_groups_tick(DqGroups *groups, gint64 now);
