/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which of a stream's records lie between start-at and stop-at. One thread at a time. */
#pragma once

#include "formats/record.h"

typedef struct {
  gint64 start, stop;
  gboolean has_passed; /* The stream has reached @stop. */
  gboolean has_lead;
  gint64 lead; /* How far the last sensor time was ahead of its frame's arrival. */
} DqTimeSpan;

/* The @settings have been checked. */
void dq_time_span_init(DqTimeSpan *span, const DqRecordSettings *settings);

/* Gives @record its sensor time. Once the sensor has given one, a frame without it gets that of the
 * last frame with one, plus the time between their arrivals. So the two clocks are never mixed. */
void dq_time_span_set_sensor_time(DqTimeSpan *span, DqRecord *record);

/* Whether the frame of @record overlaps the span. */
gboolean dq_time_span_takes_frame(DqTimeSpan *span, const DqRecord *record);
/* Finds the next run of packets in the span, from the packet @first on. Returns its length, or 0.
 */
guint dq_time_span_next_packets(DqTimeSpan *span, const DqBurst *burst, guint *first);
