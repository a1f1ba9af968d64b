/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The filters and the demultiplexer, each alone in a GstHarness. Time is that of a test clock, so a
 * timeout is checked to the nanosecond and takes no time. */
#include "base/clock.h"
#include "elements/support/pipeline.h"
#include "elements/support/test-clock.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "private/downstream.h"
#include "sensor/pattern.h"

#include <gst/check/gstharness.h>

#define SAMPLES 16
#define PACKET_SIZE (DQ_PATTERN_HEADER + SAMPLES)
#define PROBING "cudareorder backend=cpu sequence=u32be@0 payload-offset=8 packets-per-frame=4 "
/* With these two settings, no packet is held to learn from. */
#define REORDER PROBING "payload-size=16 window=4 "

static GstHarness *harness_new_on(const char *description, const char *srcpad) {
  g_autoptr(GstElement) element = pipeline_new("%s", description);
  g_autoptr(GstBus) bus = gst_bus_new();
  gst_element_set_bus(element, bus);
  GstHarness *harness = gst_harness_new_with_element(element, "sink", srcpad);
  gst_harness_set_src_caps_str(harness, GST_DAQIRI_BURST_CAPS);
  return harness;
}

static GstHarness *harness_new(const char *description) {
  return harness_new_on(description, "src");
}

/* Messages refer to their element, so they must leave its bus before it can be freed. */
static void harness_free(GstHarness *harness) {
  gst_bus_set_flushing(GST_ELEMENT_BUS(harness->element), TRUE);
  gst_harness_push_event(harness, gst_event_new_eos());
  gst_harness_teardown(harness);
}

static void advance(GstHarness *harness, GstClockTime time) {
  g_autoptr(GstTestClock) clock = gst_harness_get_testclock(harness);
  test_clock_advance(clock, 1, time);
}

/* Asserts that the next buffer leaves exactly @time from now. */
static void assert_leaves_after(GstHarness *harness, GstClockTime time) {
  advance(harness, time - 1);
  g_assert_cmpuint(gst_harness_buffers_in_queue(harness), ==, 0);
  advance(harness, 1);
  g_assert_cmpuint(gst_harness_buffers_in_queue(harness), >, 0);
}

static void push_packets(GstHarness *harness, guint32 first, guint count) {
  g_autoptr(GstTestClock) clock = gst_harness_get_testclock(harness);
  for (guint i = 0; i < count; i++) {
    guint8 packet[PACKET_SIZE];
    dq_pattern_write(packet, first + i, SAMPLES);
    GstBuffer *buffer = gst_buffer_new_memdup(packet, sizeof packet);
    GST_BUFFER_PTS(buffer) = gst_clock_get_time(GST_CLOCK(clock));
    g_assert_cmpint(gst_harness_push(harness, buffer), ==, GST_FLOW_OK);
  }
}

/* A burst of the packets from number 0 on, each of the flow that its digit in @flows gives. */
static GstFlowReturn push_burst(GstHarness *harness, const char *flows) {
  static guint8 packets[16][PACKET_SIZE];
  DqBurst *burst = dq_burst_new(strlen(flows));
  for (guint i = 0; flows[i]; i++) {
    dq_pattern_write(packets[i], i, SAMPLES);
    dq_burst_add(burst, (DqPacket){.data = packets[i],
                                   .time = DQ_EARLIEST_TIME + i * DQ_MILLISECOND,
                                   .length = PACKET_SIZE,
                                   .flow = flows[i] - '0'});
  }
  dq_burst_seal(burst);
  GstBuffer *buffer = gst_daqiri_buffer_new_burst(burst);
  GST_BUFFER_PTS(buffer) = GST_SECOND;
  return gst_harness_push(harness, buffer);
}

/* Takes the next frame, and checks each byte of it. Returns its duration. */
static GstClockTime assert_frame(GstHarness *harness, guint64 index, guint64 mask) {
  static const guint8 zeros[SAMPLES];
  g_autoptr(GstBuffer) frame = gst_harness_try_pull(harness);
  guint8 samples[4][SAMPLES];
  g_assert_nonnull(frame);
  g_assert_cmpuint(GST_BUFFER_OFFSET(frame), ==, index);
  g_assert_cmphex(gst_daqiri_buffer_peek_frame_info(frame)->mask[0], ==, mask);
  g_assert_cmpuint(gst_buffer_extract(frame, 0, samples, sizeof samples), ==, sizeof samples);
  for (guint slot = 0; slot < 4; slot++)
    g_assert_true(mask >> slot & 1
                      ? dq_pattern_holds_samples(samples[slot], 4 * index + slot, SAMPLES)
                      : memcmp(samples[slot], zeros, SAMPLES) == 0);
  return GST_BUFFER_DURATION(frame);
}

