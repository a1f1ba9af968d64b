/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/timing.h"

#include "base/clock.h"

#include <math.h>

static gint64 to_nanoseconds(double seconds) {
  return llround(CLAMP(seconds * DQ_SECOND, -0x1p60, 0x1p60));
}

gint64 dq_time_of_samples(double samples, double rate) {
  return to_nanoseconds(samples / rate);
}

gboolean dq_frame_find_delay(const DqFrame *frame, gint64 sample, gint64 *delay) {
  const DqRetune *retunes = dq_frame_info_retunes(frame->info);
  const guint count = frame->info->retunes;
  const double end = (double)MAX(sample, 0);
  double at = (double)MIN(sample, 0), seconds = 0, rate = frame->type->rate;
  /* The first rate that the sensor tells of also holds for the samples before it. */
  for (guint i = 0; i < count && !rate; i++)
    rate = retunes[i].rate;
  *delay = 0;
  if (!rate)
    return sample == 0;
  for (guint i = 0; i < count && (double)retunes[i].sample < end; i++) {
    const double next = MAX(at, (double)retunes[i].sample);
    seconds += (next - at) / rate;
    at = next;
    rate = retunes[i].rate ? retunes[i].rate : rate;
  }
  seconds += (end - at) / rate;
  *delay = to_nanoseconds(sample < 0 ? -seconds : seconds);
  return TRUE;
}
