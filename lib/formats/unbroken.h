/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What DADA and filterbank files have in common. Their header gives the time of the first sample
 * and the time between two, so the frames of a file must follow on from each other. */
#pragma once

#include "formats/format.h"

/* The encoder of such a format. */
typedef struct {
  DqEncoder encoder;
  gint64 start;  /* Since 1970, or 0 if the frames have no time. */
  double period; /* From one time step to the next, in seconds. */
  guint64 steps, next_index;
  gboolean is_on_sensor_clock;
} DqUnbroken;

/* Whether any lanes of @type are the second of three axes, as daqiritranspose can leave them. */
gboolean dq_unbroken_takes_lanes(const DqFrameType *type);
/* Whether @retune changes a frequency or a rate that @type has. */
gboolean dq_unbroken_is_retuned(const DqFrameType *type, const DqRetune *retune);

/* A DqFileFormat's needs_next_file() and look_ahead(). */
gboolean dq_unbroken_needs_next_file(const DqEncoder *encoder, const DqRecord *record);
void dq_unbroken_look_ahead(DqEncoder *encoder, const DqRecord *record, guint64 size);
/* For its add_frame(). */
gboolean dq_unbroken_add_frame(DqUnbroken *unbroken, const DqRecord *record, DqSampleStep step,
                               GError **error);

/* The number that the metadata gives for a key, or @otherwise. */
double dq_unbroken_get_number(const DqMetadata *metadata, const char *key, double otherwise);

#define DQ_DAY (86400 * DQ_SECOND)
/* The Modified Julian Date of 1 January 1970. */
#define DQ_MJD_OF_1970 40587

/* A DqFileFormat's list_frames() for a file without an index, once its header of @header_size bytes
 * is read. @step is the type of one time step, and has the rates of the whole. @time may be 0. */
DqFrameIndex *dq_unbroken_list_frames(const DqReplayInput *input, const DqFrameType *step,
                                      guint64 header_size, gint64 time, gboolean is_own,
                                      GError **error);
