/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The numbered files of a series, and which files of such names are its own.
 *
 * A name proves nothing: run.20261227.npy fits run.%05d.npy. So each file gets a mark, which is an
 * extended attribute with the series' pattern, the file's number and its modification
 * time. Only files with a mark that still fits are ever removed.
 *
 * A series that is named by time knows only the files of the current run. */
#pragma once

#include "formats/names.h"
#include "record/recorder.h"

typedef struct DqSeries DqSeries;

/* Looks at what exists, and changes nothing. It borrows both arguments. */
DqSeries *dq_series_new(const DqRecordSettings *settings, DqReport *report, GError **error);
void dq_series_free(DqSeries *series);

/* The next file. */
typedef struct {
  char *path;
  char *mark;  /* NULL for a file that is in no series. */
  char *model; /* The file before it, whose permissions it gets, or NULL. */
  DqSeries *series;
  const int *is_closing; /* Atomic: the file before it is not finished yet. */
  gboolean has_data;     /* Its first record is in hand. */
} DqTarget;

/* @time is that of its first data, for a location that has a place for it. */
gboolean dq_series_next(DqSeries *series, gint64 time, DqTarget *target, GError **error);
void dq_target_clear(DqTarget *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqTarget, dq_target_clear)
/* Marks @file as that of @target, or else as in no series. */
void dq_target_mark(const DqTarget *target, const DqFile *file, gboolean is_finished);

/* Call it with the first data in hand: with overwrite=true, the earlier series goes. Later calls do
 * nothing. */
gboolean dq_series_begin(DqSeries *series, GError **error);
/* Removes the oldest files beyond max-files. It may run on another thread, but not at the same time
 * as dq_series_next(). */
gboolean dq_series_prune(DqSeries *series, GError **error);
