/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/sender.h"

#include "base/lock.h"
#include "memory/allocator.h"

#include <poll.h>

/* The queue is full at so many bytes, if it has two buffers. */
#define QUEUE_BYTES (32 * DQ_MIB)
/* While so many buffers are on their way, others wait to fill a batch. */
#define FEW_IN_FLIGHT 4
#define BATCH_COUNT 16
#define BATCH_BYTES DQ_MIB
/* A software device such as Soft-RoCE sends within the call that posts. After a call that took this
 * long, buffers wait for half of its time, so that the next batch is larger. */
#define SLOW_POST (200 * DQ_MICROSECOND)
#define GATHER_PART 2
#define MOST_GATHER (2 * DQ_MILLISECOND)
#define MOST_BACKLOG 1024
/* A peer may leave as soon as it has the last buffer. That is no failure if the end comes soon. */
#define GRACE DQ_SECOND

struct DqRdmaSender {
  DqRdmaSettings settings;
  DqReport *report;
  DqRdmaSenderFailed failed;
  gpointer user_data;
  GThread *thread;
  DqWaker wake_thread, room;

  GMutex lock; /* Of all that follows. */
  DqConnection connection;
  DqSendProtocol *protocol;
  DqAllocator host_stage, pinned_stage;
  DqPendingSend sends[DQ_PENDING_SENDS];
  guint64 put, announced, placed, released, first_number;
  gsize bytes, waiting_bytes;
  gboolean is_awaited, has_had_peer, finishing, finished, stopping;
  gint64 sleeps_until, gathers_until;

  GError *failure;
  gboolean is_reported, is_harmless;
  gint64 report_at;
};

static DqPendingSend *send_at(DqRdmaSender *self, guint64 index) {
  return &self->sends[index % DQ_PENDING_SENDS];
}

static void wake_caller(DqRdmaSender *self) {
  if (self->is_awaited)
    dq_waker_raise(&self->room, DQ_WAKE_UNLOCK);
  self->is_awaited = FALSE;
}

static DqStatus keep_caller_waiting(DqRdmaSender *self) {
  if (!self->is_awaited)
    dq_waker_lower(&self->room, DQ_WAKE_UNLOCK);
  self->is_awaited = TRUE;
  return DQ_AGAIN;
}

static void release(DqRdmaSender *self) {
  DqPendingSend *send = send_at(self, self->released++);
  self->bytes -= send->buffer.frame.size;
  g_clear_pointer(&send->mr, dq_mr_unuse);
  dq_rdma_buffer_clear(&send->buffer);
}

static void release_done(DqRdmaSender *self) {
  const guint64 before = self->released;
  while (self->released < self->placed) {
    const DqPendingSend *send = send_at(self, self->released);
    if (send->last_work > self->connection.completed ||
        (self->protocol->landed && send->number >= *self->protocol->landed))
      break;
    dq_report_add(self->report, DQ_RDMA_BUFFERS, 1);
    dq_report_add(self->report, DQ_RDMA_BYTES, send->buffer.frame.size);
    dq_report_add(self->report, DQ_RDMA_PACKETS,
                  send->buffer.burst ? send->buffer.burst->count : 0);
    release(self);
  }
  const guint64 count = self->put - self->released;
  if (self->released > before && !self->finishing && count <= DQ_PENDING_SENDS / 2 &&
      (self->bytes <= QUEUE_BYTES / 2 || count < 2))
    wake_caller(self);
}

/* What was not announced waits for the next peer. */
static void lose_connection(DqRdmaSender *self) {
  for (guint64 i = self->released; i < self->put; i++)
    send_at(self, i)->mr = NULL;
  release_done(self);
  const guint64 *taken = self->protocol->taken;
  guint64 lost = self->announced - (taken ? self->first_number + *taken : self->released);
  while (self->released < self->announced)
    release(self);
  self->placed = self->first_number = self->announced;
  if (!self->settings.link.reconnect)
    lost += self->put - self->announced;
  self->is_harmless = lost == 0 && self->connection.orderly;
  if (self->finishing && self->is_harmless && self->put == self->released)
    self->finished = TRUE;
  else if (!dq_connection_report_disconnect(&self->connection, lost, &self->failure) &&
           self->is_harmless)
    self->report_at = dq_now() + GRACE;
}

