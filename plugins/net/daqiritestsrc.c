/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiritestsrc: a simulated sensor, whose packets have a u32be counter and 8 bytes of header.
 *
 *   gst-launch-1.0 daqiritestsrc num-packets=102400 loss=0.01 disorder=100 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 ! daqiritestsink
 */
#include "elements.h"

#include "sensor/pattern.h"
#include "sensor/sensor.h"

struct _GstDaqiriTestSrc {
  GstDaqiriSource parent;
  DqSensorSettings settings;
  DqSensor *sensor;
  guint64 sent;
};
G_DEFINE_TYPE(GstDaqiriTestSrc, gst_daqiri_test_src, gst_daqiri_source_get_type())

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstDaqiriTestSrc *self = GST_DAQIRI_TEST_SRC(source);
  self->sent = 0;
  self->sensor =
      dq_sensor_new(&self->settings, memory, &source->stats.report, &source->waker, error);
  return self->sensor != NULL;
}

static void stop(GstDaqiriSource *source) {
  g_clear_pointer(&GST_DAQIRI_TEST_SRC(source)->sensor, dq_sensor_free);
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstDaqiriTestSrc *self = GST_DAQIRI_TEST_SRC(source);
  DqStatus status = DQ_INTERRUPTED;
  DqBurst *burst;
  if (!dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH))
    status = dq_sensor_next(self->sensor, &burst, error);
  if (status == DQ_INTERRUPTED && dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH))
    return DQ_END;
  if (status != DQ_OK)
    return status;
  const gint64 pts = (gint64)self->sent * DQ_SENSOR_PERIOD;
  const GstClockTime duration = (GstClockTime)burst->count * DQ_SENSOR_PERIOD;
  self->sent += burst->count;
  *buffer = gst_daqiri_buffer_new_burst(burst);
  GST_BUFFER_DURATION(*buffer) = duration;
  gst_daqiri_source_stamp(source, *buffer, pts);
  return DQ_OK;
}

static gboolean check(GstElement *element, GError **error) {
  return dq_sensor_check(&GST_DAQIRI_TEST_SRC(element)->settings, error);
}

static gboolean apply_faults(GstElement *element, GError **error) {
  GstDaqiriTestSrc *self = GST_DAQIRI_TEST_SRC(element);
  if (self->settings.loop)
    return dq_refuse(error, "with loop=%u the packets are made beforehand. Leave loop out.",
                     self->settings.loop);
  if (!check(element, error))
    return FALSE;
  dq_sensor_update(self->sensor, &self->settings);
  return TRUE;
}

static void set_ranges(gpointer klass) {
  gst_daqiri_set_range(klass, "payload-size", 1, DQ_PATTERN_MAX_SAMPLES);
  gst_daqiri_set_range(klass, "padding", 0, 1024);
  gst_daqiri_set_range(klass, "burst-size", 1, DQ_MAX_BURST);
  gst_daqiri_set_range(klass, "loss", 0, 1);
  gst_daqiri_set_range(klass, "duplicate", 0, 1);
  gst_daqiri_set_range(klass, "disorder", 0, 1 << 24);
}

#define AT(member) klass, offsetof(GstDaqiriTestSrc, settings.member)

static void gst_daqiri_test_src_class_init(GstDaqiriTestSrcClass *klass) {
  static const GEnumValue patterns[] = {
      {DQ_PATTERN_NUMBERED, "Bytes that daqiritestsink checks", "numbered"},
      {DQ_PATTERN_RADIO, "Tones and a sweep in noise, as I/Q pairs of s16le", "radio"},
      {0},
  };
  GstDaqiriSourceClass *source = &klass->parent_class;
  source->counters = dq_sensor_counters;
  source->start = start;
  source->stop = stop;
  source->next = next;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_uint64(AT(num_packets), "num-packets", 0,
                        "Packets that the sensor makes, before loss (0: no end)");
  gst_daqiri_add_uint(AT(payload_size), "payload-size", 1024,
                      "Sample bytes a packet, after its header of 8");
  gst_daqiri_add_enum(AT(pattern), "pattern", "GstDaqiriTestSrcPattern", patterns,
                      "What the samples are");
  gst_daqiri_add_uint(AT(padding), "padding", 0, "Zero bytes before that header");
  gst_daqiri_add_uint(AT(burst_size), "burst-size", 1024, "The most packets in a buffer");
  gst_daqiri_add_double(AT(loss), "loss", 0, "The chance that a packet is lost, from 0 to 1");
  gst_daqiri_add_double(AT(duplicate), "duplicate", 0,
                        "The chance that a packet comes twice, from 0 to 1");
  gst_daqiri_add_uint(AT(disorder), "disorder", 0, "Packets move by up to so many places");
  gst_daqiri_add_uint64(AT(restart_after), "restart-after", 0,
                        "The counter restarts at 0 after every so many packets (0: never)");
  gst_daqiri_add_uint(AT(seed), "seed", 0, "The same seed gives the same faults");
  gst_daqiri_add_uint(AT(loop), "loop", 0,
                      "Prepare so many packets and repeat them; the counter wraps there (0: off)");
  set_ranges(klass);
  gst_daqiri_allow_changes(klass, "loss", apply_faults);
  gst_daqiri_allow_changes(klass, "duplicate", apply_faults);
  gst_daqiri_allow_changes(klass, "disorder", apply_faults);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Simulated sensor", "Source",
      "Makes numbered packets, with loss, duplicates and disorder", AUTHOR);
}

static void gst_daqiri_test_src_init(GstDaqiriTestSrc *self) {
}
