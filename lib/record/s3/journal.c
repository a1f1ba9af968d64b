/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/journal.h"

#include "base/lock.h"
#include "base/log.h"

/* A checkpoint with less than this share of a part unsent is cheap enough to write at once. */
#define CHEAP_FRACTION 8

/* An atomic GRcBox. */
struct DqJournal {
  DqS3Uploader *uploader;
  DqPartStream *streams;

  /* These belong to the thread that writes checkpoints. */
  DqCheckpointWriter *writer;
  guint64 saved_size;
  gint64 write_time;
  gboolean is_failing;

  /* Under the uploader's lock. */
  GQueue offered;          /* The oldest first. */
  guint offered_parts;     /* The whole parts of data before the newest. */
  gboolean newest_is_kept; /* It is the first in its part, and so has the least to send. */
  gboolean is_writing, is_stopped;
};

static void clear_journal(gpointer journal) {
  dq_checkpoint_writer_free(((DqJournal *)journal)->writer);
}

void dq_journal_unref(DqJournal *self) {
  g_atomic_rc_box_release_full(self, clear_journal);
}

static DqCheckpoint *take_checkpoint(const DqJournal *self, GBytes *header, GBytes *meta) {
  DqCheckpoint *checkpoint = dq_checkpoint_new(self->uploader->settings->part_size, header, meta);
  for (guint i = 0; i < DQ_STREAMS; i++) {
    const DqPartStream *stream = &self->streams[i];
    checkpoint->streams[i].size = stream->size;
    if (stream->head)
      dq_checkpoint_add_unsent(checkpoint, i, stream->head);
    if (stream->filling)
      dq_checkpoint_add_unsent(checkpoint, i, stream->filling);
  }
  return checkpoint;
}

/* With the lock. */
static gboolean is_valid(const DqJournal *self, const DqCheckpoint *checkpoint) {
  for (guint i = 0; checkpoint && i < DQ_STREAMS; i++) {
    const guint64 size = checkpoint->streams[i].size;
    if (size && !dq_part_stream_has_settled(&self->streams[i], size / checkpoint->part_size))
      return FALSE;
  }
  return checkpoint != NULL;
}

/* With the lock. Adds what has become known since the checkpoint was taken. */
static void add_outcome(const DqJournal *self, DqCheckpoint *checkpoint) {
  for (guint i = 0; i < DQ_STREAMS; i++) {
    const DqPartStream *stream = &self->streams[i];
    if (!checkpoint->streams[i].upload_id)
      checkpoint->streams[i].upload_id = g_strdup(stream->multipart.id);
    for (guint j = 0; j < stream->refused->len; j++)
      dq_checkpoint_add_unsent(checkpoint, i, stream->refused->pdata[j]);
  }
}

/* With the lock. */
static void drop_superseded(DqJournal *self) {
  while (is_valid(self, g_queue_peek_nth(&self->offered, 1)))
    dq_checkpoint_unref(g_queue_pop_head(&self->offered));
}

static gint64 find_deadline(const DqJournal *self, const DqCheckpoint *checkpoint) {
  const guint64 size = checkpoint->streams[DQ_STREAM_DATA].size, part = checkpoint->part_size;
  const gboolean is_cheap =
      size / part > self->saved_size / part && size % part <= part / CHEAP_FRACTION;
  return is_cheap && !self->is_failing ? 0 : self->write_time + DQ_CHECKPOINT_INTERVAL;
}

/* The next checkpoint to write, or NULL once the journal is stopped. */
static DqCheckpoint *await_checkpoint(DqJournal *self) {
  DqS3Uploader *uploader = self->uploader;
  DQ_LOCK(&uploader->lock);
  while (!self->is_stopped) {
    drop_superseded(self);
    DqCheckpoint *oldest = g_queue_peek_head(&self->offered);
    if (!is_valid(self, oldest)) {
      g_cond_wait(&uploader->changed, &uploader->lock);
      continue;
    }
    const gint64 left = find_deadline(self, oldest) - dq_now();
    if (left <= 0) {
      add_outcome(self, oldest);
      self->is_writing = TRUE;
      return g_atomic_rc_box_acquire(oldest);
    }
    g_cond_wait_until(&uploader->changed, &uploader->lock, g_get_monotonic_time() + left / 1000);
  }
  return NULL;
}

