/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/timer.h"

#include "base/lock.h"

void gst_daqiri_timer_init(GstDaqiriTimer *timer, void (*expired)(gpointer), gpointer user_data) {
  *timer = (GstDaqiriTimer){expired, user_data, .deadline = DQ_NEVER};
  g_mutex_init(&timer->lock);
  g_cond_init(&timer->changed);
}

void gst_daqiri_timer_clear(GstDaqiriTimer *timer) {
  gst_daqiri_timer_stop(timer);
  g_mutex_clear(&timer->lock);
  g_cond_clear(&timer->changed);
}

static gpointer run(gpointer data) {
  GstDaqiriTimer *timer = data;
  g_mutex_lock(&timer->lock);
  while (timer->running) {
    if (timer->deadline > dq_now()) {
      timer->sleeps_until = timer->deadline;
      if (timer->deadline == DQ_NEVER)
        g_cond_wait(&timer->changed, &timer->lock);
      else
        g_cond_wait_until(&timer->changed, &timer->lock, timer->deadline / DQ_MICROSECOND + 1);
      timer->sleeps_until = 0;
    } else {
      timer->deadline = DQ_NEVER;
      g_mutex_unlock(&timer->lock);
      timer->expired(timer->user_data);
      g_mutex_lock(&timer->lock);
    }
  }
  g_mutex_unlock(&timer->lock);
  return NULL;
}

void gst_daqiri_timer_start(GstDaqiriTimer *timer) {
  DQ_LOCK(&timer->lock);
  timer->running = TRUE;
  timer->deadline = DQ_NEVER;
}

void gst_daqiri_timer_stop(GstDaqiriTimer *timer) {
  g_mutex_lock(&timer->lock);
  GThread *thread = g_steal_pointer(&timer->thread);
  timer->running = FALSE;
  g_cond_signal(&timer->changed);
  g_mutex_unlock(&timer->lock);
  if (thread)
    g_thread_join(thread);
}

void gst_daqiri_timer_set(GstDaqiriTimer *timer, gint64 deadline) {
  DQ_LOCK(&timer->lock);
  timer->deadline = deadline;
  if (timer->running && !timer->thread && deadline != DQ_NEVER)
    timer->thread = g_thread_new("daqiri-timer", run, timer);
  else if (deadline < timer->sleeps_until)
    g_cond_signal(&timer->changed);
}
