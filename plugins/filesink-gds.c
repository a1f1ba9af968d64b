/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* filesink-gds: records buffers from host or GPU memory, and indexes frames.
 *
 *   gst-launch-1.0 daqiritestsrc num-packets=10240 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 ! filesink-gds location=run.raw
 */
#include "elements.h"

#include "base/lock.h"
#include "storage/recorder.h"

/* No byte waits longer for its chunk to fill, so a crash loses little of a slow stream. */
#define FLUSH_AFTER (250 * DQ_MILLISECOND)

struct _GstFileSinkGds {
  GstDaqiriBaseSink parent;
  DqRecordSettings settings;
  char *caps;

  GstDaqiriTimer timer;
  GMutex lock; /* Of what follows, between the streaming thread and the timer. */
  DqRecorder *recorder;
  gboolean failed;
  gint64 flush_time; /* DQ_NEVER while nothing waits. */
};
G_DEFINE_TYPE(GstFileSinkGds, gst_file_sink_gds, gst_daqiri_base_sink_get_type())

static gboolean start(GstDaqiriBaseSink *sink, GError **error) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  self->failed = FALSE;
  self->flush_time = DQ_NEVER;
  self->recorder = dq_recorder_new(&self->settings, &sink->stats.report, error);
  if (self->recorder)
    gst_daqiri_timer_start(&self->timer);
  return self->recorder != NULL;
}

static void flush(gpointer data) {
  GstFileSinkGds *self = data;
  GError *error = NULL;
  g_mutex_lock(&self->lock);
  self->flush_time = DQ_NEVER;
  self->failed |= !dq_recorder_flush(self->recorder, &error);
  g_mutex_unlock(&self->lock);
  if (error)
    gst_daqiri_post_error(self, error);
}

static void stop(GstDaqiriBaseSink *sink) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  gst_daqiri_timer_stop(&self->timer);
  if (self->recorder)
    flush(self);
  g_clear_pointer(&self->recorder, dq_recorder_free);
  g_clear_pointer(&self->caps, g_free);
}

static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  DQ_LOCK(&self->lock);
  return dq_recorder_sync(self->recorder, error) ? DQ_OK : DQ_FAILED;
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(base);
  g_free(self->caps);
  self->caps = gst_caps_to_string(caps);
  return TRUE;
}

static DqStatus record(GstFileSinkGds *self, GstBuffer *buffer, const DqBytes *bytes,
                       GError **error) {
  const DqRecordEntry entry = {gst_daqiri_buffer_peek_frame_info(buffer),
                               self->caps ? self->caps : "", (gint64)GST_BUFFER_PTS(buffer)};
  DQ_LOCK(&self->lock);
  if (self->failed)
    return DQ_END;
  if (self->flush_time == DQ_NEVER) {
    self->flush_time = dq_now() + FLUSH_AFTER;
    gst_daqiri_timer_set(&self->timer, self->flush_time);
  }
  self->failed = !dq_recorder_write(self->recorder, bytes, entry.info ? &entry : NULL, error);
  return self->failed ? DQ_FAILED : DQ_OK;
}

static DqStatus write_buffer(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress,
                             GError **error) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  const DqFrame *frame = gst_daqiri_memory_peek_frame(buffer);
  gboolean is_stream = dq_recorder_is_stream(self->recorder);
  DqBytes bytes = {.ref = (gpointer(*)(gpointer))gst_mini_object_ref,
                   .unref = (GDestroyNotify)gst_mini_object_unref};
  if (frame && !is_stream) {
    bytes.data = dq_frame_data(frame);
    bytes.size = frame->size;
    bytes.gpu = frame->memory.gpu;
    bytes.ready = frame->ready;
    bytes.owner = buffer;
    return record(self, buffer, &bytes, error);
  }
  GstMapInfo map;
  if (!gst_daqiri_buffer_map(buffer, &map, error))
    return DQ_FAILED;
  gboolean is_frame = gst_daqiri_buffer_peek_frame_info(buffer) != NULL;
  bytes.data = map.data;
  bytes.size = map.size;
  /* Other buffers may come from a pool too small to lend from, or move when they are unmapped. */
  if (is_frame && gst_buffer_n_memory(buffer) == 1 &&
      gst_memory_is_type(map.memory, GST_ALLOCATOR_SYSMEM))
    bytes.owner = buffer;
  DqStatus status = is_stream ? dq_recorder_stream(self->recorder, &bytes, is_frame, progress,
                                                   &sink->waker, error)
                              : record(self, buffer, &bytes, error);
  gst_buffer_unmap(buffer, &map);
  return status;
}

static void finalize(GObject *object) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(object);
  gst_daqiri_timer_clear(&self->timer);
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(gst_file_sink_gds_parent_class)->finalize(object);
}

static gboolean check(GstElement *element, GError **error) {
  return dq_recorder_check(&GST_FILE_SINK_GDS(element)->settings, error);
}

#define AT(member) klass, offsetof(GstFileSinkGds, settings.member)

static void gst_file_sink_gds_class_init(GstFileSinkGdsClass *klass) {
  static const GEnumValue formats[] = {
      {DQ_RECORDING_AUTO, "By the ending of location", "auto"},
      {DQ_RECORDING_RAW, "The bytes as they are", "raw"},
      {0},
  };
  GstDaqiriBaseSinkClass *sink = &klass->parent_class;
  sink->counters = dq_record_counters;
  sink->start = start;
  sink->stop = stop;
  sink->finish = finish;
  sink->write = write_buffer;
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  G_OBJECT_CLASS(klass)->set_property = gst_daqiri_set_property;
  G_OBJECT_CLASS(klass)->get_property = gst_daqiri_get_property;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_string(AT(location), "location", NULL, "The file to record to");
  gst_daqiri_add_enum(AT(format), "format", "GstFileSinkGdsFormat", formats, "The file's format");
  gst_daqiri_add_boolean(AT(overwrite), "overwrite", FALSE, "Replace a file that holds data");
  gst_daqiri_add_boolean(AT(append), "append", FALSE, "Add to a file that holds data");
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Recorder", "Sink/File",
      "Records from GPU memory through cuFile, and from host memory through io_uring", AUTHOR);
}

static void gst_file_sink_gds_init(GstFileSinkGds *self) {
  g_mutex_init(&self->lock);
  gst_daqiri_timer_init(&self->timer, flush, self);
}