static gboolean write_checkpoint(DqJournal *self, const DqCheckpoint *checkpoint, DqTries tries,
                                 GError **error) {
  self->write_time = dq_now();
  self->is_failing = !dq_checkpoint_write(self->writer, checkpoint, tries, error);
  if (!self->is_failing)
    self->saved_size = checkpoint->streams[DQ_STREAM_DATA].size;
  dq_log_debug(self->uploader->report, "The checkpoint of %s covers %lu bytes",
               self->streams[DQ_STREAM_DATA].multipart.location, self->saved_size);
  return !self->is_failing;
}

/* A checkpoint that fails is not repeated at once, since a newer one may be valid by then. */
void dq_journal_run(gpointer journal, gpointer unused) {
  DqJournal *self = journal;
  for (DqCheckpoint *checkpoint; (checkpoint = await_checkpoint(self));) {
    g_autoptr(GError) error = NULL;
    const gboolean was_failing = self->is_failing;
    if (!write_checkpoint(self, checkpoint, DQ_TRY_ONCE, &error) && !was_failing)
      dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                       "A checkpoint of %s cannot be written. Until one can, a crash would lose "
                       "all but its first %lu bytes. %s",
                       self->streams[DQ_STREAM_DATA].multipart.location, self->saved_size,
                       error->message);
    DQ_LOCK(&self->uploader->lock);
    if (!error && g_queue_remove(&self->offered, checkpoint))
      dq_checkpoint_unref(checkpoint);
    dq_checkpoint_unref(checkpoint);
    self->is_writing = FALSE;
    g_cond_broadcast(&self->uploader->changed);
  }
  dq_journal_unref(self);
}

DqJournal *dq_journal_new(DqPartStream *streams, const char *run) {
  const DqPartStream *data = &streams[DQ_STREAM_DATA];
  DqJournal *self = g_atomic_rc_box_new(DqJournal);
  *self = (DqJournal){
      .uploader = data->uploader,
      .streams = streams,
      .writer = dq_checkpoint_writer_new(data->uploader->client, data->multipart.location, run),
      .write_time = dq_now()};
  dq_workers_push(self->uploader->checkpoint_thread, g_atomic_rc_box_acquire(self));
  return self;
}

/* While the store lags, the queue keeps the first checkpoint of each part, and the newest of all.
 */
void dq_journal_offer(DqJournal *self, GBytes *header, GBytes *meta) {
  DqCheckpoint *checkpoint = take_checkpoint(self, header, meta);
  const guint parts = checkpoint->streams[DQ_STREAM_DATA].size / checkpoint->part_size;
  DQ_LOCK(&self->uploader->lock);
  /* One that is valid stays until the new one is, since a part may take long. */
  DqCheckpoint *newest = g_queue_peek_tail(&self->offered);
  if (newest && !self->newest_is_kept && !is_valid(self, newest))
    dq_checkpoint_unref(g_queue_pop_tail(&self->offered));
  self->newest_is_kept = parts != self->offered_parts || g_queue_is_empty(&self->offered);
  self->offered_parts = parts;
  g_queue_push_tail(&self->offered, checkpoint);
  drop_superseded(self);
  g_cond_broadcast(&self->uploader->changed);
}

void dq_journal_stop(DqJournal *self) {
  DQ_LOCK(&self->uploader->lock);
  self->is_stopped = TRUE;
  g_cond_broadcast(&self->uploader->changed);
  while (self->is_writing)
    g_cond_wait(&self->uploader->changed, &self->uploader->lock);
  g_queue_clear_full(&self->offered, dq_checkpoint_unref);
}

gboolean dq_journal_write_last(DqJournal *self, GBytes *header, GBytes *meta, GError **error) {
  g_autoptr(DqCheckpoint) checkpoint = take_checkpoint(self, header, meta);
  g_mutex_lock(&self->uploader->lock);
  add_outcome(self, checkpoint);
  g_mutex_unlock(&self->uploader->lock);
  return write_checkpoint(self, checkpoint, DQ_TRY_REPEATEDLY, error);
}

guint64 dq_journal_saved_size(const DqJournal *self) {
  return self->saved_size;
}

gboolean dq_journal_remove(DqJournal *self, GError **error) {
  return dq_checkpoint_remove(self->writer, error);
}
