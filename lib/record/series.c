/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/series.h"

#include "base/log.h"
#include "io/side-files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define MARK "user.daqiri.series"
/* The mark of an open file is renewed several times a second. One that was changed this much later
 * was changed by somebody else, after a crash. */
#define MARK_LAG (3 * DQ_SECOND)
/* Without a mark, a larger number than this is taken for a date, and not for a file of a series. */
#define LARGEST_UNMARKED 99999

struct DqSeries {
  const DqRecordSettings *settings;
  DqReport *report;
  DqNames names;
  DqTimedNames *timed_names; /* NULL unless location has a place for the time. */
  GPtrArray *timed_paths;    /* Then these are the files' paths, by their numbers. */
  guint64 first, next;       /* The numbers of this run's first file, and of its next. */
  GArray *earlier;           /* The numbers that existed at the start, until the first data. */
  GArray *ring;              /* The numbers that max-files counts, oldest first. */
  char *model;
  char *aside; /* The folder for files that were in the way, once there is one. */
  gboolean has_warned;
};

static char *make_mark(const DqSeries *self, guint64 number) {
  g_autofree char *pattern =
      g_strdup_printf("%s%%0%ud%s", self->names.before, self->names.digits, self->names.after);
  g_autofree char *name = g_path_get_basename(pattern);
  return g_strdup_printf("%s/%lu", name, number);
}

static gint64 to_nanoseconds(struct timespec time) {
  return time.tv_sec * DQ_SECOND + time.tv_nsec;
}

void dq_target_mark(const DqTarget *target, const DqFile *file, gboolean is_finished) {
  struct stat status;
  if (!target->mark || fstat(file->fd, &status) != 0) {
    fremovexattr(file->fd, MARK);
    return;
  }
  g_autofree char *mark = g_strdup_printf(
      "%s/%s/%ld", target->mark, is_finished ? "finished" : "open", to_nanoseconds(status.st_mtim));
  fsetxattr(file->fd, MARK, mark, strlen(mark), 0);
}

void dq_target_clear(DqTarget *target) {
  g_clear_pointer(&target->path, g_free);
  g_clear_pointer(&target->mark, g_free);
  g_clear_pointer(&target->model, g_free);
}

static char *find_path(const DqSeries *self, guint64 number) {
  return self->timed_names ? g_strdup(self->timed_paths->pdata[number])
                           : dq_names_get(&self->names, number);
}

/* A file and those beside it. The data comes first, so that it is never there without its index. */
static GStrv list_files(const DqSeries *self, guint64 number) {
  GStrv paths = g_new0(char *, 4);
  paths[0] = find_path(self, number);
  paths[1] = dq_name_of_index(paths[0]);
  paths[2] = dq_name_of_meta(dq_file_format_to_record(self->settings), paths[0]);
  return paths;
}

/* Whether the attribute @found shows that the file is unchanged since the series marked it. It also
 * gives the time of the series' @last_change, after which a change of the metadata is an edit. */
static gboolean fits_mark(const char *found, const char *mark, const struct stat *status,
                          gint64 *last_change) {
  g_auto(GStrv) parts =
      g_strsplit(g_str_has_prefix(found, mark) ? found + strlen(mark) : "", "/", 0);
  if (g_strv_length(parts) != 3 || *parts[0])
    return FALSE;
  const gint64 marked = g_ascii_strtoll(parts[2], NULL, 10),
               modified = to_nanoseconds(status->st_mtim);
  const gboolean is_finished = g_str_equal(parts[1], "finished");
  *last_change = is_finished ? to_nanoseconds(status->st_ctim) : MIN(marked, modified) + MARK_LAG;
  return is_finished ? modified == marked : modified <= *last_change;
}

/* On a file system without extended attributes, a series knows only the files of this run. */
static gboolean is_own(const DqSeries *self, guint64 number) {
  g_auto(GStrv) paths = list_files(self, number);
  g_autofree char *mark = make_mark(self, number);
  char found[2 * NAME_MAX] = "";
  struct stat status;
  gint64 last_change;
  if (stat(paths[0], &status) != 0)
    return FALSE;
  if (getxattr(paths[0], MARK, found, sizeof found - 1) < 0)
    return errno == ENOTSUP && number >= self->first && number < self->next && !self->earlier;
  return fits_mark(found, mark, &status, &last_change) &&
         (!paths[2] || stat(paths[2], &status) != 0 ||
          to_nanoseconds(status.st_mtim) <= last_change);
}

