/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Times cudareorder on the packets of instrument.h, and prints the packets a second of each lap.
 *
 *   bench-layouts MEMORY THREADS INPUTS LANES HEADER SIZE TRAILER FIELDS SETTING...
 *
 * MEMORY is host, pinned, device, or split for device memory with headers on the host. THREADS is 1
 * or INPUTS. FIELDS is a list with commas, and each item has a HeaderField's members with colons.
 * A lap is timed from its first packet until its last is in a frame. Its last frame is checked. */
#include "base/clock.h"
#include "bench/instrument.h"
#include "convert/convert.h"
#include "data/validity.h"
#include "elements/support/pipeline.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "reorder/format.h"

#include <stdio.h>

#define WARM_UP 2
#define MOST_INPUTS 8
/* No thread leads another by more bursts than this, as the modules of one instrument do not. */
#define LEAD 8

typedef struct {
  Instrument instrument;
  GstElement *pipeline;
  GstPad *pads[MOST_INPUTS];
  GPtrArray *bursts[MOST_INPUTS]; /* Those of this lap. */
  guint threads;
  DqConverter converter;
  guint64 first_index;
  struct {
    _Alignas(64) guint sent; /* Atomic. */
  } progress[MOST_INPUTS];
  guint started; /* Atomic. */
  gint64 began;
} Bench;

static Bench bench;

static GArray *parse_fields(const char *text) {
  GArray *fields = g_array_new(FALSE, FALSE, sizeof(HeaderField));
  g_auto(GStrv) items = g_strsplit(text, ",", -1);
  for (GStrv item = items; *item; item++) {
    g_auto(GStrv) parts = g_strsplit(*item, ":", -1);
    HeaderField field = {.is_of_lane = g_str_equal(parts[1], "lane")};
    guint64 *numbers[] = {&field.divisor,     &field.modulus,  &field.factor,
                          &field.denominator, &field.constant, &field.wrap};
    g_assert_null(dq_field_parse(parts[0], &field.field));
    for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
      *numbers[i] = g_ascii_strtoull(parts[2 + i], NULL, 10);
    g_array_append_val(fields, field);
  }
  return fields;
}

static gboolean answer_as_live(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
    return gst_pad_query_default(pad, parent, query);
  gst_query_set_latency(query, TRUE, 0, GST_CLOCK_TIME_NONE);
  return TRUE;
}

static GstPadProbeReturn note_first(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  bench.first_index = GST_BUFFER_OFFSET(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_REMOVE;
}

static void start_pipeline(const char *settings) {
  bench.pipeline =
      pipeline_new("cudareorder %s name=reorder ! fakesink name=sink async=false", settings);
  GstElement *reorder = pipeline_element(bench.pipeline, "reorder");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_add_probe(reorder->srcpads->data, GST_PAD_PROBE_TYPE_BUFFER, note_first, NULL, NULL);
  for (guint i = 0; i < bench.instrument.inputs; i++) {
    g_autoptr(GstPad) sink = gst_element_request_pad_simple(reorder, "sink_%u");
    bench.pads[i] = gst_pad_new(NULL, GST_PAD_SRC);
    gst_pad_set_query_function(bench.pads[i], answer_as_live);
    gst_pad_set_active(bench.pads[i], TRUE);
    g_assert_cmpint(gst_pad_link(bench.pads[i], sink), ==, GST_PAD_LINK_OK);
  }
  pipeline_set_state(bench.pipeline, GST_STATE_PLAYING);
  for (guint i = 0; i < bench.instrument.inputs; i++) {
    gst_pad_push_event(bench.pads[i], gst_event_new_stream_start("bench"));
    gst_pad_push_event(bench.pads[i], gst_event_new_segment(&segment));
  }
  DqReorderSettings wanted = {.scale = 1, .channels = 1};
  DqFormat format;
  g_object_get(reorder, "input-format", &wanted.input_format, "output-format",
               &wanted.output_format, NULL);
  g_assert_true(dq_format_init(&format, &wanted, 1, NULL));
  dq_converter_init(&bench.converter, &format.conversion, DQ_SIMD_PORTABLE);
}

static void describe_lap(void) {
  for (guint input = 0; input < bench.instrument.inputs; input++) {
    GPtrArray *bursts = bench.bursts[input] = g_ptr_array_new();
    for (guint first = 0; first < bench.instrument.sent;
         first += ((DqBurst *)bursts->pdata[bursts->len - 1])->count)
      g_ptr_array_add(bursts, instrument_describe(&bench.instrument, input, first));
  }
}

static void push(guint input, guint number) {
  GstBuffer *buffer = gst_daqiri_buffer_new_burst(bench.bursts[input]->pdata[number]);
  g_assert_cmpint(gst_pad_push(bench.pads[input], buffer), ==, GST_FLOW_OK);
}

static gpointer send_one_input(gpointer number) {
  const guint input = GPOINTER_TO_UINT(number);
  g_atomic_int_inc(&bench.started);
  while ((guint)g_atomic_int_get(&bench.started) < bench.threads)
    ;
  if (input == 0)
    bench.began = dq_now();
  for (guint sent = 0; sent < bench.bursts[input]->len; sent++) {
    for (guint other = 0; other < bench.threads; other++)
      while ((guint)g_atomic_int_get(&bench.progress[other].sent) + LEAD < sent)
        ;
    push(input, sent);
    g_atomic_int_set(&bench.progress[input].sent, sent);
  }
  return NULL;
}

static void send_in_threads(void) {
  GThread *threads[MOST_INPUTS];
  const guint count = bench.threads;
  bench.started = 0;
  memset(bench.progress, 0, sizeof bench.progress);
  for (guint i = 1; i < count; i++)
    threads[i] = g_thread_new("input", send_one_input, GUINT_TO_POINTER(i));
  send_one_input(0);
  for (guint i = 1; i < count; i++)
    g_thread_join(threads[i]);
}

/* In packets a second. An event makes cudareorder place all that it has gathered. */
static double send_lap(void) {
  const Instrument *instrument = &bench.instrument;
  DqGpu *gpu = instrument->memory.gpu;
  describe_lap();
  bench.began = dq_now();
  if (bench.threads > 1)
    send_in_threads();
  for (guint number = 0; bench.threads == 1 && number < bench.bursts[0]->len; number++)
    for (guint input = 0; input < instrument->inputs; input++)
      push(input, number);
  gst_pad_push_event(bench.pads[0], gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                                         gst_structure_new_empty("lap")));
  g_assert_true(!gpu || gpu->ops->finish(gpu) == 0);
  for (guint input = 0; input < instrument->inputs; input++)
    g_ptr_array_unref(bench.bursts[input]);
  return (double)instrument->sent * instrument->inputs * DQ_SECOND /
         (double)(dq_now() - bench.began);
}

