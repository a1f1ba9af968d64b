/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/uploader.h"

#include "base/lock.h"
#include "record/s3/journal.h"

#include <poll.h>

#define POLL_INTERVAL (250 * DQ_MILLISECOND)
/* A wait gets a warning after so long without progress, and then again at each interval. */
#define FIRST_REMINDER (3 * DQ_SECOND)
#define REMINDER_INTERVAL (30 * DQ_SECOND)
/* A stop waits at least so long for progress, and no longer if no data is at stake. */
#define SHORTEST_STOP_TIMEOUT (5 * DQ_SECOND)

typedef struct {
  DqJobFunc run;
  gpointer data;
} Job;

typedef struct {
  gboolean (*is_over)(DqS3Uploader *self); /* Called with the lock. */
  const char *consequence;                 /* A sentence for the warning. */
  DqWaker *waker;
  gint64 deadline;
  gint64 stall_timeout; /* 0: none. */
} Wait;

static void run_job(gpointer data, gpointer uploader) {
  g_autofree Job *job = data;
  DqS3Uploader *self = uploader;
  job->run(job->data);
  DQ_LOCK(&self->lock);
  self->jobs--;
  dq_waker_raise(&self->progress, DQ_WAKE_UNLOCK);
}

DqS3Uploader *dq_s3_uploader_new(const DqS3Settings *settings, guint64 buffer_size,
                                 DqReport *report, GError **error) {
  DqClient *client = dq_client_new(settings, report, DQ_S3_RETRIES, error);
  if (!client)
    return NULL;
  DqS3Uploader *self = g_new(DqS3Uploader, 1);
  *self = (DqS3Uploader){
      .settings = settings, .report = report, .client = client, .buffer_size = buffer_size};
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  dq_waker_init(&self->progress);
  self->threads = dq_workers_new("daqiri-s3", settings->parts_in_flight, run_job, self);
  self->checkpoint_thread = dq_workers_new("daqiri-journal", 1, dq_journal_run, NULL);
  return self;
}

void dq_s3_uploader_push(DqS3Uploader *self, DqJobFunc run, gpointer data) {
  const Job job = {.run = run, .data = data};
  DQ_LOCK(&self->lock);
  self->jobs++;
  dq_workers_push(self->threads, g_memdup2(&job, sizeof job));
}

void dq_s3_uploader_fail(DqS3Uploader *self, const char *action, const char *location,
                         const GError *reason) {
  DQ_LOCK(&self->lock);
  if (!self->failure)
    self->failure =
        g_error_new(DQ_ERROR, reason->code, "Cannot %s %s. %s", action, location, reason->message);
}

void dq_s3_uploader_fail_recoverably(DqS3Uploader *self, const char *action, const char *location,
                                     const GError *reason) {
  g_autoptr(GError) longer = g_error_new(
      DQ_ERROR, reason->code, "%s What the store has taken stays there: see the property recover.",
      reason->message);
  dq_s3_uploader_fail(self, action, location, longer);
}

void dq_s3_uploader_count(DqS3Uploader *self, guint64 bytes, guint parts, guint objects) {
  DQ_LOCK(&self->lock);
  dq_report_set(self->report, DQ_RECORD_BYTES, self->bytes += bytes);
  dq_report_set(self->report, DQ_S3_PARTS, self->parts += parts);
  dq_report_set(self->report, DQ_RECORD_FILES, self->objects += objects);
}

guint64 dq_s3_uploader_count_buffered(DqS3Uploader *self) {
  return __atomic_load_n(&self->buffered, __ATOMIC_RELAXED);
}

gboolean dq_s3_uploader_check(DqS3Uploader *self, GError **error) {
  DQ_LOCK(&self->lock);
  if (!self->failure)
    return TRUE;
  self->is_failure_reported |= error != NULL;
  g_propagate_error(error, g_error_copy(self->failure));
  return FALSE;
}

static gboolean is_idle(DqS3Uploader *self) {
  return self->jobs == 0;
}

static gboolean is_idle_or_failed(DqS3Uploader *self) {
  return self->failure || is_idle(self);
}

static gboolean has_room_or_failed(DqS3Uploader *self) {
  return self->failure || self->jobs < self->settings->parts_in_flight ||
         dq_s3_uploader_count_buffered(self) < self->buffer_size;
}

