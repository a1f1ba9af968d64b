/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The index beside a recording of frames. docs/recordings.md gives its format.
 *
 * A frame's line is written after its data, so the index never promises more than the file has. */
#pragma once

#include "base/report.h"
#include "memory/frame.h"
#include "storage/file.h"

typedef struct DqIndex DqIndex;

/* The index of the recording at @location. Free it with g_free(). */
char *dq_index_path(const char *location);

/* Refuses an existing file that cannot be appended to. */
gboolean dq_index_check(const char *path, GError **error);
/* Renames an index whose recording is gone. */
gboolean dq_index_set_aside(const char *path, DqReport *report, GError **error);

/* Continues the file at @path after its last whole line, or begins it. */
DqIndex *dq_index_new(const char *path, GError **error);
void dq_index_free(DqIndex *index);

void dq_index_add_caps(DqIndex *index, const char *caps, guint64 offset);
/* A negative @pts is none. */
void dq_index_add_frame(DqIndex *index, const DqFrameInfo *info, gint64 pts, guint64 offset,
                        gsize size);

/* Writes the lines of all that lies before @written, and gives the end of that in @covered. */
gboolean dq_index_commit(DqIndex *index, guint64 written, guint64 *covered, GError **error);
/* The frames whose lines it has written. */
guint64 dq_index_frames(const DqIndex *index);
gboolean dq_index_sync(DqIndex *index, GError **error);
