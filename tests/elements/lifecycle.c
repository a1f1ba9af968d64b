/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ownership, starting and stopping. cudareorder uses the GPU where there is one. */
#include "base/clock.h"
#include "elements/support/pipeline.h"
#include "sensor/pattern.h"

#include <glib/gstdio.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#define REORDER "cudareorder name=reorder sequence=u32be@0 payload-offset=8 "
#define LISTEN "daqirisrc name=source uri=udp://127.0.0.1:0 "

static void wait_for_counter(GstElement *pipeline, const char *name, const char *counter,
                             guint64 least) {
  for (gint64 end = dq_now() + 20 * DQ_SECOND; pipeline_counter(pipeline, name, counter) < least;
       g_usleep(5000))
    g_assert_cmpint(dq_now(), <, end);
}

static void assert_samples(GstBuffer *buffer, guint32 first, guint size, guint header) {
  GstMapInfo map;
  g_assert_true(gst_buffer_map(buffer, &map, GST_MAP_READ));
  g_assert_cmpuint(map.size, >, 0);
  for (gsize at = header; at < map.size; at += header + size)
    g_assert_true(dq_pattern_holds_samples(map.data + at, first++, size));
  gst_buffer_unmap(buffer, &map);
}

static void test_samples_outlive_the_pipeline(void) {
  for (guint header = 0; header <= 8; header += 8) {
    GstElement *pipeline = pipeline_new(
        "daqiritestsrc ! %s appsink name=sink max-buffers=2 sync=false", header ? "" : REORDER "!");
    pipeline_set_state(pipeline, GST_STATE_PLAYING);
    g_autoptr(GstBuffer) pulled = pipeline_pull(pipeline, 20 * GST_SECOND);
    g_autoptr(GstBuffer) kept = gst_buffer_copy(pulled);
    gst_clear_buffer(&pulled);
    for (guint i = 0; i < 300; i++)
      gst_buffer_unref(pipeline_pull(pipeline, 20 * GST_SECOND));
    pipeline_free(pipeline);
    assert_samples(kept, 0, 1024, header);
    g_autoptr(GstBuffer) part =
        gst_buffer_copy_region(kept, GST_BUFFER_COPY_ALL, (gsize)3 * (1024 + header), -1);
    assert_samples(part, 3, 1024, header);
  }
}

static void test_hoarded_frames(void) {
  GstElement *pipeline =
      pipeline_new("daqiritestsrc num-packets=409600 ! " REORDER "! appsink name=sink sync=false");
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  wait_for_counter(pipeline, "reorder", "frames", 250);
  g_usleep(2 * (gulong)G_USEC_PER_SEC);
  g_assert_cmpuint(pipeline_counter(pipeline, "reorder", "frames"), <=, 256);
  for (guint i = 0; i < 400; i++) {
    g_autoptr(GstBuffer) frame = pipeline_pull(pipeline, 20 * GST_SECOND);
    assert_samples(frame, i * 1024, 1024, 0);
  }
  g_assert_cmpuint(pipeline_count_warnings(pipeline, "Downstream holds every frame"), ==, 1);
  pipeline_free(pipeline);
}

static void test_hoarded_bursts(void) {
  GstElement *pipeline = pipeline_new(LISTEN "pool-size=16777216 ! appsink name=sink sync=false");
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  const guint port = pipeline_port(pipeline, "source");
  for (guint i = 0; i < 400; i++, g_usleep(500))
    send_pattern(port, i, 1, 60000);
  g_usleep(G_USEC_PER_SEC / 2);
  g_assert_cmpuint(pipeline_counter(pipeline, "source", "bytes"), <=, 16777216);
  for (GstBuffer *burst; (burst = pipeline_pull(pipeline, GST_SECOND / 2));)
    gst_buffer_unref(burst);
  g_assert_cmpuint(pipeline_counter(pipeline, "source", "packets") +
                       pipeline_counter(pipeline, "source", "dropped"),
                   ==, 400);
  send_pattern(port, 7, 1, 100);
  g_autoptr(GstBuffer) burst = pipeline_pull(pipeline, 20 * GST_SECOND);
  assert_samples(burst, 7, 100, 8);
  g_assert_cmpuint(pipeline_count_warnings(pipeline, "Downstream holds all 16 MiB"), ==, 1);
  pipeline_free(pipeline);
}

