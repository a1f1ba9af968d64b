/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/sender.h"

#include "base/lock.h"
#include "memory/allocator.h"
#include "rdma/send-protocol.h"

#include <poll.h>

/* The queue is full at so many bytes, if it has two buffers. */
#define QUEUE_BYTES (32 * DQ_MIB)
/* While so many buffers are on their way, others wait to fill a batch. */
#define FEW_IN_FLIGHT 4
#define BATCH_COUNT 16
#define BATCH_BYTES DQ_MIB
/* A device in software does its work within the call. After a call this long, buffers wait for a
 * part of its time to fill a batch. */
#define SLOW_POST (200 * DQ_MICROSECOND)
#define GATHER_PART 2
#define MOST_GATHER (2 * DQ_MILLISECOND)
#define MOST_BACKLOG 1024
/* A peer may leave as soon as it has the last buffer. That is no failure if the end comes soon. */
#define GRACE DQ_SECOND

struct DqOutlet {
  DqRdmaSettings settings;
  DqReport *report;
  DqOutletFailed failed;
  gpointer user_data;
  GThread *thread;
  DqWaker kick, room;

  GMutex lock; /* Of all that follows. */
  DqChannel channel;
  DqSendWire *wire;
  DqShelf host_stage, pinned_stage;
  DqLoad loads[DQ_LOADS];
  guint64 put, announced, placed, released, first_number;
  gsize bytes, waiting_bytes;
  gboolean is_awaited, has_had_peer, finishing, finished, stopping;
  gint64 sleeps_until, gathers_until;

  GError *failure;
  gboolean is_told, is_harmless;
  gint64 tell_at;
};

static DqLoad *load_at(DqOutlet *self, guint64 index) {
  return &self->loads[index % DQ_LOADS];
}

static void wake_caller(DqOutlet *self) {
  if (self->is_awaited)
    dq_waker_raise(&self->room, DQ_WAKE_UNLOCK);
  self->is_awaited = FALSE;
}

static DqStatus keep_caller_waiting(DqOutlet *self) {
  if (!self->is_awaited)
    dq_waker_lower(&self->room, DQ_WAKE_UNLOCK);
  self->is_awaited = TRUE;
  return DQ_AGAIN;
}

static void release(DqOutlet *self) {
  DqLoad *load = load_at(self, self->released++);
  self->bytes -= load->cargo.size;
  g_clear_pointer(&load->key, dq_key_drop);
  dq_cargo_clear(&load->cargo);
}

static void release_done(DqOutlet *self) {
  const guint64 before = self->released;
  while (self->released < self->placed) {
    const DqLoad *load = load_at(self, self->released);
    if (load->last_work > self->channel.completed ||
        (self->wire->has_landed && !self->wire->has_landed(self->wire, load)))
      break;
    dq_report_add(self->report, DQ_RDMA_BUFFERS, 1);
    dq_report_add(self->report, DQ_RDMA_BYTES, load->cargo.size);
    dq_report_add(self->report, DQ_RDMA_PACKETS,
                  load->cargo.has_packets ? load->cargo.burst->count : 0);
    release(self);
  }
  const guint64 count = self->put - self->released;
  if (self->released > before && !self->finishing && count <= DQ_LOADS / 2 &&
      (self->bytes <= QUEUE_BYTES / 2 || count < 2))
    wake_caller(self);
}

/* What was not announced waits for the next peer. */
static void lose_connection(DqOutlet *self) {
  for (guint64 i = self->released; i < self->put; i++)
    load_at(self, i)->key = NULL;
  release_done(self);
  guint64 lost =
      self->announced -
      (self->wire->taken ? self->first_number + self->wire->taken(self->wire) : self->released);
  while (self->released < self->announced)
    release(self);
  self->placed = self->first_number = self->announced;
  if (!self->settings.link.reconnect)
    lost += self->put - self->announced;
  self->is_harmless = lost == 0 && self->channel.orderly;
  if (self->finishing && self->is_harmless && self->put == self->released)
    self->finished = TRUE;
  else if (!dq_channel_mourn(&self->channel, lost, &self->failure) && self->is_harmless)
    self->tell_at = dq_now() + GRACE;
}

