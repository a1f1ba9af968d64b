/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Times cudareorder with the arguments of feeder.h, and prints the packets a second of each lap.
 * The last frames of the first lap and of the last are checked. */
#include "bench/feeder.h"
#include "convert/convert.h"
#include "data/validity.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "reorder/format.h"

#include <stdio.h>

static Feeder bench;
static DqConverter converter;

static void learn_conversion(void) {
  GstElement *reorder = pipeline_element(bench.pipeline, "reorder");
  DqReorderSettings wanted = {.scale = 1, .channels = 1};
  DqFormat format;
  g_object_get(reorder, "input-format", &wanted.input_format, "output-format",
               &wanted.output_format, NULL);
  g_assert_true(dq_format_init(&format, &wanted, 1, NULL));
  dq_converter_init(&converter, &format.conversion, DQ_SIMD_PORTABLE);
}

/* Compares each packet that lies wholly in the frame with what was sent, and the holes with what
 * was lost. */
static void check_lane(const DqFrame *frame, const guint8 *is_hole, guint lane) {
  const guint size = bench.instrument.size, lanes = bench.instrument.lanes;
  const gsize out = dq_conversion_size(&converter.how, size), lane_size = frame->size / lanes;
  const guint64 start = (frame->info->index - bench.first_index) * lane_size;
  g_autofree guint8 *wanted = g_malloc(out);
  for (guint64 n = (start + out - 1) / out; (n + 1) * out <= start + lane_size; n++) {
    const gsize within = n * out - start,
                at = frame->type->planar ? lane * lane_size + within : within * lanes + lane * out;
    const guint8 *samples = instrument_samples(&bench.instrument, lane, n);
    if (samples)
      converter.convert(&converter, samples, wanted, size);
    else
      memset(wanted, 0, out);
    g_assert_true(is_hole[at] == !samples && is_hole[at + out - 1] == !samples);
    g_assert_cmpmem(frame->data + at, out, wanted, out);
  }
}

static void check_last_frame(void) {
  g_autoptr(GstSample) sample = NULL;
  DqFrameType type;
  GstMapInfo map;
  g_object_get(pipeline_element(bench.pipeline, "sink"), "last-sample", &sample, NULL);
  GstBuffer *buffer = gst_sample_get_buffer(sample);
  g_assert_true(gst_daqiri_caps_read(gst_sample_get_caps(sample), 0, &type, NULL));
  g_assert_true(gst_buffer_map(buffer, &map, GST_MAP_READ));
  const DqFrame frame = {.type = &type,
                         .info = (DqFrameInfo *)gst_daqiri_buffer_peek_frame_info(buffer),
                         .data = map.data,
                         .size = map.size};
  g_autoptr(GArray) holes = dq_validity_get_holes(&frame);
  g_autofree guint8 *is_hole = g_malloc0(map.size);
  for (const DqHole *hole = (const DqHole *)holes->data;
       hole && hole < (const DqHole *)holes->data + holes->len; hole++)
    memset(is_hole + hole->offset, TRUE, hole->size);
  for (guint lane = 0; lane < bench.instrument.lanes; lane++)
    check_lane(&frame, is_hole, lane);
  gst_buffer_unmap(buffer, &map);
}

int main(int argc, char **argv) {
  const guint laps = WARM_UP + test_setting("LAPS", 9);
  gst_init(NULL, NULL);
  feeder_init(&bench, argv + 1);
  feeder_start(&bench, "");
  learn_conversion();
  for (guint lap = 0; lap < laps; lap++) {
    const double rate = feeder_send_lap(&bench, lap);
    if (lap >= WARM_UP)
      printf("%c%.0f", lap == WARM_UP ? '[' : ',', rate);
    if (lap == WARM_UP || lap + 1 == laps)
      check_last_frame();
  }
  feeder_stop(&bench);
  puts("]");
  return 0;
}
