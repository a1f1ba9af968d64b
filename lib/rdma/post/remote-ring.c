/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/post/remote-ring.h"

#define PIECE DQ_MIB

DqRemote *dq_remote_new(const DqRdmaSettings *settings, DqReport *report, GError **error) {
  DqRemote *self = g_new(DqRemote, 1);
  *self = (DqRemote){*settings, .reliable = settings->wire == DQ_WIRE_FRAMED,
                     .grants = g_array_new(FALSE, FALSE, sizeof(DqExtent))};
  settings = &self->settings;
  if (!dq_ring_init(&self->ring, settings, error) ||
      !(self->reliable ? dq_connection_init(&self->connection, settings, TRUE, report, error)
                       : dq_page_writer_init(&self->page_writer, &self->connection, settings,
                                             report, error))) {
    dq_remote_free(self);
    return NULL;
  }
  self->size = self->ring.size + (self->reliable ? DQ_RING_SCRATCH : 0);
  self->closed_at = g_new0(guint64, self->ring.count);
  return self;
}

void dq_remote_free(DqRemote *self) {
  dq_connection_clear(&self->connection);
  dq_control_channel_clear(&self->control);
  g_array_unref(self->grants);
  g_free(self->closed_at);
  g_free(self);
}

gboolean dq_remote_is_ready(const DqRemote *self) {
  return self->connection.up && (self->grants->len || !self->reliable);
}

static gboolean handle(DqRemote *self, DqConnectionEvent event, GError **error) {
  DqConnection *connection = &self->connection;
  if (event == DQ_CONNECTION_OPENED && self->reliable)
    return dq_control_channel_open(&self->control, connection, TRUE, error);
  if (event == DQ_CONNECTION_RECEIVED)
    dq_control_channel_receive_state(&self->control, self->closed, self->grants);
  if (event == DQ_CONNECTION_CLOSED && connection->was_up && !dq_remote_has_ended(self))
    return dq_connection_report_disconnect(
        connection, self->reliable ? self->closed - self->control.state.taken : 0, error);
  return event != DQ_CONNECTION_FAILED;
}

DqStatus dq_remote_step(DqRemote *self, gboolean thorough, GError **error) {
  const gboolean posted = dq_connection_post(&self->connection);
  const DqConnectionEvent event = dq_connection_next(&self->connection, thorough, error);
  if (!handle(self, event, error))
    return DQ_FAILED;
  return posted || event != DQ_CONNECTION_IDLE ? DQ_OK : DQ_AGAIN;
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
         self->closed_at[page] <= self->control.state.landed;
}

static gboolean can_close(const DqRemote *self, guint page) {
  return self->reliable
             ? is_free(self, page) && self->closed - self->control.state.taken < DQ_WINDOW
             : dq_page_writer_can_close(&self->page_writer);
}

static void write_page(DqRemote *self, const DqWork *work) {
  if (work->length)
    dq_page_writer_write(&self->page_writer, work->data, work->mr, work->remote_address,
                         work->length);
  if (work->opcode == DQ_OP_WRITE_IMMEDIATE)
    dq_page_writer_close(&self->page_writer, work->immediate, self->ring.frame_size,
                         dq_wall_time());
}

guint64 dq_remote_queue(DqRemote *self, DqWork work) {
  DqConnection *connection = &self->connection;
  const gboolean closes = work.opcode == DQ_OP_WRITE_IMMEDIATE;
  if ((work.length && !is_free(self, work.remote_address / self->ring.stride)) ||
      (closes && !can_close(self, work.immediate)))
    return DQ_NO_VALUE;
  if (closes)
    self->closed_at[work.immediate] = ++self->closed;
  dq_report_add(connection->report, DQ_RDMA_BUFFERS, closes);
  dq_report_add(connection->report, DQ_RDMA_BYTES, work.length);
  if (self->reliable) {
    const DqExtent *grant = &g_array_index(self->grants, DqExtent, 0);
    work.remote_address += grant->address;
    work.remote_key = grant->rkey;
    dq_connection_queue_split(connection, work, work.length,
                              MIN(PIECE, connection->qp->max_message));
  } else {
    write_page(self, &work);
  }
  return connection->queued;
}

void dq_remote_end(DqRemote *self) {
  if (self->reliable && !self->has_sent_end) {
    dq_control_channel_send(&self->control,
                            &(DqControlRecord){DQ_CONTROL_RECORD_END, .count = self->closed});
    dq_control_channel_flush(&self->control);
  }
  self->has_sent_end = TRUE;
}

gboolean dq_remote_has_ended(const DqRemote *self) {
  return self->has_sent_end && (!self->reliable || self->control.state.ended);
}
