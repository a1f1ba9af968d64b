/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/backlog.h"

#include "base/lock.h"
#include "record/record-copy.h"

#include <poll.h>

/* While fewer entries than this wait, large frames are not copied even if upstream's pool may be
 * small. */
#define MOST_SHARED 2
/* Waking a thread costs more than recording a small frame. So the two threads wake each other only
 * for each BATCH bytes, and the recorder's thread looks for the rest by itself after a short nap.
 */
#define BATCH DQ_RECORD_PACK_SIZE
#define NAP (5 * DQ_MILLISECOND)

typedef enum { WRITE, WRITE_PACK, SKIP, TRIGGER, RELOCATE, FLUSH } Action;

typedef struct {
  GList link;
  Action action;
  DqRecord record;
  DqRecordPack *pack;
  gsize cost;
  gboolean is_start, had_retunes;
  DqFlush how;
  DqRelocation *relocation;
} Entry;

struct DqBacklog {
  const DqRecordSettings *settings;
  DqDestination *buffering; /* The destination, if it has a buffer of its own. */
  DqReport *report;
  DqFailureFunc on_failure;
  gpointer user_data;
  DqRecordCopier copier;
  DqRecorder *recorder;
  GThread *thread;

  GMutex lock;
  GCond work, done;
  GQueue entries; /* The first stays while it is being carried out. */
  Entry *open;    /* The last of them, while small records may still be added to it. */
  guint64 cost, peak;
  guint64 wanted_cost; /* When the buffer is full, @room is raised once @cost falls to this. */
  DqWaker room;
  gboolean is_full, is_waiting, is_napping, has_failed, is_closing;
};

/* With the lock. */
static void report_buffered(DqBacklog *self) {
  const guint64 cost =
      self->cost + (self->buffering ? self->buffering->count_buffered(self->buffering) : 0);
  dq_report_set(self->report, DQ_RECORD_BUFFERED, cost);
  if (cost > self->peak)
    dq_report_set(self->report, DQ_RECORD_BUFFERED_PEAK, self->peak = cost);
}

static gboolean write_pack(DqRecorder *recorder, DqRecordPack *pack, GError **error) {
  for (const DqRecord *record; (record = dq_record_pack_next(pack));)
    if (!dq_recorder_write(recorder, record, error))
      return FALSE;
  return TRUE;
}

static gboolean call_recorder(DqRecorder *recorder, const Entry *entry, GError **error) {
  switch (entry->action) {
  case WRITE: return dq_recorder_write(recorder, &entry->record, error);
  case WRITE_PACK: return write_pack(recorder, entry->pack, error);
  case SKIP: dq_recorder_skip(recorder, entry->had_retunes); return TRUE;
  case TRIGGER: return dq_recorder_trigger(recorder, entry->is_start, error);
  case RELOCATE: return dq_recorder_relocate(recorder, entry->relocation, error);
  default: return dq_recorder_flush(recorder, entry->how, error);
  }
}

/* Call it with the lock, which it releases while the recorder works. Only this thread sets
 * @has_failed, and from then on it drops the entries. */
static void execute(DqBacklog *self, Entry *entry) {
  GError *error = NULL;
  self->open = self->open == entry ? NULL : self->open;
  g_mutex_unlock(&self->lock);
  if (self->has_failed && entry->relocation) {
    g_set_error(&entry->relocation->error, DQ_ERROR, DQ_ERROR_FAILED,
                "The recording has already failed.");
    entry->relocation->done(entry->relocation);
  }
  const gboolean is_done = self->has_failed || call_recorder(self->recorder, entry, &error);
  dq_report_publish(self->report);
  dq_record_clear(&entry->record);
  g_free(entry->pack);
  if (!is_done)
    self->on_failure(self->user_data, error);
  g_mutex_lock(&self->lock);
  self->has_failed |= !is_done;
}

static void take_next(DqBacklog *self) {
  g_autofree Entry *entry = g_queue_peek_head(&self->entries);
  execute(self, entry);
  g_queue_unlink(&self->entries, &entry->link);
  self->cost -= entry->cost;
  if (self->is_full && self->cost <= self->wanted_cost) {
    self->is_full = FALSE;
    dq_waker_raise(&self->room, DQ_WAKE_UNLOCK);
  }
  if (self->entries.length == 0) {
    report_buffered(self);
    g_cond_broadcast(&self->done);
  }
}

static gpointer run(gpointer data) {
  DqBacklog *self = data;
  gint64 next_flush = dq_now() + DQ_FLUSH_PERIOD;
  gboolean was_busy = FALSE;
  DQ_LOCK(&self->lock);
  while (self->entries.length || !self->is_closing) {
    const gint64 now = dq_now();
    if (now >= next_flush) {
      execute(self, &(Entry){.action = FLUSH, .how = DQ_FLUSH_PAUSE});
      report_buffered(self);
      next_flush = dq_now() + DQ_FLUSH_PERIOD;
    } else if (self->entries.length) {
      take_next(self);
      was_busy = TRUE;
    } else {
      self->is_waiting = TRUE;
      self->is_napping = was_busy;
      was_busy = FALSE;
      g_cond_wait_until(&self->work, &self->lock,
                        (self->is_napping ? now + NAP : next_flush) / DQ_MICROSECOND + 1);
    }
  }
  return NULL;
}