static void handle(DqRdmaSender *self, DqConnectionEvent event) {
  if (event == DQ_CONNECTION_OPENED && self->protocol->open)
    self->protocol->open(self->protocol, &self->failure);
  else if (event == DQ_CONNECTION_RECEIVED)
    self->protocol->on_receive(self->protocol);
  else if (event == DQ_CONNECTION_CLOSED && self->connection.was_up)
    lose_connection(self);
  self->has_had_peer |= event == DQ_CONNECTION_UP;
  if (event == DQ_CONNECTION_UP || event == DQ_CONNECTION_CLOSED)
    wake_caller(self);
}

static DqStatus get_mr(DqRdmaSender *self, DqRegion *region, DqMr **mr, GError **error) {
  return dq_mr_cache_get(&self->connection.mr_cache, region,
                         self->protocol->access | DQ_ACCESS_RELAXED, mr, error);
}

static void announce_batch(DqRdmaSender *self) {
  if (self->gathers_until && dq_now() >= self->gathers_until)
    self->gathers_until = 0;
  if ((self->announced - self->released >= FEW_IN_FLIGHT || self->gathers_until) &&
      !self->finishing && self->put - self->announced < BATCH_COUNT &&
      self->waiting_bytes < BATCH_BYTES)
    return;
  for (; self->announced < self->put; self->announced++) {
    DqPendingSend *send = send_at(self, self->announced);
    send->number = self->announced - self->first_number;
    if (!send->mr && send->buffer.frame.region &&
        get_mr(self, send->buffer.frame.region, &send->mr, &self->failure) != DQ_OK) {
      if (!self->failure)
        g_set_error(&self->failure, DQ_ERROR, DQ_ERROR_WRITE,
                    "The new peer of %s is on a device that cannot reach the GPU. Start again.",
                    self->settings.link.uri);
      return;
    }
    if (self->protocol->announce && !self->protocol->announce(self->protocol, send))
      return;
    self->waiting_bytes -= send->buffer.frame.size;
  }
}

static gboolean post(DqRdmaSender *self) {
  if (self->connection.posted == self->connection.queued)
    return FALSE;
  const gint64 start = dq_now();
  const gboolean posted = dq_connection_post(&self->connection);
  const gint64 taken = dq_now() - start;
  if (taken >= SLOW_POST)
    self->gathers_until = start + taken + MIN(taken / GATHER_PART, MOST_GATHER);
  return posted;
}

/* Whether it posted anything. */
static gboolean advance(DqRdmaSender *self) {
  DqSendProtocol *protocol = self->protocol;
  DqConnection *connection = &self->connection;
  if (!connection->up || connection->broken)
    return FALSE;
  release_done(self);
  announce_batch(self);
  const gboolean in_step = !protocol->flush || protocol->flush(protocol);
  while (in_step && self->placed < self->announced &&
         connection->queued - connection->posted < MOST_BACKLOG &&
         protocol->place(protocol, send_at(self, self->placed)))
    self->placed++;
  release_done(self);
  if (self->finishing && self->placed == self->put && (!protocol->end || protocol->end(protocol)))
    self->finished = self->released == self->put;
  return post(self);
}

static void pump(DqRdmaSender *self, gboolean before_sleep) {
  gboolean thorough = FALSE;
  while (!self->failure && !self->finished) {
    const DqConnectionEvent event = dq_connection_next(&self->connection, thorough, &self->failure);
    handle(self, event);
    if (event != DQ_CONNECTION_IDLE || advance(self))
      thorough = FALSE;
    else if (thorough || !before_sleep)
      break;
    else
      thorough = TRUE;
  }
  /* Closing the connection is how wire=plain signals the end of the stream. */
  if (self->finished && self->connection.up)
    dq_connection_hang_up(&self->connection);
  dq_report_publish(self->report);
  if (self->failure || self->finished)
    wake_caller(self);
}

