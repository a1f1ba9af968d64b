/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The data is synced first, then its lines in the index, and then the .npy header or SigMF's
 * metadata. So after a crash or a power cut, nothing describes more than the disk has. */
#include "base/text.h"
#include "formats/array.h"
#include "formats/index-reader.h"
#include "formats/index.h"
#include "io/side-files.h"
#include "io/syncer.h"
#include "record/segments.h"
#include "record/writer.h"

#include <stdlib.h>

/* The descriptions of the data that has been written, which wait until the disk has that data. */
typedef struct {
  GString *lines, *meta;
  char *header, *meta_path;
} Checkpoint;

typedef struct {
  DqSegment segment;
  const DqRecordSettings *settings;
  DqReport *report;
  DqOutput output;
  DqWriter *writer;
  guint64 counted_bytes, counted_frames;

  char *index_path; /* NULL where there is no place for one. */
  DqIndex *index;
  gboolean has_earlier_index;
  guint64 whole_end; /* Of the last frame that is written. */
  gboolean all_frames;

  DqArray *array; /* NULL for a raw file. */
  char *meta_path;
  gboolean meta_is_open;   /* It says that more samples may follow. */
  gboolean has_other_meta; /* What is appended to has metadata that somebody has edited. */

  DqSyncer syncer;
  Checkpoint checkpoint;
  guint64 checkpoint_end; /* How much had been written at the last one. */
} FrameFile;

static gboolean refuse_append(const FrameFile *self, const char *why, GError **error) {
  return dq_fail(error, DQ_ERROR_READ, "Cannot append to \"%s\": %s. Choose another location.",
                 self->output.file.path, why);
}

static gboolean learn_frame(FrameFile *self, const DqIndexEntry *entry, GError **error) {
  const DqRecord record = {.bytes.size = entry->size,
                           .info = entry->info,
                           .caps = entry->caps,
                           .discont = entry->info->discont};
  if (entry->offset + entry->size > self->output.file.size)
    return refuse_append(self, "it is shorter than its index says", error);
  if (self->array && entry->offset != self->whole_end)
    return refuse_append(self, "its index describes another file", error);
  self->whole_end = MAX(self->whole_end, entry->offset + entry->size);
  return !self->array || dq_array_add(self->array, &record, entry->offset, error);
}

/* Also finds out whether the metadata is as the last run left it. */
static void learn_description(FrameFile *self, const char *description) {
  DqSigmf *sigmf = self->array->sigmf;
  g_autofree char *found = NULL;
  dq_sigmf_describe(sigmf, description);
  g_autoptr(GString) own = dq_sigmf_text(sigmf, self->whole_end, FALSE);
  self->has_other_meta =
      !g_file_get_contents(self->meta_path, &found, NULL, NULL) || !g_str_equal(found, own->str);
  if (dq_text_is_set(self->settings->description))
    dq_sigmf_describe(sigmf, self->settings->description);
}

/* Learns the frames of a file that is appended to from its index. */
static gboolean learn_frames(FrameFile *self, GError **error) {
  g_auto(DqIndexReader) reader = {0};
  DqIndexEntry entry;
  DqStatus status;
  self->has_earlier_index = self->index_path && g_file_test(self->index_path, G_FILE_TEST_EXISTS);
  if (!self->has_earlier_index)
    return !self->array || refuse_append(self, "it has no index", error);
  if (!dq_index_check(self->index_path, error) ||
      !dq_index_reader_init(&reader, self->index_path, G_MAXUINT64, error))
    return FALSE;
  while ((status = dq_index_read(&reader, &entry, error)) == DQ_OK) {
    const gboolean is_learnt = learn_frame(self, &entry, error);
    g_atomic_rc_box_release(entry.info);
    if (!is_learnt)
      return FALSE;
  }
  if (status != DQ_END)
    return FALSE;
  if (!self->array)
    return TRUE;
  if (self->meta_path)
    learn_description(self, reader.description);
  return self->meta_path || dq_npy_is_own(&self->output.file) ||
         refuse_append(self, "it has been saved anew since its index was written", error);
}

/* A link that is appended to goes on with the index of the file that it leads to, if it has none of
 * its own. The metadata is written again and again, also after the program has changed its folder.
 */
static void name_side_files(FrameFile *self) {
  const char *path = self->output.file.path;
  if (dq_path_is_descriptor(path))
    return;
  g_autofree char *real = realpath(path, NULL), *folder = g_get_current_dir();
  g_autofree char *index = dq_name_of_index(path),
                  *real_index = real ? dq_name_of_index(real) : NULL;
  if (self->settings->append && real && !dq_file_has_data(index) && dq_file_has_data(real_index))
    path = real;
  g_autofree char *whole = g_build_filename(g_path_is_absolute(path) ? "/" : folder, path, NULL);
  self->index_path = dq_name_of_index(path);
  self->meta_path = self->settings->format == DQ_RECORDING_SIGMF ? dq_name_of_meta(whole) : NULL;
}