static void handle(DqOutlet *self, DqChannelEvent event) {
  if (event == DQ_CHANNEL_OPENED && self->wire->open)
    self->wire->open(self->wire, &self->failure);
  else if (event == DQ_CHANNEL_RECEIVED)
    self->wire->hear(self->wire);
  else if (event == DQ_CHANNEL_CLOSED && self->channel.was_up)
    lose_connection(self);
  self->has_had_peer |= event == DQ_CHANNEL_UP;
  if (event == DQ_CHANNEL_UP || event == DQ_CHANNEL_CLOSED)
    wake_caller(self);
}

static DqStatus get_key(DqOutlet *self, DqRegion *region, DqKey **key, GError **error) {
  return dq_keyring_get(&self->channel.keyring, region, self->wire->access | DQ_ACCESS_RELAXED, key,
                        error);
}

static void announce_batch(DqOutlet *self) {
  if (self->gathers_until && dq_now() >= self->gathers_until)
    self->gathers_until = 0;
  if ((self->announced - self->released >= FEW_IN_FLIGHT || self->gathers_until) &&
      !self->finishing && self->put - self->announced < BATCH_COUNT &&
      self->waiting_bytes < BATCH_BYTES)
    return;
  for (; self->announced < self->put; self->announced++) {
    DqLoad *load = load_at(self, self->announced);
    load->number = self->announced - self->first_number;
    if (!load->key && load->cargo.region &&
        get_key(self, load->cargo.region, &load->key, &self->failure) != DQ_OK) {
      if (!self->failure)
        g_set_error(&self->failure, DQ_ERROR, DQ_ERROR_WRITE,
                    "The new peer of %s is on a device that cannot reach the GPU. Start again.",
                    self->settings.link.uri);
      return;
    }
    if (self->wire->announce && !self->wire->announce(self->wire, load))
      return;
    self->waiting_bytes -= load->cargo.size;
  }
}

static gboolean post(DqOutlet *self) {
  if (self->channel.posted == self->channel.queued)
    return FALSE;
  const gint64 start = dq_now();
  const gboolean posted = dq_channel_post(&self->channel);
  const gint64 taken = dq_now() - start;
  if (taken >= SLOW_POST)
    self->gathers_until = start + taken + MIN(taken / GATHER_PART, MOST_GATHER);
  return posted;
}

/* Whether it posted anything. */
static gboolean advance(DqOutlet *self) {
  DqSendWire *wire = self->wire;
  DqChannel *channel = &self->channel;
  if (!channel->up || channel->broken)
    return FALSE;
  release_done(self);
  announce_batch(self);
  const gboolean in_step = !wire->flush || wire->flush(wire);
  while (in_step && self->placed < self->announced &&
         channel->queued - channel->posted < MOST_BACKLOG &&
         wire->place(wire, load_at(self, self->placed)))
    self->placed++;
  release_done(self);
  if (self->finishing && self->placed == self->put && (!wire->end || wire->end(wire)))
    self->finished = self->released == self->put;
  return post(self);
}

static void pump(DqOutlet *self, gboolean before_sleep) {
  gboolean thorough = FALSE;
  while (!self->failure && !self->finished) {
    const DqChannelEvent event = dq_channel_next(&self->channel, thorough, &self->failure);
    handle(self, event);
    if (event != DQ_CHANNEL_IDLE || advance(self))
      thorough = FALSE;
    else if (thorough || !before_sleep)
      break;
    else
      thorough = TRUE;
  }
  /* That is all the end of stream that wire=plain has. */
  if (self->finished && self->channel.up)
    dq_channel_hang_up(&self->channel);
  dq_report_publish(self->report);
  if (self->failure || self->finished)
    wake_caller(self);
}

static gint64 next_due(DqOutlet *self) {
  if (self->failure)
    return self->failed && !self->is_told && !self->finished ? self->tell_at : DQ_NEVER;
  const gboolean gathers = self->gathers_until && self->announced < self->put && self->channel.up;
  return self->finished
             ? DQ_NEVER
             : MIN(dq_channel_due(&self->channel), gathers ? self->gathers_until : DQ_NEVER);
}

