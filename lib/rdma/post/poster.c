/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/post/poster.h"

#include "base/lock.h"
#include "rdma/post/proxy.h"

#include <poll.h>

/* A GPU cannot wake a thread. So the thread spins for a while after each request, and then looks at
 * intervals. */
#define SPIN (5 * DQ_MILLISECOND)
#define NAP (100 * DQ_MICROSECOND)
#define CHECK_INTERVAL (10 * DQ_MILLISECOND)

typedef enum { NEW, CONFIGURED, STARTING, STARTED, STOPPING, STOPPED } State;

struct DqPoster {
  GMutex lock;
  GCond changed;
  int state, detaching; /* Atomic, and changed with the lock. */
  guint callers;        /* That wait for a change. */
  DqProxy *proxy;
  GError *failure;

  GThread *thread;
  gboolean is_attached, is_over;
  DqRemote *remote;
  DqPosterEnded ended;
  gpointer user_data;
};

DqPoster *dq_poster_new(void) {
  DqPoster *self = g_new0(DqPoster, 1);
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  return self;
}

void dq_poster_free(DqPoster *self) {
  g_clear_pointer(&self->proxy, dq_proxy_free);
  g_clear_error(&self->failure);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->changed);
  g_free(self);
}

static void set_state(DqPoster *self, State state) {
  g_atomic_int_set(&self->state, state);
  g_cond_broadcast(&self->changed);
}

static DqStatus step(DqPoster *self, State state, gboolean thorough, GError **error) {
  DqRemote *remote = self->remote;
  const DqStatus status = dq_remote_step(remote, thorough, error);
  if (status == DQ_FAILED || dq_remote_has_ended(remote))
    return status == DQ_FAILED ? status : DQ_END;
  if (state < STARTING || state == STOPPED || !dq_remote_is_ready(remote))
    return status;
  if (state == STARTING) {
    if (!dq_proxy_open(self->proxy, remote, error))
      return DQ_FAILED;
    DQ_LOCK(&self->lock);
    set_state(self, STARTED);
    return DQ_OK;
  }
  const DqStatus moved = remote->has_sent_end ? DQ_AGAIN : dq_proxy_step(self->proxy, error);
  if (moved == DQ_AGAIN && state == STOPPING && !dq_proxy_pending(self->proxy))
    dq_remote_end(remote);
  return moved == DQ_AGAIN ? status : moved;
}

static DqStatus serve(DqPoster *self, GError **error) {
  DqConnection *connection = &self->remote->connection;
  gint64 spins_until = 0, next_check = 0;
  while (!g_atomic_int_get(&self->detaching)) {
    const State state = g_atomic_int_get(&self->state);
    const gint64 now = dq_now();
    const gboolean naps = now >= spins_until, thorough = naps || now >= next_check;
    const DqStatus status = step(self, state, thorough, error);
    if (status == DQ_FAILED || status == DQ_END)
      return status;
    if (thorough) {
      next_check = now + CHECK_INTERVAL;
      dq_report_publish(connection->report);
    }
    if (status == DQ_OK)
      spins_until = now + SPIN;
    else if (naps)
      dq_waker_wait(NULL, connection->fd, POLLIN, now + (state < STARTING ? CHECK_INTERVAL : NAP));
    else
      sched_yield();
  }
  return DQ_INTERRUPTED;
}

static gpointer run(gpointer data) {
  DqPoster *self = data;
  DqReport *report = self->remote->connection.report;
  GError *error = NULL;
  const DqStatus status = serve(self, &error);
  /* First, so that the device has let go of the memory when the waits end. */
  dq_connection_clear(&self->remote->connection);
  g_mutex_lock(&self->lock);
  const gboolean was_started = self->state >= STARTING && self->state < STOPPED;
  const guint64 pending = was_started ? dq_proxy_pending(self->proxy) : 0;
  if (error)
    self->failure = g_error_copy(error);
  else if (status == DQ_INTERRUPTED && was_started)
    g_set_error(&self->failure, DQ_ERROR, DQ_ERROR_WRITE,
                "roceasink was stopped before its poster, with %lu requests not completed. Stop "
                "the poster first.",
                pending);
  if (was_started) {
    dq_proxy_close(self->proxy);
    set_state(self, STOPPED);
  }
  self->is_over = TRUE;
  g_mutex_unlock(&self->lock);
  if (pending && status == DQ_INTERRUPTED)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "%lu requests were not completed, because the sink stopped before its poster.",
                     pending);
  dq_report_publish(report);
  if (status != DQ_INTERRUPTED)
    self->ended(self->user_data, error);
  return NULL;
}

