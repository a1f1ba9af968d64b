/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A simulated sensor on a bad network sends over loopback UDP. The receiver puts the packets in
 * order and records them, and the recording is then checked byte for byte. */
#include "base/clock.h"
#include "sensor/pattern.h"
#include "support/pipeline.h"

#include <json-glib/json-glib.h>
#include <stdio.h>

#define SIZE 1024
#define SLOTS 1024
#define PACKETS (256 * SLOTS)

typedef struct {
  guint64 right, missing, wrong;
} Tally;

static void check_frame(JsonObject *line, const guint8 *data, gsize length, Tally *tally) {
  static const guint8 zeros[SIZE];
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
    if (offset + SIZE <= length && missing[slot] && memcmp(data + offset, zeros, SIZE) == 0)
      tally->missing++;
    else if (offset + SIZE <= length && !missing[slot] &&
             dq_pattern_holds_samples(data + offset, first + slot, SIZE))
      tally->right++;
    else
      tally->wrong++;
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

int main(int argc, char **argv) {
  gst_init(&argc, &argv);
  if (argc != 2) {
    fprintf(stderr, "usage: run-demo RECORDING\n");
    return 2;
  }
  GstElement *receiver = pipeline_new(
      "daqirisrc name=source uri=udp://127.0.0.1:0 "
      "! cudareorder name=reorder sequence=u32be@0 payload-offset=8 packets-per-frame=%d "
      "! queue max-size-bytes=200000000 max-size-time=0 ! filesink-gds name=file overwrite=true",
      SLOTS);
  g_object_set(pipeline_element(receiver, "file"), "location", argv[1], NULL);
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  GstElement *sender =
      pipeline_new("daqiritestsrc name=sensor num-packets=%d payload-size=%d loss=0.001 "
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
  return !verified;
}
