/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What an engine is: a way to move packets, picked by a URI's scheme.
 *
 * An engine only moves packets. Parsing and flow rules (dissector.h), waiting, batching and ending
 * a run (receiver.h) and pacing (sender.h) exist once, outside it. Calls come from one thread at a
 * time unless they say otherwise. */
#pragma once

#include "flow/flows.h"
#include "memory/arena.h"

typedef enum {
  DQ_RX_PACKETS,
  DQ_RX_BYTES,
  DQ_RX_BURSTS,
  DQ_RX_DROPPED_KERNEL,
  DQ_RX_DROPPED_TRUNCATED,
  DQ_RX_DROPPED_FRAGMENTS,
  DQ_RX_DROPPED_MALFORMED,
  DQ_RX_DROPPED_PROTOCOL,
  DQ_RX_DROPPED_UNMATCHED,
} DqRxCounter;
extern const char *const dq_rx_counters[];

typedef enum {
  DQ_TX_PACKETS,
  DQ_TX_BYTES,
  DQ_TX_BURSTS,
  DQ_TX_DROPPED_OVERSIZE,
  DQ_TX_REFUSED,
} DqTxCounter;
extern const char *const dq_tx_counters[];

/* The properties of daqirisrc. The strings are only read while an engine opens. */
typedef struct {
  char *uri, *flows;
  guint burst_size, timeout_us, idle_eos_ms;
  guint64 num_packets, pool_size;
  double speed;
  guint buffer_size;
  gboolean gro;
  char *multicast_iface, *multicast_source;
} DqRxSettings;

/* The properties of daqirisink. */
typedef struct {
  char *uri;
  double rate;
  gboolean gso;
  guint ttl;
  char *multicast_iface;
} DqTxSettings;

/* Lent to a receive queue for its life. */
typedef struct {
  const DqFlows *flows;
  DqArena *arena; /* For engines that copy. Others own their bursts' memory. */
  DqReport *report;
  DqWaker *waker;
} DqRxContext;

/* One receive queue. Engines extend it. */
typedef struct DqRx DqRx;
struct DqRx {
  /* Adds packets to @burst, and waits for nothing but memory. DQ_OK: call again. DQ_AGAIN: call
   * again once @fd is readable or @due has come. DQ_FULL: call again with a new burst. Whatever it
   * returns, the packets in @burst count. */
  DqStatus (*receive)(DqRx *rx, DqBurst *burst, GError **error);
  /* Optional, and from any thread: all packets lost so far before the engine could take them. */
  guint64 (*overflows)(DqRx *rx);
  void (*close)(DqRx *rx);

  int fd;
  gint64 due;
  guint port; /* The local port, if there is one. */
};

/* One transmit queue. Engines extend it. */
typedef struct DqTx DqTx;
struct DqTx {
  /* Takes some of @packets without waiting, and says how many in @taken. It counts each as sent or
   * dropped. DQ_AGAIN: call again once @fd is writable. */
  DqStatus (*send)(DqTx *tx, const DqPacket *packets, guint count, guint *taken, GError **error);
  void (*close)(DqTx *tx);

  int fd;
};

typedef struct {
  const char *scheme;
  gboolean live; /* Packets come whether or not they are taken. */
  DqRx *(*open_rx)(const DqRxSettings *settings, const DqRxContext *context, GError **error);
  DqTx *(*open_tx)(const DqTxSettings *settings, DqReport *report, GError **error); /* Optional. */
} DqEngine;

const DqEngine *dq_engine_find(const char *uri, GError **error);
