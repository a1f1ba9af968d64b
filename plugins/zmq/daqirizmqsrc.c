/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirizmqsrc: receives frames over ZeroMQ, from a DECTRIS detector or a daqirizmqsink.
 *
 *   gst-launch-1.0 -e daqirizmqsrc uri=tcp://192.0.2.1:31001 ! filesink-gds location=run.npy
 */
#include "zmq/zmq-elements.h"

#include "private/descriptors.h"
#include "record/zmq/receiver.h"

struct _GstDaqiriZmqSrc {
  GstDaqiriSource parent;
  DqZmqReceiverSettings settings;

  DqZmqReceiver *receiver;
  DqFrameType type; /* Of the last frame. */
  GstCaps *caps;
  gboolean is_reconfigured;
};
G_DEFINE_TYPE(GstDaqiriZmqSrc, gst_daqiri_zmq_src, gst_daqiri_source_get_type())

static void copy_value(GstStructure *fields, const char *key, DqCbor value) {
  g_autofree char *text = dq_cbor_to_text(value, DQ_STREAM2_MAX_TEXT);
  if (text)
    gst_structure_set(fields, key, G_TYPE_STRING, text, NULL);
  else if (value.kind == DQ_CBOR_UNSIGNED)
    gst_structure_set(fields, key, G_TYPE_UINT64, value.number, NULL);
  else if (value.kind == DQ_CBOR_REAL)
    gst_structure_set(fields, key, G_TYPE_DOUBLE, value.real, NULL);
}

/* GLib never frees the name of a field, so the sender does not get to choose those. */
static void post_series(const DqStream2Message *message, GBytes *const *tables, gpointer element) {
  static const char *const keys[] = {
      "type",
      "series_id",
      "series_unique_id",
      "number_of_images",
      "user_data",
      "beam_center_x",
      "beam_center_y",
      "count_time",
      "frame_time",
      "incident_energy",
      "incident_wavelength",
      "pixel_size_x",
      "pixel_size_y",
      "saturation_value",
      "sensor_material",
      "sensor_thickness",
      "detector_description",
      "detector_serial_number",
  };
  GstStructure *fields = gst_structure_new_empty("daqiri-series");
  for (guint i = 0; i < G_N_ELEMENTS(keys); i++)
    copy_value(fields, keys[i], dq_cbor_member(message->map, keys[i]));
  for (guint i = 0; i < DQ_STREAM2_TABLES; i++)
    if (tables[i])
      gst_structure_set(fields, dq_stream2_table_keys[i], G_TYPE_BYTES, tables[i], NULL);
  gst_element_post_message(element, gst_message_new_element(element, fields));
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstDaqiriZmqSrc *self = GST_DAQIRI_ZMQ_SRC(source);
  if (gst_daqiri_descriptors_check_after(DQ_ZMQ_DESCRIPTORS, error))
    self->receiver = dq_zmq_receiver_new(&self->settings, memory, &source->stats.report,
                                         &source->waker, post_series, self, error);
  return self->receiver != NULL;
}

static void stop(GstDaqiriSource *source) {
  GstDaqiriZmqSrc *self = GST_DAQIRI_ZMQ_SRC(source);
  g_clear_pointer(&self->receiver, dq_zmq_receiver_free);
  gst_clear_caps(&self->caps);
}

/* The caps depend on the next frame, so they are chosen when that has come. */
static gboolean negotiate(GstBaseSrc *base) {
  return GST_DAQIRI_ZMQ_SRC(base)->is_reconfigured = TRUE;
}

/* The caps are set for each buffer, because a flush may have kept them from downstream. */
static gboolean apply_caps(GstDaqiriZmqSrc *self, GstBuffer *buffer, GError **error) {
  if (!self->caps &&
      !(self->caps = gst_daqiri_media_negotiate(GST_BASE_SRC_PAD(self), &self->type, error)))
    return FALSE;
  gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  return gst_daqiri_media_mark(buffer, self->caps, error);
}

