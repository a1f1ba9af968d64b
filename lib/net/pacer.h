/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a sender to an average rate. It says when the next batch may leave and how large that may
 * be. The caller does the waiting. */
#pragma once

#include "base/clock.h"

typedef struct {
  double byte_time;   /* In nanoseconds. 0: there is no pacing. */
  double batch_bytes; /* A batch ends with the packet that reaches this size. */
  gint64 catch_up;
  gint64 deadline;  /* When the next batch may leave, or 0 before the first. */
  double remainder; /* The fraction of a nanosecond that @deadline lacks. */
} DqPacer;

/* @rate is in bits a second, or 0. Of the time that a stall loses, at most @catch_up is made up, so
 * that a pause does not end in a flood. A batch holds the packets of 250 microseconds. */
static inline DqPacer dq_pacer_make(double rate, gint64 catch_up) {
  return (DqPacer){.byte_time = rate ? 8e9 / rate : 0,
                   .batch_bytes = rate ? 250e-6 * rate / 8 : G_MAXDOUBLE,
                   .catch_up = catch_up};
}

/* The bytes that the last batch has sent ahead of time are waited for at the new @rate. */
static inline void dq_pacer_set_rate(DqPacer *pacer, double rate, gint64 now) {
  const double ahead =
      pacer->byte_time ? (double)MAX(pacer->deadline - now, 0) / pacer->byte_time : 0;
  *pacer = dq_pacer_make(rate, pacer->catch_up);
  pacer->deadline = now + (gint64)MIN(ahead * pacer->byte_time, 1e18);
}

/* When the next batch may leave. */
static inline gint64 dq_pacer_deadline(DqPacer *pacer, gint64 now) {
  return pacer->deadline = pacer->deadline ? MAX(pacer->deadline, now - pacer->catch_up) : now;
}

static inline void dq_pacer_count_sent(DqPacer *pacer, gsize bytes) {
  const double time = MIN((double)bytes * pacer->byte_time + pacer->remainder, 1e18);
  pacer->deadline += (gint64)time;
  pacer->remainder = time - (double)(gint64)time;
}
