/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bandwidth of roceasink to roceasrc, in MiB/s, once their memory is registered.
 *
 *   bench-roce URI MODE SIZE COUNT
 */
#include "base/clock.h"
#include "elements/support/pipeline.h"

#include <sched.h>

#define WARM_UP_BYTES (64 << 20)

typedef struct {
  guint64 seen, first, last;
  gint64 start, end;
} Watch;

static GstPadProbeReturn watch_buffer(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Watch *watch = data;
  if (++watch->seen == watch->first)
    watch->start = dq_now();
  if (watch->seen == watch->last)
    watch->end = dq_now();
  return GST_PAD_PROBE_OK;
}

/* As perftest does, it sends one buffer again and again. */
static void feed(GstElement *sink, gsize size, guint64 count) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(sink, "sink");
  g_autoptr(GstCaps) caps = gst_caps_new_empty_simple("application/octet-stream");
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, FALSE);
  g_autoptr(GstAllocator) offered = NULL;
  GstSegment segment;
  g_assert_true(gst_pad_query(pad, query));
  gst_query_parse_nth_allocation_param(query, 0, &offered, NULL);
  g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(offered, size, NULL);
  gst_buffer_memset(buffer, 0, 0x5A, size);
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_send_event(pad, gst_event_new_stream_start("bench"));
  gst_pad_send_event(pad, gst_event_new_segment(&segment));
  while (count--)
    g_assert_cmpint(gst_pad_chain(pad, gst_buffer_ref(buffer)), ==, GST_FLOW_OK);
  gst_pad_send_event(pad, gst_event_new_eos());
}

/* Each end has a CPU of its own, as on two hosts. Threads inherit it. */
static void play_on(int cpu, GstElement *pipeline) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  g_assert_no_errno(sched_setaffinity(0, sizeof only, &only));
  pipeline_set_state(pipeline, GST_STATE_PLAYING);
}

int main(int argc, char **argv) {
  gst_init(NULL, NULL);
  g_assert_cmpint(argc, ==, 5);
  const guint64 size = g_ascii_strtoull(argv[3], NULL, 10),
                count = g_ascii_strtoull(argv[4], NULL, 10);
  Watch watch = {.first = WARM_UP_BYTES / size, WARM_UP_BYTES / size + count};
  GstElement *receiver = pipeline_new("roceasrc uri=%s ! fakesink name=sink", argv[1]);
  GstElement *sender =
      pipeline_new("pipeline.( roceasink name=sink uri=%s mode=%s )", argv[1], argv[2]);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(pipeline_element(receiver, "sink"), "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, watch_buffer, &watch, NULL);
  play_on(0, receiver);
  play_on(1, sender);
  /* More follow the last that is timed, so that the receiver is as far behind as at the first. */
  feed(pipeline_element(sender, "sink"), size, watch.last + watch.first / 4);
  pipeline_wait_for_eos(sender);
  pipeline_wait_for_eos(receiver);
  g_assert_cmpuint(pipeline_counter(sender, "sink", "copied"), ==, 0);
  g_print("%.2f\n", (double)(count * size) / (1 << 20) / ((double)(watch.end - watch.start) / 1e9));
  pipeline_free(sender);
  pipeline_free(receiver);
  return 0;
}
