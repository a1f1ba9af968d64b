/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/syncer.h"

/* A disk whose syncs are slow gets fewer of them. The time from the start of one sync to the start
 * of the next is SHARE times as long as the sync took, within these limits. */
#define SHARE 20
#define SHORTEST_PERIOD (450 * DQ_MILLISECOND)
#define LONGEST_PERIOD (2 * DQ_SECOND)

static gpointer run(gpointer data) {
  DqSyncer *self = data;
  GError *error = NULL;
  const gint64 began = dq_now();
  self->sync(self->user_data, &error);
  const gint64 period = (dq_now() - began) * SHARE;
  self->next = began + CLAMP(period, SHORTEST_PERIOD, LONGEST_PERIOD);
  g_atomic_int_set(&self->is_running, FALSE);
  return error;
}

void dq_syncer_start(DqSyncer *self) {
  g_atomic_int_set(&self->is_running, TRUE);
  self->thread = g_thread_new("daqiri-sync", run, self);
}

gboolean dq_syncer_wait(DqSyncer *self, GError **error) {
  GError *failure = self->thread ? g_thread_join(g_steal_pointer(&self->thread)) : NULL;
  if (!failure)
    return TRUE;
  self->has_failed = TRUE;
  g_propagate_error(error, failure);
  return FALSE;
}

DqStatus dq_syncer_poll(DqSyncer *self, GError **error) {
  if (g_atomic_int_get(&self->is_running))
    return DQ_AGAIN;
  if (!dq_syncer_wait(self, error))
    return DQ_FAILED;
  return dq_now() >= self->next ? DQ_OK : DQ_AGAIN;
}