/* Takes the next burst, whose packets must have the numbers that the digits of @numbers give. */
static void assert_burst(GstHarness *harness, const char *numbers) {
  g_autoptr(GstBuffer) buffer = gst_harness_try_pull(harness);
  gint64 epoch = 0;
  g_assert_nonnull(buffer);
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &epoch, NULL);
  g_assert_cmpuint(burst->count, ==, strlen(numbers));
  for (guint i = 0; i < burst->count; i++) {
    guint8 sent[PACKET_SIZE];
    dq_pattern_write(sent, numbers[i] - '0', SAMPLES);
    g_assert_cmpmem(burst->packets[i].data, burst->packets[i].length, sent, sizeof sent);
  }
}

static guint count_messages(GstHarness *harness, GstMessageType type) {
  guint count = 0;
  for (GstMessage *one; (one = gst_bus_pop_filtered(GST_ELEMENT_BUS(harness->element), type));
       gst_message_unref(one))
    count++;
  return count;
}

static void test_reorder_timeout(void) {
  GstHarness *harness = harness_new(REORDER "timeout-us=300000");
  push_packets(harness, 0, 5);
  assert_frame(harness, 0, 0xF);
  advance(harness, 200 * GST_MSECOND);
  push_packets(harness, 5, 1);
  assert_leaves_after(harness, 300 * GST_MSECOND);
  assert_frame(harness, 1, 0x3);
  harness_free(harness);
}

static void test_reorder_timeout_follows_upstream_latency(void) {
  GstHarness *harness = harness_new(REORDER "timeout-us=300000");
  gst_harness_set_upstream_latency(harness, 50 * GST_MSECOND);
  gst_harness_push_event(harness,
                         gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                              gst_structure_new_empty(GST_DAQIRI_LATENCY_EVENT)));
  push_packets(harness, 0, 2);
  assert_leaves_after(harness, 350 * GST_MSECOND);
  assert_frame(harness, 0, 0x3);
  harness_free(harness);
}

static void test_reorder_probe_ends_in_a_lull(void) {
  GstHarness *harness = harness_new(PROBING);
  push_packets(harness, 0, 4);
  assert_leaves_after(harness, 20 * GST_MSECOND);
  assert_frame(harness, 0, 0xF);
  harness_free(harness);
}

static void test_reorder_quiet_stream_keeps_its_last_frame(void) {
  GstHarness *harness = harness_new(REORDER);
  push_packets(harness, 0, 1);
  push_packets(harness, 2, 4);
  assert_leaves_after(harness, GST_SECOND);
  assert_frame(harness, 0, 0xD);
  advance(harness, 5 * GST_SECOND);
  g_assert_cmpuint(gst_harness_buffers_in_queue(harness), ==, 0);
  push_packets(harness, 6, 2);
  assert_frame(harness, 1, 0xF);
  harness_free(harness);
}

static void test_reorder_timeout_changes_in_a_silence(void) {
  GstHarness *harness = harness_new(REORDER "timeout-us=900000000");
  push_packets(harness, 0, 2);
  advance(harness, 10 * GST_SECOND);
  g_object_set(harness->element, "timeout-us", 40000, NULL);
  assert_leaves_after(harness, 40 * GST_MSECOND);
  assert_frame(harness, 0, 0x3);
  harness_free(harness);
}

static double current_frequency(GstHarness *harness) {
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(harness->sinkpad);
  double frequency = 0;
  gst_structure_get_double(gst_caps_get_structure(caps, 0), "frequency", &frequency);
  return frequency;
}

static void test_reorder_frequency_changes_with_the_next_frame(void) {
  GstHarness *harness = harness_new(REORDER "frequency=1e9");
  push_packets(harness, 0, 6);
  g_object_set(harness->element, "frequency", 2e9, NULL);
  push_packets(harness, 6, 1);
  assert_frame(harness, 0, 0xF);
  g_assert_cmpfloat(current_frequency(harness), ==, 1e9);
  push_packets(harness, 7, 1);
  assert_frame(harness, 1, 0xF);
  g_assert_cmpfloat(current_frequency(harness), ==, 2e9);
  harness_free(harness);
}

