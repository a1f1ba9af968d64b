/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording: a file, and for frames its index. One thread at a time.
 *
 * After a failure the file ends with a whole frame, and later calls do nothing. */
#pragma once

#include "memory/frame.h"
#include "storage/writer.h"

typedef enum { DQ_RECORD_BYTES, DQ_RECORD_FRAMES } DqRecordCounter;
extern const char *const dq_record_counters[];

typedef enum { DQ_RECORDING_AUTO, DQ_RECORDING_RAW } DqRecordingFormat;

/* The properties of filesink-gds. */
typedef struct {
  char *location;
  DqRecordingFormat format;
  gboolean overwrite, append;
} DqRecordSettings;

/* What the index says of a frame. */
typedef struct {
  const DqFrameInfo *info;
  const char *caps;
  gint64 pts; /* Negative: none. */
} DqRecordEntry;

typedef struct DqRecorder DqRecorder;

/* Without looking at the file. */
gboolean dq_recorder_check(const DqRecordSettings *settings, GError **error);

/* An existing file is not changed until there is something to write, or the stream ends. */
DqRecorder *dq_recorder_new(const DqRecordSettings *settings, DqReport *report, GError **error);
void dq_recorder_free(DqRecorder *recorder);

/* Whether this is a pipe or a device, which takes dq_recorder_stream() alone. */
gboolean dq_recorder_is_stream(const DqRecorder *recorder);
/* Writes from @done on, and advances that. */
DqStatus dq_recorder_stream(DqRecorder *recorder, const DqBytes *bytes, gboolean is_frame,
                            gsize *done, DqWaker *waker, GError **error);

/* @entry is NULL for bytes that are no frame. */
gboolean dq_recorder_write(DqRecorder *recorder, const DqBytes *bytes, const DqRecordEntry *entry,
                           GError **error);
/* Hands all that was taken to the kernel. */
gboolean dq_recorder_flush(DqRecorder *recorder, GError **error);
/* And waits until the disk has it. */
gboolean dq_recorder_sync(DqRecorder *recorder, GError **error);
