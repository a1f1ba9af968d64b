/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts the frames of several files into the order of one stream. The files may be a series, the
 * shards of several ranks, or a series from each rank.
 *
 * A run lasts until the sensor's numbering begins anew. Runs are ordered by their time of arrival,
 * and the frames of a run by their indices, because the ranks' clocks never agree exactly. */
#pragma once

#include "formats/record.h"

#include <stdbool.h>

typedef struct {
  guint64 index;
  /* If a trigger had paused the recording before this frame, the index from which on it had.
   * Otherwise G_MAXUINT64. After sorting, the pauses of the other ranks count too. */
  guint64 paused_from;
  gint64 time, pts;
  guint64 number; /* Its place in its file, from 0. */
  guint file;     /* The place of that file among the files, from 0. */
  bool is_last;   /* In its file. */
  bool discont, is_renumbered;
} DqFramePlace;

/* Adds the frame of @record to @places, an array of DqFramePlace. Add the frames file by file, and
 * those of a file in their order. */
void dq_frame_order_add(GArray *places, guint file, const DqRecord *record);

/* Sorts @places, and gives them the PTS and the breaks of one stream. It refuses files that were
 * recorded at the same time and have the same frame. @names are those of the files, and end in
 * NULL. */
gboolean dq_frame_order_sort(GArray *places, const char *const *names, GError **error);
