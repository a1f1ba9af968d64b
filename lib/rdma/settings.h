/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties and the counters of roceasrc and roceasink. */
#pragma once

#include "base/report.h"
#include "base/status.h"
#include "net/settings.h"

typedef enum { DQ_WIRE_AUTO, DQ_WIRE_FRAMED, DQ_WIRE_PLAIN, DQ_WIRE_FPGA } DqRdmaWire;
/* These numbers are on the wire. */
typedef enum { DQ_MODE_SEND = 1, DQ_MODE_WRITE, DQ_MODE_READ, DQ_MODE_POST } DqMode;

typedef struct {
  DqLinkSettings link;
  DqRdmaWire wire;
  guint64 pool_size, frame_size, base_address;
  guint message_size, page_count, page_bits, qp_number, rkey;

  DqMode mode;
  double rate;
  gboolean gso;

  guint idle_eos_ms, buffer_size;
  gboolean check_icrc;
} DqRdmaSettings;

typedef enum {
  DQ_RDMA_BUFFERS,
  DQ_RDMA_BYTES,
  DQ_RDMA_PACKETS,
  DQ_RDMA_COPIED,
  DQ_RDMA_DISCONNECTS,
  DQ_RDMA_REFUSED,
  DQ_RDMA_REGISTRATIONS,
  DQ_RDMA_DROPPED_DISCONNECT,
  /* The sink's. */
  DQ_RDMA_REQUESTS,
  DQ_RDMA_BATCHES,
  /* The source's. */
  DQ_RDMA_INCOMPLETE_FRAMES = DQ_RDMA_REQUESTS,
  DQ_RDMA_LOST_FRAMES,
  DQ_RDMA_RESYNCS,
  DQ_RDMA_DROPPED_KERNEL,
  DQ_RDMA_DROPPED_NIC,
  DQ_RDMA_DROPPED_MALFORMED,
  DQ_RDMA_DROPPED_CHECKSUM,
  DQ_RDMA_DROPPED_FOREIGN,
  DQ_RDMA_DROPPED_LATE,
} DqRdmaCounter;
extern const char *const dq_rdma_source_counters[], *const dq_rdma_sink_counters[];

/* Checks what the ranges of the properties cannot, and settles wire=auto. */
gboolean dq_rdma_settle(DqRdmaSettings *settings, GError **error);

static inline gboolean dq_rdma_uses_device(const DqRdmaSettings *settings) {
  return g_strcmp0(g_uri_peek_scheme(settings->link.uri), "roce") == 0;
}
static inline gboolean dq_rdma_uses_socket(const DqRdmaSettings *settings) {
  return g_strcmp0(g_uri_peek_scheme(settings->link.uri), "udp") == 0;
}

static inline gboolean dq_rdma_uses_file(const DqRdmaSettings *settings) {
  return g_strcmp0(g_uri_peek_scheme(settings->link.uri), "file") == 0;
}

const char *dq_wire_name(DqRdmaWire wire);
const char *dq_mode_name(DqMode mode);
