/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Why the kernel dropped a socket's datagrams.
 *
 * A socket has one count for a full buffer and for wrong checksums. Only the totals of the network
 * namespace tell the two apart, so a drop is put down to a checksum where those leave no doubt. */
#pragma once

#include <glib.h>

typedef struct {
  guint64 overflows, checksums;
} DqUdpDropReasons;

typedef struct {
  DqUdpDropReasons counted;     /* Of the sockets. */
  DqUdpDropReasons totals;      /* Of the namespace, when they were last read. */
  DqUdpDropReasons unexplained; /* What they have grown by, less what the sockets have shown. */
} DqUdpDrops;

/* Before the sockets are bound. */
void dq_udp_drops_init(DqUdpDrops *drops);
/* @all is the sockets' count so far. */
void dq_udp_drops_update(DqUdpDrops *drops, guint64 all);
