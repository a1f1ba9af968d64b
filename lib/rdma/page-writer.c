/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/page-writer.h"

#include "rdma/packet.h"

#define EXTRAS (2 * (gsize)DQ_RING_UNIT)

static gboolean open_connection(DqPageWriter *self, const DqRdmaSettings *settings,
                                DqReport *report, GError **error) {
  DqRdmaRoute route;
  if (!dq_route_init(&route, &settings->link, FALSE, error))
    return FALSE;
  route.remote_number = settings->qp_number;
  DqQueuePair *qp = dq_rdma_uses_socket(settings)
                        ? dq_route_open_socket(&route, settings, report, error)
                        : dq_route_open_unreliable(&route, error);
  if (!dq_connection_init_with(self->connection, settings, TRUE, report, qp))
    return FALSE;
  self->write_size = settings->message_size ? settings->message_size : qp->mtu;
  return (self->write_size % DQ_RING_UNIT == 0 && self->write_size <= qp->max_message) ||
         dq_refuse(error,
                   "%s=%u must be a multiple of %d, up to the %u bytes that the way to %s carries.",
                   settings->message_size ? "message-size" : "mtu", self->write_size, DQ_RING_UNIT,
                   qp->max_message, settings->link.uri);
}

gboolean dq_page_writer_init(DqPageWriter *self, DqConnection *connection,
                             const DqRdmaSettings *settings, DqReport *report, GError **error) {
  *self = (DqPageWriter){.connection = connection};
  return dq_ring_init(&self->ring, settings, error) &&
         open_connection(self, settings, report, error) &&
         dq_mr_cache_make(&connection->mr_cache, DQ_HOST_MEMORY, DQ_PAGE_WRITER_DEPTH * EXTRAS,
                          DQ_ACCESS_NONE, NULL, &self->extras, error) == DQ_OK;
}

static void queue(DqPageWriter *self, DqWork work, gsize size) {
  const DqQueuePair *qp = self->connection->qp;
  const gsize packet = qp->fd < 0 ? self->write_size : qp->mtu;
  work.remote_address += self->ring.base;
  work.remote_key = self->connection->settings->rkey;
  dq_connection_queue_split(self->connection, work, size, self->write_size);
  self->psn += size / self->write_size * ((self->write_size + packet - 1) / packet) +
               (size % self->write_size + packet - 1) / packet;
}

void dq_page_writer_write(DqPageWriter *self, const guint8 *data, const DqMr *mr, guint64 offset,
                          gsize size) {
  queue(self, (DqWork){DQ_OP_WRITE, 0, data, mr, offset}, size);
}

gboolean dq_page_writer_can_close(const DqPageWriter *self) {
  return self->sent_by[self->closed % DQ_PAGE_WRITER_DEPTH] <= self->connection->completed;
}

static guint8 *next_trailer(const DqPageWriter *self) {
  return self->extras->region->data + self->closed % DQ_PAGE_WRITER_DEPTH * EXTRAS;
}

guint8 *dq_page_writer_spare_word(const DqPageWriter *self) {
  return next_trailer(self) + DQ_RING_UNIT;
}

void dq_page_writer_close(DqPageWriter *self, guint page, guint64 written, gint64 time) {
  const DqRing *ring = &self->ring;
  guint8 *trailer = next_trailer(self);
  dq_trailer_write(&(DqTrailer){self->psn & DQ_PSN_MASK, time, written, self->closed}, trailer);
  queue(self,
        (DqWork){DQ_OP_WRITE_IMMEDIATE, 0, trailer, self->extras,
                 page * ring->stride + ring->trailer,
                 .immediate = dq_ring_immediate(ring, page, self->psn)},
        DQ_RING_UNIT);
  self->sent_by[self->closed++ % DQ_PAGE_WRITER_DEPTH] = self->connection->queued;
}
