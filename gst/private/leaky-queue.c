/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/leaky-queue.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/workers.h"

/* Far less than upstream's pools, which hold 256 MiB or at least six frames. */
#define MOST_BYTES (16 << 20)
#define MOST_BUFFERS 1024
/* Or a slow reader would show the past, and hold up the end of the stream. */
#define STALE_AFTER DQ_SECOND

struct GstDaqiriMailbox {
  GstDaqiriMailFunc read;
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
} Letter;

static void open_letter(gpointer data, gpointer mailbox) {
  GstDaqiriMailbox *self = mailbox;
  g_autofree Letter *letter = data;
  const gsize size = gst_buffer_get_size(letter->buffer);
  const gboolean is_stale = dq_now() - letter->time > STALE_AFTER;
  if (!is_stale)
    self->read(letter->buffer, letter->follows_gap || self->has_discarded, self->user_data);
  self->has_discarded = is_stale;
  gst_buffer_unref(letter->buffer);
  DQ_LOCK(&self->lock);
  if (is_stale)
    self->skip(self->user_data);
  self->bytes -= size;
  self->buffers--;
  g_cond_signal(&self->emptied);
}

GstDaqiriMailbox *gst_daqiri_mailbox_new(GstDaqiriMailFunc read, GDestroyNotify skip,
                                         gpointer user_data) {
  GstDaqiriMailbox *self = g_new(GstDaqiriMailbox, 1);
  *self = (GstDaqiriMailbox){read, skip, user_data,
                             dq_workers_new("daqiri-mailbox", 1, open_letter, self)};
  g_mutex_init(&self->lock);
  g_cond_init(&self->emptied);
  return self;
}

void gst_daqiri_mailbox_free(GstDaqiriMailbox *self) {
  dq_workers_free(self->thread);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->emptied);
  g_free(self);
}

void gst_daqiri_mailbox_wait(GstDaqiriMailbox *self) {
  DQ_LOCK(&self->lock);
  while (self->buffers)
    g_cond_wait(&self->emptied, &self->lock);
}

void gst_daqiri_mailbox_offer(GstDaqiriMailbox *self, GstBuffer *buffer) {
  const Letter letter = {buffer, self->has_refused, dq_now()};
  DQ_LOCK(&self->lock);
  self->has_refused = self->bytes >= MOST_BYTES || self->buffers == MOST_BUFFERS;
  if (self->has_refused) {
    self->skip(self->user_data);
    return;
  }
  self->bytes += gst_buffer_get_size(gst_buffer_ref(buffer));
  self->buffers++;
  dq_workers_push(self->thread, g_memdup2(&letter, sizeof letter));
}