static gboolean open_files(FrameFile *self, DqTarget *target, GError **error) {
  const DqRecordSettings *settings = self->settings;
  const DqFile *file = &self->output.file;
  if (!dq_output_open(&self->output, target, settings, self->report, error))
    return FALSE;
  name_side_files(self);
  self->array =
      dq_recording_is_array(settings->format) ? dq_array_new(settings, self->report) : NULL;
  self->whole_end = self->array ? self->array->start : 0;
  if (self->array && !self->index_path)
    return dq_refuse(error, "location=%s leaves no place for an index. Name the file itself.",
                     file->path);
  if (settings->append && file->size && !learn_frames(self, error))
    return FALSE;
  self->segment.size = self->whole_end;
  return TRUE;
}

/* On the syncer's thread, or while that does not run. */
static gboolean commit_checkpoint(gpointer data, GError **error) {
  FrameFile *self = data;
  const DqFile *file = &self->output.file;
  g_autoptr(GString) lines = g_steal_pointer(&self->checkpoint.lines);
  g_autoptr(GString) meta = g_steal_pointer(&self->checkpoint.meta);
  g_autofree char *header = g_steal_pointer(&self->checkpoint.header);
  g_autofree char *meta_path = g_steal_pointer(&self->checkpoint.meta_path);
  return dq_file_sync(file, error) && (!lines || dq_index_commit(self->index, lines, error)) &&
         (!header || (dq_file_write(file, header, DQ_NPY_HEADER, &(guint64){0}, error) &&
                      dq_file_sync(file, error))) &&
         (!meta || dq_file_replace(meta_path, meta->str, meta->len, file, error));
}

static void prepare_checkpoint(FrameFile *self, gboolean may_go_on) {
  Checkpoint *checkpoint = &self->checkpoint;
  checkpoint->lines = self->index ? dq_index_take_lines(self->index) : NULL;
  if (self->meta_path) {
    const DqWatch *watch = &self->output.watch;
    checkpoint->meta_path =
        watch->was_moved ? dq_name_of_meta(watch->name) : g_strdup(self->meta_path);
    checkpoint->meta = dq_sigmf_text(self->array->sigmf, self->whole_end, may_go_on);
  } else if (self->array) {
    checkpoint->header = g_malloc(DQ_NPY_HEADER);
    dq_array_write_header(self->array, checkpoint->header, self->whole_end);
  }
  self->meta_is_open = may_go_on;
  self->checkpoint_end = self->counted_bytes;
}

static gboolean checkpoint_now(FrameFile *self, gboolean may_go_on, GError **error) {
  if (!dq_syncer_wait(&self->syncer, error))
    return FALSE;
  prepare_checkpoint(self, may_go_on);
  self->syncer.has_failed = !commit_checkpoint(self, error);
  return !self->syncer.has_failed;
}

static gboolean open_index(FrameFile *self, GError **error) {
  if (!self->index)
    self->index = dq_index_new(self->index_path, &self->output.file, self->settings->description,
                               self->report, error);
  return self->index != NULL;
}

static gboolean is_indexed(const FrameFile *self, const DqRecord *record) {
  return record && record->info && self->index_path;
}

/* Where @first goes, in a file that is appended to. A frame follows the last whole frame. */
static guint64 find_start(const FrameFile *self, const DqRecord *first) {
  const guint64 size = self->output.file.size;
  if (self->array || !size || !first)
    return self->whole_end;
  if (!first->info)
    return size;
  return self->has_earlier_index ? self->whole_end : size - size % first->bytes.size;
}

/* Programs take a file of a series for complete once the next one exists. */
static gboolean must_stay_hidden(const FrameFile *self) {
  return self->output.draft && g_atomic_int_get(self->output.target.is_closing);
}

/* @first is NULL for a recording that stays empty. */
static gboolean begin(FrameFile *self, const DqRecord *first, GError **error) {
  DqFile *file = &self->output.file;
  const gboolean needs_index = self->array || is_indexed(self, first);
  if (!dq_output_begin(&self->output, needs_index, error))
    return FALSE;
  self->segment.size = self->whole_end = find_start(self, first);
  if (!dq_file_move_tail(file, self->whole_end, self->report, error) ||
      (self->has_other_meta && !dq_file_keep_copy(self->meta_path, file, self->report, error)))
    return FALSE;
  self->counted_bytes = file->size;
  if ((needs_index && !open_index(self, error)) ||
      (self->array && !checkpoint_now(self, TRUE, error)) ||
      (!must_stay_hidden(self) && !dq_output_publish(&self->output, error)))
    return FALSE;
  self->writer = dq_writer_new(&self->output, self->whole_end, self->report);
  return TRUE;
}

/* Brings the counters and @whole_end up to the data, of which @written bytes stay. */
static void count(FrameFile *self, guint64 written) {
  const guint64 frames = self->index ? dq_index_advance(self->index, written, &self->whole_end) : 0;
  dq_report_add(self->report, DQ_RECORD_BYTES, written - self->counted_bytes);
  dq_report_add(self->report, DQ_RECORD_FRAMES, frames - self->counted_frames);
  self->counted_bytes = written;
  self->counted_frames = frames;
}

