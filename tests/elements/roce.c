/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends random buffers from a roceasink to a roceasrc, and compares all that crosses.
 *
 *   check-roce SINK-PROPERTIES SOURCE-PROPERTIES SIZE[xCOUNT]...
 *
 * The last buffers are kept, and compared again when both pipelines are gone. */
#include "bench/bench.h"
#include "elements/support/pipeline.h"

#define KEPT 3

typedef struct {
  GArray *sizes;
  guint8 *noise;
  GstElement *sender;
} Plan;

static const guint8 *bytes_of(const Plan *plan, guint number) {
  return plan->noise + number * 8191 % 65536;
}

static GstCaps *caps_of(guint number) {
  return gst_caps_new_simple("application/x-test", "part", G_TYPE_INT, (int)number / 7, "text",
                             G_TYPE_STRING, "a, \"b\" é", NULL);
}

static GstBufferFlags flags_of(guint number) {
  return (number % 3 ? GST_BUFFER_FLAG_DELTA_UNIT : 0) | (number % 5 ? 0 : GST_BUFFER_FLAG_DISCONT);
}

/* Every other one comes from the allocator that the sink offers. */
static GstBuffer *make_buffer(const Plan *plan, guint number, GstAllocator *offered) {
  const gsize size = g_array_index(plan->sizes, gsize, number);
  GstBuffer *buffer = gst_buffer_new_allocate(number % 2 ? offered : NULL, size, NULL);
  if (size)
    gst_buffer_fill(buffer, 0, bytes_of(plan, number), size);
  GST_BUFFER_PTS(buffer) = 1000 * (guint64)number + 7;
  GST_BUFFER_DTS(buffer) = 1000 * (guint64)number;
  GST_BUFFER_DURATION(buffer) = number % 4 ? number : GST_CLOCK_TIME_NONE;
  GST_BUFFER_OFFSET(buffer) = 3 * (guint64)number;
  GST_BUFFER_FLAG_SET(buffer, flags_of(number));
  return buffer;
}

static gpointer feed(gpointer data) {
  const Plan *plan = data;
  g_autoptr(GstPad) pad = gst_element_get_static_pad(pipeline_element(plan->sender, "rs"), "sink");
  g_autoptr(GstCaps) first = caps_of(0);
  g_autoptr(GstQuery) query = gst_query_new_allocation(first, FALSE);
  g_autoptr(GstAllocator) offered = NULL;
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  g_assert_true(gst_pad_query(pad, query));
  gst_query_parse_nth_allocation_param(query, 0, &offered, NULL);
  gst_pad_send_event(pad, gst_event_new_stream_start("test"));
  for (guint i = 0; i < plan->sizes->len; i++) {
    g_autoptr(GstCaps) caps = caps_of(i);
    gst_pad_send_event(pad, gst_event_new_caps(caps));
    if (i == 0)
      gst_pad_send_event(pad, gst_event_new_segment(&segment));
    if (gst_pad_chain(pad, make_buffer(plan, i, offered)) != GST_FLOW_OK)
      pipeline_wait_for_eos(plan->sender);
  }
  gst_pad_send_event(pad, gst_event_new_eos());
  return NULL;
}

static void compare_bytes(const Plan *plan, guint number, GstBuffer *buffer) {
  const gsize size = g_array_index(plan->sizes, gsize, number);
  g_assert_cmpuint(gst_buffer_get_size(buffer), ==, size);
  g_assert_true(size == 0 || gst_buffer_memcmp(buffer, 0, bytes_of(plan, number), size) == 0);
}

static void compare_description(guint number, GstSample *sample) {
  GstBuffer *buffer = gst_sample_get_buffer(sample);
  g_autoptr(GstCaps) caps = caps_of(number);
  g_assert_true(gst_caps_is_equal(gst_sample_get_caps(sample), caps));
  g_assert_cmpuint(GST_BUFFER_PTS(buffer), ==, 1000 * (guint64)number + 7);
  g_assert_cmpuint(GST_BUFFER_DTS(buffer), ==, 1000 * (guint64)number);
  g_assert_cmpuint(GST_BUFFER_DURATION(buffer), ==, number % 4 ? number : GST_CLOCK_TIME_NONE);
  g_assert_cmpuint(GST_BUFFER_OFFSET(buffer), ==, 3 * (guint64)number);
  g_assert_cmpuint(GST_BUFFER_FLAGS(buffer) & ~GST_BUFFER_FLAG_TAG_MEMORY, ==, flags_of(number));
}

static void read_sizes(Plan *plan, char **words) {
  gsize most = 0;
  plan->sizes = g_array_new(FALSE, FALSE, sizeof(gsize));
  for (char *rest; *words; words++) {
    const gsize size = g_ascii_strtoull(*words, &rest, 10);
    for (guint64 count = *rest ? g_ascii_strtoull(rest + 1, NULL, 10) : 1; count; count--)
      g_array_append_val(plan->sizes, size);
    most = MAX(most, size);
  }
  plan->noise = g_malloc0(most + 65536);
  fill_with_noise(plan->noise, most + 65536);
}

int main(int argc, char **argv) {
  GstSample *kept[KEPT] = {0};
  Plan plan;
  gst_init(NULL, NULL);
  g_assert_cmpint(argc, >, 3);
  read_sizes(&plan, argv + 3);
  GstElement *receiver =
      pipeline_new("roceasrc name=rs %s ! appsink name=sink sync=false max-buffers=4", argv[2]);
  plan.sender = pipeline_new("pipeline.( roceasink name=rs %s )", argv[1]);
  pipeline_set_state(receiver, GST_STATE_PLAYING);
  pipeline_set_state(plan.sender, GST_STATE_PLAYING);
  GThread *feeder = g_thread_new("feeder", feed, &plan);
  for (guint i = 0; i < plan.sizes->len; i++) {
    g_clear_pointer(&kept[i % KEPT], gst_sample_unref);
    g_signal_emit_by_name(pipeline_element(receiver, "sink"), "pull-sample", &kept[i % KEPT]);
    if (!kept[i % KEPT])
      pipeline_wait_for_eos(receiver);
    compare_bytes(&plan, i, gst_sample_get_buffer(kept[i % KEPT]));
    if (g_str_equal(pipeline_label(receiver, "rs", "wire"), "framed"))
      compare_description(i, kept[i % KEPT]);
  }
  g_thread_join(feeder);
  pipeline_wait_for_eos(plan.sender);
  pipeline_print_stats(plan.sender, "rs", "roceasink");
  pipeline_wait_for_eos(receiver);
  pipeline_free(plan.sender);
  pipeline_print_stats(receiver, "rs", "roceasrc");
  pipeline_free(receiver);
  for (guint i = MAX(plan.sizes->len, KEPT) - KEPT; i < plan.sizes->len; i++) {
    compare_bytes(&plan, i, gst_sample_get_buffer(kept[i % KEPT]));
    gst_sample_unref(kept[i % KEPT]);
  }
  g_array_unref(plan.sizes);
  g_free(plan.noise);
  gst_deinit();
  return 0;
}