static void test_reorder_keeps_a_frequency_that_downstream_needs(void) {
  GstHarness *harness = harness_new(REORDER "frequency=1e9");
  double frequency;
  gst_harness_set_sink_caps_str(harness, GST_DAQIRI_FRAME_CAPS ",frequency=(double)1e9");
  push_packets(harness, 0, 4);
  g_object_set(harness->element, "frequency", 2e9, NULL);
  push_packets(harness, 4, 4);
  assert_frame(harness, 0, 0xF);
  assert_frame(harness, 1, 0xF);
  g_object_get(harness->element, "frequency", &frequency, NULL);
  g_assert_cmpfloat(frequency, ==, 1e9);
  g_assert_cmpuint(pipeline_count_warnings(harness->element, "frequency was not changed"), ==, 1);
  harness_free(harness);
}

/* Both gaps are of nine frames. Only the first is filled. */
static void test_reorder_max_gap_changes(void) {
  GstHarness *harness = harness_new(REORDER);
  push_packets(harness, 0, 4);
  push_packets(harness, 40, 20);
  g_object_set(harness->element, "max-gap", 8, NULL);
  push_packets(harness, 96, 20);
  for (guint index = 0; index < 15; index++)
    assert_frame(harness, index, index == 0 || index >= 10 ? 0xF : 0);
  assert_frame(harness, 24, 0xF);
  harness_free(harness);
}

/* A frame has 32 samples. */
static void test_reorder_duration_and_latency(gconstpointer caps) {
  GstHarness *harness = harness_new(REORDER "input-format=u16le shape=32x1 sample-rate=8000");
  gst_harness_set_sink_caps_str(harness, caps);
  gst_harness_set_upstream_latency(harness, GST_MSECOND);
  push_packets(harness, 0, 8);
  g_assert_cmpuint(assert_frame(harness, 0, 0xF), ==, 4 * GST_MSECOND);
  g_assert_cmpuint(assert_frame(harness, 1, 0xF), ==, 4 * GST_MSECOND);
  g_assert_cmpuint(gst_harness_query_latency(harness), ==, 5 * GST_MSECOND);
  g_assert_cmpuint(count_messages(harness, GST_MESSAGE_LATENCY), ==, 1);
  harness_free(harness);
}

static void test_reorder_without_a_rate_has_no_duration(void) {
  GstHarness *harness = harness_new(REORDER);
  push_packets(harness, 0, 4);
  g_assert_cmpuint(assert_frame(harness, 0, 0xF), ==, GST_CLOCK_TIME_NONE);
  g_assert_cmpuint(gst_harness_query_latency(harness), ==, 0);
  harness_free(harness);
}

static void step_clock(GstClock *clock, GstClockTimeDiff step) {
  gst_clock_set_calibration(clock, gst_clock_get_internal_time(clock),
                            gst_clock_get_time(clock) + step, 1, 1);
}

/* The element's clock is also the default one. After a step back, it stands still for an hour. */
static void test_a_stepped_clock_moves_no_timeout(void) {
  g_autoptr(GstClock) clock = gst_system_clock_obtain();
  GstHarness *harness = harness_new("daqiripack timeout-us=200000");
  /* A timer chooses its clock when the element starts. */
  gst_element_set_state(harness->element, GST_STATE_READY);
  gst_harness_use_systemclock(harness);
  gst_harness_play(harness);
  gst_harness_set_src_caps_str(harness, GST_DAQIRI_BURST_CAPS);
  for (int direction = 1; direction >= -1; direction -= 2) {
    const gint64 begin = dq_now();

    push_packets(harness, 0, 1);
    step_clock(clock, GST_SECOND * 3600 * direction);
    g_autoptr(GstBuffer) burst = gst_harness_pull(harness);
    g_assert_nonnull(burst);
    g_assert_cmpint(dq_now() - begin, >=, 200 * DQ_MILLISECOND);
  }
  harness_free(harness);
}

