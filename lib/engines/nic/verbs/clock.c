/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns the NIC's timestamps into the system's Unix time.
 *
 * What libibverbs calls a wall clock is the NIC's PTP clock, which drifts or runs on TAI, and whose
 * format depends on the firmware. So packets are stamped with the NIC's free-running counter, and
 * that is compared with the system's clock ten times a second while packets come. */
#include "engines/nic/verbs/verbs.h"

#define SAMPLE_INTERVAL (100 * DQ_MILLISECOND)
/* A new sample can put a frame slightly before the last one, and the frame then gets the same
 * time. A larger step back than this means that the system's clock was set. */
#define MOST_JITTER DQ_MILLISECOND

static gboolean read_ticks(gpointer context, guint64 *ticks) {
  struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  const int result = ibv_query_rt_values_ex(context, &values);
  *ticks = (guint64)values.raw_clock.tv_sec * DQ_SECOND + (guint64)values.raw_clock.tv_nsec;
  return result == 0;
}

gboolean dq_verbs_clock_init(DqVerbsClock *self, struct ibv_context *context, guint64 kilohertz) {
  *self = (DqVerbsClock){.context = context};
  if (!kilohertz || !dq_nic_sample_clock(read_ticks, context, &self->sample))
    return FALSE;
  self->tick = (double)DQ_MILLISECOND / (double)kilohertz;
  self->first_ticks = self->sample.ticks;
  return TRUE;
}

static double since_sample(const DqVerbsClock *self, guint64 ticks) {
  return (double)(gint64)(ticks - self->sample.ticks) * self->tick;
}

/* Returns whether @newest can be a value of the counter, which means that it lies between the start
 * and now. The rate is measured by the monotonic clock, which nobody sets. */
static gboolean follow(DqVerbsClock *self, guint64 newest) {
  DqClockSample sample;
  if (newest < self->first_ticks)
    return FALSE;
  if (newest < self->sample.ticks || since_sample(self, newest) < SAMPLE_INTERVAL)
    return TRUE;
  if (!dq_nic_sample_clock(read_ticks, self->context, &sample) || sample.ticks < newest)
    return FALSE;
  self->tick = (double)(sample.monotonic - self->sample.monotonic) /
               (double)(sample.ticks - self->sample.ticks);
  self->sample = sample;
  return TRUE;
}

void dq_verbs_clock_convert(DqVerbsClock *self, DqNicFrame *frames, guint count) {
  if (G_UNLIKELY(self->has_failed || !follow(self, frames[count - 1].time))) {
    g_atomic_int_set(&self->has_failed, TRUE);
    for (guint i = 0; i < count; i++)
      frames[i].time = 0;
    return;
  }
  gint64 last = self->last_time;
  for (guint i = 0; i < count; i++) {
    const gint64 time = self->sample.wall + (gint64)since_sample(self, frames[i].time);
    frames[i].time = last = time < last && last - time < MOST_JITTER ? last : time;
  }
  self->last_time = last;
}
