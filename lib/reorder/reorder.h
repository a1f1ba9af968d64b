/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Bursts in, frames out: all of cudareorder that is not GStreamer. One thread at a time.
 *
 * Frames are delivered from inside the calls. After DQ_INTERRUPTED, DQ_FAILED, or DQ_END for
 * num-frames, only free it. */
#pragma once

#include "reorder/context.h"
#include "reorder/startup.h"
#include "reorder/summarizer.h"

typedef struct DqReorder DqReorder;

/* All that can be refused without a GPU or a packet, for @count inputs with these @numbers. */
gboolean dq_reorder_check(const DqReorderSettings *settings, const guint *numbers, guint count,
                          GError **error);

/* @settings, @report and @waker outlive it. @report counts by dq_reorder_counters. Between calls,
 * the caller may change the timeout, the frequency and max_gap in @settings. */
DqReorder *dq_reorder_new(const DqReorderSettings *settings, DqReport *report, DqWaker *waker,
                          DqDeliverFunc deliver, gpointer user_data, GError **error);
/* Warns if packets have not left yet. */
void dq_reorder_free(DqReorder *reorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqReorder, dq_reorder_free)

/* NULL on the CPU. */
DqGpu *dq_reorder_gpu(const DqReorder *reorder);

/* NULL until the size of a packet is known. It changes if that size does. */
const DqLayout *dq_reorder_layout(const DqReorder *reorder);

/* Says that the source is live, and listens from now on. */
void dq_reorder_listen(DqReorder *reorder);

/* Announces an input before its first burst, so that the others wait for it. If it @can_wait,
 * holding it back loses nothing. An input that was never announced cannot wait. */
void dq_reorder_add_input(DqReorder *reorder, guint input, gboolean can_wait);
/* Does the part of dq_reorder_push() that needs no state, so that the threads of several inputs can
 * do it at once. Each has a @summarizer of its own. @burst is NULL if it is not known yet. */
void dq_reorder_prepare(DqSummarizer *summarizer, const DqBurst *burst);
/* @burst is not empty. @summarizer is the input's, or NULL. */
DqStatus dq_reorder_push(DqReorder *reorder, guint input, DqBurst *burst, DqSummarizer *summarizer,
                         GError **error);
/* Whether @input is ahead of the others, and should give no burst until that changes. */
gboolean dq_reorder_is_full(const DqReorder *reorder, guint input);
/* The others no longer wait for @input, unless it gives a burst again. */
DqStatus dq_reorder_end_input(DqReorder *reorder, guint input, GError **error);
/* Whether packets wait for an input that has none. @progress changes whenever such packets move on.
 */
gboolean dq_reorder_is_starved(const DqReorder *reorder, guint64 *progress);
/* They have waited for too long, and go on without that input. */
DqStatus dq_reorder_skip_silent(DqReorder *reorder, GError **error);

/* A burst in device memory waits for the next, while the GPU reads its headers. */
gboolean dq_reorder_is_behind(const DqReorder *reorder);
/* Places the bursts that wait. */
DqStatus dq_reorder_catch_up(DqReorder *reorder, GError **error);

/* When the last data packet was dealt with, on dq_now()'s clock, or 0. */
gint64 dq_reorder_last_data(const DqReorder *reorder);
/* Says how long ago that was, so that frames and held packets wait no longer than they should. */
DqStatus dq_reorder_idle(DqReorder *reorder, DqIdle idle, GError **error);
/* The same for a silence that the user has declared to be the end of a scan. The frame that a
 * continuous stream was filling leaves too, and the next packet begins a new run. */
DqStatus dq_reorder_end_scan(DqReorder *reorder, GError **error);
/* All frames leave, and the run ends. */
DqStatus dq_reorder_end(DqReorder *reorder, GError **error);
/* After that, says that no more will come, so a stream that fell short of num-frames is reported.
 */
void dq_reorder_conclude(DqReorder *reorder);
