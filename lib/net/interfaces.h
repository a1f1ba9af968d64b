/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host itself does on a network interface, as the kernel tells through netlink. */
#pragma once

#include <glib.h>

/* Returns @ifindex and then the interfaces that get its packets, such as its VLANs and its bond or
 * bridge. The elements are guint. */
GArray *dq_interface_list_stack(guint ifindex);

gboolean dq_interfaces_have_default_route(const GArray *interfaces);
/* Whether one of them has joined the multicast group of PTP over IPv4. */
gboolean dq_interfaces_have_ptp(const GArray *interfaces);
/* Adds to @ports the port of each UDP socket that is bound to one of @interfaces. Its keys are made
 * by GUINT_TO_POINTER(). */
void dq_interfaces_find_bound_ports(const GArray *interfaces, GHashTable *ports);
