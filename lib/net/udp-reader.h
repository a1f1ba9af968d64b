/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving UDP datagrams in batches, with recvmmsg(). A reader has one socket, or several where
 * one cannot hold all of its multicast groups. It gives their messages in order of arrival. */
#pragma once

#include "base/report.h"
#include "data/burst.h"
#include "net/settings.h"
#include "net/udp-drops.h"

#define DQ_UDP_READER_MESSAGES 32
/* Room for any datagram, and a cache line more so that the slots do not share cache sets. */
#define DQ_UDP_SLOT ((gsize)65536 + 64)

/* With GRO, one message holds many datagrams, of which all but the last have the same size. */
typedef struct {
  DqPacket first;
  guint size; /* Of all its datagrams. */
  DqTuple tuple;
  gboolean is_truncated; /* Then nothing else here can be trusted. */
} DqUdpMessage;

typedef struct {
  int fd;                /* It is readable when any of the sockets is. */
  guint port;            /* The local one. */
  int buffer_size;       /* Of each socket, as the kernel reports it. */
  gboolean wants_groups; /* It is bound to any address, but only its groups are meant for it. */
  gboolean is_drained;   /* The last read left nothing in the sockets. */
  DqUdpMessage messages[DQ_UDP_READER_MESSAGES];
} DqUdpReader;

DqUdpReader *dq_udp_reader_new(const DqRxSettings *settings, DqReport *report, GError **error);
void dq_udp_reader_free(DqUdpReader *reader);

/* Reads up to @count messages into the slots from @slots on, without waiting, and describes them in
 * the reader's @messages. Returns how many there are, or -1 with errno set. */
int dq_udp_reader_read(DqUdpReader *reader, guint8 *slots, guint count);
/* From any thread: all datagrams that the kernel has dropped. */
DqUdpDropReasons dq_udp_reader_count_drops(DqUdpReader *reader);

/* Appends sockets that are set up and bound as @settings say to @sockets: one, or as many as the
 * groups need. With `multicast-groups`, @markers gets descriptors that must stay open until those
 * are closed. Both arrays are from dq_sockets_new(). */
gboolean dq_udp_listen(const DqRxSettings *settings, DqReport *report, GArray *sockets,
                       GArray *markers, guint *port, GError **error);
