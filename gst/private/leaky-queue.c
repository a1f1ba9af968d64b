/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/leaky-queue.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/workers.h"

/* This is far less than upstream's pool, so the queue cannot make upstream wait for memory. */
#define MOST_BYTES (16 << 20)
#define MOST_BUFFERS 1024
/* Older buffers are skipped. Otherwise a slow reader would show old data, and would delay the end
 * of the stream. */
#define STALE_AFTER DQ_SECOND

struct GstDaqiriLeakyQueue {
  GstDaqiriLeakyFunc read;
  GDestroyNotify skip;
  gpointer user_data;
  DqWorkers *thread;
  gboolean has_refused, has_discarded;

  GMutex lock;
  GCond emptied;
  gsize bytes;
  guint buffers;
};

typedef struct {
  GstBuffer *buffer;
  gboolean follows_gap;
  gint64 time;
} Item;

static void handle_item(gpointer data, gpointer leaky_queue) {
  GstDaqiriLeakyQueue *self = leaky_queue;
  g_autofree Item *item = data;
  const gsize size = gst_buffer_get_size(item->buffer);
  const gboolean is_stale = dq_now() - item->time > STALE_AFTER;
  if (!is_stale)
    self->read(item->buffer, item->follows_gap || self->has_discarded, self->user_data);
  self->has_discarded = is_stale;
  gst_buffer_unref(item->buffer);
  DQ_LOCK(&self->lock);
  if (is_stale)
    self->skip(self->user_data);
  self->bytes -= size;
  self->buffers--;
  g_cond_signal(&self->emptied);
}

GstDaqiriLeakyQueue *gst_daqiri_leaky_queue_new(GstDaqiriLeakyFunc read, GDestroyNotify skip,
                                                gpointer user_data) {
  GstDaqiriLeakyQueue *self = g_new(GstDaqiriLeakyQueue, 1);
  *self = (GstDaqiriLeakyQueue){.read = read,
                                .skip = skip,
                                .user_data = user_data,
                                .thread = dq_workers_new("daqiri-preview", 1, handle_item, self)};
  g_mutex_init(&self->lock);
  g_cond_init(&self->emptied);
  return self;
}

void gst_daqiri_leaky_queue_free(GstDaqiriLeakyQueue *self) {
  dq_workers_free(self->thread);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->emptied);
  g_free(self);
}

void gst_daqiri_leaky_queue_wait(GstDaqiriLeakyQueue *self) {
  DQ_LOCK(&self->lock);
  while (self->buffers)
    g_cond_wait(&self->emptied, &self->lock);
}

void gst_daqiri_leaky_queue_offer(GstDaqiriLeakyQueue *self, GstBuffer *buffer) {
  const Item item = {.buffer = buffer, .follows_gap = self->has_refused, .time = dq_now()};
  DQ_LOCK(&self->lock);
  self->has_refused = self->bytes >= MOST_BYTES || self->buffers == MOST_BUFFERS;
  if (self->has_refused) {
    self->skip(self->user_data);
    return;
  }
  self->bytes += gst_buffer_get_size(gst_buffer_ref(buffer));
  self->buffers++;
  dq_workers_push(self->thread, g_memdup2(&item, sizeof item));
}
