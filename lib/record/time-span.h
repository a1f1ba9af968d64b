/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which of a stream's records lie between start-at and stop-at. One thread at a time. */
#pragma once

#include "formats/record.h"

/* What one frame tells of the sensor's clock. */
typedef struct {
  gboolean is_known;
  gint64 time, duration; /* @duration is 0 if it is not known. */
  gint64 lead;           /* How far @time was ahead of the frame's arrival. */
} DqSensorReading;

typedef struct {
  gint64 start, stop;
  gboolean cuts_files;          /* The sensor's time also says where each file of a series ends. */
  gboolean has_passed;          /* The stream has reached @stop. */
  gboolean has_late_data;       /* Some data lay at or after @stop, even if the stream went on. */
  DqSensorReading clock;        /* Of the last frame whose sensor time was believed. */
  gint64 step;                  /* How far that time was from the one before it. */
  DqSensorReading unconfirmed;  /* Of a later frame that jumped, while no other has had a time. */
  guint64 frames, early_frames; /* All so far, and those of them before @stop. */
  gint64 first_arrival;
} DqTimeSpan;

/* The @settings have been checked. */
void dq_time_span_init(DqTimeSpan *span, const DqRecordSettings *settings);

/* Gives @record its sensor time. Once the sensor has given one, a frame without it gets that of the
 * last frame with one, plus the time between their arrivals. So the two clocks are never mixed. */
void dq_time_span_set_sensor_time(DqTimeSpan *span, DqRecord *record);

/* Whether the sensor time of @record may be a glitch, which only the next frame can tell. If so,
 * keep the frame, and give it to dq_time_span_resolve() instead of the function above. */
gboolean dq_time_span_must_hold(const DqTimeSpan *span, const DqRecord *record);
/* Gives the @held frame its own sensor time if @next confirms that, and otherwise an estimate.
 * @next is NULL if the caller cannot wait for it. */
void dq_time_span_resolve(DqTimeSpan *span, DqRecord *held, const DqRecord *next);

/* Whether the frame of @record overlaps the span. Only if it @may_end does it set @has_passed. */
gboolean dq_time_span_takes_frame(DqTimeSpan *span, const DqRecord *record, gboolean may_end);
/* Finds the next run of packets in the span, from the packet @first on. Returns its length, or 0.
 */
guint dq_time_span_next_packets(DqTimeSpan *span, const DqBurst *burst, guint *first);