static void test_pack_timeout_counts_from_the_first_packet(void) {
  GstHarness *harness = harness_new("daqiripack burst-size=4 timeout-us=5000");
  g_assert_cmpuint(gst_harness_query_latency(harness), ==, 5 * GST_MSECOND);
  push_packets(harness, 0, 5);
  assert_burst(harness, "0123");
  advance(harness, 3 * GST_MSECOND);
  push_packets(harness, 5, 1);
  assert_leaves_after(harness, 2 * GST_MSECOND);
  assert_burst(harness, "45");
  harness_free(harness);
}

static void test_pack_timeout_changes_for_the_open_burst(void) {
  GstHarness *harness = harness_new("daqiripack timeout-us=900000000");
  push_packets(harness, 0, 2);
  advance(harness, GST_SECOND);
  g_object_set(harness->element, "timeout-us", 3000000, NULL);
  assert_leaves_after(harness, 2 * GST_SECOND);
  assert_burst(harness, "01");
  g_assert_cmpuint(gst_harness_query_latency(harness), ==, 3 * GST_SECOND);
  g_assert_cmpuint(count_messages(harness, GST_MESSAGE_LATENCY), ==, 1);
  harness_free(harness);
}

static void test_pack_burst_size_changes_with_the_next_burst(void) {
  GstHarness *harness = harness_new("daqiripack burst-size=4");
  push_packets(harness, 0, 1);
  g_object_set(harness->element, "burst-size", 2, NULL);
  push_packets(harness, 1, 5);
  g_object_set(harness->element, "burst-size", 0, NULL);
  push_packets(harness, 6, 2);
  assert_burst(harness, "0123");
  assert_burst(harness, "45");
  assert_burst(harness, "67");
  g_assert_cmpuint(pipeline_count_warnings(harness->element, "burst-size=0 is out of range"), ==,
                   1);
  harness_free(harness);
}

static void test_unpack_gives_each_packet_its_time(void) {
  GstHarness *harness = harness_new("daqiriunpack");
  g_assert_cmpint(push_burst(harness, "000"), ==, GST_FLOW_OK);
  g_assert_cmpuint(gst_harness_buffers_in_queue(harness), ==, 3);
  for (guint i = 0; i < 3; i++) {
    g_autoptr(GstBuffer) packet = gst_harness_pull(harness);
    guint8 sent[PACKET_SIZE];
    dq_pattern_write(sent, i, SAMPLES);
    g_assert_cmpuint(gst_buffer_get_size(packet), ==, sizeof sent);
    g_assert_cmpint(gst_buffer_memcmp(packet, 0, sent, sizeof sent), ==, 0);
    g_assert_cmpuint(GST_BUFFER_PTS(packet), ==, GST_SECOND + i * GST_MSECOND);
  }
  g_assert_cmpuint(gst_harness_query_latency(harness), ==, 0);
  harness_free(harness);
}

static void test_stats_interval(void) {
  GstHarness *harness = harness_new("daqiriunpack");
  g_object_set(harness->element, "stats-interval-ms", 100, NULL);
  advance(harness, 300 * GST_MSECOND - 1);
  g_assert_cmpuint(count_messages(harness, GST_MESSAGE_ELEMENT), ==, 2);
  advance(harness, 1);
  g_assert_cmpuint(count_messages(harness, GST_MESSAGE_ELEMENT), ==, 1);
  g_object_set(harness->element, "stats-interval-ms", 0, NULL);
  advance(harness, GST_SECOND);
  g_assert_cmpuint(count_messages(harness, GST_MESSAGE_ELEMENT), ==, 0);
  harness_free(harness);
}

static void test_demux_splits_flows(void) {
  GstHarness *zero = harness_new_on("daqiridemux", "src_0");
  GstHarness *two = gst_harness_new_with_element(zero->element, NULL, "src_2");
  g_assert_cmpint(push_burst(zero, "02120"), ==, GST_FLOW_OK);
  assert_burst(zero, "04");
  assert_burst(two, "13");
  g_assert_cmpuint(pipeline_count_warnings(zero->element, "their flow has no pad"), ==, 1);
  gst_harness_teardown(two);
  harness_free(zero);
}

static GstPadProbeReturn return_flow(GstPad *pad, GstPadProbeInfo *info, gpointer flow) {
  gst_buffer_unref(GST_PAD_PROBE_INFO_BUFFER(info));
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) = *(GstFlowReturn *)flow;
  return GST_PAD_PROBE_HANDLED;
}

