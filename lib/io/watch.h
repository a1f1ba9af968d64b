/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Notices that a file is removed, replaced or truncated while it is being written. */
#pragma once

#include "io/file.h"

#define DQ_WATCH_SAMPLE 64

typedef struct {
  const DqFile *file;
  DqReport *report;
  char *name; /* As the kernel last knew it, or NULL. */
  gboolean needs_name;
  gboolean was_moved, was_truncated;

  /* Writes after a truncation make the file long again, with zeros where the data was. So some
   * bytes near the end that are not all zero are remembered, and read again. */
  guint8 sample[DQ_WATCH_SAMPLE];
  guint64 sample_end; /* 0: there are none yet. */
} DqWatch;

/* It borrows both. */
void dq_watch_init(DqWatch *watch, const DqFile *file, DqReport *report);
void dq_watch_clear(DqWatch *watch);

/* For a file that its writer has renamed. */
void dq_watch_follow(DqWatch *watch);

/* Both fail unless the file still has a name and @length bytes. The first is cheap enough to go
 * before each write. The second also notices a move, and data that has been written over. */
gboolean dq_watch_check_length(DqWatch *watch, guint64 length, GError **error);
gboolean dq_watch_check(DqWatch *watch, guint64 length, GError **error);
