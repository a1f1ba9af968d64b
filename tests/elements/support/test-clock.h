/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Driving the elements' timers with a GstTestClock. */
#pragma once

#include <gst/check/gsttestclock.h>

/* Moves @clock on by @time, stopping at each deadline on the way. It returns once all that was due
 * has been done. @timers is the number of timers that have been given a deadline so far. */
void test_clock_advance(GstTestClock *clock, guint timers, GstClockTime time);
