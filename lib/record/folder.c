/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/folder.h"

#include "record/segments.h"

typedef struct {
  DqDestination destination;
  DqRecordSettings each; /* For one file. */
  DqReport *report;
  DqSeries *series; /* NULL for a single file. */
  gboolean has_opened;
  char *first; /* A file that is removed again if no data comes. */
} Folder;

static gboolean prune(DqDestination *destination, GError **error) {
  return dq_series_prune(((Folder *)destination)->series, error);
}

static DqSegment *open_next(DqDestination *destination, GError **error) {
  Folder *self = (Folder *)destination;
  g_auto(DqTarget) target = {0};
  if (self->each.format == DQ_RECORDING_PACKETS)
    return dq_packet_files_open(self->series, &self->each, self->report, error);
  if (!self->series)
    target.path = g_strdup(self->each.location);
  else if (!dq_series_next(self->series, &target, error))
    return NULL;
  target.is_closing = &destination->is_closing;
  g_autofree char *path = g_strdup(target.path);
  DqSegment *segment = (dq_recording_holds_packets(self->each.format)
                            ? dq_capture_file_open
                            : dq_frame_file_open)(&target, &self->each, self->report, error);
  g_clear_pointer(&self->first, g_free);
  if (segment && !self->has_opened && (self->series || self->each.wait_for_start))
    self->first = g_steal_pointer(&path);
  self->has_opened = TRUE;
  return segment;
}

DqDestination *dq_folder_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  DqSeries *series = NULL;
  if (dq_names_are_numbered(settings) && !(series = dq_series_new(settings, report, error)))
    return NULL;
  Folder *self = g_new(Folder, 1);
  *self =
      (Folder){.destination = {.open_next = open_next,
                               .prune = settings->max_files ? prune : NULL,
                               .is_numbered = series && settings->format != DQ_RECORDING_PACKETS},
               .each = *settings,
               .report = report,
               .series = series};
  self->each.append &= !series;
  return &self->destination;
}

void dq_folder_free(DqDestination *destination) {
  Folder *self = (Folder *)destination;
  if (self->first && !dq_file_has_data(self->first) &&
      !g_file_test(self->first, G_FILE_TEST_IS_SYMLINK))
    dq_file_remove(self->first, NULL);
  g_free(self->first);
  g_clear_pointer(&self->series, dq_series_free);
  g_free(self);
}