static gint64 next_deadline(DqRdmaSender *self) {
  if (self->failure)
    return self->failed && !self->is_reported && !self->finished ? self->report_at : DQ_NEVER;
  const gboolean gathers =
      self->gathers_until && self->announced < self->put && self->connection.up;
  return self->finished ? DQ_NEVER
                        : MIN(dq_connection_deadline(&self->connection),
                              gathers ? self->gathers_until : DQ_NEVER);
}

static gpointer run(gpointer data) {
  DqRdmaSender *self = data;
  g_mutex_lock(&self->lock);
  while (!self->stopping) {
    pump(self, TRUE);
    GError *failure =
        self->failure && dq_now() >= next_deadline(self) ? g_error_copy(self->failure) : NULL;
    self->is_reported |= failure != NULL;
    const gint64 deadline = self->sleeps_until = next_deadline(self);
    const int fd = self->failure || self->finished ? -1 : self->connection.fd;
    g_mutex_unlock(&self->lock);
    if (failure)
      self->failed(self->user_data, failure);
    if (dq_waker_wait(&self->wake_thread, fd, POLLIN, deadline) == DQ_INTERRUPTED)
      dq_waker_lower(&self->wake_thread, DQ_WAKE_UNLOCK);
    g_mutex_lock(&self->lock);
  }
  g_mutex_unlock(&self->lock);
  return NULL;
}

static void pump_for_caller(DqRdmaSender *self) {
  pump(self, FALSE);
  if (next_deadline(self) < self->sleeps_until) {
    self->sleeps_until = 0;
    dq_waker_raise(&self->wake_thread, DQ_WAKE_UNLOCK);
  }
}

static DqStatus return_failure(DqRdmaSender *self, GError **error) {
  if (self->is_reported)
    return DQ_END;
  self->is_reported = TRUE;
  g_propagate_error(error, g_error_copy(self->failure));
  return DQ_FAILED;
}

static gboolean is_scattered(const DqRdmaBuffer *buffer) {
  const DqPacket *packets = buffer->burst ? buffer->burst->packets : NULL;
  for (guint i = 1; packets && i < buffer->burst->count; i++)
    if (packets[i].data != packets[i - 1].data + packets[i - 1].length)
      return TRUE;
  return FALSE;
}

/* DQ_AGAIN if it must be copied. */
static DqStatus use_in_place(DqRdmaSender *self, DqRdmaBuffer *buffer, DqPendingSend *send,
                             GError **error) {
  const gboolean exposes = self->protocol->access != DQ_ACCESS_NONE;
  send->scattered = is_scattered(buffer);
  if (buffer->frame.size == 0 || (buffer->frame.size <= self->connection.qp->max_inline &&
                                  !exposes && !send->scattered && !buffer->frame.gpu)) {
    buffer->frame.region = NULL;
    return DQ_OK;
  }
  /* A burst's memory also holds packets that are not meant for this peer. */
  if (!buffer->frame.region || (exposes && buffer->burst) ||
      (send->scattered && buffer->frame.size / buffer->burst->count < self->protocol->least_packet))
    return DQ_AGAIN;
  return get_mr(self, buffer->frame.region, &send->mr, error);
}

static DqStatus stage(DqRdmaSender *self, DqRdmaBuffer *buffer, DqPendingSend *send,
                      GError **error) {
  DqGpu *gpu = buffer->frame.gpu;
  DqAllocator *allocator = gpu ? &self->pinned_stage : &self->host_stage;
  DqBlock *block;
  guint8 *to;
  if (!allocator->pool)
    dq_allocator_init(allocator, gpu ? (DqMemory){DQ_MEMORY_PINNED, -1, gpu} : DQ_HOST_MEMORY,
                      self->settings.pool_size, NULL);
  const DqStatus status = dq_allocator_place(allocator, buffer->frame.size, &block, &to, error);
  if (status != DQ_OK)
    return status;
  const gboolean copied = buffer->burst ? dq_burst_gather(buffer->burst, to, error)
                                        : dq_frame_download(&buffer->frame, to, error);
  dq_frame_set_block(&buffer->frame, block, to);
  send->scattered = FALSE;
  dq_report_add(self->report, DQ_RDMA_COPIED, 1);
  return copied ? get_mr(self, block->region, &send->mr, error) : DQ_FAILED;
}

