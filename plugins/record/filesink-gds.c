/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* filesink-gds: records frames or packets from host or GPU memory.
 *
 *   gst-launch-1.0 daqiritestsrc num-packets=10240 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 ! filesink-gds location=run.npy
 *   gst-launch-1.0 -e daqirisrc uri=udp://127.0.0.1:4096 \
 *     ! filesink-gds location=run.%05d.pcapng max-file-size=1000000000 max-files=10
 */
#include "elements.h"

#include "record/files.h"
#include "record/pipe.h"

static const char *const counters[] = {DQ_RECORD_COUNTER_NAMES, NULL};

struct _GstFileSinkGds {
  GstDaqiriRecordingSink parent;
  DqPipe *pipe; /* NULL unless location is a pipe or a device. */
};
G_DEFINE_TYPE(GstFileSinkGds, gst_file_sink_gds, gst_daqiri_recording_sink_get_type())

#define BASE ((GstDaqiriBaseSinkClass *)gst_file_sink_gds_parent_class)

static gboolean start(GstDaqiriBaseSink *sink, GError **error) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  const DqRecordSettings *settings = &self->parent.settings;
  if (!gst_daqiri_recording_sink_prepare(&self->parent, error))
    return FALSE;
  if (dq_is_pipe(settings->location)) {
    self->pipe = dq_pipe_new(settings, &sink->stats.report, error);
    return self->pipe != NULL;
  }
  DqDestination *folder = dq_folder_new(settings, &sink->stats.report, error);
  return folder && gst_daqiri_recording_sink_open(&self->parent, folder, error);
}

/* An index is only made with the first frame, when it is too late to stay in the old file. So it is
 * tried here. A folder that is missing is left for the file itself to report. */
static DqDestination *open_location(const DqRecordSettings *settings, DqReport *report,
                                    GError **error) {
  g_autofree char *folder = g_path_get_dirname(settings->location);
  if (dq_is_pipe(settings->location)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "\"%s\" is no regular file. Choose another location.", settings->location);
    return NULL;
  }
  return !g_file_test(folder, G_FILE_TEST_IS_DIR) ||
                 dq_output_check_room_for_index(settings->location, error)
             ? dq_folder_new(settings, report, error)
             : NULL;
}

static void stop(GstDaqiriBaseSink *sink) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  BASE->stop(sink);
  g_clear_pointer(&self->pipe, dq_pipe_free);
}

static DqStatus write_pipe(gpointer data, const DqRecord *record, gsize *progress, GError **error) {
  GstDaqiriBaseSink *sink = data;
  g_autofree gpointer trigger = g_async_queue_try_pop(GST_FILE_SINK_GDS(sink)->parent.triggers);
  if (trigger)
    dq_report_notice(&sink->stats.report, DQ_NOTICE_WARNING,
                     "A recording to a pipe or a device cannot be stopped and started.");
  return dq_pipe_write(GST_FILE_SINK_GDS(sink)->pipe, record, progress, &sink->waker, error);
}

static DqStatus write_buffer(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress,
                             GError **error) {
  GstFileSinkGds *self = GST_FILE_SINK_GDS(sink);
  return gst_daqiri_recording_sink_write(
      &self->parent, buffer, !self->pipe,
      self->pipe ? write_pipe : gst_daqiri_recording_sink_enqueue, progress, error);
}

static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  return GST_FILE_SINK_GDS(sink)->pipe ? write_pipe(sink, NULL, &(gsize){0}, error)
                                       : BASE->finish(sink, error);
}

static gboolean check(GstElement *element, GError **error) {
  return gst_daqiri_recording_sink_check(&GST_FILE_SINK_GDS(element)->parent, error);
}

#define AT(member) klass, offsetof(GstFileSinkGds, parent.settings.member)

static void gst_file_sink_gds_class_init(GstFileSinkGdsClass *klass) {
  static const GEnumValue bases[] = {
      {FALSE, "From the payload", "payload"},
      {TRUE, "From the Ethernet header", "link"},
      {0},
  };
  GstDaqiriBaseSinkClass *sink = &klass->parent_class.parent;
  sink->counters = counters;
  sink->start = start;
  sink->stop = stop;
  sink->finish = finish;
  sink->write = write_buffer;
  klass->parent_class.open_location = open_location;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_string(AT(location), "location", NULL,
                        "The file to record to. %05d is the place for its number in a series, and "
                        "{time} for its time");
  gst_daqiri_add_recording_format(AT(format), "GstFileSinkGdsFormat", NULL);
  gst_daqiri_add_boolean(AT(append), "append", FALSE, "Add to a file or a series that exists");
  gst_daqiri_add_compression(AT(compression),
                             offsetof(GstFileSinkGds, parent.settings.compression_threads));
  gst_daqiri_add_uint(AT(max_files), "max-files", 0,
                      "Keep only the last so many files of a series (0: all)");
  gst_daqiri_add_uint(AT(packet_offset), "packet-offset", 0,
                      "With format=packets: bytes to leave out of each");
  gst_daqiri_add_enum(AT(from_link), "offset-base", "GstFileSinkGdsOffsetBase", bases,
                      "Where packet-offset counts from");
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Recorder", "Sink/File",
      "Records from GPU memory through cuFile, and from host memory through io_uring", AUTHOR);
}

static void gst_file_sink_gds_init(GstFileSinkGds *self) {
}
