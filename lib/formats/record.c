/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/record.h"

#include "base/text.h"
#include "formats/names.h"

DqRecordingFormat dq_recording_format(DqRecordingFormat format, const char *location) {
  static const char *const endings[] = {[DQ_RECORDING_NPY] = ".npy",
                                        [DQ_RECORDING_SIGMF] = DQ_SIGMF_DATA,
                                        [DQ_RECORDING_PCAP] = ".pcap",
                                        [DQ_RECORDING_PCAPNG] = ".pcapng"};
  for (guint i = DQ_RECORDING_NPY; i < G_N_ELEMENTS(endings) && format == DQ_RECORDING_AUTO; i++)
    format = dq_name_ends_in(location, endings[i]) ? i : format;
  return format == DQ_RECORDING_AUTO ? DQ_RECORDING_RAW : format;
}

static gboolean check_format(const DqRecordSettings *settings, GError **error) {
  const char *location = settings->location;
  const DqRecordingFormat format = dq_recording_format(settings->format, location);
  if (!dq_name_ends_in(location, DQ_SIGMF_DATA) &&
      (format == DQ_RECORDING_SIGMF ||
       (!settings->format &&
        (dq_name_ends_in(location, DQ_SIGMF_META) || dq_name_ends_in(location, ".sigmf")))))
    return dq_refuse(error, "location=%s is no name for SigMF's samples. End it in %s.", location,
                     DQ_SIGMF_DATA);
  if (format != DQ_RECORDING_PACKETS)
    return (!settings->packet_offset && !settings->from_link) ||
           dq_refuse(error, "packet-offset and offset-base are for format=packets. Set that, or "
                            "leave them out.");
  return (!settings->max_file_size && !settings->max_file_duration && !settings->max_files) ||
         dq_refuse(error, "format=packets makes a file of each packet. Leave out max-file-size, "
                          "max-file-duration and max-files.");
}

gboolean dq_record_settings_check(const DqRecordSettings *settings, GError **error) {
  if (!dq_text_is_set(settings->location))
    return dq_refuse(error, "location is not set. Name what to record to.");
  if (settings->overwrite && settings->append)
    return dq_refuse(error, "overwrite=true and append=true contradict each other. Keep one.");
  if (!check_format(settings, error))
    return FALSE;
  if (settings->max_files && !dq_names_are_numbered(settings))
    return dq_refuse(error,
                     "max-files=%u needs a series of files. Set max-file-size or "
                     "max-file-duration.",
                     settings->max_files);
  if (settings->max_file_duration && settings->max_file_duration < DQ_MILLISECOND)
    return dq_refuse(error,
                     "max-file-duration=%lu is less than a millisecond. It counts nanoseconds: a "
                     "minute is 60000000000.",
                     settings->max_file_duration);
  g_auto(DqNames) names = {0};
  return !dq_names_are_numbered(settings) || dq_names_init(&names, settings, error);
}
