/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=framed: the life of a connection, its records, and what the sender is told. */
#include "rdma/framed/receive-window.h"
#include "rdma/receive-protocol.h"

/* The sender hears of progress after so much of it, or else after this time. */
#define CREDIT_STEP 64
#define TAKEN_STEP 128
#define LANDED_STEP 16
#define STATE_DELAY (100 * DQ_MILLISECOND)

typedef struct {
  DqReceiveWire wire;
  DqChannel channel;
  DqTalk talk;
  DqLanding landing;
  gsize record_bytes, untold_bytes; /* Of buffers not yet taken, and taken. */
  gint64 state_due;
  guint64 frames;
  gboolean heard_end, ended, discont;
  GError *failure; /* Waits until the buffers before it are out. */
} Framed;

static void say_state(Framed *self) {
  const DqLanding *landing = &self->landing;
  self->talk.state = (DqState){self->talk.receives, landing->landed, landing->taken, self->ended};
  dq_talk_say(&self->talk, &(DqRecord){DQ_RECORD_STATE, .state = self->talk.state});
  self->untold_bytes = 0;
  self->state_due = DQ_NEVER;
}

static void tell_sender(Framed *self) {
  const DqLanding *landing = &self->landing;
  const DqState *told = &self->talk.state;
  const guint64 landed = landing->landed - told->landed, taken = landing->taken - told->taken;
  /* In these modes its memory is held until then. */
  const gboolean waits = landing->mode == DQ_MODE_READ || landing->mode == DQ_MODE_POST;
  if (!dq_talk_flush(&self->talk))
    return;
  if (self->talk.receives - told->credits >= CREDIT_STEP || taken >= TAKEN_STEP ||
      self->untold_bytes >= DQ_WINDOW_BYTES / 4 ||
      (waits && landed &&
       (landed >= LANDED_STEP || landing->landed == landing->placed ||
        dq_landing_at(&self->landing, landing->landed - 1)->cargo.size >= DQ_MIB)) ||
      (taken && dq_now() >= self->state_due))
    say_state(self);
  else if (taken && self->state_due == DQ_NEVER)
    self->state_due = dq_now() + STATE_DELAY;
  dq_talk_flush(&self->talk);
}

static gboolean take_records(Framed *self, GError **error) {
  gboolean fine = TRUE;
  for (DqRecord record; fine && dq_talk_next(&self->talk, &record); dq_record_clear(&record)) {
    if (self->heard_end || record.type > DQ_RECORD_END || self->record_bytes >= DQ_WINDOW_BYTES ||
        (record.type == DQ_RECORD_BUFFER ? self->landing.mode == DQ_MODE_POST
                                         : record.count != self->landing.announced)) {
      dq_talk_object(&self->talk, "a record that does not follow from those before");
    } else if (record.type == DQ_RECORD_END) {
      self->heard_end = TRUE;
    } else {
      self->record_bytes += record.length;
      fine = dq_landing_announce(&self->landing, &record, error);
    }
  }
  return fine;
}

static gboolean come_up(Framed *self, GError **error) {
  self->record_bytes = self->untold_bytes = 0;
  self->heard_end = FALSE;
  self->state_due = DQ_NEVER;
  const gboolean begun = dq_talk_open(&self->talk, &self->channel,
                                      self->channel.dialer.peer.mode != DQ_MODE_SEND, error) &&
                         dq_landing_begin(&self->landing, error);
  self->wire.ring = self->landing.ring;
  return begun;
}

static gboolean lose_connection(Framed *self, GError **error) {
  const guint64 lost = dq_landing_end(&self->landing);
  return (self->heard_end && !lost) || dq_channel_mourn(&self->channel, lost, error);
}

static gboolean handle(Framed *self, DqChannelEvent event, GError **error) {
  if (event == DQ_CHANNEL_UP)
    return come_up(self, error);
  if (event == DQ_CHANNEL_RECEIVED)
    return dq_landing_receive(&self->landing, error) && take_records(self, error);
  if (event == DQ_CHANNEL_CLOSED && self->landing.mode)
    return lose_connection(self, error);
  return event != DQ_CHANNEL_FAILED;
}

static void take_buffer(Framed *self, DqCargo *cargo) {
  DqLanding *landing = &self->landing;
  DqArrival *arrival = dq_landing_at(landing, landing->taken);
  *cargo = dq_cargo_steal(&arrival->cargo);
  cargo->discont |= landing->taken++ == 0 && self->discont;
  self->discont = TRUE;
  self->record_bytes -= arrival->record_length;
  self->untold_bytes += arrival->record_length;
  if (landing->ring.count) {
    cargo->frame = dq_frame_info_new_whole(dq_ring_slots(cargo->size));
    cargo->frame->index = cargo->offset = self->frames++;
    cargo->frame->time = cargo->arrival;
    cargo->offset_end = self->frames;
  }
}

