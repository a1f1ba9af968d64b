/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/receive-window.h"

/* The memory that is granted before the sender needs it. */
#define AHEAD (32 * DQ_MIB)
/* Soft-RoCE answers the whole rest of a read again after each lost packet. */
#define READ_PIECE (DQ_MIB / 4)

static gboolean check_size(DqReceiveWindow *self, guint64 size, GError **error) {
  const guint64 pool = self->connection->settings->pool_size;
  return size <= pool / 2 ||
         dq_refuse(error,
                   "%s of %lu bytes is more than half of the source's pool-size=%lu. Raise it.",
                   self->mode == DQ_MODE_POST ? "A ring" : "A buffer", size, pool);
}

static void grant(DqReceiveWindow *self, const DqMr *mr, const guint8 *data, gsize size) {
  const DqExtent extent = {dq_mr_address(mr, data), size, mr->remote};
  dq_control_channel_send(
      self->control,
      &(DqControlRecord){DQ_CONTROL_RECORD_GRANT,
                         .extent = self->mode == DQ_MODE_SEND ? (DqExtent){0, size} : extent});
}

/* The peer can read its pages, so they must hold nothing from before. */
static gboolean clear_pages(DqReceiveWindow *self, GError **error) {
  const DqRegion *region = self->pages->region;
  if (region->memory.kind != DQ_MEMORY_DEVICE)
    return memset(region->data, 0, region->size) != NULL;
  DqGpu *gpu = region->memory.gpu;
  g_autoptr(DqRegion) zeros = dq_region_new((DqMemory){DQ_MEMORY_PINNED, -1, gpu}, DQ_MIB, error);
  if (!zeros || (!self->stream && !(self->stream = dq_stream_new(gpu, error))))
    return FALSE;
  memset(zeros->data, 0, DQ_MIB);
  for (gsize done = 0; done < region->size; done += DQ_MIB)
    dq_stream_copy(self->stream, region->data + done, zeros->data,
                   MIN(DQ_MIB, region->size - done));
  return dq_stream_finish(self->stream, error);
}

static gboolean open_pages(DqReceiveWindow *self, GError **error) {
  const DqGreeting *peer = &self->connection->manager.peer;
  const DqAccess access = DQ_ACCESS_WRITE | DQ_ACCESS_READ | DQ_ACCESS_ATOMIC;
  DqAllocator *allocator = &self->blocks.allocator;
  if (!dq_ring_init(&self->ring,
                    &(DqRdmaSettings){.frame_size = peer->frame_size,
                                      .page_count = peer->page_count,
                                      .page_bits = 12},
                    error) ||
      !check_size(self, self->ring.size, error))
    return FALSE;
  const gsize size = self->ring.size + DQ_RING_SCRATCH;
  DqStatus status;
  while ((status = dq_mr_cache_make(&self->connection->mr_cache, allocator->memory, size, access,
                                    NULL, &self->pages, error)) == DQ_AGAIN)
    dq_allocator_change(allocator, DQ_MEMORY_PINNED);
  if (status != DQ_OK || !clear_pages(self, error))
    return FALSE;
  grant(self, self->pages, self->pages->region->data, size);
  return TRUE;
}

gboolean dq_receive_window_begin(DqReceiveWindow *self, GError **error) {
  self->mode = self->connection->manager.peer.mode;
  self->announced = self->placed = self->landed = self->taken = 0;
  self->ring = (DqRing){0};
  dq_report_label(self->connection->report, "mode", dq_mode_name(self->mode));
  return self->mode != DQ_MODE_POST || open_pages(self, error);
}

static DqPendingReceive *add_arrival(DqReceiveWindow *self) {
  if (self->announced - self->taken == DQ_WINDOW) {
    dq_control_channel_reject(self->control, "more buffers than the window holds");
    return NULL;
  }
  DqPendingReceive *arrival = dq_receive_window_at(self, self->announced++);
  *arrival = (DqPendingReceive){DQ_RDMA_BUFFER_INIT};
  return arrival;
}

