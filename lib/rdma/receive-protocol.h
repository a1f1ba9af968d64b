/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The receiving half of a protocol, which turns what arrives into buffers. Each protocol extends
 * this structure. */
#pragma once

#include "memory/allocator.h"
#include "rdma/buffer.h"
#include "rdma/connection.h"
#include "rdma/ring.h"

typedef struct DqReceiveProtocol DqReceiveProtocol;
struct DqReceiveProtocol {
  /* After DQ_AGAIN, call it again once @fd is readable or @deadline has come, or at once if it
   * @is_busy. It never waits, unless the protocol has no drain(). */
  DqStatus (*next)(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer, GError **error);
  void (*close)(DqReceiveProtocol *protocol);
  /* At the end of a run: gives the next buffer that had arrived by then, and counts the rest. A
   * protocol without it waits in next(), and ends the run by itself. */
  gboolean (*drain)(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer);
  int fd;
  gint64 deadline;
  gboolean is_busy;
  gboolean is_starved;   /* It waits for downstream to release memory. */
  gboolean is_expecting; /* The sender has announced a buffer that is not here yet. */
  guint64 activity;      /* Optional: it changes when a part of a buffer has come. */

  guint port;
  DqAddress address;       /* The peer's. With wire=fpga, the local one that the peer sends to. */
  DqRing ring;             /* If it has pages, the buffers are frames from them. */
  guint32 qp_number, rkey; /* What a sender of wire=fpga must be told. */
};

/* @settings are borrowed. Buffers come in @memory, or in pinned memory in place of a GPU's. @waker
 * ends the waits of a protocol that has no drain(). */
typedef DqReceiveProtocol *DqReceiveProtocolNew(const DqRdmaSettings *settings, DqMemory memory,
                                                DqReport *report, DqWaker *waker, GError **error);
DqReceiveProtocolNew dq_framed_receive_new, dq_plain_receive_new;

/* Sets the time at which to be called again, and returns DQ_AGAIN. */
static inline DqStatus dq_receive_protocol_again(DqReceiveProtocol *protocol, gint64 deadline) {
  protocol->deadline =
      protocol->is_starved ? MIN(deadline, dq_now() + DQ_ALLOCATOR_RETRY) : deadline;
  return DQ_AGAIN;
}
