/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Jobs start in order, and each waits only for earlier ones. So any number of threads will do. */
#include "s3/upload.h"

#include "base/lock.h"
#include "base/workers.h"

#include <poll.h>

/* On stopping, uploads are given up when no byte has moved for this long. */
#define PATIENCE (5 * DQ_SECOND)

struct DqUploader {
  const DqS3Settings *settings;
  DqReport *report;
  DqClient *client;
  DqWorkers *threads;

  GMutex lock; /* Also of what the threads change in an upload. */
  GCond changed;
  DqWaker progress; /* Raised by each job that ends. */
  guint jobs;       /* Waiting or running. */
  guint64 bytes, parts, objects;
  GError *failure;
};

struct DqUpload {
  DqUploader *uploader;
  char *location, *mark;
  DqUploadFlags flags;
  DqUpload *leader;

  /* The caller's. */
  GByteArray *head, *filling;
  guint64 size;
  guint parts;
  DqUploadEnd end;
  char *outdated;

  /* The threads'. */
  char *id;
  GPtrArray *etags;
  guint parts_over;
  gboolean is_open, is_over;
  gboolean is_broken, is_complete;
};

typedef struct Job Job;
struct Job {
  void (*run)(DqUpload *upload, const Job *job);
  DqUpload *upload;
  guint part;
  GByteArray *bytes;
};

static void clear_upload(gpointer data) {
  DqUpload *self = data;
  g_clear_pointer(&self->leader, dq_upload_unref);
  g_ptr_array_unref(self->etags);
  g_free(self->location);
  g_free(self->mark);
  g_free(self->id);
  g_free(self->outdated);
}

void dq_upload_unref(DqUpload *self) {
  g_atomic_rc_box_release_full(self, clear_upload);
}

static void run_job(gpointer data, gpointer uploader) {
  g_autofree Job *job = data;
  DqUploader *self = uploader;
  job->run(job->upload, job);
  g_clear_pointer(&job->bytes, g_byte_array_unref);
  dq_upload_unref(job->upload);
  DQ_LOCK(&self->lock);
  self->jobs--;
  g_cond_broadcast(&self->changed);
  dq_waker_raise(&self->progress, DQ_WAKE_UNLOCK);
}

static void add_job(DqUpload *upload, Job job) {
  DqUploader *self = upload->uploader;
  job.upload = g_atomic_rc_box_acquire(upload);
  DQ_LOCK(&self->lock);
  self->jobs++;
  dq_workers_push(self->threads, g_memdup2(&job, sizeof job));
}

/* With the lock. An upload that was only cancelled keeps its parts. */
static void note_failure(DqUpload *upload, GError *error, const char *what) {
  DqUploader *self = upload->uploader;
  upload->is_broken |= !dq_client_is_cancelled(self->client);
  if (!self->failure)
    self->failure = g_error_new(DQ_ERROR, error->code, "Cannot %s %s. %s", what, upload->location,
                                error->message);
}

/* Those who may only write are not told what exists. */
static gboolean check_absent(DqUpload *self, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  if (dq_client_ask(self->uploader->client, &(DqRequest){"HEAD", self->location}, &answer, &reason))
    return dq_fail(error, DQ_ERROR_BUSY,
                   "It exists. Choose another location, or set overwrite=true.");
  if (answer.status / 100 == 3 || answer.status / 100 == 4)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&reason));
  return FALSE;
}

static void open_upload(DqUpload *self, const Job *job) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) error = NULL;
  g_autofree char *header = g_strconcat(DQ_S3_MARK ": ", self->mark, NULL);
  const DqRequest request = {"POST", self->location, "uploads=", .header = header};
  char *id = NULL;
  if ((!(self->flags & DQ_UPLOAD_NEW) || check_absent(self, &error)) &&
      dq_client_ask(self->uploader->client, &request, &answer, &error))
    id = dq_answer_find(&answer, "UploadId");
  if (!id && !error)
    g_set_error(&error, DQ_ERROR, DQ_ERROR_WRITE, "The answer is not S3's. Check endpoint.");
  DQ_LOCK(&self->uploader->lock);
  if (error)
    note_failure(self, error, "upload to");
  self->id = id;
  self->is_open = TRUE;
}

static char *make_query(const DqUpload *self, guint part) {
  g_autofree char *id = g_uri_escape_string(self->id, NULL, FALSE);
  return part ? g_strdup_printf("partNumber=%u&uploadId=%s", part, id)
              : g_strconcat("uploadId=", id, NULL);
}