static gpointer run(gpointer data) {
  DqOutlet *self = data;
  g_mutex_lock(&self->lock);
  while (!self->stopping) {
    pump(self, TRUE);
    GError *news = self->failure && dq_now() >= next_due(self) ? g_error_copy(self->failure) : NULL;
    self->is_told |= news != NULL;
    const gint64 due = self->sleeps_until = next_due(self);
    const int fd = self->failure || self->finished ? -1 : self->channel.fd;
    g_mutex_unlock(&self->lock);
    if (news)
      self->failed(self->user_data, news);
    if (dq_waker_wait(&self->kick, fd, POLLIN, due) == DQ_INTERRUPTED)
      dq_waker_lower(&self->kick, DQ_WAKE_UNLOCK);
    g_mutex_lock(&self->lock);
  }
  g_mutex_unlock(&self->lock);
  return NULL;
}

static void pump_for_caller(DqOutlet *self) {
  pump(self, FALSE);
  if (next_due(self) < self->sleeps_until) {
    self->sleeps_until = 0;
    dq_waker_raise(&self->kick, DQ_WAKE_UNLOCK);
  }
}

static DqStatus tell(DqOutlet *self, GError **error) {
  if (self->is_told)
    return DQ_END;
  self->is_told = TRUE;
  g_propagate_error(error, g_error_copy(self->failure));
  return DQ_FAILED;
}

static gboolean is_scattered(const DqCargo *cargo) {
  const DqPacket *packets = cargo->has_packets ? cargo->burst->packets : NULL;
  for (guint i = 1; packets && i < cargo->burst->count; i++)
    if (packets[i].data != packets[i - 1].data + packets[i - 1].length)
      return TRUE;
  return FALSE;
}

/* DQ_AGAIN if it must be copied. */
static DqStatus use_in_place(DqOutlet *self, DqCargo *cargo, DqLoad *load, GError **error) {
  const gboolean exposes = self->wire->access != DQ_ACCESS_NONE;
  load->scattered = is_scattered(cargo);
  if (cargo->size == 0 || (cargo->size <= self->channel.pair->max_inline && !exposes &&
                           !load->scattered && !dq_cargo_is_on_gpu(cargo))) {
    cargo->region = NULL;
    return DQ_OK;
  }
  /* A burst's memory also holds packets that are not meant for this peer. */
  if (!cargo->region || (exposes && cargo->has_packets) ||
      (load->scattered && cargo->size / cargo->burst->count < self->wire->least_packet))
    return DQ_AGAIN;
  return get_key(self, cargo->region, &load->key, error);
}

static DqStatus stage(DqOutlet *self, DqCargo *cargo, DqLoad *load, GError **error) {
  DqGpu *gpu = dq_cargo_is_on_gpu(cargo) ? cargo->region->memory.gpu : NULL;
  g_assert(gpu || !dq_cargo_is_on_gpu(cargo));
  DqShelf *shelf = gpu ? &self->pinned_stage : &self->host_stage;
  DqBlock *block;
  guint8 *to;
  if (!shelf->pool)
    dq_shelf_init(shelf, gpu ? (DqMemory){DQ_MEMORY_PINNED, -1, gpu} : DQ_HOST_MEMORY,
                  self->settings.pool_size, NULL);
  const DqStatus status = dq_shelf_place(shelf, cargo->size, &block, &to, error);
  if (status != DQ_OK)
    return status;
  const gboolean copied = cargo->has_packets
                              ? dq_burst_gather(cargo->burst, to, error)
                              : dq_copy_to_host(cargo->region, to, cargo->data, cargo->size, error);
  dq_cargo_move(cargo, block, to);
  if (!cargo->has_packets)
    g_clear_pointer(&cargo->burst, dq_burst_unref);
  load->scattered = FALSE;
  dq_report_add(self->report, DQ_RDMA_COPIED, 1);
  return copied ? get_key(self, block->region, &load->key, error) : DQ_FAILED;
}

