/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads a recording as frames again, or a file of equal packets as bursts. A location that is a
 * pattern stands for several files, which are read as one stream.
 *
 * One thread at a time reads and seeks. Any thread may ask for the frames' count and PTS. */
#pragma once

#include "record/replay-file.h"

typedef struct DqReplay DqReplay;

/* It borrows @settings, @report and @waker. */
DqReplay *dq_replay_new(const DqReplaySettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error);
void dq_replay_free(DqReplay *replay);

/* Borrowed. Its entries are frames, bursts or plain bytes. */
DqFrameIndex *dq_replay_frame_index(const DqReplay *replay);
/* The number of the last entry that begins no later than @pts, or of the first entry. For a @pts
 * past the end, it is their count. */
guint64 dq_replay_find(const DqReplay *replay, gint64 pts);
/* The size of the files, or without @all the end of what was read last. On any thread. */
guint64 dq_replay_progress(const DqReplay *replay, gboolean all);

/* Reads an entry. After DQ_OK the caller owns the frame of @record, and with a packet size its
 * burst, which then has the bytes. The caps are borrowed. */
DqStatus dq_replay_read(DqReplay *replay, guint64 number, DqRecord *record, GError **error);
