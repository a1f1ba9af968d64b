/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gives frames their sensor time and their header values. One thread at a time.
 *
 * A frame's time is that of its first sample. Where that sample's packet is lost, the time is
 * worked out from the packets that came. */
#pragma once

#include "reorder/layout.h"
#include "reorder/placement.h"

/* What the packets of one lane have said in one frame. Positions are those of dq_layout_extent(),
 * and negative for a packet that began in the frame before. */
typedef struct {
  DqHeaderValues first; /* Of the packet with the lowest position. */
  DqWide last_ticks;    /* Of that with the highest. */
  gint64 first_within, last_within;
  gboolean is_seen;
} DqLaneValues;

static inline void dq_lane_values_note(DqLaneValues *lane, gint64 within,
                                       const DqHeaderValues *values) {
  if (G_UNLIKELY(!lane->is_seen || within < lane->first_within)) {
    lane->first = *values;
    lane->first_within = within;
  }
  if (!lane->is_seen || within > lane->last_within) {
    lane->last_ticks = values->clock.ticks;
    lane->last_within = within;
  }
  lane->is_seen = TRUE;
}

typedef struct {
  const DqRules *rules;
  const DqLayout *layout;
  const DqFormat *format;
  DqReport *report;

  /* The rest is its own, and starts as zeros. The anchor is the last packet that gave a time. */
  gboolean has_anchor, has_ticks, has_slope, has_warned, is_continued;
  DqClockReading anchor; /* Without the wraps of its field. */
  DqWide anchor_frame;
  gint64 anchor_within, anchor_arrival;
  double slope; /* Ticks from one position to the next. */
} DqStamper;

/* A new run begins. With @clock_goes_on, its timestamps are unwrapped from the old run's. */
void dq_stamper_restart(DqStamper *stamper, gboolean clock_goes_on);

/* Has the first run's timestamps unwrapped from those that @old has seen. */
void dq_stamper_go_on_from(DqStamper *stamper, const DqStamper *old);

/* Call it for each frame in turn. @lanes is NULL if no packet came. It takes @info, and returns it.
 */
DqFrameInfo *dq_stamper_stamp(DqStamper *stamper, DqWide frame, const DqLaneValues *lanes,
                              DqFrameInfo *info);
