/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirizmqsink: sends frames over ZeroMQ, in DECTRIS's Stream V2.
 *
 *   gst-launch-1.0 filesrc-gds location=run.npy ! daqirizmqsink uri=tcp://127.0.0.1:31001
 */
#include "zmq/zmq-elements.h"

#include "base/text.h"
#include "private/descriptors.h"
#include "private/leaky-queue.h"
#include "record/zmq/sender.h"

struct _GstDaqiriZmqSink {
  GstDaqiriBaseSink parent;
  DqZmqSenderSettings settings;
  char *metadata;
  guint port;

  GstDaqiriFrameReader reader;
  gboolean has_lost_masks;
  DqStream2Numbering numbering;
  DqStream2Image *image; /* That an interrupted write had numbered. */
  DqZmqSender *sender;
  /* With leaky=true, its thread compresses and sends, so that neither holds up a tee. */
  GstDaqiriLeakyQueue *queue;
  gboolean has_failed; /* That thread's own. */
};
G_DEFINE_TYPE(GstDaqiriZmqSink, gst_daqiri_zmq_sink, gst_daqiri_base_sink_get_type())

static GQuark image_quark;

static void put_queued(GstBuffer *buffer, gboolean follows_gap, gpointer data) {
  GstDaqiriZmqSink *self = data;
  const DqStream2Image *image = gst_mini_object_get_qdata(GST_MINI_OBJECT(buffer), image_quark);
  GError *error = NULL;
  if (!self->has_failed && dq_zmq_sender_put(self->sender, image, &error) == DQ_FAILED) {
    self->has_failed = TRUE;
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING,
                     "%s All further frames are skipped, because leaky=true.", error->message);
    g_error_free(error);
  }
  if (self->has_failed)
    dq_zmq_sender_skip(self->sender);
}

static void skip_queued(gpointer data) {
  dq_zmq_sender_skip(GST_DAQIRI_ZMQ_SINK(data)->sender);
}

/* The queue goes by the sizes of buffers, so @image rides on one that wraps its bytes. Nothing maps
 * that, since they may be a GPU's. */
static void offer(GstDaqiriZmqSink *self, DqStream2Image *image) {
  const DqFrame *frame = &image->frame;
  g_autoptr(GstBuffer) carrier =
      gst_buffer_new_wrapped_full(GST_MEMORY_FLAG_READONLY | GST_MEMORY_FLAG_NOT_MAPPABLE,
                                  frame->data, frame->size, 0, frame->size, NULL, NULL);
  gst_mini_object_set_qdata(GST_MINI_OBJECT(carrier), image_quark, image,
                            (GDestroyNotify)dq_stream2_image_free);
  gst_daqiri_leaky_queue_offer(self->queue, carrier);
}

static gboolean start(GstDaqiriBaseSink *sink, GError **error) {
  GstDaqiriZmqSink *self = GST_DAQIRI_ZMQ_SINK(sink);
  if (!gst_daqiri_descriptors_check_after(DQ_ZMQ_DESCRIPTORS, error) ||
      (dq_text_is_set(self->metadata) &&
       !dq_experiment_load(&self->settings.messages.experiment, self->metadata, error)) ||
      !(self->sender =
            dq_zmq_sender_new(&self->settings, &sink->stats.report, &sink->waker, error))) {
    dq_experiment_clear(&self->settings.messages.experiment);
    return FALSE;
  }
  self->numbering = (DqStream2Numbering){.settings = &self->settings.messages};
  self->has_failed = self->has_lost_masks = FALSE;
  if (self->settings.leaky)
    self->queue = gst_daqiri_leaky_queue_new(put_queued, skip_queued, self);
  gst_daqiri_publish_uint(self, &self->port, "port", dq_zmq_sender_port(self->sender));
  return TRUE;
}

static void stop(GstDaqiriBaseSink *sink) {
  GstDaqiriZmqSink *self = GST_DAQIRI_ZMQ_SINK(sink);
  g_clear_pointer(&self->queue, gst_daqiri_leaky_queue_free);
  g_clear_pointer(&self->image, dq_stream2_image_free);
  g_clear_pointer(&self->sender, dq_zmq_sender_free);
  dq_stream2_numbering_clear(&self->numbering);
  dq_experiment_clear(&self->settings.messages.experiment);
  gst_daqiri_frame_reader_set_caps(&self->reader, NULL);
  gst_daqiri_publish_uint(self, &self->port, "port", 0);
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  gst_daqiri_frame_reader_set_caps(&GST_DAQIRI_ZMQ_SINK(base)->reader, caps);
  return TRUE;
}

/* For a frame that a stock element has made or converted, whose holes are unknown. */
static DqFrameInfo *describe_plain_frame(GstDaqiriZmqSink *self, GstBuffer *buffer) {
  DqFrameInfo *info = dq_frame_info_new(0);
  info->is_renumbered = !GST_BUFFER_OFFSET_IS_VALID(buffer) ||
                        GST_BUFFER_OFFSET_END(buffer) != GST_BUFFER_OFFSET(buffer) + 1;
  info->index = !info->is_renumbered     ? GST_BUFFER_OFFSET(buffer)
                : self->numbering.series ? self->numbering.last_index + 1
                                         : 0;
  info->time = gst_daqiri_buffer_get_time(buffer, &self->parent.epoch);
  if (self->reader.type->slots && !self->has_lost_masks)
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING,
                     "The frames have lost their masks in a converter, so their holes cannot be "
                     "filled and may look like zero counts. Send them from before it.");
  self->has_lost_masks |= self->reader.type->slots > 0;
  return info;
}