static void test_every_wait_ends(void) {
  GstElement *quiet = pipeline_new(LISTEN "! " REORDER "! fakesink");
  pipeline_set_state(quiet, GST_STATE_PLAYING);
  g_usleep(50000);
  pipeline_assert_stops_quickly(quiet);

  GstElement *starved = pipeline_new("daqiritestsrc ! " REORDER "! appsink sync=false");
  pipeline_set_state(starved, GST_STATE_PLAYING);
  wait_for_counter(starved, "reorder", "frames", 256);
  pipeline_assert_stops_quickly(starved);

  GstElement *receiver = pipeline_new(LISTEN "! fakesink");
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  GstElement *paced = pipeline_new("daqiritestsrc num-packets=9 ! daqirisink name=out rate=1 "
                                   "uri=udp://127.0.0.1:%u",
                                   pipeline_port(receiver, "source"));
  pipeline_set_state(paced, GST_STATE_PLAYING);
  wait_for_counter(paced, "out", "packets", 1);
  pipeline_assert_stops_quickly(paced);
  pipeline_free(receiver);
}

static GstStateChangeReturn (*change_state)(GstElement *, GstStateChange);

static GstStateChangeReturn play_late(GstElement *element, GstStateChange change) {
  if (change == GST_STATE_CHANGE_PAUSED_TO_PLAYING)
    g_usleep(600000);
  return change_state(element, change);
}

/* The first buffer comes after the sink is told to play, and before it has begun to. */
static void test_a_waiting_sink_does_not_hold_up_playing(void) {
  GstElement *pipeline = pipeline_new("daqiritestsrc ! identity sleep-time=300000 ! daqirisink "
                                      "name=out uri=tcp://127.0.0.1:0 role=server");
  GstElementClass *klass = GST_ELEMENT_GET_CLASS(pipeline_element(pipeline, "out"));
  change_state = klass->change_state;
  klass->change_state = play_late;
  alarm(20);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  alarm(0);
  klass->change_state = change_state;
  pipeline_assert_stops_quickly(pipeline);
}

static void test_a_full_pipe_does_not_hold_up_stopping(void) {
  int ends[2];
  g_assert_cmpint(pipe(ends), ==, 0);
  GstElement *pipeline =
      pipeline_new("daqiritestsrc ! filesink-gds name=file location=/dev/fd/%d", ends[1]);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  g_usleep(200000);
  g_assert_cmpstr(pipeline_label(pipeline, "file", "io"), ==, "write");
  pipeline_assert_stops_quickly(pipeline);
  close(ends[0]);
  close(ends[1]);
}

/* End of stream is asked for before the source begins to wait. */
static void test_a_quiet_pipe_ends(gconstpointer source) {
  const guint32 pcap_header[] = {0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1};
  int ends[2];
  g_assert_cmpint(pipe(ends), ==, 0);
  g_assert_cmpint(write(ends[1], pcap_header, sizeof pcap_header), ==, sizeof pcap_header);
  GstElement *pipeline = pipeline_new("%s name=source uri=file:///dev/fd/%d ! fakesink async=false",
                                      (const char *)source, ends[0]);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(pipeline_element(pipeline, "source"), "src");
  const gulong probe =
      gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BLOCK_DOWNSTREAM, NULL, NULL, NULL);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  gst_element_send_event(pipeline, gst_event_new_eos());
  gst_pad_remove_probe(pad, probe);
  g_assert_true(pipeline_ends_within(pipeline, 20 * GST_SECOND));
  pipeline_free(pipeline);
  close(ends[0]);
  close(ends[1]);
}

static void test_cycles_leave_nothing(void) {
  g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
  g_autofree char *file = g_build_filename(folder, "a.raw", NULL);
  g_autofree char *index = g_strconcat(file, ".index.jsonl", NULL);
  GstElement *pipeline = pipeline_new(LISTEN "num-packets=8 stats-interval-ms=1000 ! " REORDER
                                             "packets-per-frame=4 timeout-us=9000000 "
                                             "! filesink-gds location=%s overwrite=true",
                                      file);
  guint descriptors = 0, threads = 0;
  for (guint i = 0; i < 50; i++) {
    GStatBuf status;
    pipeline_set_state(pipeline, GST_STATE_PLAYING);
    send_pattern(pipeline_port(pipeline, "source"), 4 * i, 8, 100);
    pipeline_wait_for_eos(pipeline);
    g_assert_cmpuint(pipeline_counter(pipeline, "reorder", "placed"), ==, 8);
    pipeline_set_state(pipeline, GST_STATE_NULL);
    g_assert_true(g_stat(file, &status) == 0 && status.st_size == 800);
    descriptors = i == 2 ? count_entries("/proc/self/fd") : descriptors;
    threads = i == 2 ? count_entries("/proc/self/task") : threads;
  }
  g_assert_cmpuint(count_entries("/proc/self/fd"), <=, descriptors);
  /* GLib keeps a few idle threads for a while. */
  g_assert_cmpuint(count_entries("/proc/self/task"), <=, threads + 3);
  pipeline_free(pipeline);
  g_assert_cmpint(g_remove(file) | g_remove(index) | g_rmdir(folder), ==, 0);
}

