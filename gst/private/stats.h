/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What every element tells the application: its counters, and its notices and errors. */
#pragma once

#include "base/report.h"
#include "base/status.h"
#include "private/timer.h"

#include <gst/gst.h>

typedef struct {
  GstElement *element;
  guint interval_ms; /* With the object lock. */
  DqReport report;
  void (*refresh)(GstElement *element); /* Optional: called before each reading, on any thread. */
  /* Optional: adds fields to each reading, on any thread. */
  void (*extend)(GstElement *element, GstStructure *reading);
  GstDaqiriTimer timer;
} GstDaqiriStats;

void gst_daqiri_stats_init(GstDaqiriStats *stats, GstElement *element, const char *const *counters);
void gst_daqiri_stats_clear(GstDaqiriStats *stats);

/* Starting zeroes the counters; they stay readable after stopping. */
void gst_daqiri_stats_start(GstDaqiriStats *stats);
void gst_daqiri_stats_stop(GstDaqiriStats *stats);

/* From any thread. */
GstStructure *gst_daqiri_stats_read(GstDaqiriStats *stats);
void gst_daqiri_stats_post(GstDaqiriStats *stats);

/* Moves a core @error, or NULL, into GStreamer's domain, and returns it. */
GError *gst_daqiri_translate_error(GError *error);
/* Returns @result from a public call, whose core @error it translates. */
static inline gpointer gst_daqiri_public_result(gpointer result, GError **error) {
  gst_daqiri_translate_error(error ? *error : NULL);
  return result;
}
/* Posts a core @error with its whole text as the message, and frees it. */
void gst_daqiri_post_error(gpointer element, GError *error);
/* Returns the flow for @status. For DQ_FAILED it posts @error, and frees it. */
GstFlowReturn gst_daqiri_flow(gpointer element, DqStatus status, GError *error);
