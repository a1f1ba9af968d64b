/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is recorded, how, and the interface of the places that it goes to. */
#pragma once

#include "data/burst.h"
#include "data/bytes.h"
#include "data/frame.h"
#include "data/type.h"
#include "io/file.h"

/* From this size on, a frame that gets a write of its own costs less than one that is copied. */
#define DQ_LEAST_IN_PLACE (DQ_MIB / 2)

/* A place may add counters of its own after these. */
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
  DQ_RECORDING_AUTO,
  DQ_RECORDING_RAW,
  DQ_RECORDING_NPY,
  DQ_RECORDING_SIGMF,
  DQ_RECORDING_PCAP,
  DQ_RECORDING_PCAPNG,
  DQ_RECORDING_PACKETS,
} DqRecordingFormat;

/* @format, or for DQ_RECORDING_AUTO the one that the ending of @location stands for. */
DqRecordingFormat dq_recording_format(DqRecordingFormat format, const char *location);

static inline gboolean dq_recording_holds_packets(DqRecordingFormat format) {
  return format >= DQ_RECORDING_PCAP;
}

/* An array has one type of frame, without gaps. */
static inline gboolean dq_recording_is_array(DqRecordingFormat format) {
  return format == DQ_RECORDING_NPY || format == DQ_RECORDING_SIGMF;
}

/* The properties of filesink-gds and daqiris3sink. */
typedef struct {
  char *location, *description;
  DqRecordingFormat format;
  gboolean overwrite;
  guint64 max_file_size, max_file_duration;
  gboolean wait_for_start;
  guint pre_trigger_ms;
  guint64 pre_trigger_size;
  guint64 buffer_size; /* The most bytes that wait for the disk or the store. */

  /* Only for files. */
  gboolean append;
  guint max_files, packet_offset;
  int from_link; /* packet-offset counts from the Ethernet header. */

  /* These are no properties. */
  DqTypeReader read_type;
  gboolean was_format_auto;
} DqRecordSettings;

/* Without opening anything. */
gboolean dq_record_settings_check(const DqRecordSettings *settings, GError **error);

/* One buffer, or some of its packets. All of it is lent. */
typedef struct {
  gint64 time; /* Since 1970. */

  /* For the formats that hold packets. The burst is in host memory. */
  DqBurst *burst;
  guint first, count;

  /* For the others. */
  DqBytes bytes;
  const DqFrameInfo *info; /* NULL for bytes that are no frame. */
  const char *caps;
  gint64 pts; /* Negative: none. */
  gboolean discont;
} DqRecord;

typedef enum {
  DQ_FLUSH_PAUSE, /* More may come. It is called several times a second, with or without data. */
  DQ_FLUSH_CUT,   /* The stream was stopped before its end. */
  DQ_FLUSH_END,
} DqFlush;

/* One file or object of a recording. It counts what it has stored. After a failure, only free it.
 */
typedef struct DqSegment DqSegment;
struct DqSegment {
  gboolean (*write)(DqSegment *segment, const DqRecord *record, GError **error);
  gboolean (*flush)(DqSegment *segment, DqFlush how, GError **error);
  /* Optional: waits until the disk has what was flushed. Like free(), it may get a thread of its
   * own, and counts nothing. */
  gboolean (*sync)(DqSegment *segment, GError **error);
  void (*free)(DqSegment *segment);

  guint64 size;       /* With all that it has taken. */
  gboolean is_sealed; /* It takes nothing after its end. */
};

/* Where the segments of a recording are kept. */
typedef struct DqDestination DqDestination;
struct DqDestination {
  DqSegment *(*open_next)(DqDestination *destination, GError **error);
  /* Optional: removes what has left the ring. On another thread, never beside open_next(). */
  gboolean (*prune)(DqDestination *destination, GError **error);
  /* Optional: the bytes that its segments have taken and still hold in memory. On any thread. */
  guint64 (*count_buffered)(DqDestination *destination);

  gboolean is_numbered; /* Each stop and start begins a segment. */
  guint64 largest;      /* The size of a segment that it cannot pass, or 0. */
  int is_closing;       /* Atomic, and the recorder's: the segment before is not finished yet. */
};