static void record_affinity(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer set) {
  sched_getaffinity(0, sizeof(cpu_set_t), set);
}

static cpu_set_t affinity_while_streaming(int core) {
  cpu_set_t set;
  GstElement *pipeline = pipeline_new(
      "daqiritestsrc num-packets=1 cpu-core=%d ! fakesink name=sink signal-handoffs=true", core);
  g_signal_connect(pipeline_element(pipeline, "sink"), "handoff", G_CALLBACK(record_affinity),
                   &set);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  pipeline_free(pipeline);
  g_usleep(20000); /* For the thread to return to its pool. */
  return set;
}

static void test_affinity_is_given_back(void) {
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  int core = sched_getcpu();
  for (guint i = 0; i < 5; i++) {
    cpu_set_t pinned = affinity_while_streaming(core), later = affinity_while_streaming(-1);
    g_assert_true(CPU_COUNT(&pinned) == 1 && CPU_ISSET(core, &pinned));
    g_assert_true(CPU_EQUAL(&later, &all));
  }
}

static void test_a_failed_start_can_be_mended(void) {
  GstElement *pipeline = pipeline_new("daqiritestsrc num-packets=2048 ! " REORDER
                                      "window=70000 ! daqiritestsink name=sink");
  g_assert_cmpint(gst_element_set_state(pipeline, GST_STATE_PLAYING), ==, GST_STATE_CHANGE_FAILURE);
  pipeline_set_state(pipeline, GST_STATE_NULL);
  g_object_set(pipeline_element(pipeline, "reorder"), "window", 2, NULL);
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  pipeline_wait_for_eos(pipeline);
  g_assert_cmpuint(pipeline_counter(pipeline, "sink", "packets"), ==, 2048);
  g_object_set(pipeline_element(pipeline, "reorder"), "sequence", "u8@0", NULL);
  g_assert_cmpuint(pipeline_count_warnings(pipeline, "sequence was not changed"), ==, 1);
  pipeline_free(pipeline);
}

typedef struct {
  GstEventType type;
  gint is_held;
} Hold;

static GstPadProbeReturn hold_event(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Hold *hold = data;
  if (GST_EVENT_TYPE(info->data) != hold->type)
    return GST_PAD_PROBE_OK;
  g_atomic_int_set(&hold->is_held, TRUE);
  g_autoptr(GstPad) onward = gst_element_get_static_pad(GST_PAD_PARENT(pad), "src");
  for (gboolean is_flushing = FALSE; !is_flushing; g_usleep(1000)) {
    GST_OBJECT_LOCK(onward);
    is_flushing = GST_PAD_IS_FLUSHING(onward);
    GST_OBJECT_UNLOCK(onward);
  }
  return GST_PAD_PROBE_REMOVE;
}

/* As after a relink, the sticky events come again. The filter will fail to pass one on. */
static GstElement *play_until_an_event_is_on_its_way(GstEventType type, const char *between) {
  GstElement *pipeline = pipeline_new(
      "( daqiritestsrc name=source ! %s capsfilter name=filter ) ! daqiritestsink name=sink",
      between);
  g_autoptr(GstPad) to = gst_element_get_static_pad(pipeline_element(pipeline, "filter"), "sink");
  g_autoptr(GstPad) from = gst_pad_get_peer(to);
  Hold hold = {type};
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
  wait_for_counter(pipeline, "sink", "packets", 1);
  gst_pad_add_probe(to, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, hold_event, &hold, NULL);
  gst_pad_set_offset(from, 1);
  while (!g_atomic_int_get(&hold.is_held))
    g_usleep(1000);
  return pipeline;
}

