/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The file that gets a recording's data. Opening it changes nothing that exists: an old recording
 * goes only at dq_output_begin(), which waits for data that the format has accepted. */
#pragma once

#include "io/watch.h"
#include "record/series.h"

typedef struct {
  const DqRecordSettings *settings;
  DqReport *report;
  DqTarget target;
  DqFile file;
  char *draft;             /* The name that the file has until it is published, or NULL. */
  gboolean is_provisional; /* This run made the file, and removes it unless it gets published. */
  gboolean has_begun;
  DqWatch watch;  /* Once it has begun. */
  guint64 marked; /* How much had been written when its mark was renewed. */
  guint64 first;  /* The size at which it began. */
  gboolean has_reserve;
  guint64 reserved;       /* The end of the space that was asked for. */
  gboolean may_be_longer; /* It may be longer than its data, since an index tells the end. */
  guint64 extended;       /* The length that it was given ahead of its data, or 0. */
} DqOutput;

/* It takes what is in @target. Close @output whether or not this succeeds. */
gboolean dq_output_open(DqOutput *output, DqTarget *target, const DqRecordSettings *settings,
                        DqReport *report, GError **error);
void dq_output_close(DqOutput *output);

/* For a stream that has ended without data: whether to make an empty recording of it. */
gboolean dq_output_may_be_empty(const DqOutput *output);

/* Tries whether an index can be made beside the file @path, and leaves nothing behind. */
gboolean dq_output_check_room_for_index(const char *path, GError **error);

/* Afterwards the file is empty and has no index or metadata, unless it is appended to. */
gboolean dq_output_begin(DqOutput *output, gboolean needs_index, GError **error);

/* Whether the file must keep its draft name, because the one before it is still being closed.
 * Programs take a file of a series for complete once the next one exists. */
gboolean dq_output_must_stay_hidden(const DqOutput *output);

/* Call it when the disk has the file's header and side files. The later files of a series get their
 * names only now, so that a crash leaves none that does not open. */
gboolean dq_output_publish(DqOutput *output, GError **error);

/* Call it a few times a second. It fails if somebody else has harmed the file. */
gboolean dq_output_check(DqOutput *output, guint64 written, GError **error);

/* Call it before writing up to @end, with the offset up to which all has been written. */
gboolean dq_output_prepare(DqOutput *output, guint64 written, guint64 end, GError **error);

/* ext4 carries out direct writes that make a file longer one at a time. So for a disk that is busy,
 * the first call makes the file longer than @end ahead of them, where that is allowed. The second
 * takes that back. */
void dq_output_extend(DqOutput *output, guint64 end);
gboolean dq_output_trim(DqOutput *output, guint64 written, GError **error);
