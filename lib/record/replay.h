/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording as frames again, or a file of equal packets as bursts.
 *
 * One thread at a time reads and seeks. The contents' count and PTS are for any thread. */
#pragma once

#include "formats/frame-index.h"

extern const char *const dq_replay_counters[];

typedef struct DqReplay DqReplay;

/* Without opening anything. */
gboolean dq_replay_check(const DqReplaySettings *settings, GError **error);

/* It borrows @settings, @report and @waker. */
DqReplay *dq_replay_new(const DqReplaySettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error);
void dq_replay_free(DqReplay *replay);

/* Lent. Its pieces are frames, bursts or plain bytes. */
DqFrameIndex *dq_replay_contents(const DqReplay *replay);
/* The number of the last piece that begins no later than @pts, or of the first. Past the end, their
 * count. */
guint64 dq_replay_find(const DqReplay *replay, gint64 pts);
/* Bytes of the file: all, or up to the end of the last piece that was read. On any thread. */
guint64 dq_replay_progress(const DqReplay *replay, gboolean all);

/* It gives @burst where there is a packet size, and else @frame. @listing keeps no info. */
DqStatus dq_replay_read(DqReplay *replay, guint64 number, DqListing *listing, DqFrame *frame,
                        DqBurst **burst, GError **error);
