/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How buffers come out of a wire. Each kind extends this. No call waits. */
#pragma once

#include "memory/allocator.h"
#include "rdma/buffer.h"
#include "rdma/connection.h"
#include "rdma/ring.h"

typedef struct DqReceiveProtocol DqReceiveProtocol;
struct DqReceiveProtocol {
  /* DQ_AGAIN: call again once @fd is readable or @deadline has come, or at once if it @is_busy. */
  DqStatus (*next)(DqReceiveProtocol *wire, DqRdmaBuffer *buffer, GError **error);
  void (*close)(DqReceiveProtocol *wire);
  /* At the end of a run: gives the next buffer that had arrived by then, and counts the rest. */
  gboolean (*drain)(DqReceiveProtocol *wire, DqRdmaBuffer *buffer);
  int fd;
  gint64 deadline;
  gboolean is_busy;
  gboolean is_starved;   /* It waits for downstream to release memory. */
  gboolean is_expecting; /* The sender has announced a buffer that is not here yet. */
  guint64 activity;      /* Optional: changes when part of a buffer has come. */

  const struct DqQueue *file; /* That it reads, if it does. */
  guint port;
  DqAddress address;       /* The peer's; with wire=fpga, the one to send to. */
  DqRing ring;             /* Its frames are the pages of this ring, if that has any. */
  guint32 qp_number, rkey; /* For wire=fpga's sender. */
};

/* @settings are lent. Buffers come in @memory, or in pinned memory in place of a GPU's. */
typedef DqReceiveProtocol *DqReceiveProtocolNew(const DqRdmaSettings *settings, DqMemory memory,
                                                DqReport *report, GError **error);
DqReceiveProtocolNew dq_framed_receive_new, dq_plain_receive_new, dq_pages_receive_new,
    dq_socket_receive_new;

/* Its next() waits for the file, until @waker is raised. */
DqReceiveProtocol *dq_capture_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                          DqReport *report, DqWaker *waker, GError **error);

/* Sets what to wait for, and returns DQ_AGAIN. */
static inline DqStatus dq_receive_protocol_await(DqReceiveProtocol *wire, gint64 deadline) {
  wire->deadline = wire->is_starved ? MIN(deadline, dq_now() + DQ_ALLOCATOR_RETRY) : deadline;
  return DQ_AGAIN;
}
