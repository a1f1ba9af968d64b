/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Several files that are replayed as one stream. One thread at a time.
 *
 * All files are listed at the start. After that a file is open only from its first frame to its
 * last, so a series has one open file, and a cluster one for each rank. */
#pragma once

#include "record/replay-file.h"

typedef struct DqReplaySet DqReplaySet;

/* It borrows @settings, @reader and @report. Files without an index keep the order of @names. */
DqReplaySet *dq_replay_set_new(const DqReplaySettings *settings, GStrv names, DqReader *reader,
                               DqReport *report, GError **error);
void dq_replay_set_free(DqReplaySet *set);

/* The frames of all files, which the set owns. */
DqFrameIndex *dq_replay_set_frame_index(DqReplaySet *set);
/* The bytes of all files. */
guint64 dq_replay_set_size(const DqReplaySet *set);

/* The file of frame @number, which must be the last that was got from the frame index. */
DqReplayFile *dq_replay_set_find_file(const DqReplaySet *set, guint64 number);
/* Call it once frame @number has been read. It counts the frames that are missing before it. */
void dq_replay_set_report_break(DqReplaySet *set, guint64 number);
