/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How long a live source has waited for data, and a warning when that is too long.
 *
 * Only the wait for the input counts, and only while the source plays. So a source that downstream
 * holds up is not silent. */
#pragma once

#include "base/report.h"
#include "private/timer.h"

typedef struct {
  guint limit_ms; /* 0: no warning. */
  DqReport *report;
  GstDaqiriTimer timer;

  GMutex lock; /* Of all that follows. */
  gint64 since;
  gboolean is_playing, is_waiting, has_warned;
} GstDaqiriSilence;

void gst_daqiri_silence_init(GstDaqiriSilence *silence, DqReport *report);
void gst_daqiri_silence_clear(GstDaqiriSilence *silence);

void gst_daqiri_silence_set_playing(GstDaqiriSilence *silence, gboolean is_playing);
/* It waits for a warning that is being posted. */
void gst_daqiri_silence_stop(GstDaqiriSilence *silence);

/* The streaming thread calls these around each wait for the input. */
void gst_daqiri_silence_begin_wait(GstDaqiriSilence *silence);
void gst_daqiri_silence_end_wait(GstDaqiriSilence *silence, gboolean has_data);

/* In nanoseconds, on any thread. */
gint64 gst_daqiri_silence_length(GstDaqiriSilence *silence);
