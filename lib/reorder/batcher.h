/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* When work goes to the GPU. A launch costs as much as a thousand packets, so bursts are gathered
 * while upstream has more of them ready, and never while it has not. */
#pragma once

#include "base/clock.h"
#include "data/burst.h"

#define DQ_GATHER_PACKETS DQ_MAX_BURST
#define DQ_GATHER_BYTES (40 * DQ_MIB)
#define DQ_GATHER_TIME (200 * DQ_MICROSECOND)
/* In a flood the rate matters more. A batch's copies must then also keep the link busy while the
 * host deals with the batch before it. */
#define DQ_FLOOD_GATHER_TIME DQ_MILLISECOND
/* With fewer packets in a row, the time to a frame matters more than the rate. */
#define DQ_GATHER_STREAK 256
/* With this many, the host is what limits the rate. */
#define DQ_FLOOD_STREAK 8192
/* An interrupt or another thread can delay any burst by this much. In a flood, that only halves the
 * streak. The streak has a limit, so a few such bursts in a row still end the flood. */
#define DQ_HICCUP (100 * DQ_MICROSECOND)
#define DQ_LONGEST_STREAK (8 * DQ_FLOOD_STREAK)

typedef enum {
  DQ_PACE_GATHER,
  DQ_PACE_ADVANCE,  /* Launch, and do not wait for the fields in device memory. */
  DQ_PACE_CATCH_UP, /* Launch all. */
} DqPace;

typedef struct {
  gint64 idle_since; /* The caller sets it when it has dealt with a burst. */
  gint64 began;
  guint streak;
  guint64 packets, bytes;
} DqBatcher;

/* @burst was handed over at the time @now. @is_staging says that those before it are being copied.
 */
static inline DqPace dq_batcher_add(DqBatcher *self, const DqBurst *burst, gint64 now,
                                    gboolean is_staging) {
  const gint64 wait = now - self->idle_since;
  /* A source takes about this long to deliver packets that were already waiting. */
  const gboolean was_ready = wait < 3 * DQ_MICROSECOND + (gint64)burst->count * 15;
  const gboolean is_hiccup = self->streak >= DQ_FLOOD_STREAK && wait < DQ_HICCUP;
  self->began = self->packets ? self->began : now;
  self->streak = was_ready   ? MIN(self->streak + burst->count, DQ_LONGEST_STREAK)
                 : is_hiccup ? self->streak / 2
                             : burst->count;
  self->packets += burst->count;
  self->bytes += burst->bytes;
  if (self->streak < DQ_GATHER_STREAK)
    return DQ_PACE_CATCH_UP;
  return (was_ready || is_hiccup) && self->packets < DQ_GATHER_PACKETS &&
                 self->bytes < DQ_GATHER_BYTES &&
                 now - self->began < (is_staging || self->streak >= DQ_FLOOD_STREAK
                                          ? DQ_FLOOD_GATHER_TIME
                                          : DQ_GATHER_TIME)
             ? DQ_PACE_GATHER
             : DQ_PACE_ADVANCE;
}

/* Call it when the bursts that it has counted have been launched. */
static inline void dq_batcher_empty(DqBatcher *self) {
  self->packets = self->bytes = 0;
}
