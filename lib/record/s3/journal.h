/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides which of a recording's checkpoints are written, and writes them on a thread.
 *
 * A checkpoint is valid only once the parts before it are in the store, so it waits for them. Of
 * those that are valid, only the newest is written. */
#pragma once

#include "record/s3/checkpoint.h"

typedef struct DqJournal DqJournal;

/* It borrows the DQ_STREAMS @streams until it is stopped. */
DqJournal *dq_journal_new(DqPartStream *streams, const char *run);
void dq_journal_unref(DqJournal *journal);
/* The work of the uploader's checkpoint thread. */
void dq_journal_run(gpointer journal, gpointer unused);

/* On the thread that writes to the streams, between two records: with @header and the format's
 * @meta, what they hold is a whole recording. Either may be NULL. It does not wait. */
void dq_journal_offer(DqJournal *journal, GBytes *header, GBytes *meta);

/* The rest is for one job, when the streams have ended and send nothing. These calls wait. */
void dq_journal_stop(DqJournal *journal);
/* Writes a checkpoint of everything, with the parts that the store has refused. */
gboolean dq_journal_write_last(DqJournal *journal, GBytes *header, GBytes *meta, GError **error);
/* The bytes of data that the last checkpoint in the store covers. */
guint64 dq_journal_saved_size(const DqJournal *journal);
gboolean dq_journal_remove(DqJournal *journal, GError **error);
