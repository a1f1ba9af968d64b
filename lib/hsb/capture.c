/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga from a capture file. */
#include "engines/port.h"
#include "hsb/validator.h"

typedef struct {
  DqReceiveProtocol wire;
  DqHsbValidator validator;
  DqReport report; /* The queue's, whose counters are others. */
  DqQueue *queue;
  DqBurst *burst;
  guint next;
  guint64 damaged, wrong_checksums;
  gboolean has_ended;
} Capture;

static DqStatus take_packet(Capture *self, GError **error) {
  const DqPacket packet = self->burst->packets[self->next];
  DqParsed parsed;
  dq_parse(DQ_LINK_ETHERNET, packet.data - packet.header_length,
           packet.header_length + packet.length, &parsed);
  const DqStatus status = dq_hsb_validator_pass(&self->validator, &parsed.tuple, packet, error);
  dq_report_add(self->validator.report, DQ_RDMA_PACKETS, status == DQ_OK);
  if (status == DQ_OK && ++self->next == self->burst->count) {
    g_clear_pointer(&self->burst, dq_burst_unref);
    self->next = 0;
  }
  return status;
}

/* What the capture holds only a part of, or holds with a wrong UDP checksum. */
static void count_damaged(Capture *self) {
  const DqSnapshot seen = dq_report_read(&self->report);
  const guint64 damaged = seen.counters[DQ_RX_DROPPED_TRUNCATED] +
                          seen.counters[DQ_RX_DROPPED_FRAGMENTS] +
                          seen.counters[DQ_RX_DROPPED_MALFORMED];
  dq_report_add(self->validator.report, DQ_RDMA_DROPPED_MALFORMED, damaged - self->damaged);
  self->damaged = damaged;
  dq_report_add(self->validator.report, DQ_RDMA_DROPPED_CHECKSUM,
                seen.counters[DQ_RX_DROPPED_CHECKSUM] - self->wrong_checksums);
  self->wrong_checksums = seen.counters[DQ_RX_DROPPED_CHECKSUM];
}

static DqStatus read_burst(Capture *self, GError **error) {
  const DqStatus status = dq_queue_next(self->queue, &self->burst, error);
  count_damaged(self);
  return status;
}

static DqStatus next(DqReceiveProtocol *wire, DqRdmaBuffer *buffer, GError **error) {
  Capture *self = (Capture *)wire;
  DqStatus status = DQ_OK;
  while (!dq_assembly_take(self->validator.assembly, buffer)) {
    if (self->has_ended || status != DQ_OK) {
      wire->is_starved = status == DQ_AGAIN;
      return self->has_ended    ? DQ_END
             : wire->is_starved ? dq_receive_protocol_await(wire, DQ_NEVER)
                                : status;
    }
    status = self->burst ? take_packet(self, error) : read_burst(self, error);
    self->has_ended = status == DQ_END;
    if (self->has_ended)
      dq_assembly_flush(self->validator.assembly);
  }
  return DQ_OK;
}

static gboolean drain(DqReceiveProtocol *wire, DqRdmaBuffer *buffer) {
  dq_assembly_flush(((Capture *)wire)->validator.assembly);
  return dq_assembly_take(((Capture *)wire)->validator.assembly, buffer);
}

static void close_protocol(DqReceiveProtocol *wire) {
  Capture *self = (Capture *)wire;
  g_clear_pointer(&self->burst, dq_burst_unref);
  g_clear_pointer(&self->queue, dq_queue_close);
  dq_hsb_validator_clear(&self->validator);
  dq_report_clear(&self->report);
  g_free(self);
}

DqReceiveProtocol *dq_capture_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                          DqReport *report, DqWaker *waker, GError **error) {
  const DqRxSettings reading = {.link = settings->link,
                                .flows = "udp-dst=" G_STRINGIFY(DQ_ROCE_PORT),
                                .isolate = TRUE,
                                .burst_size = 256,
                                .timeout_us = 1000,
                                .pool_size = DQ_DEFAULT_POOL_SIZE,
                                .verify_checksums = TRUE,
                                .cpu_core = -1};
  Capture *self = g_new0(Capture, 1);
  self->wire = (DqReceiveProtocol){next, close_protocol, drain, .fd = -1};
  dq_report_init(&self->report, dq_rx_counters, dq_report_forward, report);
  if (dq_hsb_validator_init(&self->validator, &self->wire, settings, memory, report, error))
    self->queue = dq_queue_open(&reading, DQ_HOST_MEMORY, &self->report, waker, error);
  if (!self->queue) {
    close_protocol(&self->wire);
    return NULL;
  }
  self->validator.learns = settings->rkey == 0;
  self->wire.file = self->queue;
  dq_report_label(report, "device", "file");
  return &self->wire;
}
