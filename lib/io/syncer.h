/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs a sync on a thread while the writes go on, and paces the syncs of a growing file. */
#pragma once

#include "base/clock.h"
#include "base/status.h"

/* Start with only the first two members. One thread at a time. */
typedef struct {
  gboolean (*sync)(gpointer user_data, GError **error);
  gpointer user_data;

  GThread *thread;
  int is_running; /* Atomic. */
  gint64 next;    /* When the next is due. */
  /* After a failed sync the kernel may have dropped the data, though a later sync succeeds. */
  gboolean has_failed;
} DqSyncer;

/* DQ_OK if the next sync may start, DQ_AGAIN if not yet, and DQ_FAILED if the last has failed. */
DqStatus dq_syncer_poll(DqSyncer *syncer, GError **error);
void dq_syncer_start(DqSyncer *syncer);
/* Waits for the sync that is running, if there is one, and gives its result. */
gboolean dq_syncer_wait(DqSyncer *syncer, GError **error);
