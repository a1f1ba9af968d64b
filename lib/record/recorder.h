/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A recording: a series of segments, and the trigger that starts and stops it. One thread at a
 * time.
 *
 * After a failure, later calls do nothing. */
#pragma once

#include "formats/record.h"

typedef struct DqRecorder DqRecorder;

/* Opens the first segment. It borrows all three, and the format in @settings is not auto. */
DqRecorder *dq_recorder_new(const DqRecordSettings *settings, DqDestination *destination,
                            DqReport *report, GError **error);
void dq_recorder_free(DqRecorder *recorder);

gboolean dq_recorder_write(DqRecorder *recorder, const DqRecord *record, GError **error);
/* Starting writes the history first. */
gboolean dq_recorder_trigger(DqRecorder *recorder, gboolean start, GError **error);
/* Hands on all that was taken. But for DQ_FLUSH_PAUSE, it waits until the disk has it. */
gboolean dq_recorder_flush(DqRecorder *recorder, DqFlush how, GError **error);