gboolean dq_receive_window_announce(DqReceiveWindow *self, DqControlRecord *record,
                                    GError **error) {
  DqAllocator *allocator = &self->blocks.allocator;
  const DqQueuePair *qp = self->connection->qp;
  if (!check_size(self, record->buffer.frame.size, error))
    return FALSE;
  dq_allocator_fit(allocator, record->buffer.frame.size);
  if (self->mode == DQ_MODE_SEND && allocator->block_size / DQ_BLOCK_SLOTS > qp->max_message)
    return dq_refuse(error,
                     "A buffer of %zu bytes is too large for mode=send on %s. Set mode=write.",
                     record->buffer.frame.size, qp->name);
  DqPendingReceive *arrival = add_arrival(self);
  if (arrival)
    *arrival =
        (DqPendingReceive){dq_rdma_buffer_steal(&record->buffer), record->extent, record->length};
  return TRUE;
}

static void land(DqReceiveWindow *self) {
  DqPendingReceive *arrival = dq_receive_window_at(self, self->landed++);
  g_clear_pointer(&arrival->mr, dq_mr_unuse);
  self->placed = MAX(self->placed, self->landed);
}

static void land_empty_ones(DqReceiveWindow *self) {
  while (self->landed < self->announced &&
         dq_receive_window_at(self, self->landed)->buffer.frame.size == 0)
    land(self);
}

static void take_piece(DqReceiveWindow *self, DqOpenBlock *open, guint8 *data, gsize slot) {
  const DqCompletion *received = &self->connection->received;
  land_empty_ones(self);
  DqPendingReceive *arrival = dq_receive_window_at(self, self->landed);
  DqRdmaBuffer *buffer = &arrival->buffer;
  if (self->landed == self->announced || received->immediate != (guint32)self->landed ||
      received->length != MIN(slot, buffer->frame.size - arrival->arrived) ||
      (arrival->arrived && (dq_frame_block(&buffer->frame) != open->block ||
                            data != buffer->frame.data + arrival->arrived))) {
    dq_control_channel_reject(self->control, "a message that is not the one announced");
    return;
  }
  if (!arrival->arrived)
    dq_frame_set_block(&buffer->frame, dq_block_ref(open->block), data);
  arrival->arrived += received->length;
  if (arrival->arrived < buffer->frame.size)
    return;
  dq_blocks_compact(&self->blocks, buffer, slot, self->connection->report);
  land(self);
}

/* Records, pieces and padding all come in the slots of the blocks. */
static gboolean take_slot(DqReceiveWindow *self, GError **error) {
  const DqCompletion *received = &self->connection->received;
  DqOpenBlock *open = dq_blocks_first(&self->blocks);
  const gsize slot = open->size / DQ_BLOCK_SLOTS;
  guint8 *data = open->block->data + open->used;
  gboolean done = TRUE;
  if (received->is_write ||
      (!received->has_immediate && received->length > DQ_CONTROL_MESSAGE_SIZE))
    dq_control_channel_reject(self->control, "a request that mode=send does not have");
  else if (!received->has_immediate)
    done = dq_copy_to_host(open->block->region,
                           dq_control_channel_feed(self->control, received->length), data,
                           received->length, error);
  else if (received->length)
    take_piece(self, open, data, slot);
  open->used += slot;
  if (open->used == open->size)
    dq_blocks_retire_first(&self->blocks);
  return done;
}

static void take_immediate(DqReceiveWindow *self) {
  const DqCompletion *received = &self->connection->received;
  land_empty_ones(self);
  if (received->is_write && self->mode == DQ_MODE_POST && received->immediate < self->ring.count) {
    DqPendingReceive *arrival = add_arrival(self);
    if (arrival) {
      arrival->source.rkey = received->immediate;
      arrival->buffer.frame.size = self->ring.frame_size;
      arrival->buffer.arrival = dq_wall_time();
    }
  } else if (received->is_write && self->mode == DQ_MODE_WRITE && self->landed < self->placed &&
             received->immediate == (guint32)self->landed && received->length &&
             received->length <= dq_receive_window_at(self, self->landed)->buffer.frame.size) {
    land(self);
  } else {
    dq_control_channel_reject(self->control, "an immediate that names no buffer");
  }
}

gboolean dq_receive_window_receive(DqReceiveWindow *self, GError **error) {
  if (self->mode == DQ_MODE_SEND)
    return take_slot(self, error);
  if (self->connection->received.has_immediate)
    take_immediate(self);
  dq_control_channel_receive(self->control);
  return TRUE;
}

