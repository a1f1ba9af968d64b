/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=framed: a record announces each buffer, and its bytes follow into the blocks that the
 * receiver has granted, or are read by the receiver. */
#include "memory/allocator.h"
#include "rdma/framed/control-channel.h"
#include "rdma/framed/sensor-part.h"
#include "rdma/send-protocol.h"

/* Small enough for completions to keep coming on a slow link. */
#define PIECE DQ_MIB
/* Below this a request for each packet costs more than gathering them. */
#define LEAST_PACKET 4096

typedef struct {
  DqSendProtocol protocol;
  DqConnection *connection;
  DqMode mode;
  DqControlChannel control;
  char *caps; /* Those that were sent last. */
  gboolean has_sent_end, has_warned;

  GArray *grants;
  gsize used;         /* Of the first grant, in mode=write. */
  guint64 first_slot; /* The receives before it, in mode=send. */

  guint64 announced;
  guint64 record_bytes[DQ_WINDOW + 1]; /* Of all records before each buffer. */
} Framed;

static gboolean open_protocol(DqSendProtocol *protocol, GError **error) {
  Framed *self = (Framed *)protocol;
  g_clear_pointer(&self->caps, g_ref_string_release);
  g_array_set_size(self->grants, 0);
  self->used = self->first_slot = self->announced = self->record_bytes[0] = 0;
  self->has_sent_end = FALSE;
  return dq_control_channel_open(&self->control, self->connection, TRUE, error);
}

/* In mode=send records use blocks up too. */
static void forget_used_grants(Framed *self) {
  for (; self->grants->len && self->connection->credits_needed >= self->first_slot + DQ_BLOCK_SLOTS;
       self->first_slot += DQ_BLOCK_SLOTS)
    g_array_remove_index(self->grants, 0);
}

static void on_receive(DqSendProtocol *protocol) {
  Framed *self = (Framed *)protocol;
  if (self->mode == DQ_MODE_SEND)
    forget_used_grants(self);
  dq_control_channel_receive_state(&self->control, self->announced, self->grants);
}

static gboolean check(DqSendProtocol *protocol, const DqRdmaBuffer *buffer, GError **error) {
  return !buffer->caps || strlen(buffer->caps) <= DQ_MAX_CAPS ||
         dq_refuse(error, "The caps are %zu bytes long, and at most %d can cross. Shorten them.",
                   strlen(buffer->caps), DQ_MAX_CAPS);
}

static guint64 *record_bytes_before(Framed *self, guint64 number) {
  return &self->record_bytes[number % G_N_ELEMENTS(self->record_bytes)];
}

/* An earlier release refuses a record with the sensor's part, so that is left out for it. */
static gboolean may_send_sensor_part(Framed *self) {
  if (!self->control.takes_sensor_part && !self->has_warned) {
    self->has_warned = TRUE;
    dq_report_notice(self->connection->report, DQ_NOTICE_WARNING,
                     "The receiver is of an earlier release, so the frames cross without their "
                     "sensor times, header values and retunes. Update gst-daqiri there.");
  }
  return self->control.takes_sensor_part;
}

static gboolean announce(DqSendProtocol *protocol, DqPendingSend *send) {
  Framed *self = (Framed *)protocol;
  const guint64 sent_count = *record_bytes_before(self, self->announced),
                taken = self->control.state.taken;
  DqControlRecord record = {DQ_CONTROL_RECORD_BUFFER, .buffer = send->buffer};
  if (self->announced - taken >= DQ_WINDOW ||
      sent_count - *record_bytes_before(self, taken) >= DQ_WINDOW_BYTES)
    return FALSE;
  if (dq_sensor_part_is_needed(send->buffer.frame.info)) {
    /* Nothing can be sent before the first STATE anyway, because that brings the first credits. */
    if (!self->control.has_state)
      return FALSE;
    record.has_sensor_part = may_send_sensor_part(self);
  }
  if (!send->buffer.caps || send->buffer.caps == self->caps) {
    record.buffer.caps = NULL;
  } else {
    g_clear_pointer(&self->caps, g_ref_string_release);
    self->caps = g_ref_string_acquire(send->buffer.caps);
  }
  if (self->mode == DQ_MODE_READ && send->mr)
    record.extent =
        (DqExtent){dq_mr_address(send->mr, send->buffer.frame.data), 0, send->mr->remote};
  *record_bytes_before(self, ++self->announced) =
      sent_count + dq_control_channel_send(&self->control, &record);
  return TRUE;
}

static gboolean flush(DqSendProtocol *protocol) {
  return dq_control_channel_flush(&((Framed *)protocol)->control);
}

static const DqExtent *first_grant(Framed *self) {
  return self->grants->len ? &g_array_index(self->grants, DqExtent, 0) : NULL;
}

