/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/upload.h"

#include "base/lock.h"
#include "base/log.h"
#include "formats/names.h"

/* The names sort by time. */
static char *name_run(void) {
  g_autoptr(GDateTime) now = g_date_time_new_now_utc();
  g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
  return g_strdup_printf("%s-%08x", time, g_random_int());
}

static gboolean has_orphans(const DqUpload *self) {
  return self->found.data == DQ_KEY_ABSENT &&
         (self->found.index == DQ_KEY_PRESENT || self->found.meta == DQ_KEY_PRESENT);
}

/* Not everybody may list a bucket, so a failure means no. */
static gboolean has_unfinished_run(const DqUpload *self) {
  g_autofree char *folder = g_strconcat(self->location, DQ_CHECKPOINT_FOLDER, NULL);
  g_autoptr(GPtrArray) found = dq_s3_list(self->uploader->client, folder, NULL);
  for (guint i = 0; found && i < found->len; i++)
    if (g_str_has_suffix(found->pdata[i], "/" DQ_CHECKPOINT_MANIFEST))
      return TRUE;
  return FALSE;
}

static gboolean check_location(DqUpload *self, GError **error) {
  if (!dq_publish_survey(self->uploader->client, self->location, &self->found, error))
    return FALSE;
  if (self->found.data == DQ_KEY_PRESENT && !self->overwrite)
    return dq_fail(error, DQ_ERROR_BUSY,
                   "It exists. Choose another location, or set overwrite=true.");
  if (!has_unfinished_run(self))
    return TRUE;
  /* The index may be that of the unfinished run, which has no other copy of it. */
  if (has_orphans(self) && !self->overwrite)
    return dq_fail(error, DQ_ERROR_BUSY,
                   "An earlier run has left its index there, and not yet its data. Complete it "
                   "with recover=true, or choose another location.");
  dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                   "Another run to %s is unfinished, and is left as it is. To get its data later, "
                   "move this recording away and use recover=true.",
                   self->location);
  return TRUE;
}

/* If @error is already set, it creates no upload and reports that failure. */
static void open_stream(DqUpload *self, DqPartStream *stream, GError **error) {
  const char *location = stream->multipart.location;
  char *id =
      *error ? NULL : dq_multipart_create(self->uploader->client, location, self->run, error);
  if (!id)
    dq_s3_uploader_fail(self->uploader, "upload to", location, *error);
  else
    dq_log_info(self->uploader->report, "Opened the upload of %s, as run %s", location, self->run);
  dq_part_stream_set_opened(stream, id);
}

static void open_data(gpointer upload) {
  DqUpload *self = upload;
  g_autoptr(GError) error = NULL;
  check_location(self, &error);
  open_stream(self, &self->streams[DQ_STREAM_DATA], &error);
}

static void open_index(gpointer upload) {
  DqUpload *self = upload;
  g_autoptr(GError) error = NULL;
  open_stream(self, &self->streams[DQ_STREAM_INDEX], &error);
}

DqUpload *dq_upload_new(DqS3Uploader *uploader, const char *location, gboolean overwrite,
                        gboolean has_header) {
  g_autofree char *index = dq_name_of_index(location);
  DqUpload *self = g_new(DqUpload, 1);
  *self = (DqUpload){.uploader = uploader, .run = name_run(), .overwrite = overwrite};
  DqPartStream *data = &self->streams[DQ_STREAM_DATA];
  dq_part_stream_init(data, uploader, location);
  dq_part_stream_init(&self->streams[DQ_STREAM_INDEX], uploader, index);
  data->counts_bytes = TRUE;
  data->holds_head = has_header;
  self->location = data->multipart.location;
  self->journal = dq_journal_new(self->streams, self->run);
  dq_s3_uploader_push(uploader, open_data, self);
  return self;
}

void dq_upload_add_index(DqUpload *self, const char *text, gsize size) {
  DqPartStream *index = &self->streams[DQ_STREAM_INDEX];
  if (index->size == 0 && size)
    dq_s3_uploader_push(self->uploader, open_index, self);
  dq_part_stream_append(index, text, size);
}

/* Gives whether the store has taken all parts. */
static gboolean await_parts(DqUpload *self) {
  DqS3Uploader *uploader = self->uploader;
  gboolean has_all = TRUE;
  DQ_LOCK(&uploader->lock);
  for (guint i = 0; i < DQ_STREAMS; i++) {
    const DqPartStream *stream = &self->streams[i];
    if (i != DQ_STREAM_DATA && stream->size == 0)
      continue;
    while (!stream->has_opened || stream->sending->len)
      g_cond_wait(&uploader->changed, &uploader->lock);
    has_all &= stream->multipart.id && stream->refused->len == 0;
  }
  return has_all;
}

