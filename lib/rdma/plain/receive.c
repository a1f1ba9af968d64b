/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=plain: each bare message is a buffer. Without credits, a sender that finds no receive tries
 * again after the RNR timer. */
#include "rdma/receive-blocks.h"
#include "rdma/receive-protocol.h"

#define DEFAULT_MESSAGE DQ_MIB

typedef struct {
  DqReceiveProtocol protocol;
  DqConnection connection;
  DqBlocks blocks;
  gsize message, slot;
  guint slots; /* In a block. */
  gboolean has_data, discont, ended;
} Plain;

static gboolean post_receives(Plain *self, GError **error) {
  DqConnection *connection = &self->connection;
  DqOpenBlock *open;
  DqStatus status;
  const guint most = DQ_RECEIVE_DEPTH / self->slots;
  while ((status = dq_blocks_add(&self->blocks, connection, DQ_ACCESS_NONE, most, &open, error)) ==
         DQ_OK)
    for (guint i = 0; i < self->slots; i++)
      dq_connection_receive(connection, open->mr, open->block->data + i * self->slot,
                            self->message);
  self->protocol.is_starved = status == DQ_AGAIN;
  return status != DQ_FAILED;
}

static void take_message(Plain *self, DqRdmaBuffer *buffer) {
  DqOpenBlock *open = dq_blocks_first(&self->blocks);
  *buffer = DQ_RDMA_BUFFER_INIT;
  dq_frame_set_block(&buffer->frame, dq_block_ref(open->block),
                     open->block->data + open->used * self->slot);
  buffer->frame.size = self->connection.received.length;
  buffer->arrival = dq_wall_time();
  buffer->discont = self->discont;
  if (++open->used == self->slots)
    dq_blocks_retire_first(&self->blocks);
  dq_blocks_compact(&self->blocks, buffer, self->slot, self->connection.report);
  self->protocol.address = self->connection.manager.address;
  self->has_data = TRUE;
  self->discont = FALSE;
}

static DqStatus lose_connection(Plain *self, GError **error) {
  DqConnection *connection = &self->connection;
  dq_blocks_forget(&self->blocks);
  self->protocol.is_starved = FALSE;
  self->discont = self->has_data;
  if (connection->overflowed)
    return dq_fail_status(
        error, DQ_ERROR_READ,
        "The peer of %s sent a message of more than %zu bytes, which ended the connection. "
        "Raise message-size on roceasrc, or record-size on daqirisrc.",
        connection->settings->link.uri, self->message);
  /* A client that connects and leaves without sending does not end a recording. */
  if (!connection->was_up ||
      (connection->orderly && !self->has_data && connection->manager.is_server))
    return DQ_AGAIN;
  self->ended = connection->orderly && !connection->settings->link.reconnect;
  return self->ended                                             ? DQ_END
         : dq_connection_report_disconnect(connection, 0, error) ? DQ_AGAIN
                                                                 : DQ_FAILED;
}

static DqStatus next(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer, GError **error) {
  Plain *self = (Plain *)protocol;
  DqConnection *connection = &self->connection;
  DqStatus status = self->ended ? DQ_END : DQ_AGAIN;
  while (status == DQ_AGAIN) {
    if (connection->qp && !connection->broken && !post_receives(self, error))
      return DQ_FAILED;
    const DqConnectionEvent event = dq_connection_next(connection, TRUE, error);
    if (event == DQ_CONNECTION_IDLE)
      return dq_receive_protocol_again(protocol, dq_connection_deadline(connection));
    if (event == DQ_CONNECTION_RECEIVED && connection->received.is_write)
      dq_connection_break(connection, "it writes, and wire=plain takes only messages");
    else if (event == DQ_CONNECTION_RECEIVED)
      status = (take_message(self, buffer), DQ_OK);
    else if (event == DQ_CONNECTION_CLOSED)
      status = lose_connection(self, error);
    else if (event == DQ_CONNECTION_FAILED)
      status = DQ_FAILED;
  }
  return status;
}

/* The sender counts a message as delivered once the device has it, so all of those are passed on.
 */
static gboolean drain(DqReceiveProtocol *protocol, DqRdmaBuffer *buffer) {
  Plain *self = (Plain *)protocol;
  DqConnectionEvent event;
  while ((event = dq_connection_next(&self->connection, FALSE, NULL)) == DQ_CONNECTION_SENT)
    ;
  const gboolean has_one = event == DQ_CONNECTION_RECEIVED && !self->connection.received.is_write;
  if (has_one)
    take_message(self, buffer);
  else
    dq_connection_hang_up(&self->connection);
  return has_one;
}

static void close_protocol(DqReceiveProtocol *protocol) {
  Plain *self = (Plain *)protocol;
  dq_connection_clear(&self->connection);
  dq_blocks_forget(&self->blocks);
  dq_allocator_clear(&self->blocks.allocator);
  g_free(self);
}

DqReceiveProtocol *dq_plain_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                        DqReport *report, DqWaker *waker, GError **error) {
  Plain *self = g_new(Plain, 1);
  *self = (Plain){{next, close_protocol, drain},
                  .message = settings->message_size ? settings->message_size : DEFAULT_MESSAGE};
  self->slot = dq_allocator_offset(self->message, self->message);
  dq_allocator_init(&self->blocks.allocator, memory, settings->pool_size, report);
  dq_allocator_fit(&self->blocks.allocator, self->slot);
  self->slots = MIN(self->blocks.allocator.block_size / self->slot, DQ_RECEIVE_DEPTH / 4);
  dq_report_label(report, "mode", dq_mode_name(DQ_MODE_SEND));
  if (!dq_connection_init(&self->connection, settings, FALSE, report, error)) {
    close_protocol(&self->protocol);
    return NULL;
  }
  self->protocol.fd = self->connection.fd;
  self->protocol.port = self->connection.manager.connector->port;
  return &self->protocol;
}
