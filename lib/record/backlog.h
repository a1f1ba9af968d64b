/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The buffer between a stream and its recorder, which has a thread of its own. So a disk that
 * stalls holds up the stream only once buffer-size bytes are waiting.
 *
 * One thread at a time waits and writes. Triggers and flushes may come from another. */
#pragma once

#include "record/recorder.h"

/* How often a chunk that is not full is written, and the file is checked for harm. */
#define DQ_FLUSH_PERIOD (250 * DQ_MILLISECOND)

typedef struct DqBacklog DqBacklog;

/* Called at most once, on the recorder's thread. It takes @error. */
typedef void (*DqFailureFunc)(gpointer user_data, GError *error);

/* Makes a recorder as dq_recorder_new() does, and is the working thread of @report. */
DqBacklog *dq_backlog_new(const DqRecordSettings *settings, DqDestination *destination,
                          DqReport *report, DqFailureFunc on_failure, gpointer user_data,
                          GError **error);
/* It first records all that is waiting. */
void dq_backlog_free(DqBacklog *backlog);

/* Waits until there is room for @record. It returns DQ_AGAIN after @deadline, and DQ_END once the
 * recorder has failed. */
DqStatus dq_backlog_wait(DqBacklog *backlog, const DqRecord *record, DqWaker *waker,
                         gint64 deadline);

/* These four never wait. The recorder gets them in order. */
gboolean dq_backlog_write(DqBacklog *backlog, const DqRecord *record, GError **error);
void dq_backlog_skip(DqBacklog *backlog, const DqRecord *record);
void dq_backlog_trigger(DqBacklog *backlog, gboolean start);
void dq_backlog_relocate(DqBacklog *backlog, DqRelocation *relocation);

/* Returns when the recorder has dealt with this, and so with all before it. */
void dq_backlog_flush(DqBacklog *backlog, DqFlush how);
