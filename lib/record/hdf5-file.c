/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An HDF5 file. Its chunks are appended as they come, and each checkpoint describes the new ones.
 */
#include "dsp/compress/bslz4.h"
#include "formats/stream2/stream2.h"
#include "io/side-files.h"
#include "io/syncer.h"
#include "record/files.h"
#include "record/writer.h"

#include <sys/file.h>

/* So many frames wait for a checkpoint at most, unless the last one is still being committed. */
#define MOST_WAITING 65536

typedef struct {
  DqSegment segment;
  const DqRecordSettings *settings;
  DqReport *report;
  DqHdf5Run *run;
  DqOutput output;
  DqFile readable, journal;
  DqWriter *writer;
  DqEncoder *encoder;

  guint64 described_end, counted_bytes;
  GArray *waiting; /* The DqStoredFrames after @described_end. */
  guint counted;   /* How many of those are written. */
  gboolean has_described;

  DqSyncer syncer;
  GArray *patches; /* Of the checkpoint that is to be committed, or NULL. */
} Hdf5File;

void dq_hdf5_run_clear(DqHdf5Run *run) {
  g_clear_pointer(&run->chunker, dq_chunker_free);
}

/* Unless the user has named its first frame, a scan begins where the frames' indices do. A
 * detector's series begins at image 0, even if that is lost or overtaken. */
static double find_angle(DqHdf5Run *run, const DqFrameInfo *info) {
  const guint64 index = info->index;
  DqRotation *rotation = &run->rotation;
  if (!rotation->has_first_index && (!run->has_frames || index <= run->last_index))
    rotation->first_index = dq_stream2_is_detector_image(info) ? 0 : index;
  run->has_frames = TRUE;
  run->last_index = index;
  return rotation->start + (double)(gint64)(index - rotation->first_index) * rotation->increment;
}

static void open_readable(Hdf5File *self) {
  g_autofree char *link = dq_file_descriptor_path(&self->output.file);
  dq_file_close(&self->readable);
  self->readable = dq_file_peek(link);
  g_free(self->readable.path);
  self->readable.path = g_strdup(self->output.file.path);
}

static gboolean commit_checkpoint(gpointer data, GError **error) {
  Hdf5File *self = data;
  g_autoptr(GArray) patches = g_steal_pointer(&self->patches);
  return dq_journal_commit(&self->journal, &self->output.file, patches, error);
}

static gboolean commit_now(Hdf5File *self, GError **error) {
  self->syncer.has_failed |= self->patches && !commit_checkpoint(self, error);
  return !self->syncer.has_failed;
}

static void count_written(Hdf5File *self, guint64 written) {
  const DqStoredFrame *frames = (const DqStoredFrame *)self->waiting->data;
  for (; self->counted < self->waiting->len &&
         frames[self->counted].offset + frames[self->counted].size <= written;
       self->counted++)
    dq_report_add(self->report, DQ_RECORD_FRAMES, 1);
  dq_report_add(self->report, DQ_RECORD_BYTES, written - self->counted_bytes);
  self->counted_bytes = written;
}

/* For the first @count of the waiting frames, as if the file ended with those. */
static gboolean describe(Hdf5File *self, guint count, guint64 *end, DqHdf5Update *update,
                         GError **error) {
  const DqStoredFrame *frames = (const DqStoredFrame *)self->waiting->data;
  *end = frames[count - 1].offset + frames[count - 1].size;
  return self->run->calls->add_frames(&self->readable, *end, frames, count,
                                      self->has_described ? NULL : self->settings->description,
                                      update, error);
}

/* On a full disk the description has to take the place of the last frames. Returns the file's end.
 */
static guint64 describe_what_fits(Hdf5File *self, guint64 written) {
  const DqStoredFrame *frames = (const DqStoredFrame *)self->waiting->data;
  guint64 end;
  for (guint count = self->counted; count > 0;) {
    g_auto(DqHdf5Update) update = {0};
    if (!describe(self, count, &end, &update, NULL))
      break;
    if (dq_file_write(&self->output.file, update.tail->data, update.tail->len, &end, NULL)) {
      self->patches = g_steal_pointer(&update.patches);
      self->counted -= count;
      return end;
    }
    while (--count > 0 && frames[count].offset + update.tail->len > written)
      ;
  }
  return self->described_end;
}

/* Leaves the file with whole frames, and describes them if the disk can still be trusted. It
 * returns FALSE. */
