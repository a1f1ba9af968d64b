/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/workers.h"

struct DqWorkers {
  GFunc work;
  gpointer user_data;
  GAsyncQueue *jobs; /* A thread ends when it takes the DqWorkers itself as a job. */
  GPtrArray *threads;
};

static gpointer run(gpointer workers) {
  DqWorkers *self = workers;
  for (gpointer job; (job = g_async_queue_pop(self->jobs)) != workers;)
    self->work(job, self->user_data);
  return NULL;
}

DqWorkers *dq_workers_new(const char *name, guint threads, GFunc work, gpointer user_data) {
  DqWorkers *self = g_new(DqWorkers, 1);
  *self = (DqWorkers){work, user_data, g_async_queue_new(), g_ptr_array_new()};
  while (self->threads->len < threads)
    g_ptr_array_add(self->threads, g_thread_new(name, run, self));
  return self;
}

void dq_workers_push(DqWorkers *self, gpointer job) {
  g_async_queue_push(self->jobs, job);
}

void dq_workers_free(DqWorkers *self) {
  for (guint i = 0; i < self->threads->len; i++)
    g_async_queue_push(self->jobs, self);
  for (guint i = 0; i < self->threads->len; i++)
    g_thread_join(self->threads->pdata[i]);
  g_ptr_array_unref(self->threads);
  g_async_queue_unref(self->jobs);
  g_free(self);
}