/* Writes that came after a truncation have put zeros where listed frames were. */
static void withdraw_descriptions(FrameFile *self) {
  g_clear_pointer(&self->index, dq_index_free);
  if (self->index_path)
    dq_file_set_aside(self->index_path, self->report, NULL);
  self->whole_end = self->array ? self->array->start : 0;
  if (self->array)
    checkpoint_now(self, TRUE, NULL);
}

/* Leaves the file with whole frames, and describes them if the disk can still be trusted. */
static gboolean give_up(FrameFile *self) {
  const DqFile *file = &self->output.file;
  if (!self->writer)
    return FALSE;
  dq_syncer_wait(&self->syncer, NULL);
  if (self->output.draft)
    dq_output_publish(&self->output, NULL);
  const guint64 written = dq_writer_written(self->writer);
  count(self, written);
  g_clear_pointer(&self->writer, dq_writer_free);
  dq_watch_check(&self->output.watch, written, NULL);
  if (self->output.watch.was_truncated) {
    if (dq_file_size(file) >= written)
      withdraw_descriptions(self);
    return FALSE;
  }
  const guint64 kept = self->index && self->all_frames ? self->whole_end : written;
  count(self, kept);
  dq_file_cut(file, kept, NULL);
  if (!self->syncer.has_failed && dq_file_has_name(file))
    checkpoint_now(self, FALSE, NULL);
  return FALSE;
}

static gboolean write_record(DqSegment *segment, const DqRecord *record, GError **error) {
  FrameFile *self = (FrameFile *)segment;
  const gboolean has_line = is_indexed(self, record);
  if (self->array && !dq_array_add(self->array, record, segment->size, error)) {
    if (self->writer)
      dq_writer_flush(self->writer, FALSE, NULL);
    return give_up(self);
  }
  if ((!self->writer && !begin(self, record, error)) || (has_line && !open_index(self, error)) ||
      (self->meta_path && !self->meta_is_open && !checkpoint_now(self, TRUE, error)))
    return give_up(self);
  if (has_line)
    dq_index_add(self->index, record, segment->size);
  self->all_frames &= record->info != NULL;
  self->output.may_be_longer = self->all_frames && self->index;
  segment->size += record->bytes.size;
  dq_report_add(self->report, DQ_RECORD_FRAMES, record->info && !has_line);
  if (!dq_writer_append(self->writer, &record->bytes, error))
    return give_up(self);
  count(self, dq_writer_written(self->writer));
  return TRUE;
}

static gboolean start_checkpoint(FrameFile *self, GError **error) {
  const DqStatus status = dq_syncer_poll(&self->syncer, error);
  if (status != DQ_OK)
    return status == DQ_AGAIN;
  if (self->index && !dq_index_check_kept(self->index, error))
    return FALSE;
  if (self->counted_bytes > self->checkpoint_end) {
    prepare_checkpoint(self, TRUE);
    dq_syncer_start(&self->syncer);
  }
  return TRUE;
}

static gboolean flush(DqSegment *segment, DqFlush how, GError **error) {
  FrameFile *self = (FrameFile *)segment;
  if (!self->writer && (how != DQ_FLUSH_END || !dq_output_may_be_empty(&self->output)))
    return TRUE;
  if ((!self->writer && !begin(self, NULL, error)) ||
      !dq_writer_flush(self->writer, how == DQ_FLUSH_PAUSE, error))
    return give_up(self);
  count(self, dq_writer_written(self->writer));
  if (must_stay_hidden(self))
    return TRUE;
  return ((!self->output.draft || dq_output_publish(&self->output, error)) &&
          dq_output_check(&self->output, self->counted_bytes, error) &&
          (how != DQ_FLUSH_PAUSE || start_checkpoint(self, error))) ||
         give_up(self);
}

static gboolean sync_files(DqSegment *segment, GError **error) {
  FrameFile *self = (FrameFile *)segment;
  if (!self->writer || !dq_syncer_wait(&self->syncer, error))
    return !self->writer;
  const gboolean is_synced =
      self->counted_bytes == self->checkpoint_end && !(self->meta_path && self->meta_is_open);
  return (!self->index || dq_index_check_kept(self->index, error)) &&
         (is_synced || checkpoint_now(self, FALSE, error));
}

static void free_file(DqSegment *segment) {
  FrameFile *self = (FrameFile *)segment;
  dq_syncer_wait(&self->syncer, NULL);
  g_clear_pointer(&self->writer, dq_writer_free);
  g_clear_pointer(&self->index, dq_index_free);
  g_clear_pointer(&self->array, dq_array_free);
  dq_output_close(&self->output);
  g_free(self->index_path);
  g_free(self->meta_path);
  g_free(self);
}

DqSegment *dq_frame_file_open(DqTarget *target, const DqRecordSettings *settings, DqReport *report,
                              GError **error) {
  FrameFile *self = g_new(FrameFile, 1);
  *self = (FrameFile){
      .segment = {.write = write_record, .flush = flush, .sync = sync_files, .free = free_file},
      .settings = settings,
      .report = report,
      .all_frames = TRUE,
      .syncer = {.sync = commit_checkpoint, .user_data = self}};
  if (open_files(self, target, error))
    return &self->segment;
  free_file(&self->segment);
  return NULL;
}
