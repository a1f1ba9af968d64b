/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=framed: a record announces each buffer, and its bytes follow into the blocks that the
 * receiver has granted, or are read by the receiver. */
#include "memory/allocator.h"
#include "rdma/framed/control-channel.h"
#include "rdma/send-protocol.h"

/* Small enough for completions to keep coming on a slow link. */
#define PIECE DQ_MIB
/* Below this a request for each packet costs more than gathering them. */
#define LEAST_PACKET 4096

typedef struct {
  DqSendWire wire;
  DqChannel *channel;
  DqMode mode;
  DqTalk talk;
  char *caps; /* That the peer has. */
  gboolean has_said_end;

  GArray *grants;
  gsize used;         /* Of the first grant, in mode=write. */
  guint64 first_slot; /* The receives before it, in mode=send. */

  guint64 announced;
  guint64 said_bytes[DQ_WINDOW + 1]; /* Of all records before each buffer. */
} Framed;

static gboolean open_wire(DqSendWire *wire, GError **error) {
  Framed *self = (Framed *)wire;
  g_clear_pointer(&self->caps, g_ref_string_release);
  g_array_set_size(self->grants, 0);
  self->used = self->first_slot = self->announced = self->said_bytes[0] = 0;
  self->has_said_end = FALSE;
  return dq_talk_open(&self->talk, self->channel, TRUE, error);
}

/* In mode=send records use blocks up too. */
static void forget_used_grants(Framed *self) {
  for (; self->grants->len && self->channel->asked >= self->first_slot + DQ_BLOCK_SLOTS;
       self->first_slot += DQ_BLOCK_SLOTS)
    g_array_remove_index(self->grants, 0);
}

static void hear(DqSendWire *wire) {
  Framed *self = (Framed *)wire;
  if (self->mode == DQ_MODE_SEND)
    forget_used_grants(self);
  dq_talk_hear_receiver(&self->talk, self->announced, self->grants);
}

static gboolean check(DqSendWire *wire, const DqCargo *cargo, GError **error) {
  return !cargo->caps || strlen(cargo->caps) <= DQ_MAX_CAPS ||
         dq_refuse(error, "The caps are %zu bytes long, and at most %d can cross. Shorten them.",
                   strlen(cargo->caps), DQ_MAX_CAPS);
}

static guint64 *said_before(Framed *self, guint64 number) {
  return &self->said_bytes[number % G_N_ELEMENTS(self->said_bytes)];
}

static gboolean announce(DqSendWire *wire, DqLoad *load) {
  Framed *self = (Framed *)wire;
  const guint64 said = *said_before(self, self->announced), taken = self->talk.state.taken;
  DqRecord record = {DQ_RECORD_BUFFER, .cargo = load->cargo};
  if (self->announced - taken >= DQ_WINDOW || said - *said_before(self, taken) >= DQ_WINDOW_BYTES)
    return FALSE;
  if (!load->cargo.caps || load->cargo.caps == self->caps) {
    record.cargo.caps = NULL;
  } else {
    g_clear_pointer(&self->caps, g_ref_string_release);
    self->caps = g_ref_string_acquire(load->cargo.caps);
  }
  if (self->mode == DQ_MODE_READ && load->key)
    record.extent = (DqExtent){dq_key_address(load->key, load->cargo.data), 0, load->key->remote};
  *said_before(self, ++self->announced) = said + dq_talk_say(&self->talk, &record);
  return TRUE;
}

static gboolean flush(DqSendWire *wire) {
  return dq_talk_flush(&((Framed *)wire)->talk);
}

static const DqExtent *first_grant(Framed *self) {
  return self->grants->len ? &g_array_index(self->grants, DqExtent, 0) : NULL;
}

