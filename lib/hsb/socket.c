/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga on a UDP socket. */
#include "hsb/validator.h"
#include "net/memberships.h"
#include "net/udp-listen.h"
#include "net/udp-message.h"

#include <errno.h>

#define VECTOR 8
#define SLOT ((gsize)65536 + 64)

typedef struct {
  DqReceiveProtocol wire;
  DqHsbValidator validator;
  DqReport *report;
  GArray *sockets; /* It joins one group at most, so there is one. */
  int fd;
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

static DqStatus take_messages(Socket *self, GError **error) {
  for (; self->next < self->count; self->next++, self->done = 0) {
    struct mmsghdr *header = &self->headers[self->next];
    const DqUdpMessage message = dq_udp_describe(header, self->wire.port);
    self->last_arrival = message.first.time;
    /* Without all of its control data, nothing tells where merged datagrams end. */
    if (G_UNLIKELY(header->msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
      dq_report_loss(self->report, DQ_RDMA_DROPPED_MALFORMED, 1,
                     "Packets were dropped, because the kernel cut their message short: it merged "
                     "more than %zu bytes of datagrams, or added too much control data. Lower the "
                     "interface's gro_max_size.",
                     SLOT);
      continue;
    }
    do {
      const gsize size = MIN(message.first.length, header->msg_len - self->done);
      const DqStatus status = dq_hsb_validator_pass(
          &self->validator, &message.tuple,
          (DqPacket){message.first.data + self->done, message.first.time, size}, error);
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

static DqStatus next(DqReceiveProtocol *wire, DqRdmaBuffer *buffer, GError **error) {
  Socket *self = (Socket *)wire;
  if (dq_assembly_take(self->validator.assembly, buffer))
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
  return dq_assembly_take(self->validator.assembly, buffer)
             ? DQ_OK
             : dq_receive_protocol_await(wire, DQ_NEVER);
}

static gboolean drain(DqReceiveProtocol *wire, DqRdmaBuffer *buffer) {
  Socket *self = (Socket *)wire;
  DqStatus status = DQ_AGAIN;
  self->ends_at = self->ends_at ? self->ends_at : dq_wall_time();
  while (self->last_arrival < self->ends_at && status == DQ_AGAIN) {
    status = next(wire, buffer, NULL);
    if (status == DQ_OK)
      return TRUE;
    if (wire->is_starved)
      dq_report_loss(self->report, DQ_RDMA_DROPPED_LATE, self->count - self->next,
                     "The stream ended while there was no memory for the packets that had come.");
    if (!wire->is_busy)
      break;
  }
  self->last_arrival = self->ends_at;
  dq_assembly_flush(self->validator.assembly);
  return dq_assembly_take(self->validator.assembly, buffer);
}

static void close_protocol(DqReceiveProtocol *wire) {
  Socket *self = (Socket *)wire;
  g_array_unref(self->sockets);
  dq_hsb_validator_clear(&self->validator);
  g_free(self);
}

DqReceiveProtocol *dq_socket_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                         DqReport *report, GError **error) {
  const DqRxSettings listening = {settings->link, .buffer_size = settings->buffer_size,
                                  .gro = TRUE};
  Socket *self = g_new0(Socket, 1);
  DqEndpoint local = {.size = sizeof local.storage};
  self->wire = (DqReceiveProtocol){next, close_protocol, drain};
  self->report = report;
  self->sockets = dq_sockets_new();
  if (!dq_hsb_validator_init(&self->validator, &self->wire, settings, memory, report, error) ||
      !dq_udp_listen(&listening, report, self->sockets, NULL, &self->wire.port, error)) {
    close_protocol(&self->wire);
    return NULL;
  }
  self->wire.fd = self->fd = g_array_index(self->sockets, int, 0);
  getsockname(self->fd, &local.any, &local.size);
  self->wire.address = dq_endpoint_address(&local);
  dq_report_label(report, "device", "socket");
  return &self->wire;
}