static gboolean publish(DqUpload *self) {
  const DqPartStream *index = &self->streams[DQ_STREAM_INDEX];
  const DqPublication publication = {.data = &self->streams[DQ_STREAM_DATA].multipart,
                                     .index = index->size ? &index->multipart : NULL,
                                     .meta = self->meta,
                                     .mark = self->run,
                                     .overwrite =
                                         self->overwrite && self->end == DQ_UPLOAD_COMPLETE,
                                     .replaces_orphans = has_orphans(self)};
  g_autoptr(GError) error = NULL;
  if (!dq_publish(self->uploader->client, self->uploader->report, &publication, &error)) {
    dq_s3_uploader_fail_recoverably(self->uploader, "complete", self->location, error);
    return FALSE;
  }
  dq_s3_uploader_count(self->uploader, 0, 0, 1);
  dq_log_info(self->uploader->report, "Completed %s with %lu bytes", self->location,
              self->streams[DQ_STREAM_DATA].size);
  return TRUE;
}

static void report_unfinished(const DqUpload *self) {
  const guint64 size = self->streams[DQ_STREAM_DATA].size;
  const guint64 saved = dq_journal_saved_size(self->journal);
  if (saved)
    dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                     "%s was not completed. The store keeps %lu of its %lu bytes. To make the "
                     "object of them, run `gst-launch-1.0 fakesrc num-buffers=0 ! daqiris3sink "
                     "recover=true` with the same location and endpoint.",
                     self->location, saved, size);
  else
    dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                     "%s was not completed, and the store has no checkpoint of its %lu bytes. Any "
                     "parts that it took stay in their multipart upload.",
                     self->location, size);
}

/* It lets a recovery go on wherever publishing is cut short. Gives whether publishing may begin. */
static gboolean write_last_checkpoint(DqUpload *self) {
  g_autoptr(GError) error = NULL;
  if (dq_journal_write_last(self->journal, self->header, self->meta, &error))
    return TRUE;
  /* An older checkpoint would not fit the index once that is published. */
  if (dq_journal_saved_size(self->journal) || !dq_client_was_refused(error)) {
    dq_s3_uploader_fail_recoverably(self->uploader, "write the last checkpoint of", self->location,
                                    error);
    return FALSE;
  }
  dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                   "The store refuses checkpoints of %s, so it cannot be recovered. %s",
                   self->location, error->message);
  return TRUE;
}

static void close_with_data(DqUpload *self, gboolean has_all_parts) {
  DqS3Uploader *uploader = self->uploader;
  g_autoptr(GError) error = NULL;
  const gboolean is_complete = write_last_checkpoint(self) && has_all_parts && publish(self);
  g_mutex_lock(&uploader->lock);
  uploader->closing--;
  g_mutex_unlock(&uploader->lock);
  if (!is_complete)
    report_unfinished(self);
  else if (!dq_journal_remove(self->journal, &error))
    dq_report_notice(uploader->report, DQ_NOTICE_WARNING,
                     "%s is complete, but its checkpoints in %s%s%s/ could not be deleted. %s",
                     self->location, self->location, DQ_CHECKPOINT_FOLDER, self->run,
                     error->message);
}

static void close_without_data(DqUpload *self, gboolean has_all_parts) {
  DqS3Uploader *uploader = self->uploader;
  const DqMultipart *data = &self->streams[DQ_STREAM_DATA].multipart;
  const gboolean would_replace =
      has_orphans(self) || (self->overwrite && self->found.data != DQ_KEY_ABSENT);
  g_autoptr(GError) error = NULL;
  if (!data->id)
    return;
  if (would_replace)
    dq_report_notice(uploader->report, DQ_NOTICE_WARNING,
                     "The run has ended without data, so any old recording at %s is left as it is.",
                     self->location);
  else if (self->end == DQ_UPLOAD_EMPTY && has_all_parts && publish(self))
    return;
  if (!dq_multipart_abort(uploader->client, data, &error))
    dq_report_notice(uploader->report, DQ_NOTICE_WARNING,
                     "The empty upload %s to %s could not be aborted. %s", data->id, self->location,
                     error->message);
}

static void close_upload(gpointer upload) {
  g_autofree DqUpload *self = upload;
  const gboolean has_all_parts = await_parts(self);
  dq_journal_stop(self->journal);
  if (self->end == DQ_UPLOAD_COMPLETE)
    close_with_data(self, has_all_parts);
  else
    close_without_data(self, has_all_parts);
  dq_journal_unref(self->journal);
  for (guint i = 0; i < DQ_STREAMS; i++)
    dq_part_stream_clear(&self->streams[i]);
  g_bytes_unref(self->header);
  g_bytes_unref(self->meta);
  g_free(self->run);
}

void dq_upload_end(DqUpload *self, DqUploadEnd how, GBytes *header, GBytes *meta) {
  DqS3Uploader *uploader = self->uploader;
  self->end = how;
  self->header = header ? g_bytes_ref(header) : NULL;
  self->meta = meta ? g_bytes_ref(meta) : NULL;
  if (how != DQ_UPLOAD_DISCARD)
    dq_part_stream_end(&self->streams[DQ_STREAM_DATA], header);
  if (self->streams[DQ_STREAM_INDEX].size)
    dq_part_stream_end(&self->streams[DQ_STREAM_INDEX], NULL);
  g_mutex_lock(&uploader->lock);
  uploader->closing += how == DQ_UPLOAD_COMPLETE;
  g_mutex_unlock(&uploader->lock);
  dq_s3_uploader_push(uploader, close_upload, self);
}