static DqStream2Image *number_frame(GstDaqiriZmqSink *self, GstBuffer *buffer, GError **error) {
  g_auto(DqFrame) frame = {0};
  const GstClockTime duration = GST_BUFFER_DURATION(buffer);
  if (!gst_daqiri_frame_reader_read(&self->reader, buffer, GST_DAQIRI_READ_AS_ARRAY, &frame, error))
    return NULL;
  DqFrameInfo *shared = frame.info;
  frame.info = shared ? dq_frame_info_copy(shared) : describe_plain_frame(self, buffer);
  g_clear_pointer(&shared, g_atomic_rc_box_release);
  frame.info->discont |= GST_BUFFER_IS_DISCONT(buffer);
  return dq_stream2_numbering_add(&self->numbering, &frame,
                                  duration <= G_MAXINT64 / 2 ? (gint64)duration : 0, error);
}

static DqStatus write_buffer(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress,
                             GError **error) {
  GstDaqiriZmqSink *self = GST_DAQIRI_ZMQ_SINK(sink);
  /* An audio element may send an empty buffer between others. */
  if (!gst_buffer_get_size(buffer))
    return DQ_OK;
  if (!*progress) {
    g_clear_pointer(&self->image, dq_stream2_image_free);
    if (!(self->image = number_frame(self, buffer, error)))
      return DQ_FAILED;
    *progress = 1;
  }
  if (self->queue) {
    offer(self, g_steal_pointer(&self->image));
    return DQ_OK;
  }
  const DqStatus status = dq_zmq_sender_put(self->sender, self->image, error);
  if (status != DQ_INTERRUPTED)
    g_clear_pointer(&self->image, dq_stream2_image_free);
  return status;
}

static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  GstDaqiriZmqSink *self = GST_DAQIRI_ZMQ_SINK(sink);
  if (self->queue)
    gst_daqiri_leaky_queue_wait(self->queue);
  self->numbering.has_ended = TRUE;
  return dq_zmq_sender_finish(self->sender, error);
}

static gboolean check(GstElement *element, GError **error) {
  return dq_zmq_sender_check(&GST_DAQIRI_ZMQ_SINK(element)->settings, error);
}

#define AT(member) klass, offsetof(GstDaqiriZmqSink, member)

static void add_properties(GObjectClass *klass) {
  gst_daqiri_add_string(AT(settings.uri), "uri", DQ_ZMQ_DEFAULT_URI,
                        "tcp://HOST:PORT to listen on. Without a host it is loopback");
  gst_daqiri_add_port(AT(port));
  gst_daqiri_add_boolean(AT(settings.leaky), "leaky", FALSE,
                         "Skip frames for a slow or absent consumer, and never hold up the stream");
  gst_daqiri_add_boolean(AT(settings.share), "share", FALSE,
                         "Divide the messages among all consumers, and do not serve one at a time");
  gst_daqiri_add_uint(AT(settings.high_water_mark), "high-water-mark", 16,
                      "The messages that may wait for each consumer");
  gst_daqiri_set_range(klass, "high-water-mark", 1, 1 << 20);
  gst_daqiri_add_compression(AT(settings.compression),
                             offsetof(GstDaqiriZmqSink, settings.compression_threads));
  gst_daqiri_add_uint64(AT(settings.messages.number_of_images), "number-of-images", 0,
                        "The images of each series (0: a series lasts as long as its run)");
  gst_daqiri_set_range(klass, "number-of-images", 0, DQ_STREAM2_MAX_IMAGES);
  gst_daqiri_add_string(AT(settings.messages.channel), "channel", "threshold_1",
                        "The name of the images' one channel");
  gst_daqiri_add_string(AT(settings.messages.description), "description", NULL,
                        "Text for detector_description in each start message");
  gst_daqiri_add_string(AT(settings.messages.user_data), "user-data", NULL,
                        "Text for user_data in each start message");
  gst_daqiri_add_string(AT(metadata), "metadata", NULL,
                        "A YAML file of NeXus fields, with the geometry and the energy for each "
                        "start message");
}

static void gst_daqiri_zmq_sink_class_init(GstDaqiriZmqSinkClass *klass) {
  GstDaqiriBaseSinkClass *sink = &klass->parent_class;
  image_quark = g_quark_from_static_string("daqiri-stream2-image");
  sink->counters = dq_zmq_sender_counters;
  sink->start = start;
  sink->stop = stop;
  sink->write = write_buffer;
  sink->finish = finish;
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  gst_daqiri_set_check(klass, check);
  add_properties(G_OBJECT_CLASS(klass));
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "ZeroMQ sink", "Sink/Network",
                                        "Sends frames over ZeroMQ, in DECTRIS's Stream V2", AUTHOR);
}

static void gst_daqiri_zmq_sink_init(GstDaqiriZmqSink *self) {
}
