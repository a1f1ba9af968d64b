/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/page-writer.h"

#include "rdma/packet.h"
#include "rdma/socket-queue-pair.h"

#define EXTRAS (2 * (gsize)DQ_RING_UNIT)

gboolean dq_scribe_init(DqScribe *self, DqChannel *channel, const DqRdmaSettings *settings,
                        DqReport *report, GError **error) {
  *self = (DqScribe){channel};
  return dq_ring_init(&self->ring, settings, error) &&
         dq_channel_init_with(channel, settings, TRUE, report,
                              dq_open_writer(settings, report, &self->write_size, error)) &&
         dq_keyring_make(&channel->keyring, DQ_HOST_MEMORY, DQ_SCRIBE_DEPTH * EXTRAS,
                         DQ_ACCESS_NONE, NULL, &self->extras, error) == DQ_OK;
}

static void queue(DqScribe *self, DqWork work, gsize size) {
  const DqPair *pair = self->channel->pair;
  const gsize packet = pair->fd < 0 ? self->write_size : pair->mtu;
  work.remote_address += self->ring.base;
  work.remote_key = self->channel->settings->rkey;
  dq_channel_queue_split(self->channel, work, size, self->write_size);
  self->psn += size / self->write_size * ((self->write_size + packet - 1) / packet) +
               (size % self->write_size + packet - 1) / packet;
}

void dq_scribe_write(DqScribe *self, const guint8 *data, const DqKey *key, guint64 offset,
                     gsize size) {
  queue(self, (DqWork){DQ_OP_WRITE, 0, data, key, offset}, size);
}

gboolean dq_scribe_can_close(const DqScribe *self) {
  return self->sent_by[self->closed % DQ_SCRIBE_DEPTH] <= self->channel->completed;
}

static guint8 *next_trailer(const DqScribe *self) {
  return self->extras->region->data + self->closed % DQ_SCRIBE_DEPTH * EXTRAS;
}

guint8 *dq_scribe_spare_word(const DqScribe *self) {
  return next_trailer(self) + DQ_RING_UNIT;
}

void dq_scribe_close(DqScribe *self, guint page, guint64 written, gint64 time) {
  const DqRing *ring = &self->ring;
  guint8 *trailer = next_trailer(self);
  dq_trailer_write(&(DqTrailer){self->psn & DQ_PSN_MASK, time, written, self->closed}, trailer);
  queue(self,
        (DqWork){DQ_OP_WRITE_IMMEDIATE, 0, trailer, self->extras,
                 page * ring->stride + ring->trailer,
                 .immediate = dq_ring_immediate(ring, page, self->psn)},
        DQ_RING_UNIT);
  self->sent_by[self->closed++ % DQ_SCRIBE_DEPTH] = self->channel->queued;
}
