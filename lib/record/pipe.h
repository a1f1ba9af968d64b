/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Recording to a pipe or a device, whose reader sets the pace. One thread at a time. */
#pragma once

#include "record/recorder.h"

typedef struct DqPipe DqPipe;

gboolean dq_is_pipe(const char *path);

/* It borrows @settings and @report. */
DqPipe *dq_pipe_new(const DqRecordSettings *settings, DqReport *report, GError **error);
void dq_pipe_free(DqPipe *pipe);

/* @record is in host memory, or NULL at the end. After DQ_INTERRUPTED it may be called again with
 * the same @progress, which starts at 0. */
DqStatus dq_pipe_write(DqPipe *pipe, const DqRecord *record, gsize *progress, DqWaker *waker,
                       GError **error);
