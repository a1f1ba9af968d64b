/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/post/remote-ring.h"

#define PIECE DQ_MIB

DqRemote *dq_remote_new(const DqRdmaSettings *settings, DqReport *report, GError **error) {
  DqRemote *self = g_new(DqRemote, 1);
  *self = (DqRemote){*settings, .reliable = settings->wire == DQ_WIRE_FRAMED,
                     .grants = g_array_new(FALSE, FALSE, sizeof(DqExtent))};
  settings = &self->settings;
  if (!dq_ring_init(&self->ring, settings, error) ||
      !(self->reliable ? dq_channel_init(&self->channel, settings, TRUE, report, error)
                       : dq_scribe_init(&self->scribe, &self->channel, settings, report, error))) {
    dq_remote_free(self);
    return NULL;
  }
  self->size = self->ring.size + (self->reliable ? DQ_RING_SCRATCH : 0);
  self->closed_at = g_new0(guint64, self->ring.count);
  return self;
}

void dq_remote_free(DqRemote *self) {
  dq_channel_clear(&self->channel);
  dq_talk_clear(&self->talk);
  g_array_unref(self->grants);
  g_free(self->closed_at);
  g_free(self);
}

gboolean dq_remote_is_ready(const DqRemote *self) {
  return self->channel.up && (self->grants->len || !self->reliable);
}

static gboolean handle(DqRemote *self, DqChannelEvent event, GError **error) {
  DqChannel *channel = &self->channel;
  if (event == DQ_CHANNEL_OPENED && self->reliable)
    return dq_talk_open(&self->talk, channel, TRUE, error);
  if (event == DQ_CHANNEL_RECEIVED)
    dq_talk_hear_receiver(&self->talk, self->closed, self->grants);
  if (event == DQ_CHANNEL_CLOSED && channel->was_up && !dq_remote_has_ended(self))
    return dq_channel_mourn(channel, self->reliable ? self->closed - self->talk.state.taken : 0,
                            error);
  return event != DQ_CHANNEL_FAILED;
}

DqStatus dq_remote_step(DqRemote *self, gboolean thorough, GError **error) {
  const gboolean posted = dq_channel_post(&self->channel);
  const DqChannelEvent event = dq_channel_next(&self->channel, thorough, error);
  if (!handle(self, event, error))
    return DQ_FAILED;
  return posted || event != DQ_CHANNEL_IDLE ? DQ_OK : DQ_AGAIN;
}

const char *dq_remote_check(const DqRemote *self, const DqWork *work) {
  const DqRing *ring = &self->ring;
  const guint64 offset = work->remote_address;
  const gboolean is_write = work->opcode == DQ_OP_WRITE || work->opcode == DQ_OP_WRITE_IMMEDIATE;
  if (!is_write && !self->reliable)
    return "reads and atomics need a reliable connection, and wire=fpga has none";
  if (offset > self->size || work->length > self->size - offset)
    return "it reaches past the peer's pages";
  if (offset < ring->size && offset % ring->stride + work->length > ring->frame_size)
    return "it reaches past the end of a frame";
  if (work->opcode == DQ_OP_WRITE_IMMEDIATE && work->immediate >= ring->count)
    return "its immediate is no page";
  return work->opcode >= DQ_OP_FETCH_ADD && (offset | (guintptr)work->data) % sizeof(guint64)
             ? "an atomic needs addresses that are multiples of 8"
             : NULL;
}

/* A page is the peer's from its immediate until the peer has copied it out. */
static gboolean is_free(const DqRemote *self, guint64 page) {
  return !self->reliable || page >= self->ring.count ||
         self->closed_at[page] <= self->talk.state.landed;
}

static gboolean can_close(const DqRemote *self, guint page) {
  return self->reliable ? is_free(self, page) && self->closed - self->talk.state.taken < DQ_WINDOW
                        : dq_scribe_can_close(&self->scribe);
}

static void write_page(DqRemote *self, const DqWork *work) {
  if (work->length)
    dq_scribe_write(&self->scribe, work->data, work->key, work->remote_address, work->length);
  if (work->opcode == DQ_OP_WRITE_IMMEDIATE)
    dq_scribe_close(&self->scribe, work->immediate, self->ring.frame_size, dq_wall_time());
}

guint64 dq_remote_queue(DqRemote *self, DqWork work) {
  DqChannel *channel = &self->channel;
  const gboolean closes = work.opcode == DQ_OP_WRITE_IMMEDIATE;
  if ((work.length && !is_free(self, work.remote_address / self->ring.stride)) ||
      (closes && !can_close(self, work.immediate)))
    return DQ_NO_VALUE;
  if (closes)
    self->closed_at[work.immediate] = ++self->closed;
  dq_report_add(channel->report, DQ_RDMA_BUFFERS, closes);
  dq_report_add(channel->report, DQ_RDMA_BYTES, work.length);
  if (self->reliable) {
    const DqExtent *grant = &g_array_index(self->grants, DqExtent, 0);
    work.remote_address += grant->address;
    work.remote_key = grant->key;
    dq_channel_queue_split(channel, work, work.length, MIN(PIECE, channel->pair->max_message));
  } else {
    write_page(self, &work);
  }
  return channel->queued;
}

void dq_remote_end(DqRemote *self) {
  if (self->reliable && !self->has_said_end) {
    dq_talk_say(&self->talk, &(DqRecord){DQ_RECORD_END, .count = self->closed});
    dq_talk_flush(&self->talk);
  }
  self->has_said_end = TRUE;
}

gboolean dq_remote_has_ended(const DqRemote *self) {
  return self->has_said_end && (!self->reliable || self->talk.state.ended);
}
