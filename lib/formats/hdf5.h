/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* HDF5 files, through the module that holds libhdf5. docs/reference/hdf5.md describes them.
 *
 * The recorder stores the chunks itself, end to end, as it does for any other format. From time to
 * time it has libhdf5 describe those that are new. The library writes into memory for that, and the
 * recorder brings the result to the disk in an order that is safe. */
#pragma once

#include "formats/format.h"
#include "io/journal.h"

/* A frame whose chunk is in the file. */
typedef struct {
  DqRecord record; /* Its frame has a type, an info and a size, and no memory. It owns its caps. */
  guint64 offset, size; /* Of the chunk. */
  double angle;         /* Of the sample, in degrees, if that rotates. */
} DqStoredFrame;

/* An empty array of them. */
GArray *dq_stored_frames_new(void);
void dq_stored_frames_add(GArray *frames, const DqRecord *record, guint64 offset, guint64 size,
                          double angle);

/* What has to be written. The tail goes after the end of the file, before the patches are applied.
 */
typedef struct {
  GByteArray *tail;
  GArray *patches;
} DqHdf5Update;

void dq_hdf5_update_clear(DqHdf5Update *update);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqHdf5Update, dq_hdf5_update_clear)

/* The sample turns by @increment with each frame. */
typedef struct {
  double start, increment;
  gboolean has_first_index;
  guint64 first_index; /* That of the frame at @start. */
} DqRotation;

typedef struct {
  guint64 end; /* Where the file ends by its own account. */
  gboolean is_compressed;
} DqHdf5Contents;

/* Any thread may make these calls. A file is open for reading. */
typedef struct {
  /* Refuses metadata that makes no NXmx file. */
  gboolean (*read_metadata)(const DqMetadata *metadata, DqRotation *rotation, GError **error);
  /* A file without frames, for those like @first. All of it is in the tail. */
  gboolean (*create)(const DqRecordSettings *settings, const DqRecord *first, DqHdf5Update *update,
                     GError **error);
  /* For a file that is to be appended to. If there is a @next frame, that must fit it. */
  gboolean (*examine)(const DqFile *file, const DqRecordSettings *settings, const DqRecord *next,
                      DqHdf5Contents *contents, GError **error);
  /* Describes more frames in a file that has @end bytes. @description may be NULL. */
  gboolean (*add_frames)(const DqFile *file, guint64 end, const DqStoredFrame *frames, guint count,
                         const char *description, DqHdf5Update *update, GError **error);
  DqFrameIndex *(*list_frames)(const DqReplayInput *input, GError **error);
  /* Writes a master file for the NULL-terminated @inputs, and gives the number of its @frames. */
  gboolean (*join)(const char *path, const char *const *inputs, DqTypeReader read_type,
                   guint64 *frames, GError **error);
} DqHdf5;

__attribute__((visibility("default"))) extern const DqHdf5 dq_hdf5_calls;

const DqHdf5 *dq_hdf5_load(GError **error);
