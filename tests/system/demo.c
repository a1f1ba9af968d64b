/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A simulated sensor on a bad network sends over loopback UDP. The receiver puts the packets in
 * order and records them, and the recording is then checked byte for byte and drawn. */
#include "base/clock.h"
#include "elements/support/pipeline.h"
#include "sensor/pattern.h"

#include <json-glib/json-glib.h>
#include <stdio.h>

#define SIZE 1024
#define SLOTS 1024
#define PACKETS (256 * SLOTS)

typedef struct {
  guint64 right, missing, wrong;
} Tally;

static void check_frame(JsonObject *line, const guint8 *data, gsize length, Tally *tally) {
  gboolean missing[SLOTS] = {0};
  JsonArray *holes = json_object_get_array_member(line, "holes");
  for (guint i = 0; i < json_array_get_length(holes); i++) {
    JsonArray *hole = json_array_get_array_element(holes, i);
    for (gint64 slot = 0; slot < json_array_get_int_element(hole, 1); slot++)
      missing[json_array_get_int_element(hole, 0) + slot] = TRUE;
  }
  gsize offset = json_object_get_int_member(line, "offset");
  guint32 first = json_object_get_int_member(line, "index") * SLOTS;
  for (guint slot = 0; slot < SLOTS; slot++, offset += SIZE) {
    guint8 expected[SIZE] = {0};
    if (!missing[slot])
      dq_radio_write(expected, first + slot, SIZE);
    if (offset + SIZE > length || memcmp(data + offset, expected, SIZE) != 0)
      tally->wrong++;
    else if (missing[slot])
      tally->missing++;
    else
      tally->right++;
  }
}

static Tally check_recording(const char *location) {
  g_autofree char *index_path = g_strconcat(location, ".index.jsonl", NULL), *index = NULL;
  g_autoptr(GMappedFile) file = g_mapped_file_new(location, FALSE, NULL);
  Tally tally = {0};
  g_assert_true(file && g_file_get_contents(index_path, &index, NULL, NULL));
  g_auto(GStrv) lines = g_strsplit(g_strchomp(index), "\n", -1);
  for (GStrv text = lines; *text; text++) {
    g_autoptr(JsonNode) line = json_from_string(*text, NULL);
    if (json_object_has_member(json_node_get_object(line), "holes"))
      check_frame(json_node_get_object(line), (const guint8 *)g_mapped_file_get_contents(file),
                  g_mapped_file_get_length(file), &tally);
  }
  return tally;
}

static gboolean report(GstElement *sender, GstElement *receiver, double seconds, Tally tally) {
  guint64 lost = pipeline_counter(sender, "sensor", "lost");
  guint64 sent = pipeline_counter(sender, "sensor", "packets");
  guint64 received = pipeline_counter(receiver, "source", "packets");
  guint64 missing = pipeline_counter(receiver, "reorder", "missing");
  printf("Rate            %.2f Gb/s, %.2f million packets a second\n",
         (double)pipeline_counter(receiver, "source", "bytes") * 8 / seconds / 1e9,
         (double)received / seconds / 1e6);
  printf("Path            %s (batching: %s) > %s memory > %s > %s\n",
         pipeline_label(receiver, "source", "engine"),
         pipeline_label(receiver, "source", "batching"),
         pipeline_label(receiver, "source", "memory"),
         pipeline_label(receiver, "reorder", "backend"), pipeline_label(receiver, "file", "io"));
  printf("Repeated        %lu by the sensor\n", pipeline_counter(sender, "sensor", "duplicated"));
  printf("Left out        %lu as duplicate or late\n",
         pipeline_counter(receiver, "reorder", "duplicate") +
             pipeline_counter(receiver, "reorder", "late"));
  printf("Lost            %lu by the sensor, %lu in the socket\n", lost, sent - received);
  printf("Found missing   %lu\n", missing);
  printf("Recording       %lu packets right, %lu marked as holes, %lu wrong\n", tally.right,
         tally.missing, tally.wrong);
  /* What a busy machine drops from the socket may have been a repeat, or the stream's end. */
  return tally.wrong == 0 && tally.missing == missing &&
         tally.right == pipeline_counter(receiver, "reorder", "placed") &&
         (sent == received ? missing == lost && tally.right + missing == (guint64)PACKETS
                           : tally.right + lost + (sent - received) >= (guint64)PACKETS);
}

static void draw(const char *recording, const char *picture) {
  GstElement *pipeline =
      pipeline_new("filesrc-gds name=source ! daqirispectrum fft-size=800 rows=280 average=%d "
                   "! pngenc ! filesink name=sink",
                   PACKETS * (SIZE / 4) / 800 / 280 + 1);
  g_object_set(pipeline_element(pipeline, "source"), "location", recording, NULL);
  g_object_set(pipeline_element(pipeline, "sink"), "location", picture, NULL);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  pipeline_free(pipeline);
  printf("Its waterfall is in %s\n", picture);
}

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  if (argc != 3) {
    fprintf(stderr, "usage: run-demo RECORDING PICTURE\n");
    return 2;
  }
  GstElement *receiver = pipeline_new(
      "daqirisrc name=source uri=udp://127.0.0.1:0 "
      "! cudareorder name=reorder sequence=u32be@0 payload-offset=8 packets-per-frame=%d "
      "input-format=s16le complex=true "
      "! queue max-size-bytes=200000000 max-size-time=0 ! filesink-gds name=file overwrite=true",
      SLOTS);
  g_object_set(pipeline_element(receiver, "file"), "location", argv[1], NULL);
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  GstElement *sender = pipeline_new(
      "daqiritestsrc name=sensor pattern=radio num-packets=%d payload-size=%d loss=0.001 "
      "duplicate=0.001 disorder=200 ! daqirisink uri=udp://127.0.0.1:%u rate=2e9",
      PACKETS, SIZE, pipeline_port(receiver, "source"));
  printf("Sending %d packets of %d bytes, lossy and shuffled, to %s\n\n", PACKETS, SIZE, argv[1]);

  gint64 begin = dq_now();
  pipeline_set_state(sender, GST_STATE_PLAYING);
  pipeline_wait_for_eos(sender);
  double seconds = (double)(dq_now() - begin) / DQ_SECOND;
  gst_element_send_event(receiver, gst_event_new_eos());
  pipeline_wait_for_eos(receiver);

  gboolean verified = report(sender, receiver, seconds, check_recording(argv[1]));
  puts(verified ? "\nVerified: every packet is in its place, or marked as missing."
                : "\nFAILED: the recording and the counters disagree.");
  pipeline_free(sender);
  pipeline_free(receiver);
  draw(argv[1], argv[2]);
  return !verified;
}