static DqStatus add_blocks(DqReceiveWindow *self, GError **error) {
  const guint most = CLAMP(AHEAD / self->blocks.allocator.block_size, 2, 8);
  DqOpenBlock *open;
  DqStatus status;
  while ((status = dq_blocks_add(&self->blocks, self->connection,
                                 self->mode == DQ_MODE_WRITE ? DQ_ACCESS_WRITE : DQ_ACCESS_NONE,
                                 self->mode == DQ_MODE_READ ? 1 : most, &open, error)) == DQ_OK) {
    const gsize slot = open->size / DQ_BLOCK_SLOTS;
    for (guint i = 0; self->mode == DQ_MODE_SEND && i < DQ_BLOCK_SLOTS;
         i++, self->control->receives++)
      dq_connection_receive(self->connection, open->mr, open->block->data + i * slot, slot);
    if (self->mode != DQ_MODE_READ)
      grant(self, open->mr, open->block->data, open->size);
  }
  return status;
}

/* In mode=write the sender finds the same place by the same rule. Returns FALSE if the buffer does
 * not fit, and the block has been retired. */
static gboolean place(DqReceiveWindow *self, DqOpenBlock *open, DqPendingReceive *arrival) {
  DqRdmaBuffer *buffer = &arrival->buffer;
  const gsize offset = dq_allocator_offset(open->used, buffer->frame.size);
  if (offset + buffer->frame.size > open->size) {
    dq_blocks_retire_first(&self->blocks);
    return FALSE;
  }
  open->used = offset + buffer->frame.size;
  dq_frame_set_block(&buffer->frame, dq_block_ref(open->block), open->block->data + offset);
  arrival->mr = dq_mr_use(open->mr);
  if (self->mode == DQ_MODE_READ)
    arrival->last_work =
        dq_connection_queue_split(self->connection,
                                  (DqWork){DQ_OP_READ, 0, buffer->frame.data, open->mr,
                                           arrival->source.address, arrival->source.rkey},
                                  buffer->frame.size, READ_PIECE);
  return TRUE;
}

static DqStatus place_all(DqReceiveWindow *self, GError **error) {
  DqStatus status = add_blocks(self, error);
  while (status != DQ_FAILED && self->mode != DQ_MODE_SEND && self->placed < self->announced) {
    DqPendingReceive *arrival = dq_receive_window_at(self, self->placed);
    DqOpenBlock *open = dq_blocks_first(&self->blocks);
    if (arrival->buffer.frame.size && !open)
      break;
    if (!arrival->buffer.frame.size || place(self, open, arrival))
      self->placed++;
    else
      status = add_blocks(self, error);
  }
  while (self->mode == DQ_MODE_READ && self->landed < self->placed &&
         dq_receive_window_at(self, self->landed)->last_work <= self->connection->completed)
    land(self);
  land_empty_ones(self);
  return status;
}

/* Downstream may keep a frame, so it cannot be the page. */
static DqStatus copy_pages_out(DqReceiveWindow *self, GError **error) {
  const DqRegion *pages = self->pages->region;
  for (; self->landed < self->announced; land(self)) {
    DqPendingReceive *arrival = dq_receive_window_at(self, self->landed);
    const guint8 *page = pages->data + arrival->source.rkey * self->ring.stride;
    DqBlock *block;
    guint8 *to;
    const DqStatus status =
        dq_allocator_place(&self->blocks.allocator, arrival->buffer.frame.size, &block, &to, error);
    if (status != DQ_OK)
      return status;
    dq_frame_set_block(&arrival->buffer.frame, block, to);
    if (pages->memory.kind == DQ_MEMORY_DEVICE)
      dq_stream_copy(self->stream, to, page, arrival->buffer.frame.size);
    else
      memcpy(to, page, arrival->buffer.frame.size);
    if (pages->memory.kind == DQ_MEMORY_DEVICE && !dq_stream_finish(self->stream, error))
      return DQ_FAILED;
    dq_report_add(self->connection->report, DQ_RDMA_COPIED, 1);
  }
  return DQ_OK;
}

gboolean dq_receive_window_advance(DqReceiveWindow *self, GError **error) {
  const DqStatus status = (self->mode == DQ_MODE_POST ? copy_pages_out : place_all)(self, error);
  self->is_starved = status == DQ_AGAIN;
  return status != DQ_FAILED;
}

guint64 dq_receive_window_end(DqReceiveWindow *self) {
  const guint64 lost = self->announced - self->landed;
  while (self->announced > self->landed)
    dq_rdma_buffer_clear(&dq_receive_window_at(self, --self->announced)->buffer);
  dq_blocks_forget(&self->blocks);
  self->mode = 0;
  self->is_starved = FALSE;
  return lost;
}
