/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "bench/feeder.h"

#include "base/clock.h"
#include "private/buffer.h"

/* No thread leads another by more bursts than this, as the modules of one instrument do not. */
#define LEAD 8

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
  ((Feeder *)data)->first_index = GST_BUFFER_OFFSET(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_REMOVE;
}

void feeder_init(Feeder *self, char **arguments) {
  Instrument *instrument = &self->instrument;
  guint *numbers[] = {&self->threads,      &instrument->inputs, &instrument->lanes,
                      &instrument->header, &instrument->size,   &instrument->trailer};
  g_assert_cmpuint(g_strv_length(arguments), >, 8);
  const char *memory = arguments[0];
  const gboolean is_on_cpu = g_str_equal(memory, "host");
  for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
    *numbers[i] = g_ascii_strtoull(arguments[1 + i], NULL, 10);
  instrument->fields = parse_fields(arguments[7]);
  instrument->has_heads = g_str_equal(memory, "split");
  instrument->memory = (DqMemory){.kind = is_on_cpu                       ? DQ_MEMORY_HOST
                                          : g_str_equal(memory, "pinned") ? DQ_MEMORY_PINNED
                                                                          : DQ_MEMORY_DEVICE,
                                  .node = -1,
                                  .gpu = is_on_cpu ? NULL : dq_gpu_get(0, NULL)};
  instrument_init(instrument);
  self->settings = g_strjoinv(" ", arguments + 8);
}

void feeder_start(Feeder *self, const char *steps) {
  self->pipeline =
      pipeline_new("cudareorder %s backend=%s name=reorder %s ! fakesink name=sink async=false",
                   self->settings, self->instrument.memory.gpu ? "cuda" : "cpu", steps);
  GstElement *reorder = pipeline_element(self->pipeline, "reorder");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_add_probe(reorder->srcpads->data, GST_PAD_PROBE_TYPE_BUFFER, note_first, self, NULL);
  for (guint i = 0; i < self->instrument.inputs; i++) {
    g_autoptr(GstPad) sink = gst_element_request_pad_simple(reorder, "sink_%u");
    self->pads[i] = gst_pad_new(NULL, GST_PAD_SRC);
    gst_pad_set_query_function(self->pads[i], answer_as_live);
    gst_pad_set_active(self->pads[i], TRUE);
    g_assert_cmpint(gst_pad_link(self->pads[i], sink), ==, GST_PAD_LINK_OK);
  }
  pipeline_set_state(self->pipeline, GST_STATE_PLAYING);
  for (guint i = 0; i < self->instrument.inputs; i++) {
    gst_pad_push_event(self->pads[i], gst_event_new_stream_start("bench"));
    gst_pad_push_event(self->pads[i], gst_event_new_segment(&segment));
  }
}

static void describe_lap(Feeder *self) {
  for (guint input = 0; input < self->instrument.inputs; input++) {
    GPtrArray *bursts = self->bursts[input] = g_ptr_array_new();
    for (guint first = 0; first < self->instrument.sent;
         first += ((DqBurst *)bursts->pdata[bursts->len - 1])->count)
      g_ptr_array_add(bursts, instrument_describe(&self->instrument, input, first));
  }
}

static void push(const Feeder *self, guint input, guint number) {
  GstBuffer *buffer = gst_daqiri_buffer_new_burst(self->bursts[input]->pdata[number]);
  g_assert_cmpint(gst_pad_push(self->pads[input], buffer), ==, GST_FLOW_OK);
}

static gpointer send_one_input(gpointer feeder) {
  Feeder *self = feeder;
  const guint input = g_atomic_int_add(&self->started, 1);
  while ((guint)g_atomic_int_get(&self->started) < self->threads)
    ;
  if (input == 0)
    self->began = dq_now();
  for (guint sent = 0; sent < self->bursts[input]->len; sent++) {
    for (guint other = 0; other < self->threads; other++)
      while ((guint)g_atomic_int_get(&self->progress[other].sent) + LEAD < sent)
        ;
    push(self, input, sent);
    g_atomic_int_set(&self->progress[input].sent, sent);
  }
  return NULL;
}

static void send_in_threads(Feeder *self) {
  GThread *threads[MOST_INPUTS];
  const guint count = self->threads;
  self->started = 0;
  memset(self->progress, 0, sizeof self->progress);
  for (guint i = 1; i < count; i++)
    threads[i] = g_thread_new("input", send_one_input, self);
  send_one_input(self);
  for (guint i = 1; i < count; i++)
    g_thread_join(threads[i]);
}

/* An event makes cudareorder place all that it has gathered, and a query waits for any queue. */
double feeder_send_lap(Feeder *self, guint lap) {
  Instrument *instrument = &self->instrument;
  g_autoptr(GstQuery) wait = gst_query_new_custom(
      GST_QUERY_MAKE_TYPE(1000, GST_QUERY_TYPE_DOWNSTREAM | GST_QUERY_TYPE_SERIALIZED), NULL);
  DqGpu *gpu = instrument->memory.gpu;
  instrument_write_lap(instrument, lap);
  describe_lap(self);
  self->began = dq_now();
  if (self->threads > 1)
    send_in_threads(self);
  for (guint number = 0; self->threads == 1 && number < self->bursts[0]->len; number++)
    for (guint input = 0; input < instrument->inputs; input++)
      push(self, input, number);
  gst_pad_push_event(self->pads[0], gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                                         gst_structure_new_empty("lap")));
  gst_pad_peer_query(self->pads[0], wait);
  g_assert_true(!gpu || gpu->ops->finish(gpu) == 0);
  for (guint input = 0; input < instrument->inputs; input++)
    g_ptr_array_unref(self->bursts[input]);
  return (double)instrument->sent * instrument->inputs * DQ_SECOND /
         (double)(dq_now() - self->began);
}

void feeder_stop(Feeder *self) {
  const Instrument *instrument = &self->instrument;
  for (guint i = 0; i < instrument->inputs; i++)
    gst_pad_push_event(self->pads[i], gst_event_new_eos());
  g_assert_cmpuint(pipeline_counter(self->pipeline, "reorder", "placed"), ==,
                   (guint64)(instrument->lap + 1) * instrument->sent * instrument->inputs);
  g_assert_cmpuint(pipeline_counter(self->pipeline, "reorder", "resyncs"), ==, 0);
  pipeline_free(self->pipeline);
}