static gboolean must_wait(DqS3Uploader *self, const Wait *wait) {
  DQ_LOCK(&self->lock);
  if (wait->is_over(self))
    return FALSE;
  dq_waker_lower(&self->progress, DQ_WAKE_UNLOCK);
  return TRUE;
}

static void remind(DqS3Uploader *self, const Wait *wait, gint64 stall) {
  if (stall < FIRST_REMINDER || dq_now() < self->reminder_time)
    return;
  self->reminder_time = dq_now() + REMINDER_INTERVAL;
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "The store has taken nothing for %ld s, and %lu bytes wait in memory. %s",
                   stall / DQ_SECOND, dq_s3_uploader_count_buffered(self), wait->consequence);
}

/* DQ_AGAIN after the deadline, or the timeout. */
static DqStatus await(DqS3Uploader *self, const Wait *wait) {
  guint64 activity = 0;
  gint64 progress_time = 0;
  while (must_wait(self, wait)) {
    const gint64 now = dq_now();
    if (!progress_time || activity != dq_client_activity(self->client)) {
      activity = dq_client_activity(self->client);
      progress_time = now;
    }
    if (now >= wait->deadline ||
        (wait->stall_timeout && now - progress_time >= wait->stall_timeout))
      return DQ_AGAIN;
    if (wait->consequence)
      remind(self, wait, now - progress_time);
    if (dq_waker_wait(wait->waker, self->progress.fd, POLLIN,
                      MIN(wait->deadline, now + POLL_INTERVAL)) == DQ_INTERRUPTED)
      return DQ_INTERRUPTED;
  }
  return DQ_OK;
}

DqStatus dq_s3_uploader_await_room(DqS3Uploader *self, DqWaker *waker, GError **error) {
  const Wait wait = {.is_over = has_room_or_failed,
                     .consequence = "The buffer is full, so the stream is held up and a live "
                                    "source loses data. A larger buffer-size lasts longer.",
                     .waker = waker,
                     .deadline = DQ_NEVER};
  const DqStatus status = await(self, &wait);
  return dq_s3_uploader_check(self, error) ? status : DQ_FAILED;
}

DqStatus dq_s3_uploader_await_idle(DqS3Uploader *self, DqWaker *waker, gint64 deadline,
                                   GError **error) {
  const Wait wait = {.is_over = is_idle_or_failed,
                     .consequence = deadline != DQ_NEVER
                                        ? NULL
                                        : "The end of the stream waits until the store is back.",
                     .waker = waker,
                     .deadline = deadline};
  const DqStatus status = await(self, &wait);
  return dq_s3_uploader_check(self, error) ? status : DQ_FAILED;
}

static void drain(DqS3Uploader *self) {
  g_mutex_lock(&self->lock);
  const gboolean has_data = self->closing > 0;
  g_mutex_unlock(&self->lock);
  const gint64 timeout =
      MAX(SHORTEST_STOP_TIMEOUT, has_data ? self->settings->timeout_ms * DQ_MILLISECOND : 0);
  g_autofree char *consequence = g_strdup_printf(
      "The pipeline is stopping, and gives them up after %ld s.", timeout / DQ_SECOND);
  const Wait wait = {.is_over = is_idle,
                     .consequence = has_data ? consequence : NULL,
                     .deadline = DQ_NEVER,
                     .stall_timeout = timeout};
  self->reminder_time = 0;
  if (await(self, &wait) == DQ_OK)
    return;
  DQ_LOCK(&self->lock);
  if (!self->failure && self->closing)
    self->failure = g_error_new(DQ_ERROR, DQ_ERROR_WRITE,
                                "The pipeline was stopped, and the store took nothing for %ld s, "
                                "so the recording is not complete. End of stream waits without a "
                                "limit: gst-launch-1.0 -e sends it.",
                                timeout / DQ_SECOND);
}

gboolean dq_s3_uploader_close(DqS3Uploader *self, GError **error) {
  drain(self);
  dq_client_cancel(self->client);
  dq_workers_free(self->threads);
  dq_workers_free(self->checkpoint_thread);
  const gboolean is_done = self->is_failure_reported || dq_s3_uploader_check(self, error);
  dq_client_free(self->client);
  dq_waker_clear(&self->progress);
  g_cond_clear(&self->changed);
  g_mutex_clear(&self->lock);
  g_clear_error(&self->failure);
  g_free(self);
  return is_done;
}
