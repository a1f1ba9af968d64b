/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sockets of one udp:// source, read as if they were one. There are several only where one
 * cannot hold all of its multicast groups. */
#pragma once

#include "base/status.h"

#include <sys/socket.h>

typedef struct DqUdpSockets DqUdpSockets;

/* Takes @sockets, an array from dq_sockets_new() of those that give timestamps. */
DqUdpSockets *dq_udp_sockets_new(GArray *sockets, GError **error);
void dq_udp_sockets_free(DqUdpSockets *sockets);

/* It is readable when any of them is. */
int dq_udp_sockets_fd(const DqUdpSockets *sockets);
/* As recvmmsg() without waiting. The messages come in their order of arrival. @is_drained tells
 * whether there was no more to read. */
int dq_udp_sockets_read(DqUdpSockets *sockets, struct mmsghdr *messages, guint count,
                        gboolean *is_drained);
/* All that the kernel has dropped of them. One thread at a time, which may be any. */
guint64 dq_udp_sockets_count_drops(DqUdpSockets *sockets);
