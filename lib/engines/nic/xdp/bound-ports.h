/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The XDP program's lookup misses a socket that is bound to a VLAN, bond or bridge above its
 * interface. So a thread keeps the ports of such sockets in a map. */
#pragma once

#include <glib.h>

typedef struct DqBoundPorts DqBoundPorts;

/* Fills @map before it returns. Returns NULL if no interface is above @ifindex. */
DqBoundPorts *dq_bound_ports_new(guint ifindex, int map);
void dq_bound_ports_free(DqBoundPorts *ports);
