/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What an engine is: a way to move packets, picked by a URI's scheme.
 *
 * An engine only moves packets. Parsing and flow rules (dissector.h), waiting, batching and ending
 * a run (receiver.h), sharing a port (port.h) and pacing (sender.h) exist once, outside it. Calls
 * come from one thread at a time unless they say otherwise. */
#pragma once

#include "base/clock.h"
#include "base/text.h"
#include "data/burst.h"
#include "flow/patterns.h"
#include "net/settings.h"

typedef enum {
  DQ_RX_PACKETS,
  DQ_RX_BYTES,
  DQ_RX_BURSTS,
  DQ_RX_DROPPED_KERNEL,
  DQ_RX_DROPPED_NIC,
  DQ_RX_DROPPED_TRUNCATED,
  DQ_RX_DROPPED_FRAGMENTS,
  DQ_RX_DROPPED_MALFORMED,
  DQ_RX_DROPPED_CHECKSUM,
  DQ_RX_DROPPED_PROTOCOL,
  DQ_RX_DROPPED_UNMATCHED,
  DQ_RX_DROPPED_RULE,
  DQ_RX_DROPPED_QUEUE,
  DQ_RX_COPIED,
  DQ_RX_DISCONNECTS,
  DQ_RX_COUNTERS,
} DqRxCounter;
extern const char *const dq_rx_counters[];

typedef enum {
  DQ_TX_PACKETS,
  DQ_TX_BYTES,
  DQ_TX_BURSTS,
  DQ_TX_DROPPED_OVERSIZE,
  DQ_TX_REFUSED,
  DQ_TX_COPIED,
  DQ_TX_DISCONNECTS,
} DqTxCounter;
extern const char *const dq_tx_counters[];

typedef struct DqRx DqRx;

/* The poll threads of a shared port may hold packets whose checksums are in doubt. A queue that
 * ends uses this to have them released first. Both members are atomic. */
typedef struct {
  int holding_pollers;
  gint64 flush_until; /* Until then, poll threads decide at once about all that they hold. */
} DqSharedHolds;

/* Lent to a poll thread for its life. */
typedef struct {
  const DqFlows *flows;   /* It may change between calls. */
  DqMemory memory;        /* That bursts are to end up in. */
  DqAllocator *allocator; /* For packets that are copied. */
  DqReport *report;
  DqWaker *waker;
  guint64 queues; /* Bit q is set if queue q is expected. */
  guint poller;

  gboolean keeps_truncated, verify_checksums;
  guint segment_size;
  DqSharedHolds *shared_holds; /* NULL unless the port is shared. */
} DqRxContext;

/* The part of a port that one thread polls. Engines extend it. */
struct DqRx {
  /* Adds packets to @burst, and waits for nothing but memory. DQ_OK: call again. DQ_AGAIN: call
   * again once @fd is readable or @deadline has come. DQ_FULL: call again with a new burst.
   * Whatever it returns, the packets in @burst count. */
  DqStatus (*receive)(DqRx *rx, DqBurst *burst, GError **error);
  void (*close)(DqRx *rx);
  int fd;
  gint64 deadline;

  /* All the rest is optional. */

  /* From any thread: all packets lost so far before the engine could take them. */
  guint64 (*overflows)(DqRx *rx);
  DqRxCounter overflow_counter;
  /* A few times a second: counts and reports what only the system knows. */
  void (*review)(DqRx *rx);
  /* Replays a file at another speed, from its next packet on. */
  void (*set_speed)(DqRx *rx, double speed);
  /* Completes a burst that it has filled. */
  gboolean (*seal)(DqRx *rx, DqBurst *burst, GError **error);
  /* On poll thread 0, from any one thread: hands the rules to the NIC, and says how much of them it
   * took. If that is not all, it gives a lower-case clause to free in @why. */
  gboolean (*program)(DqRx *rx, const DqFlows *flows, DqOffload *offload, char **why,
                      GError **error);

  /* Of a live link: the DqDissector, in which what waits also grows old while nothing comes. */
  gpointer dissector;

  gboolean lossless;        /* Its sender waits for it. */
  gboolean has_deep_buffer; /* It loses nothing while it is left alone for 100 microseconds. */
  guint port;               /* The local port. */
  guint pollers;            /* On poll thread 0: how many are to be opened, if more than one. */
  guint backlog; /* The most packets that can wait, where their times do not tell their arrival. */
  guint64 size, position; /* Of a file, in bytes. Atomic; 0 where not known. */
  gint64 lag;             /* How long after its arrival a packet may first be seen. */
};

/* One transmit queue. Engines extend it. */
typedef struct DqTx DqTx;
struct DqTx {
  /* Takes some of the @count packets from @first on without waiting, and says how many in @taken.
   * It counts each as sent or dropped. DQ_AGAIN: call again once @fd has @events or @deadline has
   * come.
   */
  DqStatus (*send)(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                   GError **error);
  void (*close)(DqTx *tx);
  int fd;
  short events;
  gint64 deadline;

  /* All the rest is optional. */

  /* Memory that it would send from in place, if upstream put its packets there. Lent. */
  DqRegion *offer;
  /* Whether it sends from this burst in device memory. */
  gboolean (*reaches)(DqTx *tx, DqBurst *burst);
  /* DQ_AGAIN while packets that it took have not left. */
  DqStatus (*flush)(DqTx *tx, GError **error);
  /* The rest of the packets last offered will not come. */
  void (*abandon)(DqTx *tx);
  /* For an engine whose NIC spaces the packets: the rate has changed. */
  void (*set_rate)(DqTx *tx, double rate);
};

typedef DqRx *DqRxOpen(const DqRxSettings *settings, const DqRxContext *context, GError **error);
typedef DqTx *DqTxOpen(const DqTxSettings *settings, DqReport *report, GError **error);
DqRxOpen dq_udp_open_rx, dq_tcp_open_rx, dq_nic_open_rx, dq_roce_open_rx, dq_capture_open;
DqTxOpen dq_udp_open_tx, dq_tcp_open_tx, dq_nic_open_tx, dq_roce_open_tx;

typedef struct {
  const char *scheme;
  gboolean live; /* Packets come whether or not they are taken. */
  DqRxOpen *open_rx;
  DqTxOpen *open_tx;  /* Optional. */
  gboolean is_socket; /* The system reads and writes the headers. */
} DqEngine;

/* @text, to free; or if it is meant as a path, that file's URI. */
char *dq_uri_from_text(const char *text);
const DqEngine *dq_engine_find(const char *uri, GError **error);

/* These refuse settings that are wrong on any machine, and open nothing. The element has checked
 * the range of each property. */
gboolean dq_rx_check(const DqRxSettings *settings, GError **error);
gboolean dq_tx_check(const DqTxSettings *settings, GError **error);
/* On a socket, refuses rules about the headers that the kernel has taken off. */
gboolean dq_engine_check_flows(const DqEngine *engine, const DqFlows *flows, GError **error);