static void send_part(DqUpload *self, const Job *job) {
  DqUploader *uploader = self->uploader;
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) error = NULL;
  g_mutex_lock(&uploader->lock);
  while (!self->is_open)
    g_cond_wait(&uploader->changed, &uploader->lock);
  g_autofree char *query = self->id && !self->is_broken ? make_query(self, job->part) : NULL;
  g_mutex_unlock(&uploader->lock);
  const DqRequest request = {"PUT", self->location, query, job->bytes->data, job->bytes->len};
  if (query && dq_client_ask(uploader->client, &request, &answer, &error) && !answer.etag)
    g_set_error(&error, DQ_ERROR, DQ_ERROR_WRITE, "The answer has no ETag. Check endpoint.");

  DQ_LOCK(&uploader->lock);
  self->parts_over++;
  if (error)
    note_failure(self, error, "send a part, and so gave up all of");
  if (error || !query)
    return;
  g_ptr_array_set_size(self->etags, (int)MAX(self->etags->len, job->part));
  self->etags->pdata[job->part - 1] = g_steal_pointer(&answer.etag);
  uploader->bytes += self->leader ? 0 : job->bytes->len;
  dq_report_set(uploader->report, DQ_RECORD_BYTES, uploader->bytes);
  dq_report_set(uploader->report, DQ_S3_PARTS, ++uploader->parts);
}

/* If an answer was lost, the next try finds the upload gone, and the object there. */
static gboolean complete(DqUpload *self, GError **error) {
  DqClient *client = self->uploader->client;
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  g_autoptr(GString) list = g_string_new("<CompleteMultipartUpload>");
  g_autofree char *query = make_query(self, 0);
  for (guint i = 0; i < self->parts; i++) {
    g_autofree char *part =
        g_markup_printf_escaped("<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>", i + 1,
                                (char *)self->etags->pdata[i]);
    g_string_append(list, part);
  }
  g_string_append(list, "</CompleteMultipartUpload>");
  DqRequest request = {"POST",    self->location,
                       query,     (guint8 *)list->str,
                       list->len, self->flags & DQ_UPLOAD_NEW ? "If-None-Match: *" : NULL};
  gboolean is_done = dq_client_ask(client, &request, &answer, &reason);
  /* Not every store has conditional writes. */
  if (answer.status == 501 && request.header) {
    request.header = NULL;
    g_clear_error(&reason);
    is_done = dq_client_ask(client, &request, &answer, &reason);
  }
  g_autofree char *etag = is_done ? dq_answer_find(&answer, "ETag") : NULL;
  if (etag || (answer.status &&
               dq_client_ask(client, &(DqRequest){"HEAD", self->location}, &answer, NULL) &&
               g_strcmp0(answer.mark, self->mark) == 0))
    return TRUE;
  return dq_fail(error, DQ_ERROR_WRITE, "%s", reason ? reason->message : "The answer was cut off.");
}

static void abort_upload(DqUpload *self) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) error = NULL;
  g_autofree char *query = make_query(self, 0);
  if (!dq_client_ask(self->uploader->client,
                     &(DqRequest){"DELETE", self->location, query, .is_last_word = TRUE}, &answer,
                     &error))
    dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                     "The upload %s to %s could not be aborted, so its parts take space. %s",
                     self->id, self->location, error->message);
}

static void delete_outdated(DqUpload *self) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) error = NULL;
  if (!dq_client_ask(self->uploader->client, &(DqRequest){"DELETE", self->outdated}, &answer,
                     &error) &&
      answer.status != 404)
    dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                     "If %s exists, it describes the object that was replaced. Delete it. %s",
                     self->outdated, error->message);
}

static void close_upload(DqUpload *self, const Job *job) {
  DqUploader *uploader = self->uploader;
  const DqUpload *leader = self->leader;
  g_autoptr(GError) error = NULL;
  g_mutex_lock(&uploader->lock);
  while (!self->is_open || self->parts_over < self->parts || (leader && !leader->is_over))
    g_cond_wait(&uploader->changed, &uploader->lock);
  g_mutex_unlock(&uploader->lock);

  const gboolean is_void =
      self->end == DQ_UPLOAD_ABORT || self->is_broken || (leader && leader->is_broken);
  const gboolean is_complete = self->id && !is_void && self->end == DQ_UPLOAD_COMPLETE &&
                               (!leader || leader->is_complete) &&
                               !dq_client_is_cancelled(uploader->client) && complete(self, &error);
  if (is_complete && self->outdated)
    delete_outdated(self);
  if (self->id && is_void)
    abort_upload(self);
  else if (self->id && !is_complete)
    dq_report_notice(uploader->report, DQ_NOTICE_WARNING,
                     "%s was not completed%s. The store keeps its parts as the upload %s: complete "
                     "or abort that with `aws s3api`.",
                     self->location,
                     self->end == DQ_UPLOAD_KEEP
                         ? ", because the stream was cut off (gst-launch-1.0 -e would end it)"
                         : "",
                     self->id);

  DQ_LOCK(&uploader->lock);
  if (error)
    note_failure(self, error, "complete");
  self->is_broken = is_void;
  self->is_complete = is_complete;
  self->is_over = TRUE;
  uploader->objects += is_complete && !leader;
  dq_report_set(uploader->report, DQ_RECORD_FILES, uploader->objects);
}