static void test_a_flush_may_overtake_an_event(void) {
  GstElement *pipeline = play_until_an_event_is_on_its_way(GST_EVENT_SEGMENT, "");
  GstElement *source = pipeline_element(pipeline, "source");
  gst_element_send_event(source, gst_event_new_flush_start());
  gst_element_send_event(source, gst_event_new_flush_stop(FALSE));
  wait_for_counter(pipeline, "sink", "packets", pipeline_counter(pipeline, "sink", "packets") + 1);
  g_assert_null(gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR));
  pipeline_free(pipeline);
}

/* Upstream runs on for a while after the filter has stopped. */
static void linger(GstBus *bus, GstMessage *message, gpointer filter) {
  if (GST_MESSAGE_SRC(message) == filter)
    g_usleep(50000);
}

static void assert_stopping_may_overtake(GstEventType type, const char *between) {
  GstElement *pipeline = play_until_an_event_is_on_its_way(type, between);
  GstBus *bus = GST_ELEMENT_BUS(pipeline);
  gst_bus_enable_sync_message_emission(bus);
  g_signal_connect(bus, "sync-message::state-changed", G_CALLBACK(linger),
                   pipeline_element(pipeline, "filter"));
  pipeline_set_state(pipeline, GST_STATE_READY);
  g_assert_null(gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR));
  pipeline_free(pipeline);
}

static void test_stopping_may_overtake_an_event(void) {
  assert_stopping_may_overtake(GST_EVENT_SEGMENT, "");
  assert_stopping_may_overtake(GST_EVENT_CAPS, "");
  assert_stopping_may_overtake(GST_EVENT_SEGMENT, "queue !");
}

static void assert_next_error_is_from(GstElement *pipeline, const char *name) {
  g_autoptr(GstMessage) error =
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), 20 * GST_SECOND, GST_MESSAGE_ERROR);
  g_assert_nonnull(error);
  g_assert_cmpstr(GST_MESSAGE_SRC_NAME(error), ==, name);
}

static void test_real_flow_errors_are_reported(void) {
  GstElement *failing =
      pipeline_new("daqiritestsrc name=source ! identity name=faulty error-after=3 ! fakesink");
  gst_element_set_state(failing, GST_STATE_PLAYING);
  assert_next_error_is_from(failing, "faulty");
  assert_next_error_is_from(failing, "source");
  pipeline_free(failing);

  GstElement *refusing =
      pipeline_new("daqiritestsrc name=source ! capsfilter name=filter ! fakesink");
  gst_util_set_object_arg(G_OBJECT(pipeline_element(refusing, "filter")), "caps", "audio/x-raw");
  gst_element_set_state(refusing, GST_STATE_PLAYING);
  assert_next_error_is_from(refusing, "source");
  pipeline_free(refusing);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_func("/lifecycle/samples-outlive-the-pipeline", test_samples_outlive_the_pipeline);
  g_test_add_func("/lifecycle/hoarded-frames", test_hoarded_frames);
  g_test_add_func("/lifecycle/hoarded-bursts", test_hoarded_bursts);
  g_test_add_func("/lifecycle/every-wait-ends", test_every_wait_ends);
  g_test_add_func("/lifecycle/waiting-sink", test_a_waiting_sink_does_not_hold_up_playing);
  g_test_add_func("/lifecycle/full-pipe", test_a_full_pipe_does_not_hold_up_stopping);
  g_test_add_data_func("/lifecycle/quiet-pipe/packets", "daqirisrc", test_a_quiet_pipe_ends);
  g_test_add_data_func("/lifecycle/quiet-pipe/ring", "roceasrc frame-size=4096",
                       test_a_quiet_pipe_ends);
  g_test_add_func("/lifecycle/cycles-leave-nothing", test_cycles_leave_nothing);
  g_test_add_func("/lifecycle/affinity-is-given-back", test_affinity_is_given_back);
  g_test_add_func("/lifecycle/failed-start", test_a_failed_start_can_be_mended);
  g_test_add_func("/lifecycle/flush-overtakes-event", test_a_flush_may_overtake_an_event);
  g_test_add_func("/lifecycle/stop-overtakes-event", test_stopping_may_overtake_an_event);
  g_test_add_func("/lifecycle/flow-error", test_real_flow_errors_are_reported);
  return run_tests();
}
