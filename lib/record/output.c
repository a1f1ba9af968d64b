/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/output.h"

#include "base/log.h"
#include "io/side-files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Space is reserved for as much again as this run has written, within these limits. */
#define LEAST_RESERVE DQ_MIB
#define MOST_RESERVE (256 * DQ_MIB)

static gboolean is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A source that reads what is appended would never end. Stock sources take no lock, so this looks
 * at all descriptors of the process. */
static gboolean check_not_read_here(const DqFile *file, GError **error) {
  g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
  struct stat own, other;
  if (!descriptors || fstat(file->fd, &own) != 0)
    return TRUE;
  for (const char *name; (name = g_dir_read_name(descriptors));) {
    const int fd = (int)g_ascii_strtoll(name, NULL, 10);
    if (fstat(fd, &other) == 0 && is_same_file(&own, &other) &&
        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
      return dq_fail(error, DQ_ERROR_BUSY,
                     "Cannot append to \"%s\", because this program is reading it. Choose another "
                     "location.",
                     file->path);
  }
  return TRUE;
}

static gboolean check_readers(const DqOutput *self, GError **error) {
  if (!self->file.size)
    return TRUE;
  return self->settings->append ? check_not_read_here(&self->file, error)
                                : dq_file_check_unread(self->file.path, error);
}

static gboolean open_draft(DqOutput *self, GError **error) {
  g_auto(DqFile) model = dq_file_peek(self->target.model);
  if (!dq_file_open_beside(&self->file, self->target.path, DQ_DRAFT, &model, error))
    return FALSE;
  flock(self->file.fd, LOCK_EX | LOCK_NB);
  self->draft = self->file.path;
  self->file.path = g_strdup(self->target.path);
  return TRUE;
}

static gboolean open_named(DqOutput *self, gboolean may_exist, GError **error) {
  const gboolean is_new = access(self->target.path, F_OK) != 0;
  const gboolean is_open = dq_file_open_regular(&self->file, self->target.path, may_exist, error);
  self->is_provisional = is_new && is_open && !self->file.size;
  return is_open;
}

gboolean dq_output_open(DqOutput *self, DqTarget *target, const DqRecordSettings *settings,
                        DqReport *report, GError **error) {
  *self = (DqOutput){.settings = settings, .report = report, .target = *target};
  *target = (DqTarget){0};
  if (self->target.has_data && lstat(self->target.path, &(struct stat){0}) != 0)
    return open_draft(self, error);
  return open_named(self, settings->overwrite || settings->append, error) &&
         check_readers(self, error);
}

/* The index and the metadata that describe the file, by its own name and by that of a link to it.
 */
static GPtrArray *list_side_files(const DqOutput *self) {
  const DqFileFormat *format = dq_file_format_to_record(self->settings);
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  g_autofree char *real = realpath(self->file.path, NULL);
  const char *names[] = {dq_path_is_descriptor(self->file.path) ? NULL : self->file.path,
                         g_file_test(self->file.path, G_FILE_TEST_IS_SYMLINK) ? real : NULL};
  for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
    if (names[i])
      g_ptr_array_add(paths, dq_name_of_index(names[i]));
    if (names[i] && format->meta_ending)
      g_ptr_array_add(paths, dq_name_of_meta(format, names[i]));
  }
  return paths;
}

/* A link that led nowhere stays, and so does a file that somebody else has put there or written to.
 * Side files from before have been set aside if the recording has begun. */
static void remove_provisional(const DqOutput *self) {
  g_autofree char *real = realpath(self->file.path, NULL);
  struct stat opened, named;
  if (!real || fstat(self->file.fd, &opened) != 0 || stat(real, &named) != 0 ||
      !is_same_file(&opened, &named) || (opened.st_size && !self->has_begun))
    return;
  g_autoptr(GPtrArray) paths = list_side_files(self);
  for (guint i = 0; self->has_begun && i < paths->len; i++)
    if (dq_file_has_data(paths->pdata[i]))
      dq_file_remove(paths->pdata[i], NULL);
  dq_file_remove(real, NULL);
}

void dq_output_close(DqOutput *self) {
  if (self->reserved)
    dq_file_release_reserve(&self->file);
  if (self->has_begun)
    dq_log_info(self->report, "Closed \"%s\" with %lu bytes", self->file.path,
                dq_file_size(&self->file));
  if (self->has_begun && self->target.mark)
    dq_target_mark(&self->target, &self->file, TRUE);
  if (self->is_provisional)
    remove_provisional(self);
  if (self->draft)
    dq_file_remove(self->draft, NULL);
  g_free(self->draft);
  dq_watch_clear(&self->watch);
  dq_file_close(&self->file);
  dq_target_clear(&self->target);
}

gboolean dq_output_may_be_empty(const DqOutput *self) {
  if (self->file.size && !self->settings->append)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No data came, so \"%s\" still holds the earlier recording.", self->file.path);
  return !self->file.size;
}

/* The first data may come hours after the file was opened. */
static gboolean open_again_if_changed(DqOutput *self, GError **error) {
  struct stat opened, named;
  if (fstat(self->file.fd, &opened) == 0 && stat(self->file.path, &named) == 0 &&
      is_same_file(&opened, &named) && (guint64)opened.st_size == self->file.size)
    return TRUE;
  if (self->settings->append && self->file.size)
    return dq_fail(
        error, DQ_ERROR_WRITE,
        "Cannot append to \"%s\": it has changed since the pipeline started. Start again.",
        self->file.path);
  dq_file_close(&self->file);
  return open_named(self, self->settings->overwrite, error);
}