static gboolean is_full(const DqRdmaSender *self) {
  const guint64 count = self->put - self->released;
  return count == DQ_PENDING_SENDS || (count >= 2 && self->bytes >= QUEUE_BYTES);
}

DqStatus dq_rdma_sender_put(DqRdmaSender *self, DqRdmaBuffer *buffer, GError **error) {
  DQ_LOCK(&self->lock);
  DqPendingSend send = {0};
  if (self->failure)
    return return_failure(self, error);
  if (self->finishing)
    return dq_fail_status(
        error, DQ_ERROR_WRITE,
        "The stream to %s has ended, so no more can be sent. Go to READY and start again.",
        self->settings.link.uri);
  if (self->protocol->check && !self->protocol->check(self->protocol, buffer, error))
    return DQ_FAILED;
  if (!self->connection.up || is_full(self))
    return keep_caller_waiting(self);
  DqStatus status = use_in_place(self, buffer, &send, error);
  if (status == DQ_AGAIN)
    status = stage(self, buffer, &send, error);
  if (status != DQ_OK)
    return status == DQ_AGAIN ? keep_caller_waiting(self) : status;
  send.buffer = dq_rdma_buffer_steal(buffer);
  *send_at(self, self->put++) = send;
  self->bytes += send.buffer.frame.size;
  self->waiting_bytes += send.buffer.frame.size;
  pump_for_caller(self);
  return DQ_OK;
}

DqStatus dq_rdma_sender_finish(DqRdmaSender *self, GError **error) {
  DQ_LOCK(&self->lock);
  self->finishing = TRUE;
  if (!self->connection.up && self->has_had_peer && self->put == self->released)
    self->finished |= !self->failure || (self->is_harmless && !self->is_reported);
  pump_for_caller(self);
  return self->finished  ? DQ_OK
         : self->failure ? return_failure(self, error)
                         : keep_caller_waiting(self);
}

DqRdmaSender *dq_rdma_sender_new(const DqRdmaSettings *settings, DqSendProtocolNew *new_protocol,
                                 DqReport *report, DqRdmaSenderFailed failed, gpointer user_data,
                                 GError **error) {
  DqRdmaSender *self = g_new(DqRdmaSender, 1);
  *self = (DqRdmaSender){
      .settings = *settings, .report = report, .failed = failed, .user_data = user_data};
  g_mutex_init(&self->lock);
  dq_waker_init(&self->wake_thread);
  dq_waker_init(&self->room);
  self->protocol = new_protocol(&self->settings, &self->connection, report, error);
  if (self->protocol)
    self->thread = g_thread_new("daqiri-roce", run, self);
  else
    g_clear_pointer(&self, dq_rdma_sender_free);
  return self;
}

void dq_rdma_sender_free(DqRdmaSender *self) {
  g_mutex_lock(&self->lock);
  self->stopping = TRUE;
  g_mutex_unlock(&self->lock);
  dq_waker_raise(&self->wake_thread, DQ_WAKE_UNLOCK);
  g_clear_pointer(&self->thread, g_thread_join);
  if (self->put > self->released && !self->failure)
    dq_report_loss(
        self->report, DQ_RDMA_DROPPED_DISCONNECT, self->put - self->released,
        "Up to %lu buffers were not sent, because the sink stopped before end of stream. "
        "Send end of stream first (gst-launch-1.0 -e).",
        self->put - self->released);
  dq_report_publish(self->report);
  dq_connection_clear(&self->connection);
  for (; self->released < self->put; self->released++)
    dq_rdma_buffer_clear(&send_at(self, self->released)->buffer);
  if (self->protocol && self->protocol->clear)
    self->protocol->clear(self->protocol);
  g_free(self->protocol);
  dq_allocator_clear(&self->host_stage);
  dq_allocator_clear(&self->pinned_stage);
  g_clear_error(&self->failure);
  dq_waker_clear(&self->wake_thread);
  dq_waker_clear(&self->room);
  g_mutex_clear(&self->lock);
  g_free(self);
}

int dq_rdma_sender_fd(const DqRdmaSender *self) {
  return self->room.fd;
}

guint dq_rdma_sender_port(const DqRdmaSender *self) {
  return dq_connection_port(&self->connection);
}
