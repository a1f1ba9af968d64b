/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is recorded or replayed, and the settings that say how. */
#pragma once

#include "data/burst.h"
#include "data/frame.h"
#include "formats/metadata.h"

/* One buffer, or some of its packets. A function that takes a `const DqRecord *` borrows all that
 * it points to. */
typedef struct {
  gint64 time; /* Of its arrival, since 1970. */
  /* The frame's own, or where that has none, an estimate from the last frame that had one. */
  gint64 sensor_time;
  gboolean has_sensor_time;

  /* The formats that hold packets get @count of them from @first on, in host memory. */
  DqBurst *burst;
  guint first, count;

  /* The other formats get this. It has no info if it is only bytes, and no type if the caps do not
   * describe its bytes exactly. */
  DqFrame frame;
  const char *caps;
  gint64 pts;      /* Negative if it is not known. */
  gint64 duration; /* 0 if it is not known. */
  gboolean discont;
  /* A trigger has left out the frames from the index @paused_from up to this one. */
  gboolean follows_pause;
  guint64 paused_from;
  /* It is the first part of a frame that was cut. Such a part counts as renumbered, but the index
   * of the whole frame still shows whether others were lost before it. */
  gboolean has_whole_index;
  gboolean
      has_filled_holes; /* Its holes are no zeros. Only HDF5, which replaces them, notes this. */
} DqRecord;

/* The time that files rotate by and are named after, and that a trigger reaches back from. */
static inline gint64 dq_record_time(const DqRecord *record) {
  return record->burst             ? record->burst->packets[record->first].time
         : record->has_sensor_time ? record->sensor_time
                                   : record->time;
}

/* The properties of filesink-gds and daqiris3sink. */
typedef struct {
  char *location, *description, *metadata_path;
  guint format; /* Its number in dq_file_formats, or 0 to go by the ending of @location. */
  gboolean overwrite;
  guint64 max_file_size, max_file_duration;
  char *start_at, *stop_at;
  gboolean wait_for_start;
  guint pre_trigger_ms;
  guint64 pre_trigger_size;
  guint64 buffer_size; /* The most bytes that wait for the disk or the store. */

  /* Only for files. */
  gboolean append;
  guint max_files, packet_offset;
  int compression; /* A DqCompression. */
  guint compression_threads;
  int from_link; /* packet-offset counts from the Ethernet header. */

  /* These three are no properties. */
  DqTypeReader read_type;
  DqTypeWriter write_type;
  DqMetadata *metadata; /* From the start on, if there is a @metadata_path. */
} DqRecordSettings;

/* Whether a run may well record nothing, and then leaves all files alone. */
gboolean dq_record_settings_are_selective(const DqRecordSettings *settings);

/* Reads start-at and stop-at. One that is not set gives the earliest or the latest time. */
gboolean dq_record_settings_read_span(const DqRecordSettings *settings, gint64 *start, gint64 *stop,
                                      GError **error);

/* Refuses settings that contradict each other. It opens nothing. */
gboolean dq_record_settings_check(const DqRecordSettings *settings, GError **error);

/* With format=auto, refuses a location whose ending promises a format that the sinks do not write,
 * such as .wav. It passes if the @first bytes of the stream begin as that format does, because an
 * encoder upstream has then made it. Give no bytes for a stream that is known to be raw. */
gboolean dq_ending_check(const DqRecordSettings *settings, const guint8 *first, gsize size,
                         GError **error);