static void test_demux_combines_flows(void) {
  static const GstFlowReturn cases[][3] = {
      {GST_FLOW_OK, GST_FLOW_NOT_LINKED, GST_FLOW_OK},
      {GST_FLOW_NOT_LINKED, GST_FLOW_NOT_LINKED, GST_FLOW_NOT_LINKED},
      {GST_FLOW_NOT_LINKED, GST_FLOW_OK, GST_FLOW_OK},
      {GST_FLOW_OK, GST_FLOW_ERROR, GST_FLOW_ERROR},
      {GST_FLOW_EOS, GST_FLOW_OK, GST_FLOW_OK},
      {GST_FLOW_FLUSHING, GST_FLOW_OK, GST_FLOW_FLUSHING},
      {GST_FLOW_EOS, GST_FLOW_NOT_LINKED, GST_FLOW_EOS},
      {GST_FLOW_EOS, GST_FLOW_EOS, GST_FLOW_EOS},
  };
  GstHarness *zero = harness_new_on("daqiridemux", "src_0");
  GstHarness *one = gst_harness_new_with_element(zero->element, NULL, "src_1");
  GstFlowReturn flows[2];
  gst_pad_add_probe(zero->sinkpad, GST_PAD_PROBE_TYPE_BUFFER, return_flow, &flows[0], NULL);
  gst_pad_add_probe(one->sinkpad, GST_PAD_PROBE_TYPE_BUFFER, return_flow, &flows[1], NULL);
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    memcpy(flows, cases[i], sizeof flows);
    g_assert_cmpint(push_burst(zero, "01"), ==, cases[i][2]);
  }
  /* A pad that is released has no say any more. */
  flows[0] = GST_FLOW_OK;
  flows[1] = GST_FLOW_ERROR;
  g_assert_cmpint(push_burst(zero, "01"), ==, GST_FLOW_ERROR);
  gst_harness_teardown(one);
  g_assert_cmpint(push_burst(zero, "00"), ==, GST_FLOW_OK);
  harness_free(zero);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  gst_init(&argc, &argv);
  g_test_add_func("/harness/reorder/timeout", test_reorder_timeout);
  g_test_add_func("/harness/reorder/upstream-latency",
                  test_reorder_timeout_follows_upstream_latency);
  g_test_add_func("/harness/reorder/lull", test_reorder_probe_ends_in_a_lull);
  g_test_add_func("/harness/reorder/quiet", test_reorder_quiet_stream_keeps_its_last_frame);
  g_test_add_func("/harness/reorder/change-timeout", test_reorder_timeout_changes_in_a_silence);
  g_test_add_func("/harness/reorder/change-frequency",
                  test_reorder_frequency_changes_with_the_next_frame);
  g_test_add_func("/harness/reorder/refused-frequency",
                  test_reorder_keeps_a_frequency_that_downstream_needs);
  g_test_add_func("/harness/reorder/change-max-gap", test_reorder_max_gap_changes);
  g_test_add_data_func("/harness/reorder/duration/frames", GST_DAQIRI_FRAME_CAPS,
                       test_reorder_duration_and_latency);
  g_test_add_data_func("/harness/reorder/duration/audio", "audio/x-raw",
                       test_reorder_duration_and_latency);
  g_test_add_data_func("/harness/reorder/duration/video", "video/x-raw",
                       test_reorder_duration_and_latency);
  g_test_add_func("/harness/reorder/no-duration", test_reorder_without_a_rate_has_no_duration);
  g_test_add_func("/harness/pack/timeout", test_pack_timeout_counts_from_the_first_packet);
  g_test_add_func("/harness/pack/change-timeout", test_pack_timeout_changes_for_the_open_burst);
  g_test_add_func("/harness/pack/change-burst-size",
                  test_pack_burst_size_changes_with_the_next_burst);
  g_test_add_func("/harness/pack/stepped-clock", test_a_stepped_clock_moves_no_timeout);
  g_test_add_func("/harness/unpack/times", test_unpack_gives_each_packet_its_time);
  g_test_add_func("/harness/stats-interval", test_stats_interval);
  g_test_add_func("/harness/demux/split", test_demux_splits_flows);
  g_test_add_func("/harness/demux/flows", test_demux_combines_flows);
  return run_tests();
}
