/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of the sinks that record: their common properties, the trigger, and the buffer. */
#pragma once

#include "private/sink.h"
#include "record/backlog.h"

typedef struct {
  GstDaqiriBaseSink parent;
  DqRecordSettings given;
  DqRecordSettings settings; /* While it runs: the same, with the format decided. */

  /* The rest is the base's own. */
  char *caps;
  gboolean expects_masks, has_lost_masks, has_checked_ending, has_waited;
  GAsyncQueue *orders; /* To start and stop, which any thread may give without waiting. */
  GstDaqiriTimer timer;
  GMutex lock; /* Of what follows, between the streaming thread and the timer. */
  DqBacklog *backlog;
  gint64 busy_time; /* Of the last record or order, since 1970. */
  gboolean is_recording;
  gint64 hasty_stop; /* The time of a stop that was followed before any later data came, or 0. */
} GstDaqiriRecordingSink;

/* Subclasses call up from finish() and stop(). */
typedef struct {
  GstDaqiriBaseSinkClass parent;
} GstDaqiriRecordingSinkClass;

GType gst_daqiri_recording_sink_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriRecordingSink, gst_object_unref)

/* Of the properties, and of location against what upstream can give. */
gboolean gst_daqiri_recording_sink_check(GstDaqiriRecordingSink *sink, GError **error);

/* For start(): checks the properties and makes @settings of them, then begins to record. */
gboolean gst_daqiri_recording_sink_settle(GstDaqiriRecordingSink *sink, GError **error);
gboolean gst_daqiri_recording_sink_open(GstDaqiriRecordingSink *sink, DqDestination *destination,
                                        GError **error);

/* Calls @use with @buffer as a record. Device memory stays in place only if @may_use_gpu. */
typedef DqStatus (*GstDaqiriUseRecord)(gpointer sink, const DqRecord *record, gsize *progress,
                                       GError **error);
DqStatus gst_daqiri_recording_sink_lend(GstDaqiriRecordingSink *sink, GstBuffer *buffer,
                                        gboolean may_use_gpu, GstDaqiriUseRecord use,
                                        gsize *progress, GError **error);

/* The one that hands it to the recorder. It waits while the buffer is full. */
DqStatus gst_daqiri_recording_sink_store(gpointer sink, const DqRecord *record, gsize *progress,
                                         GError **error);

/* `format`, with the formats up to @last, for the DqRecordingFormat at @offset. */
void gst_daqiri_add_recording_format(gpointer klass, guint offset, const char *type_name,
                                     DqRecordingFormat last);