static gboolean is_connected(const Framed *self) {
  return self->landing.mode && self->channel.up && !self->channel.broken;
}

static void count_left_over(Framed *self, guint64 count) {
  if (count)
    dq_report_loss(
        self->channel.report, DQ_RDMA_DROPPED_DISCONNECT, count,
        "%lu buffers were on their way when the source stopped. End the sender's stream first.",
        count);
}

static void say_last_words(Framed *self) {
  DqLanding *landing = &self->landing;
  if (self->talk.outbox && self->channel.up && !self->channel.broken) {
    if (landing->mode)
      say_state(self);
    if (self->failure)
      dq_talk_say(&self->talk, &(DqRecord){DQ_RECORD_ERROR, .text = self->failure->message});
    dq_talk_linger(&self->talk);
  }
  dq_channel_clear(&self->channel);
  const guint64 lost = dq_landing_end(landing);
  if (self->failure)
    dq_report_add(self->channel.report, DQ_RDMA_DROPPED_DISCONNECT, lost);
  else
    count_left_over(self, lost);
}

/* Until a buffer has landed, or there is nothing more to do. */
static void pump(Framed *self) {
  DqLanding *landing = &self->landing;
  DqChannelEvent event;
  do {
    event = dq_channel_next(&self->channel, TRUE, &self->failure);
    if (!handle(self, event, &self->failure) ||
        (is_connected(self) && !dq_landing_advance(landing, &self->failure)))
      return;
    if (is_connected(self))
      tell_sender(self);
    while (dq_channel_post(&self->channel))
      ;
  } while (event != DQ_CHANNEL_IDLE && landing->taken == landing->landed &&
           !(self->heard_end && landing->taken == landing->announced));
}

static DqStatus next(DqReceiveWire *wire, DqCargo *cargo, GError **error) {
  Framed *self = (Framed *)wire;
  DqLanding *landing = &self->landing;
  if (landing->taken == landing->landed && !self->failure && !self->ended &&
      !(self->heard_end && landing->taken == landing->announced))
    pump(self);
  if (landing->taken < landing->landed) {
    take_buffer(self, cargo);
    return DQ_OK;
  }
  self->ended |= !self->failure && self->heard_end && landing->taken == landing->announced;
  if (self->ended || self->failure)
    say_last_words(self);
  if (self->failure)
    g_propagate_error(error, g_error_copy(self->failure));
  wire->is_starved = landing->is_starved;
  wire->is_expecting = landing->landed < landing->announced;
  return self->failure ? DQ_FAILED
         : self->ended ? DQ_END
                       : dq_wire_await(wire, MIN(dq_channel_due(&self->channel),
                                                 is_connected(self) ? self->state_due : DQ_NEVER));
}

static gboolean drain(DqReceiveWire *wire, DqCargo *cargo) {
  Framed *self = (Framed *)wire;
  DqLanding *landing = &self->landing;
  /* The sender is told nothing more, so this ends when its credits do. */
  for (DqChannelEvent event = DQ_CHANNEL_SENT;
       event != DQ_CHANNEL_IDLE && is_connected(self) && !self->failure;) {
    event = dq_channel_next(&self->channel, FALSE, NULL);
    if (handle(self, event, &self->failure))
      dq_landing_advance(landing, &self->failure);
  }
  if (landing->taken < landing->landed) {
    take_buffer(self, cargo);
    return TRUE;
  }
  self->ended = self->heard_end && landing->taken == landing->announced;
  say_last_words(self);
  return FALSE;
}

static void close_wire(DqReceiveWire *wire) {
  Framed *self = (Framed *)wire;
  DqLanding *landing = &self->landing;
  say_last_words(self);
  count_left_over(self, landing->landed - landing->taken);
  while (landing->taken < landing->landed)
    dq_cargo_clear(&dq_landing_at(landing, landing->taken++)->cargo);
  g_clear_pointer(&landing->stream, dq_stream_free);
  dq_shelf_clear(&landing->blocks.shelf);
  dq_talk_clear(&self->talk);
  g_clear_error(&self->failure);
  g_free(self);
}

DqReceiveWire *dq_framed_receive_new(const DqRdmaSettings *settings, DqMemory memory,
                                     DqReport *report, GError **error) {
  Framed *self = g_new0(Framed, 1);
  self->wire = (DqReceiveWire){next, close_wire, drain};
  self->landing.channel = &self->channel;
  self->landing.talk = &self->talk;
  dq_shelf_init(&self->landing.blocks.shelf, memory, settings->pool_size, report);
  if (!dq_channel_init(&self->channel, settings, FALSE, report, error)) {
    close_wire(&self->wire);
    return NULL;
  }
  self->wire.fd = self->channel.fd;
  self->wire.port = self->channel.dialer.connector->port;
  return &self->wire;
}
