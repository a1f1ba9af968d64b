/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* When a frame's samples were taken. Times are nanoseconds. */
#pragma once

#include "data/frame.h"

/* The sum of a time since 1970 and a @delay, kept from 0 to the latest time that there is. */
static inline gint64 dq_time_add(gint64 time, gint64 delay) {
  gint64 sum;
  return __builtin_add_overflow(time, delay, &sum) ? (delay < 0 ? 0 : G_MAXINT64) : MAX(sum, 0);
}

/* How long so many @samples last at a @rate above 0. It is capped at 36 years, either way. */
gint64 dq_time_of_samples(double samples, double rate);

/* Finds the @delay from the frame's first sample to @sample of a lane, which may be negative. It
 * follows the rate through the frame's retunes. FALSE if no rate is known. */
gboolean dq_frame_find_delay(const DqFrame *frame, gint64 sample, gint64 *delay);
