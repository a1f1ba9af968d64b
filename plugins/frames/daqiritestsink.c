/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiritestsink: checks every byte from daqiritestsrc, as packets or as frames.
 *
 *   gst-launch-1.0 daqiritestsrc num-packets=1000 ! daqiritestsink
 */
#include "elements.h"

#include "sensor/pattern.h"

enum { PACKETS, MISSING, FRAMES };
static const char *const counters[] = {"packets", "missing", "frames", NULL};

struct _GstDaqiriTestSink {
  GstDaqiriBaseSink parent;
  guint64 modulus;
};
G_DEFINE_TYPE(GstDaqiriTestSink, gst_daqiri_test_sink, gst_daqiri_base_sink_get_type())

static gboolean check_packets(GstDaqiriBaseSink *sink, GstBuffer *buffer, GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &sink->epoch, error);
  g_autoptr(DqBurst) readable = burst ? dq_burst_on_host(burst, error) : NULL;
  for (guint i = 0; readable && i < readable->count; i++) {
    if (!dq_pattern_holds_packet(readable->packets[i].data, readable->packets[i].length))
      return dq_fail(error, DQ_ERROR_READ,
                     "A packet of %u bytes is not one from daqiritestsrc. Check what lies between.",
                     readable->packets[i].length);
    dq_report_add(&sink->stats.report, PACKETS, 1);
  }
  return readable != NULL;
}

static gboolean check_slots(GstDaqiriTestSink *self, const DqFrameInfo *info, const GstMapInfo *map,
                            GError **error) {
  DqReport *report = &self->parent.stats.report;
  const gsize size = info->slots ? map->size / info->slots : 0;
  if (!size)
    return dq_fail(error, DQ_ERROR_READ,
                   "Frame %lu has no mask, so its packets cannot be checked. Keep stock converters "
                   "out of its way.",
                   info->index);
  for (guint slot = 0; slot < info->slots; slot++) {
    const guint8 *samples = map->data + slot * size;
    guint32 sequence = (info->index * info->slots + slot) % self->modulus;
    gboolean arrived = dq_frame_info_has(info, slot);
    if (arrived ? !dq_pattern_holds_samples(samples, sequence, size)
                : samples[0] != 0 || memcmp(samples, samples + 1, size - 1) != 0)
      return dq_fail(error, DQ_ERROR_READ,
                     "Slot %u of frame %lu does not hold %s %u. Frames need sequence=u32be@0, "
                     "payload-offset=8 and no conversion, and a loop needs sequence-modulus.",
                     slot, info->index, arrived ? "packet" : "zeros for the missing packet",
                     sequence);
    dq_report_add(report, arrived ? PACKETS : MISSING, 1);
  }
  dq_report_add(report, FRAMES, 1);
  return TRUE;
}

static DqStatus check(GstDaqiriBaseSink *sink, GstBuffer *buffer, gsize *progress, GError **error) {
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  gboolean right = FALSE;
  GstMapInfo map;
  if (!info) {
    right = check_packets(sink, buffer, error);
  } else if (gst_daqiri_buffer_map(buffer, &map, error)) {
    right = check_slots(GST_DAQIRI_TEST_SINK(sink), info, &map, error);
    gst_buffer_unmap(buffer, &map);
  }
  dq_report_publish(&sink->stats.report);
  return right ? DQ_OK : DQ_FAILED;
}

static void gst_daqiri_test_sink_class_init(GstDaqiriTestSinkClass *klass) {
  GstDaqiriBaseSinkClass *sink = &klass->parent_class;
  sink->counters = counters;

  sink->write = check;
  gst_daqiri_add_uint64(klass, offsetof(GstDaqiriTestSink, modulus), "sequence-modulus",
                        (guint64)1 << 32, "Where the counter of frames' packets wraps: the loop");
  gst_daqiri_set_range(klass, "sequence-modulus", 1, (guint64)1 << 32);
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Pattern checker", "Sink",
                                        "Fails at the first byte that daqiritestsrc did not send",
                                        AUTHOR);
}

static void gst_daqiri_test_sink_init(GstDaqiriTestSink *self) {
}
