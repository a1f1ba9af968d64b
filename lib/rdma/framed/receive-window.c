/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/receive-window.h"

/* So much memory is granted ahead. */
#define AHEAD (32 * DQ_MIB)
/* Soft-RoCE answers the whole rest of a read again after each lost packet. */
#define READ_PIECE (DQ_MIB / 4)

static gboolean check_size(DqLanding *self, guint64 size, GError **error) {
  const guint64 pool = self->channel->settings->pool_size;
  return size <= pool / 2 ||
         dq_refuse(error,
                   "%s of %lu bytes is more than half of the source's pool-size=%lu. Raise it.",
                   self->mode == DQ_MODE_POST ? "A ring" : "A buffer", size, pool);
}

static void grant(DqLanding *self, const DqKey *key, const guint8 *data, gsize size) {
  const DqExtent extent = {dq_key_address(key, data), size, key->remote};
  dq_talk_say(self->talk,
              &(DqRecord){DQ_RECORD_GRANT,
                          .extent = self->mode == DQ_MODE_SEND ? (DqExtent){0, size} : extent});
}

/* The peer can read its pages, so they must hold nothing from before. */
static gboolean clear_pages(DqLanding *self, GError **error) {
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

static gboolean open_pages(DqLanding *self, GError **error) {
  const DqGreeting *peer = &self->channel->dialer.peer;
  const DqAccess access = DQ_ACCESS_WRITE | DQ_ACCESS_READ | DQ_ACCESS_ATOMIC;
  DqShelf *shelf = &self->blocks.shelf;
  if (!dq_ring_init(&self->ring,
                    &(DqRdmaSettings){.frame_size = peer->frame_size,
                                      .page_count = peer->page_count,
                                      .page_bits = 12},
                    error) ||
      !check_size(self, self->ring.size, error))
    return FALSE;
  const gsize size = self->ring.size + DQ_RING_SCRATCH;
  DqStatus status;
  while ((status = dq_keyring_make(&self->channel->keyring, shelf->memory, size, access, NULL,
                                   &self->pages, error)) == DQ_AGAIN)
    dq_shelf_change(shelf, DQ_MEMORY_PINNED);
  if (status != DQ_OK || !clear_pages(self, error))
    return FALSE;
  grant(self, self->pages, self->pages->region->data, size);
  return TRUE;
}

gboolean dq_landing_begin(DqLanding *self, GError **error) {
  self->mode = self->channel->dialer.peer.mode;
  self->announced = self->placed = self->landed = self->taken = 0;
  self->ring = (DqRing){0};
  dq_report_label(self->channel->report, "mode", dq_mode_name(self->mode));
  return self->mode != DQ_MODE_POST || open_pages(self, error);
}

static DqArrival *add_arrival(DqLanding *self) {
  if (self->announced - self->taken == DQ_WINDOW) {
    dq_talk_object(self->talk, "more buffers than the window holds");
    return NULL;
  }
  DqArrival *arrival = dq_landing_at(self, self->announced++);
  *arrival = (DqArrival){DQ_CARGO_INIT};
  return arrival;
}

gboolean dq_landing_announce(DqLanding *self, DqRecord *record, GError **error) {
  DqShelf *shelf = &self->blocks.shelf;
  const DqPair *pair = self->channel->pair;
  if (!check_size(self, record->cargo.size, error))
    return FALSE;
  dq_shelf_fit(shelf, record->cargo.size);
  if (self->mode == DQ_MODE_SEND && shelf->block_size / DQ_BLOCK_SLOTS > pair->max_message)
    return dq_refuse(error,
                     "A buffer of %zu bytes is too large for mode=send on %s. Set mode=write.",
                     record->cargo.size, pair->name);
  DqArrival *arrival = add_arrival(self);
  if (arrival)
    *arrival = (DqArrival){dq_cargo_steal(&record->cargo), record->extent, record->length};
  return TRUE;
}

static void land(DqLanding *self) {
  DqArrival *arrival = dq_landing_at(self, self->landed++);
  g_clear_pointer(&arrival->key, dq_key_drop);
  self->placed = MAX(self->placed, self->landed);
}

static void land_empty_ones(DqLanding *self) {
  while (self->landed < self->announced && dq_landing_at(self, self->landed)->cargo.size == 0)
    land(self);
}

static void take_piece(DqLanding *self, DqOpenBlock *open, const guint8 *data, gsize slot) {
  const DqCompletion *received = &self->channel->received;
  land_empty_ones(self);
  DqArrival *arrival = dq_landing_at(self, self->landed);
  DqCargo *cargo = &arrival->cargo;
  if (self->landed == self->announced || received->immediate != (guint32)self->landed ||
      received->length != MIN(slot, cargo->size - arrival->arrived) ||
      (arrival->arrived &&
       (cargo->block != open->block || data != cargo->data + arrival->arrived))) {
    dq_talk_object(self->talk, "a message that is not the one announced");
    return;
  }
  if (!arrival->arrived)
    dq_cargo_move(cargo, dq_block_ref(open->block), data);
  arrival->arrived += received->length;
  if (arrival->arrived < cargo->size)
    return;
  dq_blocks_compact(&self->blocks, cargo, slot, self->channel->report);
  land(self);
}

/* Records, pieces and padding all come in the slots of the blocks. */
static gboolean take_slot(DqLanding *self, GError **error) {
  const DqCompletion *received = &self->channel->received;
  DqOpenBlock *open = dq_blocks_first(&self->blocks);
  const gsize slot = open->size / DQ_BLOCK_SLOTS;
  const guint8 *data = open->block->data + open->used;
  gboolean done = TRUE;
  if (received->is_write || (!received->has_immediate && received->length > DQ_NOTE_SIZE))
    dq_talk_object(self->talk, "a request that mode=send does not have");
  else if (!received->has_immediate)
    done = dq_copy_to_host(open->block->region, dq_talk_feed(self->talk, received->length), data,
                           received->length, error);
  else if (received->length)
    take_piece(self, open, data, slot);
  open->used += slot;
  if (open->used == open->size)
    dq_blocks_retire_first(&self->blocks);
  return done;
}

static void take_immediate(DqLanding *self) {
  const DqCompletion *received = &self->channel->received;
  land_empty_ones(self);
  if (received->is_write && self->mode == DQ_MODE_POST && received->immediate < self->ring.count) {
    DqArrival *arrival = add_arrival(self);
    if (arrival) {
      arrival->source.key = received->immediate;
      arrival->cargo.size = self->ring.frame_size;
      arrival->cargo.arrival = dq_wall_time();
    }
  } else if (received->is_write && self->mode == DQ_MODE_WRITE && self->landed < self->placed &&
             received->immediate == (guint32)self->landed && received->length &&
             received->length <= dq_landing_at(self, self->landed)->cargo.size) {
    land(self);
  } else {
    dq_talk_object(self->talk, "an immediate that names no buffer");
  }
}

gboolean dq_landing_receive(DqLanding *self, GError **error) {
  if (self->mode == DQ_MODE_SEND)
    return take_slot(self, error);
  if (self->channel->received.has_immediate)
    take_immediate(self);
  dq_talk_hear(self->talk);
  return TRUE;
}

static DqStatus add_blocks(DqLanding *self, GError **error) {
  const guint most = CLAMP(AHEAD / self->blocks.shelf.block_size, 2, 8);
  DqOpenBlock *open;
  DqStatus status;
  while ((status = dq_blocks_add(&self->blocks, self->channel,
                                 self->mode == DQ_MODE_WRITE ? DQ_ACCESS_WRITE : DQ_ACCESS_NONE,
                                 self->mode == DQ_MODE_READ ? 1 : most, &open, error)) == DQ_OK) {
    const gsize slot = open->size / DQ_BLOCK_SLOTS;
    for (guint i = 0; self->mode == DQ_MODE_SEND && i < DQ_BLOCK_SLOTS; i++, self->talk->receives++)
      dq_channel_receive(self->channel, open->key, open->block->data + i * slot, slot);
    if (self->mode != DQ_MODE_READ)
      grant(self, open->key, open->block->data, open->size);
  }
  return status;
}

/* In mode=write the sender finds the same place by the same rule. FALSE: it left a block. */
static gboolean place(DqLanding *self, DqOpenBlock *open, DqArrival *arrival) {
  DqCargo *cargo = &arrival->cargo;
  const gsize offset = dq_shelf_offset(open->used, cargo->size);
  if (offset + cargo->size > open->size) {
    dq_blocks_retire_first(&self->blocks);
    return FALSE;
  }
  open->used = offset + cargo->size;
  dq_cargo_move(cargo, dq_block_ref(open->block), open->block->data + offset);
  arrival->key = dq_key_hold(open->key);
  if (self->mode == DQ_MODE_READ)
    arrival->last_work =
        dq_channel_queue_split(self->channel,
                               (DqWork){DQ_OP_READ, 0, cargo->data, open->key,
                                        arrival->source.address, arrival->source.key},
                               cargo->size, READ_PIECE);
  return TRUE;
}

static DqStatus place_all(DqLanding *self, GError **error) {
  DqStatus status = add_blocks(self, error);
  while (status != DQ_FAILED && self->mode != DQ_MODE_SEND && self->placed < self->announced) {
    DqArrival *arrival = dq_landing_at(self, self->placed);
    DqOpenBlock *open = dq_blocks_first(&self->blocks);
    if (arrival->cargo.size && !open)
      break;
    if (!arrival->cargo.size || place(self, open, arrival))
      self->placed++;
    else
      status = add_blocks(self, error);
  }
  while (self->mode == DQ_MODE_READ && self->landed < self->placed &&
         dq_landing_at(self, self->landed)->last_work <= self->channel->completed)
    land(self);
  land_empty_ones(self);
  return status;
}

/* Downstream may keep a frame, so it cannot be the page. */
static DqStatus copy_pages_out(DqLanding *self, GError **error) {
  const DqRegion *pages = self->pages->region;
  for (; self->landed < self->announced; land(self)) {
    DqArrival *arrival = dq_landing_at(self, self->landed);
    const guint8 *page = pages->data + arrival->source.key * self->ring.stride;
    DqBlock *block;
    guint8 *to;
    const DqStatus status =
        dq_shelf_place(&self->blocks.shelf, arrival->cargo.size, &block, &to, error);
    if (status != DQ_OK)
      return status;
    dq_cargo_move(&arrival->cargo, block, to);
    if (pages->memory.kind == DQ_MEMORY_DEVICE)
      dq_stream_copy(self->stream, to, page, arrival->cargo.size);
    else
      memcpy(to, page, arrival->cargo.size);
    if (pages->memory.kind == DQ_MEMORY_DEVICE && !dq_stream_finish(self->stream, error))
      return DQ_FAILED;
    dq_report_add(self->channel->report, DQ_RDMA_COPIED, 1);
  }
  return DQ_OK;
}

gboolean dq_landing_advance(DqLanding *self, GError **error) {
  const DqStatus status = (self->mode == DQ_MODE_POST ? copy_pages_out : place_all)(self, error);
  self->is_starved = status == DQ_AGAIN;
  return status != DQ_FAILED;
}

guint64 dq_landing_end(DqLanding *self) {
  const guint64 lost = self->announced - self->landed;
  while (self->announced > self->landed)
    dq_cargo_clear(&dq_landing_at(self, --self->announced)->cargo);
  dq_blocks_forget(&self->blocks);
  self->mode = 0;
  self->is_starved = FALSE;
  return lost;
}
