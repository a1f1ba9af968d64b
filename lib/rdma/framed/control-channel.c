/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/control-channel.h"

#include "base/waker.h"

#include <poll.h>

/* Long enough for a lost packet to be sent again twice, and short enough for stopping. */
#define LINGER (600 * DQ_MILLISECOND)
/* Long enough for two messages to use all their tries. A peer that has gone fails sooner. */
#define LINGER_AT_END (5 * DQ_SECOND)
#define MOST_GRANTS 64

static void post_receive(DqControlChannel *self) {
  const gsize offset = self->receives++ % DQ_CONTROL_RECEIVES * DQ_CONTROL_MESSAGE_SIZE;
  dq_connection_receive(self->connection, self->receive_mr, self->receive_mr->region->data + offset,
                        DQ_CONTROL_MESSAGE_SIZE);
}

static gboolean make_message_memory(DqControlChannel *self, gsize messages, DqMr **mr,
                                    GError **error) {
  return dq_mr_cache_make(&self->connection->mr_cache, DQ_HOST_MEMORY,
                          messages * DQ_CONTROL_MESSAGE_SIZE, DQ_ACCESS_NONE, NULL, mr,
                          error) == DQ_OK;
}

gboolean dq_control_channel_open(DqControlChannel *self, DqConnection *connection, gboolean listens,
                                 GError **error) {
  dq_control_channel_clear(self);
  *self = (DqControlChannel){connection, .in = g_byte_array_new(), g_byte_array_new()};
  if (connection->sends)
    connection->credits = 0;
  if (!make_message_memory(self, DQ_CONTROL_SENDS, &self->send_mr, error) ||
      (listens && !make_message_memory(self, DQ_CONTROL_RECEIVES, &self->receive_mr, error)))
    return FALSE;
  while (listens && self->receives < DQ_CONTROL_RECEIVES)
    post_receive(self);
  return TRUE;
}

void dq_control_channel_clear(DqControlChannel *self) {
  g_clear_pointer(&self->in, g_byte_array_unref);
  g_clear_pointer(&self->out, g_byte_array_unref);
  *self = (DqControlChannel){0};
}

void dq_control_channel_reject(DqControlChannel *self, const char *what) {
  dq_connection_break(self->connection, "it broke the protocol with %s", what);
}

guint8 *dq_control_channel_feed(DqControlChannel *self, gsize size) {
  if (self->in_done)
    g_byte_array_remove_range(self->in, 0, self->in_done);
  self->in_done = 0;
  return g_byte_array_set_size(self->in, self->in->len + size)->data + self->in->len - size;
}

void dq_control_channel_receive(DqControlChannel *self) {
  const DqCompletion *received = &self->connection->received;
  const guint8 *message = self->receive_mr->region->data +
                          self->received_count++ % DQ_CONTROL_RECEIVES * DQ_CONTROL_MESSAGE_SIZE;
  if (!received->has_immediate && received->length)
    memcpy(dq_control_channel_feed(self, received->length), message, received->length);
  post_receive(self);
}

gboolean dq_control_channel_next(DqControlChannel *self, DqControlRecord *record) {
  const char *problem = NULL;
  *record = (DqControlRecord){0};
  if (self->connection->broken || self->in_done == self->in->len)
    return FALSE;
  const DqStatus status = dq_control_record_read(self->in->data + self->in_done,
                                                 self->in->len - self->in_done, record, &problem);
  if (status == DQ_OK && record->type != DQ_CONTROL_RECORD_ERROR) {
    self->in_done += record->length;
    return TRUE;
  }
  if (status == DQ_OK)
    dq_connection_break(self->connection, "it says \"%s\"", record->text);
  else if (status == DQ_FAILED)
    dq_control_channel_reject(self, problem);
  dq_control_record_clear(record);
  return FALSE;
}

static gboolean follows(const DqState *now, const DqState *old, guint64 announced) {
  return now->credits >= old->credits && now->landed >= old->landed && now->taken >= old->taken &&
         now->taken <= now->landed && now->landed <= announced &&
         (!now->ended || now->taken == announced);
}

static gboolean is_block(const DqExtent *extent) {
  return extent->size > 0 && extent->size <= 1024 * DQ_GIB &&
         extent->address + extent->size > extent->address;
}

void dq_control_channel_receive_state(DqControlChannel *self, guint64 announced, GArray *grants) {
  dq_control_channel_receive(self);
  for (DqControlRecord record; dq_control_channel_next(self, &record);
       dq_control_record_clear(&record)) {
    if (record.type == DQ_CONTROL_RECORD_STATE && follows(&record.state, &self->state, announced)) {
      self->state = record.state;
      self->has_state = TRUE;
      self->takes_sensor_part = record.has_sensor_part;
    } else if (record.type == DQ_CONTROL_RECORD_GRANT && is_block(&record.extent) &&
               grants->len < MOST_GRANTS) {
      g_array_append_val(grants, record.extent);
    } else {
      dq_control_channel_reject(self, "a record that does not follow from those before");
    }
  }
  self->connection->credits = self->state.credits;
}

gsize dq_control_channel_send(DqControlChannel *self, const DqControlRecord *record) {
  const gsize before = self->out->len;
  dq_control_record_write(record, self->out);
  return self->out->len - before;
}

gboolean dq_control_channel_flush(DqControlChannel *self) {
  while (self->out_done < self->out->len) {
    const guint slot = self->sent_count % DQ_CONTROL_SENDS;
    if (self->sent_by[slot] > self->connection->completed)
      return FALSE;
    const gsize length = MIN(self->out->len - self->out_done, DQ_CONTROL_MESSAGE_SIZE);
    const guint8 *message = memcpy(self->send_mr->region->data + slot * DQ_CONTROL_MESSAGE_SIZE,
                                   self->out->data + self->out_done, length);
    self->sent_by[slot] =
        dq_connection_queue(self->connection, (DqWork){DQ_OP_SEND, length, message, self->send_mr});
    self->sent_count++;
    self->out_done += length;
  }
  g_byte_array_set_size(self->out, 0);
  self->out_done = 0;
  return TRUE;
}

void dq_control_channel_linger(DqControlChannel *self) {
  DqConnection *connection = self->connection;
  const gint64 deadline = dq_now() + (self->state.ended ? LINGER_AT_END : LINGER);
  while (connection->up &&
         !(dq_control_channel_flush(self) && connection->completed == connection->queued) &&
         dq_now() < deadline) {
    dq_connection_post(connection);
    if (dq_connection_next(connection, TRUE, NULL) == DQ_CONNECTION_IDLE)
      dq_waker_wait(NULL, connection->fd, POLLIN, deadline);
  }
}