static gboolean renegotiate(GstDaqiriSource *source, GstBuffer *buffer, GError **error) {
  GstDaqiriZmqSrc *self = GST_DAQIRI_ZMQ_SRC(source);
  gst_clear_caps(&self->caps);
  return apply_caps(self, buffer, error);
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstDaqiriZmqSrc *self = GST_DAQIRI_ZMQ_SRC(source);
  DqFrame frame = {0};
  const DqStatus status = dq_zmq_receiver_next(self->receiver, &frame, error);
  if (status != DQ_OK)
    return status;
  if (!dq_frame_type_equal(&self->type, frame.type) ||
      (self->is_reconfigured && !gst_daqiri_downstream_agrees(GST_BASE_SRC_PAD(self))))
    gst_clear_caps(&self->caps);
  self->is_reconfigured = FALSE;
  self->type = *frame.type;
  frame.info->discont |= source->follows_gap;
  g_autoptr(GstBuffer) made = gst_daqiri_buffer_new_frame(&frame);
  if (!apply_caps(self, made, error))
    return DQ_FAILED;
  gst_daqiri_source_stamp(source, made, gst_daqiri_source_running_time(source, dq_wall_time()));
  /* GstBaseSrc ends the stream after num-buffers, and does not ask for another. */
  if (GST_BASE_SRC(self)->num_buffers_left == 0)
    dq_zmq_receiver_cut_short(self->receiver);
  *buffer = g_steal_pointer(&made);
  return DQ_OK;
}

static gboolean check(GstElement *element, GError **error) {
  return dq_zmq_receiver_check(&GST_DAQIRI_ZMQ_SRC(element)->settings, error);
}

#define AT(member) klass, offsetof(GstDaqiriZmqSrc, settings.member)

static void add_properties(GObjectClass *klass) {
  gst_daqiri_add_string(AT(uri), "uri", DQ_ZMQ_DEFAULT_URI, "tcp://HOST:PORT of the sender");
  gst_daqiri_add_string(
      AT(channel), "channel", NULL,
      "The one channel to take (none: all, as a first axis if there are several)");
  gst_daqiri_add_string(AT(start_location), "start-location", NULL,
                        "How the names of the files begin that keep each start message, pixel "
                        "mask and flatfield (none: no files)");
  gst_daqiri_add_boolean(AT(mark_pixels), "mark-pixels", TRUE,
                         "Mark a detector's gaps and bad pixels as holes");
  gst_daqiri_add_uint(AT(num_series), "num-series", 0,
                      "End the stream after so many series (0: no limit)");
  gst_daqiri_add_uint(AT(idle_eos_ms), "idle-eos-ms", 0,
                      "End the stream after this much silence, once data has come (0: never)");
  gst_daqiri_add_boolean(AT(reconnect), "reconnect", FALSE,
                         "Go on when the sender closes the connection after a series");
  gst_daqiri_add_uint64(AT(max_size), "max-size", 512 * DQ_MIB,
                        "The most bytes in a message, and in a frame once it is decompressed");
  gst_daqiri_add_uint(AT(high_water_mark), "high-water-mark", 16,
                      "The messages that may wait to be read");
  gst_daqiri_add_uint64(AT(pool_size), "pool-size", DQ_DEFAULT_POOL_SIZE,
                        "Bytes of memory for frames. It always holds two");
  gst_daqiri_set_range(klass, "max-size", 1024, DQ_STREAM2_MAX_FRAME);
  gst_daqiri_set_range(klass, "high-water-mark", 1, 1 << 20);
  gst_daqiri_set_range(klass, "pool-size", 4 * DQ_ALLOCATOR_BLOCK, 1024 * DQ_GIB);
}

static void gst_daqiri_zmq_src_class_init(GstDaqiriZmqSrcClass *klass) {
  GstDaqiriSourceClass *source = &klass->parent_class;
  source->counters = dq_zmq_receiver_counters;
  source->start = start;
  source->stop = stop;
  source->next = next;
  source->renegotiate = renegotiate;
  GST_BASE_SRC_CLASS(klass)->negotiate = negotiate;
  gst_daqiri_set_check(klass, check);
  add_properties(G_OBJECT_CLASS(klass));
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_OUTPUT_CAPS);
  gst_daqiri_source_add_silence_warning(klass);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "ZeroMQ source", "Source/Network",
      "Receives frames over ZeroMQ in DECTRIS's Stream V2, into host or GPU memory", AUTHOR);
}

static void gst_daqiri_zmq_src_init(GstDaqiriZmqSrc *self) {
  gst_base_src_set_live(GST_BASE_SRC(self), TRUE);
}
