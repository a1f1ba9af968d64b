/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "storage/recorder.h"

#include "base/text.h"
#include "storage/index.h"

#include <errno.h>
#include <unistd.h>

const char *const dq_record_counters[] = {"bytes", "frames", NULL};

struct DqRecorder {
  DqFile file;
  DqReport *report;
  gboolean overwrite, failed;
  guint64 first, end; /* The offsets of this run's bytes. */
  DqWriter *writer;

  char *index_path; /* NULL where there is no place for one. */
  DqIndex *index;
  char *caps;        /* The last in the index. */
  guint64 whole_end; /* Of the last frame that is written. */
  gboolean all_frames;
};

gboolean dq_recorder_check(const DqRecordSettings *settings, GError **error) {
  static const char *const endings[] = {".npy", ".sigmf-data", ".pcap", ".pcapng"};
  if (!dq_text_is_set(settings->location))
    return dq_refuse(error, "location is not set. Name the file to record to.");
  if (settings->overwrite && settings->append)
    return dq_refuse(error, "overwrite=true and append=true contradict each other. Keep one.");
  g_autofree char *name = g_ascii_strdown(settings->location, -1);
  for (guint i = 0; i < G_N_ELEMENTS(endings) && settings->format == DQ_RECORDING_AUTO; i++)
    if (g_str_has_suffix(name, endings[i]))
      return dq_refuse(error,
                       "location=%s asks for the %s format, which is not supported. Use another "
                       "ending, or set format=raw.",
                       settings->location, endings[i]);
  return TRUE;
}

/* Such a name stands for a file elsewhere. */
static gboolean names_descriptor(const char *path) {
  return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/") ||
         g_str_has_prefix(path, "/proc/");
}

static gboolean open_files(DqRecorder *self, const DqRecordSettings *settings, GError **error) {
  if (!dq_recorder_check(settings, error) ||
      !dq_file_open(&self->file, settings->location, settings->overwrite || settings->append,
                    error))
    return FALSE;
  if (!self->file.regular)
    dq_report_label(self->report, "io", "write");
  if (self->file.regular && !names_descriptor(settings->location))
    self->index_path = dq_index_path(settings->location);
  self->first = self->end = self->whole_end = settings->append ? self->file.size : 0;
  return !self->first || !self->index_path || dq_index_check(self->index_path, error);
}

DqRecorder *dq_recorder_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  DqRecorder *self = g_new(DqRecorder, 1);
  *self = (DqRecorder){.report = report, .overwrite = settings->overwrite, .all_frames = TRUE};
  if (!open_files(self, settings, error))
    g_clear_pointer(&self, dq_recorder_free);
  return self;
}

void dq_recorder_free(DqRecorder *self) {
  g_clear_pointer(&self->writer, dq_writer_free);
  g_clear_pointer(&self->index, dq_index_free);
  dq_file_close(&self->file);
  g_free(self->index_path);
  g_free(self->caps);
  g_free(self);
}

gboolean dq_recorder_is_stream(const DqRecorder *self) {
  return !self->file.regular;
}

DqStatus dq_recorder_stream(DqRecorder *self, const DqBytes *bytes, gboolean is_frame, gsize *done,
                            DqWaker *waker, GError **error) {
  gsize before = *done;
  DqStatus status = dq_file_stream(&self->file, bytes->data, bytes->size, done, waker, error);
  dq_report_add(self->report, DQ_RECORD_BYTES, *done - before);
  dq_report_add(self->report, DQ_RECORD_FRAMES, is_frame && status == DQ_OK);
  dq_report_publish(self->report);
  return status;
}

/* The index goes first: it must never describe other data. */
static gboolean begin(DqRecorder *self, GError **error) {
  const char *index = self->first ? NULL : self->index_path;
  if (self->writer)
    return TRUE;
  if (index && self->overwrite && unlink(index) != 0 && errno != ENOENT)
    return dq_file_fail(&(DqFile){self->index_path}, "remove", error);
  if ((index && !dq_index_set_aside(index, self->report, error)) ||
      !dq_file_cut(&self->file, self->first, error))
    return FALSE;
  self->writer = dq_writer_new(&self->file, self->first, self->report);
  return TRUE;
}

static gboolean add_entry(DqRecorder *self, const DqRecordEntry *entry, gsize size,
                          GError **error) {
  self->all_frames &= entry != NULL;
  if (!entry || !self->index_path)
    return TRUE;
  if (!self->index)
    self->index = dq_index_new(self->index_path, error);
  if (!self->index)
    return FALSE;
  if (g_strcmp0(self->caps, entry->caps) != 0) {
    g_free(self->caps);
    self->caps = g_strdup(entry->caps);
    dq_index_add_caps(self->index, self->caps, self->end);
  }
  dq_index_add_frame(self->index, entry->info, entry->pts, self->end, size);
  return TRUE;
}

/* Brings the index and the counters up to the data, and tidies up after a failure. */
static gboolean conclude(DqRecorder *self, gboolean succeeded, GError **error) {
  guint64 written = self->writer ? dq_writer_written(self->writer) : self->first;
  if (self->index)
    succeeded &= dq_index_commit(self->index, written, &self->whole_end, succeeded ? error : NULL);
  if (!succeeded && self->writer) {
    written = self->index && self->all_frames ? self->whole_end : written;
    g_clear_pointer(&self->writer, dq_writer_free);
    dq_file_cut(&self->file, written, NULL);
  }
  self->failed = !succeeded;
  dq_report_publish(self->report);
  dq_report_set(self->report, DQ_RECORD_BYTES, written - self->first);
  if (self->index)
    dq_report_set(self->report, DQ_RECORD_FRAMES, dq_index_frames(self->index));
  return succeeded;
}

gboolean dq_recorder_write(DqRecorder *self, const DqBytes *bytes, const DqRecordEntry *entry,
                           GError **error) {
  if (self->failed)
    return TRUE;
  gboolean taken = begin(self, error) && add_entry(self, entry, bytes->size, error) &&
                   dq_writer_append(self->writer, bytes, error);
  self->end += bytes->size;
  dq_report_add(self->report, DQ_RECORD_FRAMES, entry && !self->index_path);
  return conclude(self, taken, error);
}

gboolean dq_recorder_flush(DqRecorder *self, GError **error) {
  return !self->writer || conclude(self, dq_writer_flush(self->writer, error), error);
}

gboolean dq_recorder_sync(DqRecorder *self, GError **error) {
  if (self->failed || !self->file.regular)
    return TRUE;
  return begin(self, error) && dq_recorder_flush(self, error) && dq_file_sync(&self->file, error) &&
         (!self->index || dq_index_sync(self->index, error));
}