/* Compares each packet that lies wholly in the frame with what was sent, and the holes with what
 * was lost. */
static void check_lane(const DqFrame *frame, const guint8 *is_hole, guint lane) {
  const guint size = bench.instrument.size, lanes = bench.instrument.lanes;
  const gsize out = dq_conversion_size(&bench.converter.how, size), lane_size = frame->size / lanes;
  const guint64 start = (frame->info->index - bench.first_index) * lane_size;
  g_autofree guint8 *wanted = g_malloc(out);
  for (guint64 n = (start + out - 1) / out; (n + 1) * out <= start + lane_size; n++) {
    const gsize within = n * out - start,
                at = frame->type->planar ? lane * lane_size + within : within * lanes + lane * out;
    const guint8 *samples = instrument_samples(&bench.instrument, lane, n);
    if (samples)
      bench.converter.convert(&bench.converter, samples, wanted, size);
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
  Instrument *instrument = &bench.instrument;
  guint *numbers[] = {&bench.threads,      &instrument->inputs, &instrument->lanes,
                      &instrument->header, &instrument->size,   &instrument->trailer};
  const guint laps = WARM_UP + test_setting("LAPS", 9);
  gst_init(NULL, NULL);
  g_assert_cmpint(argc, >, 9);
  const gboolean is_on_cpu = g_str_equal(argv[1], "host");
  for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
    *numbers[i] = g_ascii_strtoull(argv[2 + i], NULL, 10);
  instrument->fields = parse_fields(argv[8]);
  instrument->has_heads = g_str_equal(argv[1], "split");
  instrument->memory = (DqMemory){.kind = is_on_cpu                        ? DQ_MEMORY_HOST
                                          : g_str_equal(argv[1], "pinned") ? DQ_MEMORY_PINNED
                                                                           : DQ_MEMORY_DEVICE,
                                  .node = -1,
                                  .gpu = is_on_cpu ? NULL : dq_gpu_get(0, NULL)};
  instrument_init(instrument);
  g_autofree char *settings = g_strjoinv(" ", argv + 9),
                  *line = g_strconcat(settings, is_on_cpu ? " backend=cpu" : " backend=cuda", NULL);
  instrument_write_lap(instrument, 0);
  start_pipeline(line);
  for (guint lap = 0; lap < laps; lap++) {
    if (lap)
      instrument_write_lap(instrument, lap);
    const double rate = send_lap();
    if (lap >= WARM_UP)
      printf("%c%.0f", lap == WARM_UP ? '[' : ',', rate);
    if (lap == WARM_UP || lap + 1 == laps)
      check_last_frame();
  }
  for (guint i = 0; i < instrument->inputs; i++)
    gst_pad_push_event(bench.pads[i], gst_event_new_eos());
  g_assert_cmpuint(pipeline_counter(bench.pipeline, "reorder", "placed"), ==,
                   (guint64)laps * instrument->sent * instrument->inputs);
  g_assert_cmpuint(pipeline_counter(bench.pipeline, "reorder", "resyncs"), ==, 0);
  puts("]");
  pipeline_free(bench.pipeline);
  return 0;
}
