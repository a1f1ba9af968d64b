/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/replay-file.h"

#include "base/log.h"
#include "base/text.h"
#include "formats/names.h"

#include <unistd.h>

gboolean dq_replay_check(const DqReplaySettings *settings, GError **error) {
  if (!dq_text_is_set(settings->location))
    return dq_refuse(error, "location is not set. Name the recording to read.");
  const DqFileFormat *format = dq_file_format_find(settings->format, settings->location);
  if (dq_file_format_is_capture(format))
    return dq_refuse(error, "location=%s is a capture. Read it with daqirisrc.",
                     settings->location);
  if (!settings->format && dq_name_ends_in(settings->location, format->archive_ending))
    return dq_refuse(error, "location=%s is an archive. Unpack it with tar, and name its %s.",
                     settings->location, format->ending);
  if (dq_text_is_set(settings->dataset) && format != &dq_hdf5_format)
    return dq_refuse(error,
                     "dataset is for HDF5, and location=%s does not end in .h5 or .nxs. Set "
                     "format=hdf5, or leave it out.",
                     settings->location);
  if (settings->packet_size && dq_file_format_is_array(format))
    return dq_refuse(error, "packet-size=%u is for raw files. Leave it out, or set format=raw.",
                     settings->packet_size);
  return TRUE;
}

static const DqFileFormat *find_format(const DqReplaySettings *settings) {
  const DqFileFormat *format = dq_file_format_find(settings->format, settings->location);
  g_autofree char *index = dq_name_of_index(settings->location);
  if (!*format->signature || !dq_file_has_data(index))
    return format;
  g_auto(DqFile) file = dq_file_peek(settings->location);
  char start[sizeof format->signature];
  return pread(file.fd, start, sizeof start, 0) == sizeof start &&
                 memcmp(start, format->signature, sizeof start) == 0
             ? format
             : &dq_raw_format;
}

/* Opens the file of samples, and lists its frames by the index if there is one. */
static DqFrameIndex *open_recording(DqFile *file, const DqReplaySettings *settings,
                                    DqReport *report, GError **error) {
  const DqFileFormat *format = find_format(settings);
  const DqReplayInput input = {.settings = settings, .file = file, .report = report};
  g_autofree char *path = dq_name_of_samples(format, settings->location);
  g_autofree char *index = dq_name_of_index(path);
  const gboolean uses_index =
      !settings->packet_size && !format->holds_index && dq_file_has_data(index);
  if ((!uses_index && format->find_samples && !format->find_samples(&input, &path, error)) ||
      !dq_file_open_to_read(file, path, error))
    return NULL;
  dq_log_info(report, "Opened \"%s\" as %s, %s an index", path, format->name,
              uses_index ? "with" : "without");
  if (!uses_index)
    return format->list_frames(&input, error);
  if (!format->has_own_header || format->has_own_header(file))
    return dq_frame_index_read(&input, index, format->header_size, error);
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "\"%s\" has been saved anew since \"%s\" was written. Move that index away.", path,
              index);
  return NULL;
}

DqReplayFile *dq_replay_file_open(const DqReplaySettings *settings, DqReport *report,
                                  GError **error) {
  if (!dq_replay_check(settings, error))
    return NULL;
  g_autoptr(DqReplayFile) self = g_new0(DqReplayFile, 1);
  self->frames = open_recording(&self->file, settings, report, error);
  if (!self->frames)
    return NULL;
  self->input = (DqReaderInput){
      .file = &self->file, .decode = self->frames->read_samples, .source = self->frames};
  return g_steal_pointer(&self);
}

void dq_replay_file_free(DqReplayFile *self) {
  dq_reader_input_clear(&self->input);
  if (self->frames) {
    g_clear_error(&self->frames->failure);
    self->frames->free(self->frames);
  }
  dq_file_close(&self->file);
  g_free(self);
}
