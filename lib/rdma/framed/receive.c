/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=framed: the life of a connection, its records, and what the sender is told. */
#include "rdma/framed/receive-window.h"
#include "rdma/receive-protocol.h"

/* A STATE record is sent when a count has grown by its step, or else after this delay. */
#define CREDIT_STEP 64
#define TAKEN_STEP 128
#define LANDED_STEP 16
#define STATE_DELAY (100 * DQ_MILLISECOND)

typedef struct {
  DqReceiveProtocol protocol;
  DqConnection connection;
  DqControlChannel control;
  DqReceiveWindow window;
  gsize record_bytes, unreported_bytes; /* Of the records of buffers not yet taken, and of those
                                           taken since the last STATE. */
  gint64 state_deadline;
  guint64 frames;
  gboolean has_received_end, ended, discont;
  GError *failure; /* Waits until the buffers before it are out. */
} Framed;

static void send_state(Framed *self) {
  const DqReceiveWindow *window = &self->window;
  self->control.state =
      (DqState){self->control.receives, window->landed, window->taken, self->ended};
  dq_control_channel_send(&self->control,
                          &(DqControlRecord){DQ_CONTROL_RECORD_STATE, .state = self->control.state,
                                             .has_sensor_part = TRUE});
  self->unreported_bytes = 0;
  self->state_deadline = DQ_NEVER;
}

static void send_state_if_due(Framed *self) {
  const DqReceiveWindow *window = &self->window;
  const DqState *reported = &self->control.state;
  const guint64 landed = window->landed - reported->landed, taken = window->taken - reported->taken;
  /* In these modes the sender cannot reuse its memory until a STATE says that it has landed. */
  const gboolean waits = window->mode == DQ_MODE_READ || window->mode == DQ_MODE_POST;
  if (!dq_control_channel_flush(&self->control))
    return;
  if (self->control.receives - reported->credits >= CREDIT_STEP || taken >= TAKEN_STEP ||
      self->unreported_bytes >= DQ_WINDOW_BYTES / 4 ||
      (waits && landed &&
       (landed >= LANDED_STEP || window->landed == window->placed ||
        dq_receive_window_at(&self->window, window->landed - 1)->buffer.frame.size >= DQ_MIB)) ||
      (taken && dq_now() >= self->state_deadline))
    send_state(self);
  else if (taken && self->state_deadline == DQ_NEVER)
    self->state_deadline = dq_now() + STATE_DELAY;
  dq_control_channel_flush(&self->control);
}

static gboolean take_records(Framed *self, GError **error) {
  gboolean fine = TRUE;
  for (DqControlRecord record; fine && dq_control_channel_next(&self->control, &record);
       dq_control_record_clear(&record)) {
    if (self->has_received_end || record.type > DQ_CONTROL_RECORD_END ||
        self->record_bytes >= DQ_WINDOW_BYTES ||
        (record.type == DQ_CONTROL_RECORD_BUFFER ? self->window.mode == DQ_MODE_POST
                                                 : record.count != self->window.announced)) {
      dq_control_channel_reject(&self->control, "a record that does not follow from those before");
    } else if (record.type == DQ_CONTROL_RECORD_END) {
      self->has_received_end = TRUE;
    } else {
      self->record_bytes += record.length;
      fine = dq_receive_window_announce(&self->window, &record, error);
    }
  }
  return fine;
}

static gboolean on_connected(Framed *self, GError **error) {
  self->record_bytes = self->unreported_bytes = 0;
  self->has_received_end = FALSE;
  self->state_deadline = DQ_NEVER;
  const gboolean begun =
      dq_control_channel_open(&self->control, &self->connection,
                              self->connection.manager.peer.mode != DQ_MODE_SEND, error) &&
      dq_receive_window_begin(&self->window, error);
  self->protocol.ring = self->window.ring;
  return begun;
}

static gboolean lose_connection(Framed *self, GError **error) {
  const guint64 lost = dq_receive_window_end(&self->window);
  return (self->has_received_end && !lost) ||
         dq_connection_report_disconnect(&self->connection, lost, error);
}

static gboolean handle(Framed *self, DqConnectionEvent event, GError **error) {
  if (event == DQ_CONNECTION_UP)
    return on_connected(self, error);
  if (event == DQ_CONNECTION_RECEIVED)
    return dq_receive_window_receive(&self->window, error) && take_records(self, error);
  if (event == DQ_CONNECTION_CLOSED && self->window.mode)
    return lose_connection(self, error);
  return event != DQ_CONNECTION_FAILED;
}

static void take_buffer(Framed *self, DqRdmaBuffer *buffer) {
  DqReceiveWindow *window = &self->window;
  DqPendingReceive *arrival = dq_receive_window_at(window, window->taken);
  *buffer = dq_rdma_buffer_steal(&arrival->buffer);
  buffer->discont |= window->taken++ == 0 && self->discont;
  self->discont = TRUE;
  self->record_bytes -= arrival->record_length;
  self->unreported_bytes += arrival->record_length;
  if (window->ring.count) {
    buffer->frame.info = dq_frame_info_new_whole(dq_ring_slots(buffer->frame.size));
    buffer->frame.info->index = buffer->offset = self->frames++;
    buffer->frame.info->time = buffer->arrival;
    buffer->offset_end = self->frames;
  }
}