gboolean dq_poster_attach(DqPoster *self, const DqRdmaSettings *settings, DqReport *report,
                          DqPosterEnded ended, gpointer user_data, guint *port, GError **error) {
  self->remote = dq_remote_new(settings, report, error);
  if (!self->remote)
    return FALSE;
  *port = dq_connection_port(&self->remote->connection);
  DQ_LOCK(&self->lock);
  while (self->callers)
    g_cond_wait(&self->changed, &self->lock);
  g_clear_error(&self->failure);
  self->ended = ended;
  self->user_data = user_data;
  self->is_attached = TRUE;
  self->detaching = self->is_over = FALSE;
  self->thread = g_thread_new("daqiri-poster", run, self);
  return TRUE;
}

void dq_poster_detach(DqPoster *self) {
  g_atomic_int_set(&self->detaching, TRUE);
  g_clear_pointer(&self->thread, g_thread_join);
  g_clear_pointer(&self->remote, dq_remote_free);
  DQ_LOCK(&self->lock);
  self->is_attached = FALSE;
}

static gboolean refuse(const DqPoster *self, const char *action, GError **error) {
  static const char *const reasons[] = {
      [NEW] = "it is not configured. Call gst_daqiri_rdma_poster_configure() first",
      [CONFIGURED] = "it is not started. Call gst_daqiri_rdma_poster_start() first",
      [STARTING] = "another thread is starting it. Wait for that",
      [STARTED] = "it is already started. Call gst_daqiri_rdma_poster_stop() first",
      [STOPPING] = "another thread is stopping it. Wait for that",
      [STOPPED] = "it has stopped. Configure it again, and take roceasink to READY and back",
  };
  return dq_refuse(error, "Cannot %s the poster: %s.", action, reasons[self->state]);
}

static gboolean check_failure(const DqPoster *self, GError **error) {
  if (self->failure)
    g_propagate_error(error, g_error_copy(self->failure));
  return !self->failure;
}

static gboolean pass_through(DqPoster *self, State state, GError **error) {
  set_state(self, state);
  self->callers++;
  while (self->state == (int)state)
    g_cond_wait(&self->changed, &self->lock);
  self->callers--;
  g_cond_broadcast(&self->changed);
  return check_failure(self, error);
}

gboolean dq_poster_configure(DqPoster *self, DqRings *completions, guint depth, gsize memory_size,
                             gboolean on_device, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->state > CONFIGURED && self->state != STOPPED)
    return refuse(self, "configure", error);
  g_clear_pointer(&self->proxy, dq_proxy_free);
  self->proxy = dq_proxy_new(completions, depth, memory_size, on_device, error);
  set_state(self, self->proxy ? CONFIGURED : NEW);
  return self->proxy != NULL;
}

gboolean dq_poster_start(DqPoster *self, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->state != CONFIGURED)
    return refuse(self, "start", error);
  if (!self->is_attached)
    return dq_refuse(error, "Cannot start the poster: it has no connection. Set mode=post on "
                            "roceasink, and take that to PAUSED or PLAYING first.");
  if (self->is_over)
    return check_failure(self, error) &&
           dq_refuse(error, "Cannot start the poster: its connection has ended. Take roceasink to "
                            "READY and back.");
  return pass_through(self, STARTING, error);
}

gboolean dq_poster_get_handle(DqPoster *self, GstDaqiriRdmaHandle *handle, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->state != STARTED)
    return (self->state != STOPPED || check_failure(self, error)) &&
           refuse(self, "get the handle of", error);
  *handle = *dq_proxy_handle(self->proxy);
  return TRUE;
}

gboolean dq_poster_stop(DqPoster *self, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->state != STARTED)
    return (self->state != STOPPED || check_failure(self, error)) && refuse(self, "stop", error);
  return pass_through(self, STOPPING, error);
}