/* The receiver finds the same place by the same rule. */
static gboolean place_write(Framed *self, DqPendingSend *send) {
  const DqRdmaBuffer *buffer = &send->buffer;
  const DqExtent *grant;
  while ((grant = first_grant(self)) &&
         dq_allocator_offset(self->used, buffer->frame.size) + buffer->frame.size > grant->size) {
    g_array_remove_index(self->grants, 0);
    self->used = 0;
  }
  if (!grant)
    return FALSE;
  const gsize offset = dq_allocator_offset(self->used, buffer->frame.size);
  DqWork work = {.data = buffer->frame.data,
                 .mr = send->mr,
                 .remote_address = grant->address + offset,
                 .remote_key = grant->rkey,
                 .immediate = (guint32)send->number};
  self->used = offset + buffer->frame.size;
  for (gsize i = 0, left = buffer->frame.size; left > 0; i++) {
    const gsize size = send->scattered ? buffer->burst->packets[i].length : left;
    work.data = send->scattered ? buffer->burst->packets[i].data : work.data;
    left -= size;
    work.opcode = left ? DQ_OP_WRITE : DQ_OP_WRITE_IMMEDIATE;
    send->last_work = dq_connection_queue_split(self->connection, work, size,
                                                MIN(PIECE, self->connection->qp->max_message));
    work.remote_address += size;
  }
  return TRUE;
}

/* Every message takes the next receive. To keep a buffer in one block, empty ones use up the rest
 * of the block before. */
static gboolean place_send(Framed *self, DqPendingSend *send) {
  DqConnection *connection = self->connection;
  for (const DqExtent *grant; (grant = first_grant(self));) {
    const gsize slot = grant->size / DQ_BLOCK_SLOTS;
    const guint64 end = self->first_slot + DQ_BLOCK_SLOTS;
    if (slot < DQ_CONTROL_MESSAGE_SIZE || slot > connection->qp->max_message) {
      dq_connection_break(connection, "it wants messages of %zu bytes, which %s cannot send", slot,
                          connection->qp->name);
      return FALSE;
    }
    if (connection->credits_needed < end &&
        send->buffer.frame.size <= (end - connection->credits_needed) * slot) {
      send->last_work =
          dq_connection_queue_split(connection,
                                    (DqWork){DQ_OP_SEND_IMMEDIATE, 0, send->buffer.frame.data,
                                             send->mr, .immediate = (guint32)send->number},
                                    send->buffer.frame.size, slot);
      return TRUE;
    }
    while (connection->credits_needed < end)
      dq_connection_queue(connection, (DqWork){DQ_OP_SEND_IMMEDIATE});
    forget_used_grants(self);
  }
  return FALSE;
}

static gboolean place(DqSendProtocol *protocol, DqPendingSend *send) {
  Framed *self = (Framed *)protocol;
  send->last_work = self->connection->queued;
  return send->buffer.frame.size == 0 || self->mode == DQ_MODE_READ ||
         (self->mode == DQ_MODE_WRITE ? place_write : place_send)(self, send);
}

static gboolean end(DqSendProtocol *protocol) {
  Framed *self = (Framed *)protocol;
  if (!self->has_sent_end)
    dq_control_channel_send(&self->control,
                            &(DqControlRecord){DQ_CONTROL_RECORD_END, .count = self->announced});
  self->has_sent_end = TRUE;
  dq_control_channel_flush(&self->control);
  return self->control.state.ended;
}

static void clear(DqSendProtocol *protocol) {
  Framed *self = (Framed *)protocol;
  dq_control_channel_clear(&self->control);
  g_clear_pointer(&self->caps, g_ref_string_release);
  g_array_unref(self->grants);
}

DqSendProtocol *dq_framed_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                   DqReport *report, GError **error) {
  const gboolean reads = settings->mode == DQ_MODE_READ;
  if (!dq_connection_init(connection, settings, TRUE, report, error))
    return NULL;
  Framed *self = g_new(Framed, 1);
  *self = (Framed){
      .protocol = {.place = place,
                   .open = open_protocol,
                   .on_receive = on_receive,
                   .check = check,
                   .announce = announce,
                   .flush = flush,
                   .end = end,
                   .clear = clear,
                   .landed = reads ? &self->control.state.landed : NULL,
                   .taken = &self->control.state.taken,
                   .access = reads ? DQ_ACCESS_READ : DQ_ACCESS_NONE,
                   .least_packet = settings->mode == DQ_MODE_WRITE ? LEAST_PACKET : G_MAXSIZE},
      .connection = connection,
      .mode = settings->mode,
      .grants = g_array_new(FALSE, FALSE, sizeof(DqExtent))};
  return &self->protocol;
}