DqBacklog *dq_backlog_new(const DqRecordSettings *settings, DqDestination *destination,
                          DqReport *report, DqFailureFunc on_failure, gpointer user_data,
                          GError **error) {
  DqRecorder *recorder = dq_recorder_new(settings, destination, report, error);
  if (!recorder)
    return NULL;
  DqBacklog *self = g_new(DqBacklog, 1);
  *self = (DqBacklog){.settings = settings,
                      .buffering = destination->count_buffered ? destination : NULL,
                      .report = report,
                      .on_failure = on_failure,
                      .user_data = user_data,
                      .recorder = recorder};
  g_mutex_init(&self->lock);
  g_cond_init(&self->work);
  g_cond_init(&self->done);
  dq_waker_init(&self->room);
  self->thread = g_thread_new("daqiri-record", run, self);
  return self;
}

void dq_backlog_free(DqBacklog *self) {
  g_mutex_lock(&self->lock);
  self->is_closing = TRUE;
  g_cond_signal(&self->work);
  g_mutex_unlock(&self->lock);
  g_thread_join(self->thread);
  dq_recorder_free(self->recorder);
  dq_record_copier_clear(&self->copier);
  dq_waker_clear(&self->room);
  g_cond_clear(&self->done);
  g_cond_clear(&self->work);
  g_mutex_clear(&self->lock);
  g_free(self);
}

/* A record that is larger than the whole buffer goes in when that is empty. */
DqStatus dq_backlog_wait(DqBacklog *self, const DqRecord *record, DqWaker *waker, gint64 deadline) {
  /* A destination with a buffer of its own never stalls the recorder. That buffer gets all of
   * buffer-size, so only a little waits here, and never for long. */
  const gboolean is_brief = self->buffering != NULL;
  const guint64 size = is_brief ? 2 * BATCH : self->settings->buffer_size;
  const guint64 most = size - MIN(size, dq_record_cost(record));
  DqStatus status = DQ_OK;
  DQ_LOCK(&self->lock);
  while (status == DQ_OK && self->cost > most && !self->has_failed) {
    self->is_full = TRUE;
    self->wanted_cost = most - MIN(most / 2, BATCH);
    dq_waker_lower(&self->room, DQ_WAKE_UNLOCK);
    g_cond_signal(&self->work);
    g_mutex_unlock(&self->lock);
    status = dq_waker_wait(waker, self->room.fd, POLLIN, is_brief ? DQ_NEVER : deadline);
    g_mutex_lock(&self->lock);
  }
  return self->has_failed ? DQ_END : status;
}

/* These two need the lock. */

static Entry *push(DqBacklog *self, const Entry *entry) {
  Entry *kept = g_memdup2(entry, sizeof *entry);
  kept->link.data = kept;
  g_queue_push_tail_link(&self->entries, &kept->link);
  self->open = kept->pack ? kept : NULL;
  return kept;
}

static void add_cost(DqBacklog *self, Entry *entry, gsize cost, gboolean is_urgent) {
  const gboolean fills_batch = (self->cost + cost) / BATCH != self->cost / BATCH;
  entry->cost += cost;
  self->cost += cost;
  if (self->cost > self->peak || fills_batch)
    report_buffered(self);
  if (self->is_waiting && (is_urgent || fills_batch || !self->is_napping)) {
    self->is_waiting = FALSE;
    g_cond_signal(&self->work);
  }
}

static void add(DqBacklog *self, const Entry *entry, gsize cost, gboolean is_urgent) {
  DQ_LOCK(&self->lock);
  add_cost(self, push(self, entry), cost, is_urgent);
}

static void add_small(DqBacklog *self, const DqRecord *record) {
  DQ_LOCK(&self->lock);
  while (!self->open || !dq_record_pack_add(self->open->pack, record))
    push(self, &(Entry){.action = WRITE_PACK, .pack = dq_record_pack_new()});
  add_cost(self, self->open, dq_record_cost(record), FALSE);
}

static gboolean may_borrow(DqBacklog *self, const DqFrame *frame) {
  if (!frame->owner || (!frame->gpu && frame->size < DQ_LEAST_IN_PLACE))
    return FALSE;
  DQ_LOCK(&self->lock);
  return self->entries.length < MOST_SHARED;
}

gboolean dq_backlog_write(DqBacklog *self, const DqRecord *record, GError **error) {
  if (dq_record_is_small(record)) {
    add_small(self, record);
    return TRUE;
  }
  /* A frame is kept without a copy if its pool has plenty of blocks, or if it will soon be written.
   */
  const DqBlock *block = dq_frame_block(&record->frame);
  const gboolean has_spares = block && dq_pool_has_spares(block->pool);
  const gboolean is_borrowed = !has_spares && may_borrow(self, &record->frame);
  Entry entry = {.action = WRITE, .record = *record};
  if (is_borrowed || has_spares) {
    entry.record.frame = dq_frame_share(&record->frame);
    entry.record.caps = g_strdup(record->caps);
  } else if (!dq_record_copy(&self->copier, record, &entry.record, error)) {
    return FALSE;
  }
  add(self, &entry, dq_record_cost(record), is_borrowed);
  return TRUE;
}

void dq_backlog_skip(DqBacklog *self, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  add(self, &(Entry){.action = SKIP, .had_retunes = info && info->retunes}, sizeof(Entry), FALSE);
}

void dq_backlog_trigger(DqBacklog *self, gboolean start) {
  add(self, &(Entry){.action = TRIGGER, .is_start = start}, 0, TRUE);
}

void dq_backlog_relocate(DqBacklog *self, DqRelocation *relocation) {
  add(self, &(Entry){.action = RELOCATE, .relocation = relocation}, 0, TRUE);
}

void dq_backlog_flush(DqBacklog *self, DqFlush how) {
  add(self, &(Entry){.action = FLUSH, .how = how}, 0, TRUE);
  DQ_LOCK(&self->lock);
  while (self->entries.length)
    g_cond_wait(&self->done, &self->lock);
}
