/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/timer.h"

#include "base/lock.h"

/* A GstClock cannot wait for ever, so a timer without a deadline waits this long at a time. */
#define LONGEST_WAIT (3600 * DQ_SECOND)

void gst_daqiri_timer_init(GstDaqiriTimer *timer, void (*expired)(gpointer), gpointer user_data) {
  *timer = (GstDaqiriTimer){.expired = expired, .user_data = user_data, .deadline = DQ_NEVER};
  g_mutex_init(&timer->lock);
}

void gst_daqiri_timer_clear(GstDaqiriTimer *timer) {
  gst_daqiri_timer_stop(timer);
  g_mutex_clear(&timer->lock);
}

/* It is called with the lock, and releases that while it waits. */
static void wait_until(GstDaqiriTimer *timer, GstClock *clock, gint64 time) {
  GstClockID wait = timer->wait = gst_clock_new_single_shot_id(clock, time);
  g_mutex_unlock(&timer->lock);
  gst_clock_id_wait(wait, NULL);
  g_mutex_lock(&timer->lock);
  timer->wait = NULL;
  gst_clock_id_unref(wait);
}

/* With the lock. */
static void interrupt_wait(GstDaqiriTimer *timer) {
  if (timer->wait)
    gst_clock_id_unschedule(g_steal_pointer(&timer->wait));
}

/* The default system clock will not do, because an application can change its type or replace it.
 */
static GstClock *new_monotonic_clock(void) {
  return gst_object_ref_sink(
      g_object_new(GST_TYPE_SYSTEM_CLOCK, "clock-type", GST_CLOCK_TYPE_MONOTONIC, NULL));
}

static gpointer run(gpointer data) {
  GstDaqiriTimer *timer = data;
  g_autoptr(GstClock) clock =
      timer->test_clock ? gst_object_ref(timer->test_clock) : new_monotonic_clock();
  g_mutex_lock(&timer->lock);
  while (timer->is_running) {
    const gint64 now = gst_daqiri_timer_now(timer);
    if (timer->deadline > now && !timer->is_woken) {
      wait_until(timer, clock, MIN(timer->deadline, now + LONGEST_WAIT));
      continue;
    }
    if (timer->deadline <= now)
      timer->deadline = DQ_NEVER;
    timer->is_woken = FALSE;
    g_mutex_unlock(&timer->lock);
    timer->expired(timer->user_data);
    g_mutex_lock(&timer->lock);
  }
  g_mutex_unlock(&timer->lock);
  return NULL;
}

static void start_on(GstDaqiriTimer *timer, GstClock *test_clock) {
  DQ_LOCK(&timer->lock);
  gst_object_replace((GstObject **)&timer->test_clock, GST_OBJECT_CAST(test_clock));
  timer->is_running = TRUE;
  timer->is_woken = FALSE;
  timer->deadline = DQ_NEVER;
}

void gst_daqiri_timer_start(GstDaqiriTimer *timer) {
  start_on(timer, NULL);
}

/* The type is known by its name, so that the library need not link to GStreamer's test library. */
void gst_daqiri_timer_start_for(GstDaqiriTimer *timer, GstElement *element) {
  g_autoptr(GstClock) clock = gst_element_get_clock(element);
  start_on(timer, clock && g_str_equal(G_OBJECT_TYPE_NAME(clock), "GstTestClock") ? clock : NULL);
}

void gst_daqiri_timer_stop(GstDaqiriTimer *timer) {
  g_mutex_lock(&timer->lock);
  GThread *thread = g_steal_pointer(&timer->thread);
  timer->is_running = FALSE;
  interrupt_wait(timer);
  g_mutex_unlock(&timer->lock);
  if (thread)
    g_thread_join(thread);
  DQ_LOCK(&timer->lock);
  gst_clear_object(&timer->test_clock);
}

/* With the lock. Makes sure that the thread looks at the timer again no later than at @time. */
static void look_again_by(GstDaqiriTimer *timer, gint64 time) {
  if (timer->is_running && !timer->thread && time != DQ_NEVER)
    timer->thread = g_thread_new("daqiri-timer", run, timer);
  else if (timer->wait && time < (gint64)GST_CLOCK_ENTRY_TIME((GstClockEntry *)timer->wait))
    interrupt_wait(timer);
}

void gst_daqiri_timer_set(GstDaqiriTimer *timer, gint64 deadline) {
  DQ_LOCK(&timer->lock);
  timer->deadline = deadline;
  look_again_by(timer, deadline);
}

void gst_daqiri_timer_set_after(GstDaqiriTimer *timer, gint64 delay) {
  DQ_LOCK(&timer->lock);
  timer->deadline = delay == DQ_NEVER ? DQ_NEVER : gst_daqiri_timer_now(timer) + delay;
  look_again_by(timer, timer->deadline);
}

void gst_daqiri_timer_wake(GstDaqiriTimer *timer) {
  DQ_LOCK(&timer->lock);
  timer->is_woken = TRUE;
  look_again_by(timer, 0);
}
