/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga from an engine's queue. Each packet of a burst is validated, and copied into its frame.
 */
#include "engines/port.h"
#include "hsb/hsb.h"
#include "hsb/validator.h"

/* Few enough that a burst is still in the cache when its packets are copied. */
#define BURST_SIZE 128
/* Once the end is asked for, packets are dropped if downstream frees no memory for this long. */
#define FINISH_TIMEOUT (200 * DQ_MILLISECOND)

typedef struct {
  DqReceiveProtocol protocol;
  DqHsbValidator validator;
  DqWaker *waker;
  DqQueue *queue;
  DqReport queue_report;
  guint64 damaged, wrong_checksums; /* The part of the queue's counts that has been passed on. */

  DqBurst *burst;
  guint next; /* In @burst. */
  guint64 activity;
  gint64 idle_timeout, idle_ends, drops_at;
  DqStatus ending; /* DQ_OK until the queue has ended or failed. */
  GError *failure; /* It waits until the frames before it are out. */
} Receiver;

static DqTuple find_tuple(const DqBurst *burst, const DqPacket *packet) {
  const DqEnds *ends = dq_burst_ends(burst, packet);
  DqParsed parsed;
  if (ends)
    return (DqTuple){.source = ends->source,
                     .destination = ends->destination,
                     .source_port = ends->source_port,
                     .destination_port = ends->destination_port};
  dq_parse(DQ_LINK_ETHERNET, packet->data - packet->header_length,
           packet->header_length + packet->length, &parsed);
  return parsed.tuple;
}

static DqStatus wait_for_memory(Receiver *self) {
  const gint64 now = dq_now();
  if (dq_waker_heed_finish(self->waker) && !self->drops_at)
    self->drops_at = now + FINISH_TIMEOUT;
  dq_report_publish(self->validator.report);
  if (!self->drops_at || now < self->drops_at) {
    dq_waker_wait(self->waker, -1, 0, now + DQ_ALLOCATOR_RETRY);
    return dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK) ? DQ_INTERRUPTED : DQ_OK;
  }
  dq_report_loss(self->validator.report, DQ_RDMA_DROPPED_LATE, self->burst->count - self->next,
                 "The stream ended while there was no memory for the packets that had come.");
  g_clear_pointer(&self->burst, dq_burst_unref);
  return DQ_OK;
}

static DqStatus take_packet(Receiver *self, GError **error) {
  const DqPacket *packet = &self->burst->packets[self->next];
  const DqTuple tuple = find_tuple(self->burst, packet);
  const DqStatus status = dq_hsb_validator_pass(&self->validator, &tuple, *packet, error);
  dq_report_add(self->validator.report, DQ_RDMA_PACKETS, status == DQ_OK);
  if (status == DQ_OK && ++self->next == self->burst->count)
    g_clear_pointer(&self->burst, dq_burst_unref);
  return status == DQ_AGAIN ? wait_for_memory(self) : status;
}

/* The validator adds to the same two counters, so only their growth is passed on. */
static void count_damaged(Receiver *self) {
  const DqSnapshot seen = dq_report_read(&self->queue_report);
  const guint64 damaged = seen.counters[DQ_RX_DROPPED_TRUNCATED] +
                          seen.counters[DQ_RX_DROPPED_FRAGMENTS] +
                          seen.counters[DQ_RX_DROPPED_MALFORMED];
  dq_report_add(self->validator.report, DQ_RDMA_DROPPED_MALFORMED, damaged - self->damaged);
  dq_report_add(self->validator.report, DQ_RDMA_DROPPED_CHECKSUM,
                seen.counters[DQ_RX_DROPPED_CHECKSUM] - self->wrong_checksums);
  self->damaged = damaged;
  self->wrong_checksums = seen.counters[DQ_RX_DROPPED_CHECKSUM];
}

/* Only packets that the validator has accepted put off the end by idle-eos-ms. */
static DqStatus read_burst(Receiver *self) {
  if (self->idle_timeout && self->activity != self->protocol.activity)
    self->idle_ends = dq_now() + self->idle_timeout;
  self->activity = self->protocol.activity;
  self->next = 0;
  dq_report_publish(self->validator.report);
  dq_receiver_end_if_idle(dq_queue_receiver(self->queue), self->idle_ends);
  const DqStatus status = dq_queue_next(self->queue, &self->burst, &self->failure);
  count_damaged(self);
  if (status != DQ_END && status != DQ_FAILED)
    return status;
  self->ending = status;
  dq_assembly_flush(self->validator.assembly);
  return DQ_OK;
}

