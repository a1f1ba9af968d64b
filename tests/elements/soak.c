/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A long stream with every fault, a consumer that stalls, pauses and new runs. Every byte is right
 * or masked, every packet is accounted for, and memory and descriptors stay flat.
 *
 * DAQIRI_TEST_PACKETS gives its length. cudareorder uses the GPU where there is one. */
#include "base/clock.h"
#include "elements/support/pipeline.h"

#include <unistd.h>

#define RUNS 10
#define SLOTS 128
#define SENSOR                                                                                     \
  "daqiritestsrc name=sensor payload-size=56 loss=0.01 duplicate=0.01 disorder=100 "               \
  "restart-after=30011 "
#define ORDER                                                                                      \
  "! cudareorder name=reorder sequence=u32be@0 payload-offset=8 resync-after=200 "                 \
  "packets-per-frame=" G_STRINGIFY(SLOTS) " ! queue ! daqiritestsink name=sink"
#define MOST_GROWTH (24 << 20)

typedef struct {
  GstElement *sender, *receiver; /* The same, where no link lies between. */
  GRand *random;
  gint stall; /* Microseconds, for the consumer's next frame. */
  guint64 sent, dropped, placed, resyncs, stalls, pauses;
} Soak;

static GstPadProbeReturn stall(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Soak *soak = data;
  const gint time = g_atomic_int_exchange(&soak->stall, 0);
  if (time)
    g_usleep(time);
  return GST_PAD_PROBE_OK;
}

static void disturb(Soak *soak) {
  const gint time = g_rand_int_range(soak->random, 1, 60000);
  if (soak->stalls > soak->pauses) {
    pipeline_set_state(soak->receiver, GST_STATE_PAUSED);
    g_usleep(time);
    pipeline_set_state(soak->receiver, GST_STATE_PLAYING);
    soak->pauses++;
  } else {
    g_atomic_int_set(&soak->stall, time);
    soak->stalls++;
  }
}

static guint64 count_arrivals(const Soak *soak) {
  return pipeline_counter(soak->receiver, "source", "packets") +
         pipeline_counter(soak->receiver, "source", "dropped");
}

static void close_link(Soak *soak, guint64 sent) {
  for (gint64 end = dq_now() + 20 * DQ_SECOND; count_arrivals(soak) < sent && dq_now() < end;)
    g_usleep(1000);
  gst_element_send_event(soak->receiver, gst_event_new_eos());
  pipeline_wait_for_eos(soak->receiver);
  g_assert_cmpuint(count_arrivals(soak), ==, sent);
}

static void audit(Soak *soak, guint64 made) {
  static const char *const fates[] = {"placed", "duplicate", "late", "stray"};
  GstElement *sender = soak->sender, *receiver = soak->receiver;
  const guint64 sent = pipeline_counter(sender, "sensor", "packets");
  guint64 dropped = 0, counted = 0;
  g_assert_cmpuint(sent + pipeline_counter(sender, "sensor", "lost"), ==,
                   made + pipeline_counter(sender, "sensor", "duplicated"));
  if (sender != receiver) {
    close_link(soak, sent);
    dropped = pipeline_counter(receiver, "source", "dropped");
  }
  for (guint i = 0; i < G_N_ELEMENTS(fates); i++)
    counted += pipeline_counter(receiver, "reorder", fates[i]);
  const guint64 placed = pipeline_counter(receiver, "reorder", "placed");
  const guint64 missing = pipeline_counter(receiver, "reorder", "missing");
  g_assert_cmpuint(pipeline_counter(receiver, "reorder", "packets"), ==, counted);
  g_assert_cmpuint(dropped + counted, ==, sent);
  g_assert_cmpuint(pipeline_counter(receiver, "sink", "packets"), ==, placed);
  const guint64 holes = pipeline_counter(receiver, "sink", "missing");
  g_assert_cmpuint(pipeline_counter(receiver, "reorder", "frames") * SLOTS, ==, placed + holes);
  /* A socket that overflows can drop more than max-gap frames in a row. cudareorder counts that gap
   * as missing but makes no frames for it, so the sink sees fewer holes. The difference must not
   * exceed the packets that never arrived. */
  const guint64 absent = dropped ? dropped + pipeline_counter(sender, "sensor", "lost") : 0;
  g_assert_cmpuint(missing, >=, holes);
  g_assert_cmpuint(missing - holes, <=, absent);
  g_assert_cmpuint(placed, >, counted / 10 * 9);
  soak->sent += sent;
  soak->dropped += dropped;
  soak->placed += placed;
  soak->resyncs += pipeline_counter(receiver, "reorder", "resyncs");
}

