/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The roce:// engine: a packet is a bare message on a reliable connection, as with wire=plain. */
#include "engines/dissector.h"
#include "rdma/receive-protocol.h"
#include "rdma/sender.h"

#include <poll.h>

#define DEFAULT_RECORD 65536

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqRdmaSettings settings;
  DqReport report; /* The protocol's, which has other counters. */
  DqReceiveProtocol *protocol;
  DqDissector dissector;
  DqRdmaBuffer held;
} RoceRx;

typedef struct {
  DqTx tx;
  DqReport *outer, report;
  DqRdmaSender *sender;
} RoceTx;

static DqSnapshot forward_labels(DqReport *from, DqReport *to) {
  const DqSnapshot seen = dq_report_read(from);
  for (guint i = 0; i < DQ_MAX_LABELS && seen.labels[i].key; i++)
    dq_report_label(to, seen.labels[i].key, seen.labels[i].value);
  return seen;
}

/* The packets of a burst lie in one block. */
static DqStatus add_packet(RoceRx *self, DqBurst *burst) {
  DqRdmaBuffer *buffer = &self->held;
  DqPacket packet = {buffer->frame.data, buffer->arrival, buffer->frame.size,
                     DQ_PLAIN_IPV4_HEADERS};
  DqTuple tuple = {self->protocol->address, .destination_port = self->protocol->port,
                   .vlan = DQ_UNTAGGED, .kind = DQ_KIND_UDP};
  if (burst->count && (burst->owner != dq_frame_block(&buffer->frame) || buffer->discont))
    return DQ_FULL;
  if (dq_dissect_datagram(&self->dissector, &tuple, &packet)) {
    dq_burst_set_block(burst, dq_frame_block(&buffer->frame));
    burst->discont |= buffer->discont;
    dq_burst_add(burst, packet);
  }
  dq_rdma_buffer_clear(buffer);
  return DQ_OK;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  RoceRx *self = (RoceRx *)rx;
  DqReport *report = self->context->report;
  DqStatus status = DQ_OK;
  while (status == DQ_OK && !dq_burst_is_full(burst)) {
    status =
        self->held.frame.owner ? DQ_OK : self->protocol->next(self->protocol, &self->held, error);
    status = status == DQ_OK ? add_packet(self, burst) : status;
  }
  rx->deadline = self->protocol->deadline;
  dq_report_publish(&self->report);
  const DqSnapshot seen = forward_labels(&self->report, report);
  dq_report_set(report, DQ_RX_COPIED, seen.counters[DQ_RDMA_COPIED]);
  dq_report_set(report, DQ_RX_DISCONNECTS, seen.counters[DQ_RDMA_DISCONNECTS]);
  return status;
}

static void close_rx(DqRx *rx) {
  RoceRx *self = (RoceRx *)rx;
  dq_rdma_buffer_clear(&self->held);
  if (self->protocol)
    self->protocol->close(self->protocol);
  dq_dissector_clear(&self->dissector);
  dq_report_clear(&self->report);
  g_free(self->settings.link.uri);
  g_free(self);
}

DqRx *dq_roce_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  RoceRx *self = g_new(RoceRx, 1);
  DqMemory memory = context->memory;
  *self =
      (RoceRx){.context = context,
               {settings->link, DQ_WIRE_PLAIN, settings->pool_size,
                .message_size = settings->record_size ? settings->record_size : DEFAULT_RECORD}};
  self->settings.link.uri = g_strdup(settings->link.uri);
  dq_report_init(&self->report, dq_rdma_source_counters, dq_report_forward, context->report);
  dq_dissector_init(&self->dissector, DQ_LINK_ETHERNET, context);
  /* Rules and header-size read packets with the CPU. The receiver then uploads the bursts. */
  if (memory.kind == DQ_MEMORY_DEVICE)
    memory.kind = DQ_MEMORY_PINNED;
  if (dq_rdma_settle(&self->settings, error))
    self->protocol = dq_plain_receive_new(&self->settings, memory, &self->report, NULL, error);
  if (!self->protocol) {
    close_rx(&self->rx);
    return NULL;
  }
  self->rx = (DqRx){.receive = receive,
                    .close = close_rx,
                    .fd = self->protocol->fd,
                    .lossless = TRUE,
                    .port = self->protocol->port};
  return &self->rx;
}

static DqStatus forward_counters(RoceTx *self, DqStatus status) {
  const DqSnapshot seen = forward_labels(&self->report, self->outer);
  dq_report_set(self->outer, DQ_TX_PACKETS, seen.counters[DQ_RDMA_PACKETS]);
  dq_report_set(self->outer, DQ_TX_BYTES, seen.counters[DQ_RDMA_BYTES]);
  dq_report_set(self->outer, DQ_TX_COPIED, seen.counters[DQ_RDMA_COPIED]);
  dq_report_set(self->outer, DQ_TX_DISCONNECTS, seen.counters[DQ_RDMA_DISCONNECTS]);
  return status;
}

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  RoceTx *self = (RoceTx *)tx;
  DqRdmaBuffer buffer = {0};
  DqBurst *part = dq_burst_new(count);
  for (guint i = first; i < first + count; i++)
    dq_burst_add_from(part, burst, i);
  dq_rdma_buffer_set_burst(&buffer, part);
  const DqStatus status = dq_rdma_sender_put(self->sender, &buffer, error);
  dq_rdma_buffer_clear(&buffer);
  *taken = status == DQ_OK ? count : 0;
  return forward_counters(self, status);
}

static gboolean reaches(DqTx *tx, DqBurst *burst) {
  return burst->region != NULL;
}

static DqStatus flush(DqTx *tx, GError **error) {
  return forward_counters((RoceTx *)tx, dq_rdma_sender_finish(((RoceTx *)tx)->sender, error));
}

static void close_tx(DqTx *tx) {
  RoceTx *self = (RoceTx *)tx;
  g_clear_pointer(&self->sender, dq_rdma_sender_free);
  dq_report_clear(&self->report);
  g_free(self);
}

DqTx *dq_roce_open_tx(const DqTxSettings *settings, DqReport *report, GError **error) {
  DqRdmaSettings plain = {settings->link, DQ_WIRE_PLAIN, DQ_DEFAULT_POOL_SIZE,
                          .mode = DQ_MODE_SEND};
  RoceTx *self = g_new(RoceTx, 1);
  *self = (RoceTx){.outer = report};
  dq_report_init(&self->report, dq_rdma_sink_counters, dq_report_forward, report);
  if (dq_rdma_settle(&plain, error))
    self->sender = dq_rdma_sender_new(&plain, dq_plain_send_new, &self->report, NULL, NULL, error);
  if (!self->sender) {
    close_tx(&self->tx);
    return NULL;
  }
  self->tx =
      (DqTx){send_packets,       close_tx,      dq_rdma_sender_fd(self->sender), POLLIN, DQ_NEVER,
             .reaches = reaches, .flush = flush};
  return &self->tx;
}