DqUpload *dq_upload_new(DqUploader *uploader, const char *location, DqUploadFlags flags,
                        DqUpload *leader) {
  DqUpload *self = g_atomic_rc_box_new(DqUpload);
  *self = (DqUpload){uploader,
                     g_strdup(location),
                     g_uuid_string_random(),
                     flags,
                     leader ? g_atomic_rc_box_acquire(leader) : NULL,
                     .filling = g_byte_array_new(),
                     .etags = g_ptr_array_new_with_free_func(g_free)};
  add_job(self, (Job){open_upload});
  return self;
}

static void end_part(DqUpload *self) {
  GByteArray *bytes = g_steal_pointer(&self->filling);
  if (++self->parts == 1 && self->flags & DQ_UPLOAD_HOLD_HEAD)
    self->head = bytes;
  else
    add_job(self, (Job){send_part, .part = self->parts, bytes});
}

void dq_upload_append(DqUpload *self, const void *data, gsize size) {
  const guint part_size = self->uploader->settings->part_size;
  self->size += size;
  for (gsize done = 0, count; done < size; done += count) {
    if (!self->filling)
      self->filling = g_byte_array_sized_new(part_size);
    count = MIN(size - done, part_size - self->filling->len);
    if (g_byte_array_append(self->filling, (const guint8 *)data + done, count)->len == part_size)
      end_part(self);
  }
}

guint64 dq_upload_size(const DqUpload *self) {
  return self->size;
}

guint8 *dq_upload_head(DqUpload *self) {
  return self->head ? self->head->data : self->filling->data;
}

void dq_upload_outdate(DqUpload *self, char *location) {
  self->outdated = location;
}

void dq_upload_end(DqUpload *self, DqUploadEnd how) {
  if (self->filling && how != DQ_UPLOAD_ABORT)
    end_part(self);
  if (self->head)
    add_job(self, (Job){send_part, .part = 1, g_steal_pointer(&self->head)});
  g_clear_pointer(&self->filling, g_byte_array_unref);
  self->end = how;
  add_job(self, (Job){close_upload});
}

DqUploader *dq_uploader_new(const DqS3Settings *settings, DqReport *report, GError **error) {
  DqClient *client = dq_client_new(settings, report, DQ_S3_RETRIES, error);
  if (!client)
    return NULL;
  DqUploader *self = g_new(DqUploader, 1);
  *self = (DqUploader){settings, report, client};
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  dq_waker_init(&self->progress);
  self->threads = dq_workers_new("daqiri-s3", settings->parts_in_flight, run_job, self);
  return self;
}

static DqStatus await_jobs(DqUploader *self, guint most, DqWaker *waker, gint64 deadline,
                           GError **error) {
  DqStatus status = DQ_OK;
  DQ_LOCK(&self->lock);
  while (status == DQ_OK && self->jobs > most && !(error && self->failure)) {
    dq_waker_lower(&self->progress, DQ_WAKE_UNLOCK);
    g_mutex_unlock(&self->lock);
    status = dq_waker_wait(waker, self->progress.fd, POLLIN, deadline);
    g_mutex_lock(&self->lock);
  }
  if (!error || !self->failure)
    return status;
  g_propagate_error(error, g_error_copy(self->failure));
  return DQ_FAILED;
}

DqStatus dq_uploader_wait(DqUploader *self, gboolean all, DqWaker *waker, gint64 deadline,
                          GError **error) {
  return await_jobs(self, all ? 0 : self->settings->parts_in_flight - 1, waker, deadline, error);
}

void dq_uploader_free(DqUploader *self) {
  guint64 activity;
  do
    activity = dq_client_activity(self->client);
  while (await_jobs(self, 0, NULL, dq_now() + PATIENCE, NULL) == DQ_AGAIN &&
         activity != dq_client_activity(self->client));
  dq_client_cancel(self->client);
  dq_workers_free(self->threads);
  dq_client_free(self->client);
  dq_waker_clear(&self->progress);
  g_cond_clear(&self->changed);
  g_mutex_clear(&self->lock);
  g_clear_error(&self->failure);
  g_free(self);
}