static gboolean close_after_failure(Hdf5File *self) {
  if (!self->writer)
    return FALSE;
  const guint64 written = dq_writer_written(self->writer);
  dq_syncer_wait(&self->syncer, NULL);
  g_clear_pointer(&self->writer, dq_writer_free);
  if (self->output.draft)
    dq_output_publish(&self->output, NULL);
  dq_watch_check(&self->output.watch, written, NULL);
  count_written(self, written);
  if (self->output.watch.was_truncated || !commit_now(self, NULL))
    return FALSE;
  const guint64 end = describe_what_fits(self, written);
  dq_report_add(self->report, DQ_RECORD_FRAMES, -(guint64)self->counted);
  dq_report_add(self->report, DQ_RECORD_BYTES, end - written);
  dq_file_cut(&self->output.file, end, NULL);
  commit_now(self, NULL);
  return FALSE;
}

/* With all frames written, and no checkpoint under way. */
static gboolean prepare_checkpoint(Hdf5File *self, gboolean may_go_on, GError **error) {
  g_auto(DqHdf5Update) update = {0};
  guint64 end;
  if (!describe(self, self->waiting->len, &end, &update, error) ||
      !dq_writer_append(self->writer,
                        &(DqFrame){.data = update.tail->data, .size = update.tail->len}, error) ||
      !dq_writer_flush(self->writer, may_go_on, error))
    return FALSE;
  self->segment.size = self->described_end = end + update.tail->len;
  count_written(self, self->described_end);
  self->counted = g_array_set_size(self->waiting, 0)->len;
  self->has_described = TRUE;
  self->patches = g_steal_pointer(&update.patches);
  return TRUE;
}

static gboolean start_checkpoint(Hdf5File *self, GError **error) {
  const DqStatus status = dq_syncer_poll(&self->syncer, error);
  if (status != DQ_OK || !self->waiting->len)
    return status != DQ_FAILED;
  if (!prepare_checkpoint(self, TRUE, error))
    return FALSE;
  dq_syncer_start(&self->syncer);
  return TRUE;
}

static gboolean is_appended_to(const Hdf5File *self) {
  return self->settings->append && self->output.file.size;
}

/* @first is NULL for a recording that stays empty. Nothing is changed until all has been checked.
 */
static gboolean begin(Hdf5File *self, const DqRecord *first, GError **error) {
  const DqRecordSettings *settings = self->settings;
  DqHdf5Contents contents = {.is_compressed = settings->compression != DQ_COMPRESSION_NONE};
  g_auto(DqHdf5Update) update = {0};
  DqFile *file = &self->output.file;
  DqHdf5Run *run = self->run;
  if (!(is_appended_to(self)
            ? run->calls->examine(&self->readable, settings, first, &contents, error)
            : run->calls->create(settings, first, &update, error)))
    return FALSE;
  if (!run->chunker && !(run->chunker = dq_chunker_new(
                             contents.is_compressed ? DQ_COMPRESSION_BSLZ4 : DQ_COMPRESSION_NONE,
                             settings->compression_threads, self->report, error)))
    return FALSE;
  /* Nothing is appended to a file that this program has open for reading. */
  dq_file_close(&self->readable);
  if (!dq_output_begin(&self->output, FALSE, error) ||
      !dq_file_move_tail(file, contents.end, self->report, error))
    return FALSE;
  self->counted_bytes = contents.end;
  if (!dq_journal_open(&self->journal, file, error) ||
      (update.tail &&
       !dq_file_write(file, update.tail->data, update.tail->len, &contents.end, error)) ||
      !dq_file_sync(file, error))
    return FALSE;
  /* The readers of HDF5 take a shared lock too. */
  flock(file->fd, LOCK_SH | LOCK_NB);
  open_readable(self);
  self->segment.size = self->described_end = contents.end;
  self->output.may_be_longer = TRUE;
  self->writer = dq_writer_new(&self->output, contents.end);
  return dq_output_must_stay_hidden(&self->output) || dq_output_publish(&self->output, error);
}