/* The receiver finds the same place by the same rule. */
static gboolean place_write(Framed *self, DqLoad *load) {
  const DqCargo *cargo = &load->cargo;
  const DqExtent *grant;
  while ((grant = first_grant(self)) &&
         dq_shelf_offset(self->used, cargo->size) + cargo->size > grant->size) {
    g_array_remove_index(self->grants, 0);
    self->used = 0;
  }
  if (!grant)
    return FALSE;
  const gsize offset = dq_shelf_offset(self->used, cargo->size);
  DqWork work = {.data = cargo->data,
                 .key = load->key,
                 .remote_address = grant->address + offset,
                 .remote_key = grant->key,
                 .immediate = (guint32)load->number};
  self->used = offset + cargo->size;
  for (gsize i = 0, left = cargo->size; left > 0; i++) {
    const gsize size = load->scattered ? cargo->burst->packets[i].length : left;
    work.data = load->scattered ? cargo->burst->packets[i].data : work.data;
    left -= size;
    work.opcode = left ? DQ_OP_WRITE : DQ_OP_WRITE_IMMEDIATE;
    load->last_work = dq_channel_queue_split(self->channel, work, size,
                                             MIN(PIECE, self->channel->pair->max_message));
    work.remote_address += size;
  }
  return TRUE;
}

/* Every message takes the next receive. To keep a buffer in one block, empty ones use up the rest
 * of the block before. */
static gboolean place_send(Framed *self, DqLoad *load) {
  DqChannel *channel = self->channel;
  for (const DqExtent *grant; (grant = first_grant(self));) {
    const gsize slot = grant->size / DQ_BLOCK_SLOTS;
    const guint64 end = self->first_slot + DQ_BLOCK_SLOTS;
    if (slot < DQ_NOTE_SIZE || slot > channel->pair->max_message) {
      dq_channel_break(channel, "it wants messages of %zu bytes, which %s cannot send", slot,
                       channel->pair->name);
      return FALSE;
    }
    if (channel->asked < end && load->cargo.size <= (end - channel->asked) * slot) {
      load->last_work =
          dq_channel_queue_split(channel,
                                 (DqWork){DQ_OP_SEND_IMMEDIATE, 0, load->cargo.data, load->key,
                                          .immediate = (guint32)load->number},
                                 load->cargo.size, slot);
      return TRUE;
    }
    while (channel->asked < end)
      dq_channel_queue(channel, (DqWork){DQ_OP_SEND_IMMEDIATE});
    forget_used_grants(self);
  }
  return FALSE;
}

static gboolean place(DqSendWire *wire, DqLoad *load) {
  Framed *self = (Framed *)wire;
  load->last_work = self->channel->queued;
  return load->cargo.size == 0 || self->mode == DQ_MODE_READ ||
         (self->mode == DQ_MODE_WRITE ? place_write : place_send)(self, load);
}

static gboolean has_landed(DqSendWire *wire, const DqLoad *load) {
  return load->number < ((Framed *)wire)->talk.state.landed;
}

static gboolean end(DqSendWire *wire) {
  Framed *self = (Framed *)wire;
  if (!self->has_said_end)
    dq_talk_say(&self->talk, &(DqRecord){DQ_RECORD_END, .count = self->announced});
  self->has_said_end = TRUE;
  dq_talk_flush(&self->talk);
  return self->talk.state.ended;
}

static guint64 taken(DqSendWire *wire) {
  return ((Framed *)wire)->talk.state.taken;
}

static void clear(DqSendWire *wire) {
  Framed *self = (Framed *)wire;
  dq_talk_clear(&self->talk);
  g_clear_pointer(&self->caps, g_ref_string_release);
  g_array_unref(self->grants);
}

DqSendWire *dq_framed_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                               GError **error) {
  const gboolean reads = settings->mode == DQ_MODE_READ;
  if (!dq_channel_init(channel, settings, TRUE, report, error))
    return NULL;
  Framed *self = g_new(Framed, 1);
  *self = (Framed){{place, open_wire, hear, check, announce, flush, reads ? has_landed : NULL, end,
                    taken, clear, reads ? DQ_ACCESS_READ : DQ_ACCESS_NONE,
                    settings->mode == DQ_MODE_WRITE ? LEAST_PACKET : G_MAXSIZE},
                   channel,
                   settings->mode,
                   .grants = g_array_new(FALSE, FALSE, sizeof(DqExtent))};
  return &self->wire;
}