static DqStatus next(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer, GError **error) {
  Receiver *self = (Receiver *)protocol;
  while (!dq_assembly_take(self->validator.assembly, buffer)) {
    if (self->failure)
      g_propagate_error(error, g_error_copy(self->failure));
    const DqStatus status = self->ending != DQ_OK ? self->ending
                            : self->burst         ? take_packet(self, error)
                                                  : read_burst(self);
    if (status != DQ_OK)
      return status;
  }
  self->drops_at = 0;
  return DQ_OK;
}

void dq_hsb_receive_refresh(DqReceiveProtocol *protocol) {
  Receiver *self = (Receiver *)protocol;
  DqReport *report = self->validator.report;
  dq_queue_refresh(self->queue);
  const DqSnapshot seen = dq_report_read(&self->queue_report);
  dq_report_set(report, DQ_RDMA_DROPPED_KERNEL, seen.counters[DQ_RX_DROPPED_KERNEL]);
  dq_report_set(report, DQ_RDMA_DROPPED_NIC,
                seen.counters[DQ_RX_DROPPED_NIC] + seen.counters[DQ_RX_DROPPED_QUEUE]);
  for (guint i = 0; i < DQ_MAX_LABELS && seen.labels[i].key; i++)
    if (!g_str_equal(seen.labels[i].key, "memory"))
      dq_report_label(report, seen.labels[i].key, seen.labels[i].value);
}

guint64 dq_hsb_receive_progress(DqReceiveProtocol *protocol, gboolean all) {
  return dq_queue_progress(((Receiver *)protocol)->queue, all);
}

static void close_protocol(DqReceiveProtocol *protocol) {
  Receiver *self = (Receiver *)protocol;
  if (self->queue)
    dq_hsb_receive_refresh(protocol);
  g_clear_pointer(&self->burst, dq_burst_unref);
  g_clear_pointer(&self->queue, dq_queue_close);
  g_clear_error(&self->failure);
  dq_hsb_validator_clear(&self->validator);
  dq_report_clear(&self->queue_report);
  g_free(self);
}

/* With a timeout of 0, a burst is whatever one read gives, so no frame waits for later packets. */
static DqRxSettings make_queue_settings(const DqRdmaSettings *settings) {
  DqRxSettings made = {
      .link = settings->link,
      .flows = dq_rdma_uses_socket(settings) ? NULL : "udp-dst=" G_STRINGIFY(DQ_ROCE_PORT),
      .isolate = TRUE,
      .burst_size = BURST_SIZE,
      .pool_size = MAX(settings->pool_size, 4 * DQ_ALLOCATOR_BLOCK),
      .buffer_size = settings->buffer_size,
      .gro = TRUE,
      .verify_checksums = TRUE,
      .cpu_core = -1,
      .releases_at_once = TRUE};
  made.link.mtu = 0; /* The property is RoCE's MTU, and not the link's. */
  return made;
}

gboolean dq_hsb_receive_check(const DqRdmaSettings *settings, GError **error) {
  const DqRxSettings queue_settings = make_queue_settings(settings);
  return dq_rx_check(&queue_settings, error);
}

DqReceiveProtocol *dq_hsb_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                      DqReport *report, DqWaker *waker, GError **error) {
  const DqRxSettings queue_settings = make_queue_settings(settings);
  const gboolean is_socket = dq_rdma_uses_socket(settings), is_file = dq_rdma_uses_file(settings);
  DqEndpoint local = {.ipv4.sin_family = AF_INET};
  Receiver *self = g_new(Receiver, 1);
  *self = (Receiver){.protocol = {.next = next, .close = close_protocol},
                     .waker = waker,
                     .idle_timeout = is_file ? 0 : settings->idle_eos_ms * DQ_MILLISECOND,
                     .idle_ends = DQ_NEVER};
  dq_report_init(&self->queue_report, dq_rx_counters, dq_report_forward, report);
  if (dq_hsb_validator_init(&self->validator, &self->protocol, settings, memory, report, error) &&
      (!is_socket || dq_endpoint_from_uri(&local, settings->link.uri, error)))
    self->queue =
        dq_queue_open(&queue_settings, (DqMemory){.kind = DQ_MEMORY_HOST, .node = memory.node},
                      &self->queue_report, waker, error);
  if (!self->queue) {
    close_protocol(&self->protocol);
    return NULL;
  }
  self->validator.learns = is_file && settings->rkey == 0;
  self->protocol.address = dq_endpoint_address(&local);
  self->protocol.port = is_socket || is_file ? dq_queue_local_port(self->queue) : DQ_ROCE_PORT;
  dq_report_label(report, "device",
                  is_socket ? "socket" : dq_engine_find(settings->link.uri, NULL)->scheme);
  return &self->protocol;
}
