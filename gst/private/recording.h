/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of the sinks that record: their common properties, the trigger, and the buffer. */
#pragma once

#include "private/buffer-frame.h"
#include "private/sink.h"
#include "record/backlog.h"
#include "record/record-copy.h"
#include "record/time-span.h"

typedef struct {
  GstDaqiriBaseSink parent;
  DqRecordSettings settings;
  const DqFileFormat *format; /* While it runs. */

  /* The rest is the base's own. */
  GstDaqiriFrameReader reader;
  char *caps;
  guint64 next_index; /* For frames that bring no index of their own. */
  gboolean is_stock_media, expects_masks, has_lost_masks, has_checked_ending, has_waited;
  gint has_stopped;    /* At stop-at. Other sinks read it. */
  GstBus *bus;         /* The pipeline's, while the sink runs. Or NULL. */
  gint has_seen_error; /* Atomic. Some element has posted one there. */
  GAsyncQueue
      *triggers; /* Starts, stops and new locations, which any thread may add without waiting. */
  char *current_location; /* This and the next are read-only properties, under the object lock. */
  gboolean shows_recording;
  GMutex location_lock; /* Of the next two. It is held for the whole of a next-location. */
  DqDestination *destination;
  DqRecordSettings *relocated; /* The settings since the last next-location, or NULL. */
  gint is_told_to_stop; /* Atomic. A stop has come, and neither a start nor a location since. */
  GstDaqiriTimer timer;
  GMutex lock; /* Of what follows, between the streaming thread and the timer. */
  DqBacklog *backlog;
  DqTimeSpan span;                  /* Only the streaming thread sets its @has_passed. */
  gboolean has_taken, has_left_out; /* Whether any data was in the span, and any outside it. */
  DqRecord *held; /* A copy of a frame whose sensor time the next must confirm, or NULL. */
  DqRecordCopier copier;
  gint64 busy_time; /* Of the last record or trigger, since 1970. */
  gboolean is_recording;
  gint64 start_time, stop_time; /* Of the last start and stop, since 1970. */
  gint64 early_stop; /* The time of a stop that was applied before any later data came, or 0. */
} GstDaqiriRecordingSink;

/* Subclasses call up from finish() and stop(). */
typedef struct {
  GstDaqiriBaseSinkClass parent;
  /* Makes the destination for next-location, on the recorder's thread. Without it that is refused.
   */
  DqDestination *(*open_location)(const DqRecordSettings *settings, DqReport *report,
                                  GError **error);
} GstDaqiriRecordingSinkClass;

GType gst_daqiri_recording_sink_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriRecordingSink, gst_object_unref)

/* Checks the properties, and location against what upstream can give. */
gboolean gst_daqiri_recording_sink_check(GstDaqiriRecordingSink *sink, GError **error);
/* A subclass's start() calls these in turn. The first makes the same checks and chooses the format.
 * The second takes @destination, whether or not it succeeds, and begins to record there. */
gboolean gst_daqiri_recording_sink_prepare(GstDaqiriRecordingSink *sink, GError **error);
gboolean gst_daqiri_recording_sink_open(GstDaqiriRecordingSink *sink, DqDestination *destination,
                                        GError **error);

/* Calls @write with @buffer as a record. Device memory is downloaded, unless @may_use_gpu. */
typedef DqStatus (*GstDaqiriWriteRecord)(gpointer sink, const DqRecord *record, gsize *progress,
                                         GError **error);
DqStatus gst_daqiri_recording_sink_write(GstDaqiriRecordingSink *sink, GstBuffer *buffer,
                                         gboolean may_use_gpu, GstDaqiriWriteRecord write,
                                         gsize *progress, GError **error);
/* The GstDaqiriWriteRecord that queues a record for the recorder. It waits while that is full. Once
 * the stream has passed stop-at, it completes the recording. It returns DQ_END when the pipeline's
 * other sinks have done so too. */
DqStatus gst_daqiri_recording_sink_enqueue(gpointer sink, const DqRecord *record, gsize *progress,
                                           GError **error);

/* Adds the property `format`, for the number at @offset, with the formats that @is_offered passes.
 * NULL passes all. */
void gst_daqiri_add_recording_format(gpointer klass, guint offset, const char *type_name,
                                     gboolean (*is_offered)(const DqFileFormat *format));

/* Adds the properties `compression`, for the DqCompression at @offset, and `compression-threads`.
 */
void gst_daqiri_add_compression(gpointer klass, guint offset, guint threads_offset);