static gboolean is_full(const DqOutlet *self) {
  const guint64 count = self->put - self->released;
  return count == DQ_LOADS || (count >= 2 && self->bytes >= QUEUE_BYTES);
}

DqStatus dq_outlet_put(DqOutlet *self, DqCargo *cargo, GError **error) {
  DQ_LOCK(&self->lock);
  DqLoad load = {0};
  if (self->failure)
    return tell(self, error);
  if (self->finishing) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE,
                "The stream to %s has ended, so no more can be sent. Go to READY and start again.",
                self->settings.link.uri);
    return DQ_FAILED;
  }
  if (self->wire->check && !self->wire->check(self->wire, cargo, error))
    return DQ_FAILED;
  if (!self->channel.up || is_full(self))
    return keep_caller_waiting(self);
  DqStatus status = use_in_place(self, cargo, &load, error);
  if (status == DQ_AGAIN)
    status = stage(self, cargo, &load, error);
  if (status != DQ_OK)
    return status == DQ_AGAIN ? keep_caller_waiting(self) : status;
  load.cargo = dq_cargo_steal(cargo);
  *load_at(self, self->put++) = load;
  self->bytes += load.cargo.size;
  self->waiting_bytes += load.cargo.size;
  pump_for_caller(self);
  return DQ_OK;
}

DqStatus dq_outlet_finish(DqOutlet *self, GError **error) {
  DQ_LOCK(&self->lock);
  self->finishing = TRUE;
  if (!self->channel.up && self->has_had_peer && self->put == self->released)
    self->finished |= !self->failure || (self->is_harmless && !self->is_told);
  pump_for_caller(self);
  return self->finished ? DQ_OK : self->failure ? tell(self, error) : keep_caller_waiting(self);
}

DqOutlet *dq_outlet_new(const DqRdmaSettings *settings, DqReport *report, DqOutletFailed failed,
                        gpointer user_data, GError **error) {
  DqOutlet *self = g_new(DqOutlet, 1);
  *self = (DqOutlet){*settings, report, failed, user_data};
  g_mutex_init(&self->lock);
  dq_waker_init(&self->kick);
  dq_waker_init(&self->room);
  self->wire = (settings->wire == DQ_WIRE_FRAMED ? dq_framed_send_new
                : settings->wire == DQ_WIRE_PLAIN
                    ? dq_plain_send_new
                    : dq_fpga_send_new)(&self->settings, &self->channel, report, error);
  if (self->wire)
    self->thread = g_thread_new("daqiri-roce", run, self);
  else
    g_clear_pointer(&self, dq_outlet_free);
  return self;
}

void dq_outlet_free(DqOutlet *self) {
  g_mutex_lock(&self->lock);
  self->stopping = TRUE;
  g_mutex_unlock(&self->lock);
  dq_waker_raise(&self->kick, DQ_WAKE_UNLOCK);
  g_clear_pointer(&self->thread, g_thread_join);
  if (self->put > self->released && !self->failure)
    dq_report_loss(
        self->report, DQ_RDMA_DROPPED_DISCONNECT, self->put - self->released,
        "Up to %lu buffers were not sent, because the sink stopped before end of stream. "
        "Send end of stream first (gst-launch-1.0 -e).",
        self->put - self->released);
  dq_report_publish(self->report);
  dq_channel_clear(&self->channel);
  for (; self->released < self->put; self->released++)
    dq_cargo_clear(&load_at(self, self->released)->cargo);
  if (self->wire && self->wire->clear)
    self->wire->clear(self->wire);
  g_free(self->wire);
  dq_shelf_clear(&self->host_stage);
  dq_shelf_clear(&self->pinned_stage);
  g_clear_error(&self->failure);
  dq_waker_clear(&self->kick);
  dq_waker_clear(&self->room);
  g_mutex_clear(&self->lock);
  g_free(self);
}

int dq_outlet_fd(const DqOutlet *self) {
  return self->room.fd;
}

guint dq_outlet_port(const DqOutlet *self) {
  return dq_channel_port(&self->channel);
}