static guint64 read_resident_size(void) {
  g_autofree char *pages = NULL;
  g_assert_true(g_file_get_contents("/proc/self/statm", &pages, NULL, NULL));
  return g_ascii_strtoull(strchr(pages, ' '), NULL, 10) * getpagesize();
}

/* Gives the memory in use at the run's end, when a leak is largest. */
static guint64 run_once(Soak *soak, guint seed, guint64 packets) {
  g_object_set(pipeline_element(soak->sender, "sensor"), "seed", seed, "num-packets", packets,
               NULL);
  pipeline_set_state(soak->receiver, GST_STATE_PLAYING);
  if (soak->sender != soak->receiver) {
    g_autofree char *uri =
        g_strdup_printf("udp://127.0.0.1:%u", pipeline_port(soak->receiver, "source"));
    g_object_set(pipeline_element(soak->sender, "out"), "uri", uri, NULL);
    pipeline_set_state(soak->sender, GST_STATE_PLAYING);
  }
  do
    disturb(soak);
  while (!pipeline_ends_within(soak->sender, 100 * GST_MSECOND));
  audit(soak, packets);
  const guint64 size = read_resident_size();
  pipeline_set_state(soak->sender, GST_STATE_NULL);
  pipeline_set_state(soak->receiver, seed % 2 ? GST_STATE_NULL : GST_STATE_READY);
  return size;
}

static void test_soak(gconstpointer is_linked) {
  const guint64 packets = test_setting("PACKETS", 3000000) / RUNS;
  guint64 first_size = 0, most_size = 0;
  guint descriptors = 0;
  Soak soak = {.random = g_rand_new_with_seed(0)};
  /* With GSO the kernel would count a batch that it drops as one. */
  soak.sender = is_linked ? pipeline_new(SENSOR "! daqirisink name=out gso=false")
                          : pipeline_new(SENSOR ORDER);
  soak.receiver = is_linked ? pipeline_new("daqirisrc name=source uri=udp://127.0.0.1:0 "
                                           "pool-size=16777216 " ORDER)
                            : gst_object_ref(soak.sender);
  g_autoptr(GstPad) pad =
      gst_element_get_static_pad(pipeline_element(soak.receiver, "sink"), "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, stall, &soak, NULL);
  for (guint run = 0; run < RUNS; run++) {
    const guint64 size = run_once(&soak, run, packets);
    most_size = MAX(most_size, size);
    first_size = run <= 1 ? most_size : first_size;
    descriptors = run == 1 ? count_entries("/proc/self/fd") : descriptors;
  }
  g_test_message("sent %lu, dropped %lu, placed %lu, resyncs %lu, stalls %lu, pauses %lu, "
                 "resident MiB %lu to %lu, descriptors %u",
                 soak.sent, soak.dropped, soak.placed, soak.resyncs, soak.stalls, soak.pauses,
                 first_size >> 20, most_size >> 20, descriptors);
  g_assert_cmpuint(soak.resyncs, >, 0);
  g_assert_cmpuint(count_entries("/proc/self/fd"), ==, descriptors);
  g_assert_true(IS_SANITIZED || most_size < first_size + MOST_GROWTH);
  pipeline_free(soak.sender);
  pipeline_free(soak.receiver);
  g_rand_free(soak.random);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_data_func("/soak/direct", GINT_TO_POINTER(FALSE), test_soak);
  g_test_add_data_func("/soak/udp", GINT_TO_POINTER(TRUE), test_soak);
  return run_tests();
}
