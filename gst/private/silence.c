/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/silence.h"

#include "base/lock.h"

/* With the lock. */
static gint64 measure(const GstDaqiriSilence *self) {
  return self->is_playing && self->is_waiting ? dq_now() - self->since : 0;
}

/* The timer sets itself again, so that the streaming thread never has to. */
static void check(gpointer data) {
  GstDaqiriSilence *self = data;
  g_mutex_lock(&self->lock);
  const gint64 limit = self->limit_ms * DQ_MILLISECOND, left = limit - measure(self);
  const gboolean warns = left <= 0 && !self->has_warned;
  self->has_warned |= warns;
  g_mutex_unlock(&self->lock);
  gst_daqiri_timer_set_after(&self->timer, left > 0 ? left : limit);
  if (warns)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The input has been silent for %g s. Check the sensor, the link and the "
                     "address. If such pauses are normal, raise silence-warning-ms or set it to 0.",
                     self->limit_ms / 1e3);
}

void gst_daqiri_silence_init(GstDaqiriSilence *self, DqReport *report) {
  self->report = report;
  g_mutex_init(&self->lock);
  gst_daqiri_timer_init(&self->timer, check, self);
}

void gst_daqiri_silence_clear(GstDaqiriSilence *self) {
  gst_daqiri_timer_clear(&self->timer);
  g_mutex_clear(&self->lock);
}

void gst_daqiri_silence_set_playing(GstDaqiriSilence *self, gboolean is_playing) {
  DQ_LOCK(&self->lock);
  self->is_playing = is_playing;
  self->since = dq_now();
  if (is_playing && self->limit_ms) {
    gst_daqiri_timer_start(&self->timer);
    gst_daqiri_timer_set_after(&self->timer, self->limit_ms * DQ_MILLISECOND);
  }
}

void gst_daqiri_silence_stop(GstDaqiriSilence *self) {
  gst_daqiri_timer_stop(&self->timer);
  DQ_LOCK(&self->lock);
  self->is_playing = self->has_warned = FALSE;
}

void gst_daqiri_silence_begin_wait(GstDaqiriSilence *self) {
  DQ_LOCK(&self->lock);
  self->is_waiting = TRUE;
  self->since = dq_now();
}

void gst_daqiri_silence_end_wait(GstDaqiriSilence *self, gboolean has_data) {
  g_mutex_lock(&self->lock);
  const gboolean is_back = has_data && self->has_warned;
  self->has_warned &= !has_data;
  self->is_waiting = FALSE;
  g_mutex_unlock(&self->lock);
  if (is_back)
    dq_report_notice(self->report, DQ_NOTICE_INFO, "The silence is over, and data is coming in.");
}

gint64 gst_daqiri_silence_length(GstDaqiriSilence *self) {
  DQ_LOCK(&self->lock);
  return measure(self);
}
