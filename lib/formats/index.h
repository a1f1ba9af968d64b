/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing the index beside a recording of frames. docs/reference/formats.md gives its format.
 *
 * A frame's line is written once the disk has its data, so the index never promises more than that.
 */
#pragma once

#include "formats/record.h"
#include "io/file.h"

#define DQ_INDEX_FORMAT "gst-daqiri-index"
#define DQ_INDEX_VERSION 1
#define DQ_INDEX_HEADER                                                                            \
  "{\"format\":\"" DQ_INDEX_FORMAT "\",\"version\":" G_STRINGIFY(DQ_INDEX_VERSION) "}\n"

#define DQ_INDEX_HOLES_UNKNOWN "holes_unknown"

/* The lines of one run. Start with only @description, which may be NULL. */
typedef struct {
  const char *description;
  char *caps; /* The last in the index. Owned. */
} DqIndexRun;

/* Appends to @text the lines for a frame at @offset. */
void dq_index_run_add(DqIndexRun *run, GString *text, const DqRecord *record, guint64 offset);

typedef struct DqIndex DqIndex;

/* Refuses an existing file that cannot be appended to. */
gboolean dq_index_check(const char *path, GError **error);

/* Continues the file at @path after its last whole line, or begins it, for @recording. It borrows
 * @description and @report. */
DqIndex *dq_index_new(const char *path, const DqFile *recording, const char *description,
                      DqReport *report, GError **error);
void dq_index_free(DqIndex *index);

void dq_index_add(DqIndex *index, const DqRecord *record, guint64 offset);

/* The data is written up to @written. Returns how many of the added frames that makes in all, and
 * moves @whole_end to the end of the last. */
guint64 dq_index_advance(DqIndex *index, guint64 written, guint64 *whole_end);
/* The lines of those frames that have not been taken yet, or NULL. */
GString *dq_index_take_lines(DqIndex *index);

/* These two may run on another thread than the calls above, but not beside each other. */

/* Writes and syncs the lines that were taken last. */
gboolean dq_index_commit(DqIndex *index, const GString *lines, GError **error);
/* Fails if the file has been removed, replaced or truncated. */
gboolean dq_index_check_kept(DqIndex *index, GError **error);