static gboolean remove_files(const DqSeries *self, guint64 number, GError **error) {
  g_auto(GStrv) paths = list_files(self, number);
  dq_log_info(self->report, "Removing \"%s\", which this series wrote", paths[0]);
  for (guint i = 0; paths[i]; i++)
    if (!dq_file_remove(paths[i], error))
      return FALSE;
  return TRUE;
}

/* Moves a file and those beside it into a folder. They keep their names, so that they still open.
 */
static gboolean move_aside(DqSeries *self, guint64 number, GError **error) {
  g_auto(GStrv) paths = list_files(self, number);
  if (!self->aside) {
    g_autofree char *folder = g_path_get_dirname(paths[0]);
    self->aside = g_build_filename(folder, "earlier-XXXXXX", NULL);
    if (!g_mkdtemp_full(self->aside, 0777))
      return dq_file_fail(self->aside, "create", error);
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "\"%s\" is in the way, and nothing proves that this series wrote it. Such "
                     "files are moved to \"%s\", and not overwritten.",
                     paths[0], self->aside);
  }
  for (guint i = 0; paths[i]; i++) {
    g_autofree char *name = g_path_get_basename(paths[i]);
    g_autofree char *moved = g_build_filename(self->aside, name, NULL);
    if (rename(paths[i], moved) != 0 && errno != ENOENT)
      return dq_file_fail(paths[i], "move", error);
  }
  return TRUE;
}

static void leave_alone(DqSeries *self, guint64 number) {
  g_autofree char *path = find_path(self, number);
  if (self->has_warned || !dq_file_has_data(path))
    return;
  self->has_warned = TRUE;
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "\"%s\" has a name that fits this series, but nothing proves that the series "
                   "wrote it as it is now. Such files are left alone.",
                   path);
}

/* The number of an earlier series' last file. FALSE if there is no such series. */
static gboolean find_last(const DqSeries *self, guint64 *last) {
  for (guint needs_mark = 2; needs_mark-- > 0;)
    for (guint i = self->earlier->len; i-- > 0;) {
      *last = g_array_index(self->earlier, guint64, i);
      if (needs_mark ? is_own(self, *last) : *last <= LARGEST_UNMARKED)
        return TRUE;
    }
  return FALSE;
}

static gboolean look_at_earlier(DqSeries *self, GError **error) {
  const DqRecordSettings *settings = self->settings;
  guint64 last;
  self->earlier = dq_names_find(&self->names);
  if (!find_last(self, &last))
    return TRUE;
  g_autofree char *path = dq_names_get(&self->names, last);
  g_autofree char *next = dq_names_get(&self->names, last + 1);
  if (!dq_file_check_idle(path, error) || !dq_file_check_idle(next, error))
    return FALSE;
  if (!settings->overwrite && !settings->append)
    return dq_fail(error, DQ_ERROR_EXISTS,
                   "\"%s\" exists, from an earlier series. Choose another location, or set "
                   "overwrite=true or append=true.",
                   path);
  self->model = g_steal_pointer(&path);
  self->first = self->next = settings->append ? last + 1 : 0;
  for (guint i = 0; settings->append && settings->max_files && i < self->earlier->len; i++) {
    const guint64 number = g_array_index(self->earlier, guint64, i);
    if (is_own(self, number))
      g_array_append_val(self->ring, number);
    else
      leave_alone(self, number);
  }
  return TRUE;
}

/* The first file has no name until its data comes, so a trial shows that it can be made. */
static gboolean begin_timed(DqSeries *self, GError **error) {
  g_auto(DqFile) trial = {0};
  self->timed_names = dq_timed_names_new(self->settings);
  self->timed_paths = g_ptr_array_new_with_free_func(g_free);
  return dq_file_open_beside(&trial, self->settings->location, DQ_DRAFT, NULL, error) &&
         dq_file_remove(trial.path, error);
}

