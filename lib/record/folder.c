/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The destination that is a folder of files. */
#include "base/log.h"
#include "record/files.h"

typedef struct {
  DqDestination destination;
  DqRecordSettings each; /* The settings for each file. In a series, no file is appended to. */
  DqReport *report;
  DqSeries *series; /* NULL for a single file. */
  gboolean has_opened;
  char *first; /* A file that is removed again if no data comes. */
} Folder;

static gboolean prune(DqDestination *destination, GError **error) {
  return dq_series_prune(((Folder *)destination)->series, error);
}

static DqSegment *open_next(DqDestination *destination, gint64 time, GError **error) {
  Folder *self = (Folder *)destination;
  g_auto(DqTarget) target = {0};
  const DqFileFormat *format = dq_file_format_to_record(&self->each);
  if (format->has_file_per_packet)
    return dq_packet_files_open(self->series, &self->each, self->report, error);
  if (!self->series)
    target.path = g_strdup(self->each.location);
  else if (!dq_series_next(self->series, time, &target, error))
    return NULL;
  target.is_closing = &destination->is_closing;
  g_autofree char *path = g_strdup(target.path);
  DqSegment *segment = (dq_file_format_is_capture(format)
                            ? dq_capture_file_open
                            : dq_frame_file_open)(&target, &self->each, self->report, error);
  g_clear_pointer(&self->first, g_free);
  if (segment && !self->has_opened &&
      (self->series || dq_record_settings_are_selective(&self->each)))
    self->first = g_steal_pointer(&path);
  self->has_opened = TRUE;
  return segment;
}

static void free_folder(DqDestination *destination) {
  Folder *self = (Folder *)destination;
  if (self->first && !dq_file_has_data(self->first) &&
      !g_file_test(self->first, G_FILE_TEST_IS_SYMLINK))
    dq_file_remove(self->first, NULL);
  g_free(self->first);
  g_clear_pointer(&self->series, dq_series_free);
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
                                   .is_numbered = series && !format->has_file_per_packet},
                   .each = *settings,
                   .report = report,
                   .series = series};
  self->each.append &= !series;
  return &self->destination;
}
