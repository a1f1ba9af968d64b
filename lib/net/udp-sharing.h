/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sharing a port between receivers of multicast groups, and with nobody else.
 *
 * They all bind to any address with SO_REUSEADDR. That would also succeed beside another program
 * that has this option, and then take its unicast datagrams in silence. So each of their sockets
 * has a marker that other processes can see, and a socket without one makes the port taken. */
#pragma once

#include "net/endpoint.h"

/* Marks the socket @fd for as long as the returned descriptor is open. -1 with @error set. */
int dq_udp_mark_shareable(int fd, GError **error);

/* Fails if an unmarked socket on any address has the port of @local. */
gboolean dq_udp_check_sharers(const DqEndpoint *local, const char *uri, GError **error);
