/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Times packets on their way to compressed chunks in host memory, and prints the packets a second
 * of each lap.
 *
 *   bench-chunks IMAGES PLACES STEPS RAW CHUNK ARGUMENT...
 *
 * The ARGUMENTs are those of feeder.h. A frame has PLACES packets of each lane, and the frames of
 * the file IMAGES take turns in them. After the STEPS and a queue, each frame becomes a chunk as it
 * does in the sinks. The last chunk goes to the file CHUNK, and what was sent for it to RAW. */
#include "bench/feeder.h"
#include "dsp/compress/chunker.h"
#include "private/buffer.h"
#include "private/caps.h"

#include <stdio.h>

typedef struct {
  Feeder feeder;
  guint places;
  DqChunker *chunker;
  DqFrame chunk; /* The last, with the @index of its frame. */
  guint64 index;
} Bench;

static void load_images(const Bench *self, const char *path) {
  const Instrument *instrument = &self->feeder.instrument;
  const gsize size = instrument->size, places = self->places;
  g_autofree char *images = NULL;
  gsize all = 0;
  g_assert_true(g_file_get_contents(path, &images, &all, NULL));
  for (guint lane = 0; lane < instrument->lanes; lane++)
    for (gsize n = 0; n < instrument->lap_length; n++) {
      const gsize packet = (n / places * instrument->lanes + lane) * places + n % places;
      guint8 *samples = (guint8 *)instrument_samples(instrument, lane, n);
      if (samples)
        memcpy(samples, images + packet * size % all, size);
    }
}

static GstPadProbeReturn make_chunk(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Bench *self = data;
  GstBuffer *buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  DqFrame frame = *gst_daqiri_memory_peek_frame(buffer);
  DqFrameType type;
  g_assert_true(gst_daqiri_caps_read(caps, 0, &type, NULL));
  frame.type = &type;
  frame.info = (DqFrameInfo *)gst_daqiri_buffer_peek_frame_info(buffer);
  dq_frame_clear(&self->chunk);
  g_assert_true(dq_chunker_make(self->chunker, &frame, &self->chunk, NULL));
  self->index = frame.info->index;
  return GST_PAD_PROBE_OK;
}

/* A lost packet is written as zeros. */
static void save_last(const Bench *self, const char *raw_path, const char *chunk_path) {
  const Instrument *instrument = &self->feeder.instrument;
  const gsize size = instrument->size, count = (gsize)instrument->lanes * self->places;
  const guint64 first = (self->index - self->feeder.first_index) * self->places;
  g_autofree char *raw = g_malloc0_n(count, size);
  for (gsize i = 0; i < count; i++) {
    const guint8 *sent = instrument_samples(instrument, i / self->places, first + i % self->places);
    if (sent)
      memcpy(raw + i * size, sent, size);
  }
  g_assert_true(
      g_file_set_contents(raw_path, raw, (gssize)(count * size), NULL) &&
      g_file_set_contents(chunk_path, (char *)self->chunk.data, (gssize)self->chunk.size, NULL));
}

int main(int argc, char **argv) {
  static Bench bench;
  static DqReport report;
  const guint laps = WARM_UP + test_setting("LAPS", 9);
  g_assert_cmpint(argc, >, 6);
  gst_init(NULL, NULL);
  g_autofree char *steps = g_strconcat(argv[3], " ! queue max-size-bytes=0", NULL);
  bench.places = g_ascii_strtoull(argv[2], NULL, 10);
  bench.chunker = dq_chunker_new(DQ_COMPRESSION_BSLZ4, 0, &report, NULL);
  feeder_init(&bench.feeder, argv + 6);
  load_images(&bench, argv[1]);
  feeder_start(&bench.feeder, steps);
  gst_pad_add_probe(pipeline_element(bench.feeder.pipeline, "sink")->sinkpads->data,
                    GST_PAD_PROBE_TYPE_BUFFER, make_chunk, &bench, NULL);
  for (guint lap = 0; lap < laps; lap++) {
    const double rate = feeder_send_lap(&bench.feeder, lap);
    if (lap >= WARM_UP)
      printf("%c%.0f", lap == WARM_UP ? '[' : ',', rate);
  }
  save_last(&bench, argv[4], argv[5]);
  feeder_stop(&bench.feeder);
  puts("]");
  return 0;
}
