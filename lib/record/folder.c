/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The destination that is a folder of files. */
#include "base/log.h"
#include "record/files.h"

#include <sys/stat.h>

typedef struct {
  DqDestination destination;
  DqRecordSettings each; /* The settings for each file. In a series, no file is appended to. */
  DqReport *report;
  DqSeries *series; /* NULL for a single file. */
  DqHdf5Run hdf5;
  gboolean has_opened;
  guint sequels; /* The number of the last file that went on after a break. */
} Folder;

static gboolean prune(DqDestination *destination, GError **error) {
  return dq_series_prune(((Folder *)destination)->series, error);
}

/* After run.dada come run_0001.dada and so on. No file that exists is touched. */
static void name_sequel(Folder *self, DqTarget *target) {
  const DqNoticeLevel level = self->sequels ? DQ_NOTICE_INFO : DQ_NOTICE_WARNING;
  g_auto(DqNames) names = {0};
  dq_names_init_plain(&names, self->each.location);
  names.before[strlen(names.before) - 1] = '_';
  names.digits = 4;
  do {
    g_free(target->path);
    target->path = dq_names_get(&names, ++self->sequels);
  } while (lstat(target->path, &(struct stat){0}) == 0);
  target->model = g_strdup(self->each.location);
  target->has_data = TRUE;
  dq_report_notice(self->report, level,
                   "The stream has a break or a new tuning, which this format cannot show. The "
                   "recording goes on in \"%s\".",
                   target->path);
}

static DqSegment *open_next(DqDestination *destination, gint64 time, GError **error) {
  Folder *self = (Folder *)destination;
  g_auto(DqTarget) target = {0};
  const DqFileFormat *format = dq_file_format_to_record(&self->each);
  if (format->has_file_per_packet)
    return dq_packet_files_open(self->series, &self->each, self->report, error);
  if (!self->series && self->has_opened)
    name_sequel(self, &target);
  else if (!self->series)
    target.path = g_strdup(self->each.location);
  else if (!dq_series_next(self->series, time, &target, error))
    return NULL;
  target.is_closing = &destination->is_closing;
  self->has_opened = TRUE;
  return format == &dq_hdf5_format
             ? dq_hdf5_file_open(&target, &self->each, &self->hdf5, self->report, error)
         : dq_file_format_is_capture(format)
             ? dq_capture_file_open(&target, &self->each, self->report, error)
             : dq_frame_file_open(&target, &self->each, self->report, error);
}

static void free_folder(DqDestination *destination) {
  Folder *self = (Folder *)destination;
  g_clear_pointer(&self->series, dq_series_free);
  dq_hdf5_run_clear(&self->hdf5);
  g_free(self);
}

DqDestination *dq_folder_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  const DqFileFormat *format = dq_file_format_to_record(settings);
  if (dq_file_format_is_capture(format)) {
    dq_report_label(report, "io", "pwrite");
    dq_log_info(report, "Writing with pwrite, because each write must hold whole packets");
  }
  DqSeries *series = NULL;
  if (dq_names_are_numbered(settings) && !(series = dq_series_new(settings, report, error)))
    return NULL;
  Folder *self = g_new(Folder, 1);
  *self = (Folder){.destination = {.open_next = open_next,
                                   .prune = settings->max_files ? prune : NULL,
                                   .free = free_folder,
                                   .is_numbered = series && !format->has_file_per_packet,
                                   .goes_on_at_breaks = format->is_unbroken},
                   .each = *settings,
                   .report = report,
                   .series = series};
  self->each.append &= !series;
  return &self->destination;
}
