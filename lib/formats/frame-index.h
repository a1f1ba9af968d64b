/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The frames of a recording that is replayed, by their number from 0. One thread at a time. */
#pragma once

#include "formats/record.h"
#include "io/reader.h"

#include <math.h>

/* Where no times are known, frames and packets are this far apart. */
#define DQ_UNTIMED_PERIOD DQ_MILLISECOND
#define DQ_UNTIMED_PACKET_PERIOD DQ_MICROSECOND

/* Times and durations are capped at this many nanoseconds, so that no sum of them overflows. */
#define DQ_LONGEST_TIME 0x1p60

/* The nanoseconds that a frame of @type lasts, or 0 if it has no rate. */
static inline gint64 dq_duration_of(const DqFrameType *type) {
  return llround(MIN(dq_frame_type_duration(type) * DQ_SECOND, DQ_LONGEST_TIME));
}

extern const char *const dq_replay_counters[];
enum { DQ_REPLAY_BYTES, DQ_REPLAY_FRAMES, DQ_REPLAY_PACKETS, DQ_REPLAY_UNLISTED, DQ_REPLAY_LOST };

typedef struct DqFrameIndex DqFrameIndex;
struct DqFrameIndex {
  /* Describes a frame, and gives the @offset of its samples in the file. The caller clears the
   * record's frame, which has no memory yet. The caps live as long as the index. Where they are
   * NULL, the frame's type tells, if it has one. The PTS never falls from one frame to the next. */
  gboolean (*get)(DqFrameIndex *frame_index, guint64 number, DqRecord *record, guint64 *offset,
                  GError **error);
  gint64 (*find_pts)(DqFrameIndex *frame_index, guint64 number); /* Any thread may call this. */
  DqReadFunc read_samples; /* Optional, for samples that the file does not have as they are. */
  void (*free)(DqFrameIndex *frame_index);
  guint64 count;
  gint64 end_pts;
  gboolean is_recorded; /* The indices and times are from an index that a sink wrote. */
  GError *failure; /* Owned. It says why there are no more frames, if the recording is cut off. */
};

/* The properties of filesrc-gds. */
typedef struct {
  char *location, *dataset;
  guint format; /* Its number in dq_file_formats, or 0 to go by the ending of @location. */
  guint packet_size, burst_size;
  guint64 frame_samples;
  DqTypeReader read_type; /* This is no property. */
} DqReplaySettings;

/* The recording whose frames are to be listed. @report gets notices of what is left out. */
typedef struct {
  const DqReplaySettings *settings;
  const DqFile *file;
  DqReport *report;
} DqReplayInput;

/* From the index at @path, for a file that begins with a header of @header_size bytes. */
DqFrameIndex *dq_frame_index_read(const DqReplayInput *input, const char *path, guint header_size,
                                  GError **error);
/* From the @text of an index, for @size bytes of frames. Messages call it @name. Bytes that it does
 * not list are the caller's to report. */
DqFrameIndex *dq_frame_index_parse(const DqReplayInput *input, const char *name, GBytes *text,
                                   guint64 size, GError **error);
