/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga on a UDP socket: what a device would check of each packet. */
#include "engines/socket/udp-message.h"
#include "engines/socket/udp.h"
#include "rdma/receive/assembly.h"
#include "rdma/receive/wire.h"

#include <errno.h>
#include <unistd.h>

#define VECTOR 8
#define SLOT ((gsize)65536 + 64)

typedef struct {
  DqReceiveWire wire;
  const DqRdmaSettings *settings;
  DqReport *report;
  int fd;
  GArray *allowed;
  DqAssembly *assembly;
  DqIcrcCache cache;
  guint64 drops;
  gint64 next_review;
  gint64 last_arrival, ends_at; /* Since 1970. */

  /* The messages from @next to @count are still to be looked at, the first from @done on. */
  guint next, count;
  gsize done;
  struct mmsghdr headers[VECTOR];
  struct iovec slots[VECTOR];
  struct sockaddr_in6 senders[VECTOR];
  _Alignas(struct cmsghdr) guint8 controls[VECTOR][DQ_UDP_CONTROL];
  guint8 bytes[VECTOR][SLOT];
} Socket;

static DqStatus take_packet(Socket *self, const DqUdpMessage *message, const guint8 *bytes,
                            gsize size, GError **error) {
  const DqTuple *tuple = &message->tuple;
  DqRocePacket packet;
  if (!dq_peers_allow(self->allowed, &tuple->source))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_FOREIGN, 1,
                   "Packets from %s are dropped, because allow-peer does not list it.",
                   dq_address_text(&tuple->source).text);
  else if (!dq_roce_parse(bytes, size, &packet))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_MALFORMED, 1,
                   "A packet of %zu bytes from %s is no unreliable-connected RoCE write. Check the "
                   "sender.",
                   size, dq_address_text(&tuple->source).text);
  else if (self->settings->check_icrc && !dq_roce_is_intact(bytes, size, tuple, &self->cache))
    dq_report_loss(
        self->report, DQ_RDMA_DROPPED_CHECKSUM, 1,
        "A packet from %s has a wrong ICRC. Check the link; for a sender that makes none, "
        "or behind NAT, set check-icrc=false.",
        dq_address_text(&tuple->source).text);
  else if (packet.qp != self->wire.qp_number ||
           (packet.starts && packet.total && packet.key != self->wire.rkey))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_FOREIGN, 1,
                   "A packet for queue pair %u has the wrong number or key. Give the sender this "
                   "source's qp-number=%u and its rkey.",
                   packet.qp, self->wire.qp_number);
  else {
    self->wire.activity++;
    return dq_assembly_add(self->assembly, &packet, tuple, message->first.time, error);
  }
  return DQ_OK;
}

static DqStatus take_messages(Socket *self, GError **error) {
  for (; self->next < self->count; self->next++, self->done = 0) {
    struct mmsghdr *header = &self->headers[self->next];
    const DqUdpMessage message = dq_udp_describe(header, self->wire.port);
    self->last_arrival = message.first.time;
    do {
      const gsize size = MIN(message.first.length, header->msg_len - self->done);
      const DqStatus status =
          take_packet(self, &message, message.first.data + self->done, size, error);
      if (status != DQ_OK)
        return status;
      dq_report_add(self->report, DQ_RDMA_PACKETS, 1);
      self->done += size;
    } while (self->done < header->msg_len);
  }
  return DQ_OK;
}

static void review(Socket *self) {
  const guint64 before = self->drops;
  dq_udp_count_drops(self->fd, &self->drops);
  self->next_review = dq_now() + 100 * DQ_MILLISECOND;
  if (self->drops > before)
    dq_report_loss(self->report, DQ_RDMA_DROPPED_KERNEL, self->drops - before,
                   "The kernel dropped at least %lu packets, because they were not read in time. "
                   "Raise buffer-size, put a queue after the source, or set rate on the sink.",
                   self->drops - before);
}

