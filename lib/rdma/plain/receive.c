/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=plain: each bare message is a buffer. Without credits, a sender that finds no receive tries
 * again after the RNR timer. */
#include "rdma/receive-blocks.h"
#include "rdma/receive-protocol.h"

#define DEFAULT_MESSAGE DQ_MIB

typedef struct {
  DqReceiveWire wire;
  DqChannel channel;
  DqBlocks blocks;
  gsize message, slot;
  guint slots; /* In a block. */
  gboolean has_data, discont, ended;
} Plain;

static gboolean post_receives(Plain *self, GError **error) {
  DqChannel *channel = &self->channel;
  DqOpenBlock *open;
  DqStatus status;
  const guint most = DQ_RECEIVE_DEPTH / self->slots;
  while ((status = dq_blocks_add(&self->blocks, channel, DQ_ACCESS_NONE, most, &open, error)) ==
         DQ_OK)
    for (guint i = 0; i < self->slots; i++)
      dq_channel_receive(channel, open->key, open->block->data + i * self->slot, self->message);
  self->wire.is_starved = status == DQ_AGAIN;
  return status != DQ_FAILED;
}

static void take_message(Plain *self, DqCargo *cargo) {
  DqOpenBlock *open = dq_blocks_first(&self->blocks);
  *cargo = DQ_CARGO_INIT;
  dq_cargo_move(cargo, dq_block_ref(open->block), open->block->data + open->used * self->slot);
  cargo->size = self->channel.received.length;
  cargo->arrival = dq_wall_time();
  cargo->discont = self->discont;
  if (++open->used == self->slots)
    dq_blocks_retire_first(&self->blocks);
  dq_blocks_compact(&self->blocks, cargo, self->slot, self->channel.report);
  self->wire.address = self->channel.dialer.address;
  self->has_data = TRUE;
  self->discont = FALSE;
}

static DqStatus lose_connection(Plain *self, GError **error) {
  DqChannel *channel = &self->channel;
  dq_blocks_forget(&self->blocks);
  self->wire.is_starved = FALSE;
  self->discont = self->has_data;
  if (channel->overflowed) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "The peer of %s sent a message of more than %zu bytes, which ended the connection. "
                "Raise message-size on roceasrc, or record-size on daqirisrc.",
                channel->settings->link.uri, self->message);
    return DQ_FAILED;
  }
  /* A client that only knocks does not end a recording. */
  if (!channel->was_up || (channel->orderly && !self->has_data && channel->dialer.is_server))
    return DQ_AGAIN;
  self->ended = channel->orderly && !channel->settings->link.reconnect;
  return self->ended ? DQ_END : dq_channel_mourn(channel, 0, error) ? DQ_AGAIN : DQ_FAILED;
}

static DqStatus next(DqReceiveWire *wire, DqCargo *cargo, GError **error) {
  Plain *self = (Plain *)wire;
  DqChannel *channel = &self->channel;
  DqStatus status = self->ended ? DQ_END : DQ_AGAIN;
  while (status == DQ_AGAIN) {
    if (channel->pair && !channel->broken && !post_receives(self, error))
      return DQ_FAILED;
    const DqChannelEvent event = dq_channel_next(channel, TRUE, error);
    if (event == DQ_CHANNEL_IDLE)
      return dq_wire_await(wire, dq_channel_due(channel));
    if (event == DQ_CHANNEL_RECEIVED && channel->received.is_write)
      dq_channel_break(channel, "it writes, and wire=plain takes only messages");
    else if (event == DQ_CHANNEL_RECEIVED)
      status = (take_message(self, cargo), DQ_OK);
    else if (event == DQ_CHANNEL_CLOSED)
      status = lose_connection(self, error);
    else if (event == DQ_CHANNEL_FAILED)
      status = DQ_FAILED;
  }
  return status;
}

/* The sender takes a message for delivered once the device has it. */
static gboolean drain(DqReceiveWire *wire, DqCargo *cargo) {
  Plain *self = (Plain *)wire;
  DqChannelEvent event;
  while ((event = dq_channel_next(&self->channel, FALSE, NULL)) == DQ_CHANNEL_SENT)
    ;
  const gboolean has_one = event == DQ_CHANNEL_RECEIVED && !self->channel.received.is_write;
  if (has_one)
    take_message(self, cargo);
  else
    dq_channel_hang_up(&self->channel);
  return has_one;
}

static void close_wire(DqReceiveWire *wire) {
  Plain *self = (Plain *)wire;
  dq_channel_clear(&self->channel);
  dq_blocks_forget(&self->blocks);
  dq_shelf_clear(&self->blocks.shelf);
  g_free(self);
}

DqReceiveWire *dq_plain_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                    DqReport *report, GError **error) {
  Plain *self = g_new(Plain, 1);
  *self = (Plain){{next, close_wire, drain},
                  .message = settings->message_size ? settings->message_size : DEFAULT_MESSAGE};
  self->slot = dq_shelf_offset(self->message, self->message);
  dq_shelf_init(&self->blocks.shelf, memory, settings->pool_size, report);
  dq_shelf_fit(&self->blocks.shelf, self->slot);
  self->slots = MIN(self->blocks.shelf.block_size / self->slot, DQ_RECEIVE_DEPTH / 4);
  dq_report_label(report, "mode", dq_mode_name(DQ_MODE_SEND));
  if (!dq_channel_init(&self->channel, settings, FALSE, report, error)) {
    close_wire(&self->wire);
    return NULL;
  }
  self->wire.fd = self->channel.fd;
  self->wire.port = self->channel.dialer.connector->port;
  return &self->wire;
}