static gboolean flush(DqSegment *segment, DqFlush how, GError **error) {
  Hdf5File *self = (Hdf5File *)segment;
  if (!self->writer && (how != DQ_FLUSH_END || !dq_output_may_be_empty(&self->output)))
    return TRUE;
  if ((!self->writer && !begin(self, NULL, error)) ||
      !dq_writer_flush(self->writer, how == DQ_FLUSH_PAUSE, error))
    return close_after_failure(self);
  count_written(self, dq_writer_written(self->writer));
  if (how == DQ_FLUSH_PAUSE && dq_output_must_stay_hidden(&self->output))
    return TRUE;
  if ((self->output.draft && !dq_output_publish(&self->output, error)) ||
      !dq_output_check(&self->output, self->counted_bytes, error))
    return close_after_failure(self);
  return (how == DQ_FLUSH_PAUSE
              ? start_checkpoint(self, error)
              : dq_syncer_wait(&self->syncer, error) && commit_now(self, error) &&
                    (!self->waiting->len || prepare_checkpoint(self, FALSE, error))) ||
         close_after_failure(self);
}

static gboolean write_record(DqSegment *segment, const DqRecord *record, GError **error) {
  Hdf5File *self = (Hdf5File *)segment;
  g_auto(DqFrame) chunk = {0};
  guint64 fill;
  if (!dq_encoder_add_frame(self->encoder, record, segment->size, error) ||
      (!self->writer && !begin(self, record, error)) ||
      !dq_chunker_make(self->run->chunker, &record->frame, &chunk, error) ||
      !dq_chunk_read_fill(&record->frame, &fill, error)) {
    if (self->writer)
      dq_writer_flush(self->writer, FALSE, NULL);
    return close_after_failure(self);
  }
  DqRecord stored = *record;
  stored.has_filled_holes = fill != 0;
  dq_stored_frames_add(self->waiting, &stored, segment->size, chunk.size,
                       find_angle(self->run, record->frame.info));
  segment->size += chunk.size;
  if (!dq_writer_append(self->writer, &chunk, error))
    return close_after_failure(self);
  count_written(self, dq_writer_written(self->writer));
  return self->waiting->len % MOST_WAITING || flush(segment, DQ_FLUSH_PAUSE, error);
}

static gboolean sync_file(DqSegment *segment, GError **error) {
  Hdf5File *self = (Hdf5File *)segment;
  return !self->writer || (dq_syncer_wait(&self->syncer, error) && commit_now(self, error));
}

/* After a failed commit the journal may still mend the file. */
static void free_file(DqSegment *segment) {
  Hdf5File *self = (Hdf5File *)segment;
  dq_syncer_wait(&self->syncer, NULL);
  if (self->journal.path && self->journal.fd >= 0 && !self->syncer.has_failed)
    dq_file_remove(self->journal.path, NULL);
  g_clear_pointer(&self->writer, dq_writer_free);
  g_clear_pointer(&self->patches, g_array_unref);
  g_array_unref(self->waiting);
  dq_encoder_free(self->encoder);
  dq_file_close(&self->journal);
  dq_file_close(&self->readable);
  dq_output_close(&self->output);
  g_free(self);
}

static gboolean open_file(Hdf5File *self, DqTarget *target, GError **error) {
  const DqRecordSettings *settings = self->settings;
  DqHdf5Run *run = self->run;
  if (!run->calls && (!(run->calls = dq_hdf5_load(error)) ||
                      (settings->compression != DQ_COMPRESSION_NONE && !dq_lz4_load(error)) ||
                      (settings->metadata &&
                       !run->calls->read_metadata(settings->metadata, &run->rotation, error))))
    return FALSE;
  if (dq_path_is_descriptor(target->path))
    return dq_refuse(error, "location=%s leaves no place for HDF5's journal. Name the file itself.",
                     target->path);
  if (!dq_output_open(&self->output, target, settings, self->report, error))
    return FALSE;
  open_readable(self);
  return !is_appended_to(self) ||
         (dq_journal_finish(&self->output.file, &(gboolean){FALSE}, error) &&
          run->calls->examine(&self->readable, settings, NULL, &(DqHdf5Contents){0}, error));
}

DqSegment *dq_hdf5_file_open(DqTarget *target, const DqRecordSettings *settings, DqHdf5Run *run,
                             DqReport *report, GError **error) {
  Hdf5File *self = g_new(Hdf5File, 1);
  *self = (Hdf5File){
      .segment = {.write = write_record, .flush = flush, .sync = sync_file, .free = free_file},
      .settings = settings,
      .report = report,
      .run = run,
      .encoder = dq_encoder_new(settings, report),
      .waiting = dq_stored_frames_new(),
      .syncer = {.sync = commit_checkpoint, .user_data = self}};
  self->segment.encoder = self->encoder;
  if (open_file(self, target, error))
    return &self->segment;
  free_file(&self->segment);
  return NULL;
}