static DqStatus read_socket(Socket *self, GError **error) {
  for (guint i = 0; i < VECTOR; i++) {
    self->slots[i] = (struct iovec){self->bytes[i], SLOT};
    self->headers[i].msg_hdr =
        (struct msghdr){&self->senders[i], sizeof self->senders[i], &self->slots[i], 1,
                        self->controls[i], DQ_UDP_CONTROL};
  }
  const int count = recvmmsg(self->fd, self->headers, VECTOR, MSG_DONTWAIT, NULL);
  self->next = 0;
  self->count = MAX(count, 0);
  if (count >= 0 || errno == EAGAIN || errno == EINTR)
    return count > 0 ? DQ_OK : DQ_AGAIN;
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Cannot receive on UDP port %u: %s. Check the interface with `ip address`.",
              self->wire.port, g_strerror(errno));
  return DQ_FAILED;
}

static DqStatus next(DqReceiveWire *wire, DqCargo *cargo, GError **error) {
  Socket *self = (Socket *)wire;
  if (dq_assembly_take(self->assembly, cargo))
    return DQ_OK;
  DqStatus status = self->next < self->count ? DQ_OK : read_socket(self, error);
  if (status == DQ_OK)
    status = take_messages(self, error);
  if (status == DQ_FAILED)
    return status;
  wire->is_busy = status == DQ_OK;
  wire->is_starved = self->next < self->count;
  wire->fd = wire->is_starved ? -1 : self->fd;
  if (!wire->is_busy || dq_now() >= self->next_review)
    review(self);
  return dq_assembly_take(self->assembly, cargo) ? DQ_OK : dq_wire_await(wire, DQ_NEVER);
}

static gboolean drain(DqReceiveWire *wire, DqCargo *cargo) {
  Socket *self = (Socket *)wire;
  DqStatus status = DQ_AGAIN;
  self->ends_at = self->ends_at ? self->ends_at : dq_wall_time();
  while (self->last_arrival < self->ends_at && status == DQ_AGAIN) {
    status = next(wire, cargo, NULL);
    if (status == DQ_OK)
      return TRUE;
    if (wire->is_starved)
      dq_report_loss(self->report, DQ_RDMA_DROPPED_LATE, self->count - self->next,
                     "The stream ended while there was no memory for the packets that had come.");
    if (!wire->is_busy)
      break;
  }
  self->last_arrival = self->ends_at;
  dq_assembly_flush(self->assembly);
  return dq_assembly_take(self->assembly, cargo);
}

static void close_wire(DqReceiveWire *wire) {
  Socket *self = (Socket *)wire;
  if (self->fd >= 0)
    close(self->fd);
  g_clear_pointer(&self->assembly, dq_assembly_free);
  g_clear_pointer(&self->allowed, g_array_unref);
  g_free(self);
}

DqReceiveWire *dq_socket_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                     DqReport *report, GError **error) {
  const DqRxSettings listening = {settings->link, .buffer_size = settings->buffer_size,
                                  .gro = TRUE};
  Socket *self = g_new0(Socket, 1);
  DqEndpoint local = {.size = sizeof local.storage};
  self->wire = (DqReceiveWire){next, close_wire, drain, .qp_number = settings->qp_number,
                               .rkey = settings->rkey};
  self->settings = settings;
  self->report = report;
  self->fd = -1;
  if (dq_ring_init(&self->wire.ring, settings, error) &&
      (self->allowed = dq_peers_parse(&settings->link, error)))
    self->wire.fd = self->fd = dq_udp_listen(&listening, report, &self->wire.port, error);
  if (self->fd < 0) {
    close_wire(&self->wire);
    return NULL;
  }
  getsockname(self->fd, &local.any, &local.size);
  self->wire.address = dq_endpoint_address(&local);
  self->assembly = dq_assembly_new(&self->wire.ring, memory, settings->pool_size, report);
  dq_report_label(report, "device", "socket");
  return &self->wire;
}
