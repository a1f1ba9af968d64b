/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording: a series of segments at a destination, and the trigger that starts and stops it. One
 * thread at a time. */
#pragma once

#include "formats/format.h"

/* From this size on, a frame that gets a write of its own costs less than one that is copied. */
#define DQ_LEAST_IN_PLACE (DQ_MIB / 2)

/* A destination may add counters of its own after these. */
#define DQ_RECORD_COUNTER_NAMES                                                                    \
  "bytes", "frames", "packets", "files", "skipped", "buffered", "buffered-peak"
typedef enum {
  DQ_RECORD_BYTES,
  DQ_RECORD_FRAMES,
  DQ_RECORD_PACKETS,
  DQ_RECORD_FILES,
  DQ_RECORD_SKIPPED,
  DQ_RECORD_BUFFERED,
  DQ_RECORD_BUFFERED_PEAK,
  DQ_RECORD_COUNTERS,
} DqRecordCounter;

typedef enum {
  DQ_FLUSH_PAUSE, /* More may come. This happens several times a second, with or without data. */
  DQ_FLUSH_CUT,   /* The stream was stopped before its end. */
  DQ_FLUSH_END,
} DqFlush;

/* One file or object of a recording. It counts what it has stored. Once it fails, only free it. */
typedef struct DqSegment DqSegment;
struct DqSegment {
  gboolean (*write)(DqSegment *segment, const DqRecord *record, GError **error);
  gboolean (*flush)(DqSegment *segment, DqFlush how, GError **error);
  /* Optional: waits until the disk has what was flushed. This and free() may be called on another
   * thread, so they must not count anything. */
  gboolean (*sync)(DqSegment *segment, GError **error);
  void (*free)(DqSegment *segment);
  DqEncoder *encoder; /* Borrowed, from a segment that may hold frames. Otherwise NULL. */
  guint64 size;       /* With all that it has taken, whether or not that is stored yet. */
  gboolean is_sealed; /* It takes no more, so the next record begins a new segment. */
};

/* Where the segments of a recording are kept: a folder, or a bucket. */
typedef struct DqDestination DqDestination;
struct DqDestination {
  /* @time is that of the first record, if the location has a place for it. */
  DqSegment *(*open_next)(DqDestination *destination, gint64 time, GError **error);
  /* Optional: removes the segments beyond max-files. It may be called on another thread, but never
   * at the same time as open_next(). */
  gboolean (*prune)(DqDestination *destination, GError **error);
  /* Optional: the bytes that its segments have taken and still hold in memory. On any thread. */
  guint64 (*count_buffered)(DqDestination *destination);
  void (*free)(DqDestination *destination);
  gboolean is_numbered;       /* Each stop and start begins a segment. */
  gboolean goes_on_at_breaks; /* Although it is no series, a break can begin a segment. */
  guint64 largest;            /* The most bytes that a segment can have, or 0 for no limit. */
  int is_closing; /* Atomic. The recorder sets it while the last segment is being closed. */
};

/* Its caller publishes the counters. After a failure, only free it. */
typedef struct DqRecorder DqRecorder;

/* Opens the first segment, unless its name has to wait for the time of its data. It borrows all
 * three. */
DqRecorder *dq_recorder_new(const DqRecordSettings *settings, DqDestination *destination,
                            DqReport *report, GError **error);
void dq_recorder_free(DqRecorder *recorder);

gboolean dq_recorder_write(DqRecorder *recorder, const DqRecord *record, GError **error);
/* Counts a buffer that was left out on its way here, and whether that listed a retune. */
void dq_recorder_skip(DqRecorder *recorder, gboolean had_retunes);
/* Starts or stops recording. A start first writes the buffers that pre-trigger-ms has kept. */
gboolean dq_recorder_trigger(DqRecorder *recorder, gboolean start, GError **error);

/* A request to go on recording at another location. Its owner keeps it until @done is called. */
typedef struct DqRelocation DqRelocation;
struct DqRelocation {
  const DqRecordSettings *settings; /* The recorder borrows these from then on. */
  DqDestination *(*open)(const DqRecordSettings *settings, DqReport *report, GError **error);
  void (*done)(DqRelocation *relocation); /* On any thread. */
  /* If the recording has moved, this is its new destination. The owner then frees the old one. */
  DqDestination *destination;
  GError *error; /* Why it has not moved, or why the old segment is not whole. */
};

/* Opens the new location, and ends the old segment. @done is called once the disk has that. A
 * location that cannot be opened is no failure of the recorder, which goes on as before. */
gboolean dq_recorder_relocate(DqRecorder *recorder, DqRelocation *relocation, GError **error);
/* Hands on all that was taken. Unless @how is DQ_FLUSH_PAUSE, it waits until the disk has it. */
gboolean dq_recorder_flush(DqRecorder *recorder, DqFlush how, GError **error);