/* A new file takes the name, so that programs which are reading the old one, and its other hard
 * links, keep their data. Where the name cannot be given away, as in a folder that this user may
 * not write to, the file itself is emptied. */
static gboolean replace(DqOutput *self, GError **error) {
  DqFile *file = &self->file;
  g_autofree char *real = dq_path_is_descriptor(file->path) ? NULL : realpath(file->path, NULL);
  g_auto(DqFile) fresh = {0};
  file->size = 0;
  if (!real || !dq_file_open_beside(&fresh, real, DQ_DRAFT, file, NULL))
    return dq_file_cut(file, 0, error);
  flock(fresh.fd, LOCK_EX | LOCK_NB);
  if (rename(fresh.path, real) != 0)
    return dq_file_remove(fresh.path, error) && dq_file_cut(file, 0, error);
  const int old = file->fd;
  file->fd = fresh.fd;
  fresh.fd = old;
  return TRUE;
}

/* Side files whose recording is gone may be the only copy, so they are renamed and not replaced. */
static gboolean set_side_files_aside(const DqOutput *self, GError **error) {
  g_autoptr(GPtrArray) paths = list_side_files(self);
  for (guint i = 0; i < paths->len; i++)
    if (!dq_file_set_aside(paths->pdata[i], self->report, error))
      return FALSE;
  return TRUE;
}

gboolean dq_output_check_room_for_index(const char *path, GError **error) {
  g_autofree char *index = dq_name_of_index(path);
  g_auto(DqFile) trial = {0};
  if (access(index, F_OK) != 0 && errno != ENOENT)
    return dq_file_fail(index, "create", error);
  return dq_file_open_beside(&trial, index, DQ_DRAFT, NULL, error) &&
         dq_file_remove(trial.path, error);
}

/* The side files are removed first. If that fails, the old data is still there. */
static gboolean replace_recording(DqOutput *self, gboolean needs_index, GError **error) {
  g_autoptr(GPtrArray) paths = list_side_files(self);
  if (needs_index && !dq_output_check_room_for_index(self->file.path, error))
    return FALSE;
  for (guint i = 0; i < paths->len; i++)
    if (!dq_file_remove(paths->pdata[i], error))
      return FALSE;
  return replace(self, error);
}

gboolean dq_output_begin(DqOutput *self, gboolean needs_index, GError **error) {
  const DqTarget *target = &self->target;
  /* This may be a file of the earlier series, which is about to go. */
  g_auto(DqFile) model = dq_file_peek(target->model);
  if ((target->series && !dq_series_begin(target->series, error)) ||
      (!self->draft && !open_again_if_changed(self, error)) || !check_readers(self, error))
    return FALSE;
  if (!self->file.size ? !set_side_files_aside(self, error)
                       : !self->settings->append && !replace_recording(self, needs_index, error))
    return FALSE;
  if (model.fd >= 0)
    dq_file_copy_permissions(&self->file, &model);
  dq_target_mark(target, &self->file, FALSE);
  dq_watch_init(&self->watch, &self->file, self->report);
  self->first = self->file.size;
  self->has_begun = TRUE;
  dq_log_info(self->report, "Opened \"%s\" as %s, with %lu bytes to append to", self->file.path,
              dq_file_format_to_record(self->settings)->name, self->first);
  dq_report_add(self->report, DQ_RECORD_FILES, 1);
  return TRUE;
}

gboolean dq_output_must_stay_hidden(const DqOutput *self) {
  return self->draft && g_atomic_int_get(self->target.is_closing);
}

gboolean dq_output_publish(DqOutput *self, GError **error) {
  g_autofree char *draft = g_steal_pointer(&self->draft);
  self->is_provisional = FALSE;
  if (draft && !dq_file_name_draft(draft, self->file.path, error))
    return FALSE;
  if (draft)
    dq_watch_follow(&self->watch);
  dq_file_sync_folder(self->file.path);
  return TRUE;
}

gboolean dq_output_check(DqOutput *self, guint64 written, GError **error) {
  if (self->target.mark && written != self->marked)
    dq_target_mark(&self->target, &self->file, FALSE);
  self->marked = written;
  return dq_watch_check(&self->watch, written, error);
}

gboolean dq_output_prepare(DqOutput *self, guint64 written, guint64 end, GError **error) {
  const guint64 largest = self->settings->max_file_size;
  if (!dq_watch_check_length(&self->watch, MAX(written, self->extended), error))
    return FALSE;
  if (end <= self->reserved)
    return TRUE;
  const guint64 from = MAX(self->reserved, written);
  self->reserved = end + CLAMP(end - MIN(end, self->first), LEAST_RESERVE, MOST_RESERVE);
  if (largest)
    self->reserved = CLAMP(largest, end, self->reserved);
  /* The last of the disk is left to the index, and to other programs. */
  self->has_reserve = self->reserved - from <= dq_file_free_space(&self->file) / 4 &&
                      dq_file_reserve(&self->file, from, self->reserved);
  return TRUE;
}

/* It extends only into reserved space. A write that must allocate blocks is serialized anyway. */
void dq_output_extend(DqOutput *self, guint64 end) {
  if (self->may_be_longer && self->has_reserve && end > self->extended &&
      dq_file_size(&self->file) < self->reserved && dq_file_cut(&self->file, self->reserved, NULL))
    self->extended = self->reserved;
}

gboolean dq_output_trim(DqOutput *self, guint64 written, GError **error) {
  if (!self->extended)
    return TRUE;
  if (!dq_watch_check_length(&self->watch, self->extended, error))
    return FALSE;
  self->extended = 0;
  self->reserved = written;
  return dq_file_cut(&self->file, written, error);
}