DqSeries *dq_series_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  DqSeries *self = g_new(DqSeries, 1);
  *self = (DqSeries){
      .settings = settings, .report = report, .ring = g_array_new(FALSE, FALSE, sizeof(guint64))};
  if (!dq_names_init(&self->names, settings, error) ||
      !(dq_names_are_timed(settings) ? begin_timed : look_at_earlier)(self, error))
    g_clear_pointer(&self, dq_series_free);
  return self;
}

void dq_series_free(DqSeries *self) {
  dq_names_clear(&self->names);
  g_clear_pointer(&self->timed_names, dq_timed_names_free);
  g_clear_pointer(&self->timed_paths, g_ptr_array_unref);
  g_clear_pointer(&self->earlier, g_array_unref);
  g_array_unref(self->ring);
  g_free(self->model);
  g_free(self->aside);
  g_free(self);
}

static char *choose_timed_path(DqSeries *self, gint64 time) {
  char *path = dq_timed_names_next(self->timed_names, self->next, time);
  g_autofree char *wanted = g_strdup(path);
  while (!self->settings->overwrite && dq_file_has_data(path)) {
    g_free(path);
    path = dq_timed_names_next(self->timed_names, self->next, time);
  }
  if (!g_str_equal(path, wanted) && !self->has_warned) {
    self->has_warned = TRUE;
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "\"%s\" exists, so the recording goes to \"%s\". With overwrite=true it would "
                     "be replaced.",
                     wanted, path);
  }
  g_ptr_array_add(self->timed_paths, g_strdup(path));
  return path;
}

static char *choose_numbered_path(DqSeries *self, GError **error) {
  g_autofree char *path = dq_names_get(&self->names, self->next);
  while (!self->settings->overwrite && dq_file_has_data(path)) {
    leave_alone(self, self->next++);
    g_free(path);
    path = dq_names_get(&self->names, self->next);
  }
  if (!self->earlier && dq_file_has_data(path) && !move_aside(self, self->next, error))
    return NULL;
  return g_steal_pointer(&path);
}

gboolean dq_series_next(DqSeries *self, gint64 time, DqTarget *target, GError **error) {
  g_autofree char *path =
      self->timed_names ? choose_timed_path(self, time) : choose_numbered_path(self, error);
  if (!path)
    return FALSE;
  if (self->settings->max_files)
    g_array_append_val(self->ring, self->next);
  *target = (DqTarget){.path = g_strdup(path),
                       .mark = make_mark(self, self->next++),
                       .model = self->model,
                       .series = self,
                       .has_data = !self->earlier};
  self->model = g_steal_pointer(&path);
  return TRUE;
}

/* Removes the earlier series. Files without its mark whose numbers count up from 0 are moved aside,
 * because they would pass for part of the new series. */
static gboolean clear_earlier(DqSeries *self, GError **error) {
  const guint64 *numbers = (const guint64 *)self->earlier->data;
  for (guint i = 0; i < self->earlier->len; i++) {
    g_autofree char *path = dq_names_get(&self->names, numbers[i]);
    if (is_own(self, numbers[i]) && !dq_file_check_unread(path, error))
      return FALSE;
  }
  for (guint i = 0; i < self->earlier->len; i++) {
    gboolean is_done = TRUE;
    if (is_own(self, numbers[i]))
      is_done = remove_files(self, numbers[i], error);
    else if (numbers[i] == i)
      is_done = move_aside(self, numbers[i], error);
    else
      leave_alone(self, numbers[i]);
    if (!is_done)
      return FALSE;
  }
  return TRUE;
}

gboolean dq_series_begin(DqSeries *self, GError **error) {
  if (!self->earlier)
    return TRUE;
  const gboolean is_done = !self->settings->overwrite || clear_earlier(self, error);
  g_clear_pointer(&self->earlier, g_array_unref);
  return is_done;
}

gboolean dq_series_prune(DqSeries *self, GError **error) {
  for (; !self->earlier && self->ring->len > self->settings->max_files;
       g_array_remove_index(self->ring, 0)) {
    const guint64 number = g_array_index(self->ring, guint64, 0);
    if (!is_own(self, number))
      leave_alone(self, number);
    else if (!remove_files(self, number, error))
      return FALSE;
  }
  return TRUE;
}