static gboolean is_connected(const Framed *self) {
  return self->window.mode && self->connection.up && !self->connection.broken;
}

static void count_left_over(Framed *self, guint64 count) {
  if (count)
    dq_report_loss(
        self->connection.report, DQ_RDMA_DROPPED_DISCONNECT, count,
        "%lu buffers were on their way when the source stopped. End the sender's stream first.",
        count);
}

static void send_final_records(Framed *self) {
  DqReceiveWindow *window = &self->window;
  if (self->control.send_mr && self->connection.up && !self->connection.broken) {
    if (window->mode)
      send_state(self);
    if (self->failure)
      dq_control_channel_send(&self->control, &(DqControlRecord){DQ_CONTROL_RECORD_ERROR,
                                                                 .text = self->failure->message});
    dq_control_channel_linger(&self->control);
  }
  dq_connection_clear(&self->connection);
  const guint64 lost = dq_receive_window_end(window);
  if (self->failure)
    dq_report_add(self->connection.report, DQ_RDMA_DROPPED_DISCONNECT, lost);
  else
    count_left_over(self, lost);
}

/* Until a buffer has landed, or there is nothing more to do. */
static void pump(Framed *self) {
  DqReceiveWindow *window = &self->window;
  DqConnectionEvent event;
  do {
    event = dq_connection_next(&self->connection, TRUE, &self->failure);
    if (!handle(self, event, &self->failure) ||
        (is_connected(self) && !dq_receive_window_advance(window, &self->failure)))
      return;
    if (is_connected(self))
      send_state_if_due(self);
    while (dq_connection_post(&self->connection))
      ;
  } while (event != DQ_CONNECTION_IDLE && window->taken == window->landed &&
           !(self->has_received_end && window->taken == window->announced));
}

static DqStatus next(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer, GError **error) {
  Framed *self = (Framed *)protocol;
  DqReceiveWindow *window = &self->window;
  if (window->taken == window->landed && !self->failure && !self->ended &&
      !(self->has_received_end && window->taken == window->announced))
    pump(self);
  if (window->taken < window->landed) {
    take_buffer(self, buffer);
    return DQ_OK;
  }
  self->ended |= !self->failure && self->has_received_end && window->taken == window->announced;
  if (self->ended || self->failure)
    send_final_records(self);
  if (self->failure)
    g_propagate_error(error, g_error_copy(self->failure));
  protocol->is_starved = window->is_starved;
  protocol->is_expecting = window->landed < window->announced;
  return self->failure ? DQ_FAILED
         : self->ended ? DQ_END
                       : dq_receive_protocol_again(
                             protocol, MIN(dq_connection_deadline(&self->connection),
                                           is_connected(self) ? self->state_deadline : DQ_NEVER));
}

static gboolean drain(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer) {
  Framed *self = (Framed *)protocol;
  DqReceiveWindow *window = &self->window;
  /* The sender is told nothing more, so this ends when its credits do. */
  for (DqConnectionEvent event = DQ_CONNECTION_SENT;
       event != DQ_CONNECTION_IDLE && is_connected(self) && !self->failure;) {
    event = dq_connection_next(&self->connection, FALSE, NULL);
    if (handle(self, event, &self->failure))
      dq_receive_window_advance(window, &self->failure);
  }
  if (window->taken < window->landed) {
    take_buffer(self, buffer);
    return TRUE;
  }
  self->ended = self->has_received_end && window->taken == window->announced;
  send_final_records(self);
  return FALSE;
}

static void close_protocol(DqReceiveProtocol *protocol) {
  Framed *self = (Framed *)protocol;
  DqReceiveWindow *window = &self->window;
  send_final_records(self);
  count_left_over(self, window->landed - window->taken);
  while (window->taken < window->landed)
    dq_rdma_buffer_clear(&dq_receive_window_at(window, window->taken++)->buffer);
  g_clear_pointer(&window->stream, dq_stream_free);
  dq_allocator_clear(&window->blocks.allocator);
  dq_control_channel_clear(&self->control);
  g_clear_error(&self->failure);
  g_free(self);
}

DqReceiveProtocol *dq_framed_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                         DqReport *report, DqWaker *waker, GError **error) {
  Framed *self = g_new0(Framed, 1);
  self->protocol = (DqReceiveProtocol){next, close_protocol, drain};
  self->window.connection = &self->connection;
  self->window.control = &self->control;
  dq_allocator_init(&self->window.blocks.allocator, memory, settings->pool_size, report);
  if (!dq_connection_init(&self->connection, settings, FALSE, report, error)) {
    close_protocol(&self->protocol);
    return NULL;
  }
  self->protocol.fd = self->connection.fd;
  self->protocol.port = self->connection.manager.connector->port;
  return &self->protocol;
}
