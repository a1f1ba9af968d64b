/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "elements/support/test-clock.h"

/* A timer that is not calling its function always waits on the clock, even without a deadline. */
void test_clock_advance(GstTestClock *clock, guint timers, GstClockTime time) {
  const GstClockTime end = gst_clock_get_time(GST_CLOCK(clock)) + time;
  for (;;) {
    g_assert_true(gst_test_clock_timed_wait_for_multiple_pending_ids(clock, timers, 20000, NULL));
    const GstClockTime next = gst_test_clock_get_next_entry_time(clock);
    if (next > end)
      break;
    gst_test_clock_set_time(clock, MAX(next, gst_clock_get_time(GST_CLOCK(clock))));
    gst_clock_id_unref(gst_test_clock_process_next_clock_id(clock));
  }
  gst_test_clock_set_time(clock, end);
}
