/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/trial.h"

#include "base/text.h"
#include "daqiri/pipeline.h"
#include "setup/reader.h"
#include "tools/run/meter.h"

#include <stdio.h>
#include <unistd.h>

#define LONGEST_SECONDS 20
#define LARGEST_FRAME (256 * DQ_MIB)

typedef int Descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Descriptor, close, -1)

static gboolean is_element(const DqItem *item, const char *name) {
  return item->kind == DQ_ITEM_ELEMENT && g_str_equal(item->text, name);
}

static double read_number(const DqItem *item, const char *name, double absent) {
  const DqSetting *setting = dq_item_get(item, name);
  guint64 value;
  return setting && dq_text_to_number(setting->value, G_MAXUINT64, &value) && value ? (double)value
                                                                                    : absent;
}

/* The values in one axis of `lanes`, such as 0-7,512-560/16. The element refuses a faulty list. */
static double count_axis(const char *list) {
  g_auto(GStrv) items = dq_text_split(list, ",");
  double count = 0;
  for (GStrv item = items; *item; item++) {
    g_auto(GStrv) sides = g_strsplit(*item, "/", 2);
    DqRange range;
    guint64 step = 1;
    if (!dq_text_to_range(sides[0], G_MAXUINT64, &range) ||
        (sides[1] && !dq_text_to_number(sides[1], G_MAXUINT64, &step)) || !step)
      continue;
    const guint64 steps = (range.last - range.first) / step;
    count += (double)steps + 1;
  }
  return count;
}

/* Sizes may come from the packets, so a damaged header could ask for any amount of memory. */
static gboolean check_frame_size(const DqItem *item, guint longest_packet, GError **error) {
  const DqSetting *lanes = dq_item_get(item, "lanes");
  g_auto(GStrv) axes = dq_text_split(lanes ? lanes->value : "", ";");
  double size = read_number(item, "packets-per-frame", 1024) *
                read_number(item, "payload-size", longest_packet);
  for (GStrv axis = axes; *axis; axis++)
    size *= count_axis(*axis);
  size = read_number(item, "frame-size", size);
  if (is_element(item, "roceasrc"))
    size = read_number(item, "frame-size", 0) * read_number(item, "page-count", 16) / 4;
  return size <= LARGEST_FRAME ||
         dq_refuse(error, "Its frames would take more memory than a trial may have.");
}

static void copy_settings(DqItem *to, const DqItem *from, gboolean only_name) {
  for (guint i = 0; i < from->settings->len; i++) {
    const DqSetting *setting = dq_item_setting(from, i);
    if (only_name ? g_str_equal(setting->name, "name") : !g_str_equal(setting->name, "location"))
      dq_item_set(to, setting->line, setting->name, "%s", setting->value);
  }
}

/* Sources read @capture. An element that has no part in placing packets gives way to one that does
 * nothing. */
static void add_harmless(GPtrArray *to, const DqItem *item, gboolean has_output,
                         const char *capture) {
  static const char *const needed[] = {"daqirisrc", "roceasrc", "cudareorder", "daqiridemux",
                                       "queue",     "tee",      "funnel",      NULL};
  const gboolean is_replaced = item->kind == DQ_ITEM_URI || (item->kind == DQ_ITEM_ELEMENT &&
                                                             !g_strv_contains(needed, item->text));
  const char *text = is_replaced                  ? (has_output ? "identity" : "fakesink")
                     : item->kind == DQ_ITEM_OPEN ? "("
                                                  : item->text;
  DqItem *copy = dq_items_add(to, is_replaced ? DQ_ITEM_ELEMENT : item->kind, text, item->line);
  copy_settings(copy, item, is_replaced || item->kind == DQ_ITEM_OPEN);
  if (is_element(copy, "fakesink"))
    dq_item_set(copy, item->line, "async", "false");
  if (is_element(copy, "cudareorder"))
    dq_item_set(copy, item->line, "backend", "cpu");
  if (is_element(copy, "daqirisrc"))
    dq_item_set(copy, item->line, "speed", "0");
  if (is_element(copy, "daqirisrc") || is_element(copy, "roceasrc")) {
    dq_item_set(copy, item->line, "uri", "%s", capture);
    dq_item_set(copy, item->line, "memory", "host");
    dq_item_set(copy, item->line, "cpu-core", "-1");
  }
}

static char *write_harmless(const char *text, const char *const *given, const char *capture,
                            guint longest_packet, GError **error) {
  g_auto(DqDiagnostics) diagnostics = {0};
  g_auto(DqVariables) variables = {0};
  dq_diagnostics_init(&diagnostics, "line");
  dq_variables_init(&variables, given);
  g_autoptr(GPtrArray) items = dq_pipeline_read(text, &variables, &diagnostics);
  g_autoptr(GPtrArray) harmless = dq_items_new();
  if (!dq_diagnostics_pass(&diagnostics, error))
    return NULL;
  for (guint i = 0; i < items->len; i++) {
    const DqItem *item = items->pdata[i], *next = i + 1 < items->len ? items->pdata[i + 1] : NULL;
    if ((is_element(item, "cudareorder") || is_element(item, "roceasrc")) &&
        !check_frame_size(item, longest_packet, error))
      return NULL;
    add_harmless(harmless, item, next && next->kind == DQ_ITEM_LINK, capture);
  }
  return dq_items_to_text(harmless);
}

static char *name_of(int file) {
  return g_strdup_printf("/proc/self/fd/%d", file);
}

static gboolean play(GstElement *pipeline, GError **error) {
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  const gboolean fails =
      gst_element_set_state(pipeline, GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE;
  g_autoptr(GstMessage) end = gst_bus_timed_pop_filtered(
      bus, fails ? 0 : LONGEST_SECONDS * GST_SECOND, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  if (!end)
    return fails ? dq_refuse(error, "It does not start.")
                 : dq_refuse(error, "It takes more than %d s.", LONGEST_SECONDS);
  if (GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR)
    gst_message_parse_error(end, error, NULL);
  return GST_MESSAGE_TYPE(end) == GST_MESSAGE_EOS;
}

static void read_counters(Trial *self, GstElement *pipeline) {
  GString *loss = g_string_new(NULL);
  Meter meter;
  meter_init(&meter, pipeline);
  meter_read(&meter, 0, TRUE);
  EACH_ROW (&meter) {
    const GstStructure *stats = row->stats;
    /* roceasrc builds frames itself. */
    if (gst_structure_has_field(stats, "lost-frames") && counter_of(stats, "buffers"))
      self->placed += counter_of(stats, "packets");
    self->placed += counter_of(stats, "placed");
    if (gst_structure_has_field(stats, "placed"))
      self->copies += counter_of(stats, "duplicate") + counter_of(stats, "late") -
                      counter_of(stats, "discarded");
    self->missing += counter_of(row->loss, "missing");
    self->breaks += counter_of(row->loss, "resyncs");
    for (int i = 0; i < gst_structure_n_fields(row->loss); i++) {
      const char *name = gst_structure_nth_field_name(row->loss, i);
      g_string_append_printf(loss, "%s%s %lu", loss->len ? ", " : "", name,
                             counter_of(row->loss, name));
    }
  }
  meter_clear(&meter);
  self->loss = g_string_free(loss, loss->len == 0);
}

static guint find_longest(const GPtrArray *flows) {
  guint longest = 0;
  for (guint i = 0; i < flows->len; i++) {
    const Flow *flow = flows->pdata[i];
    longest = MAX(longest, flow->longest ? g_bytes_get_size(flow->longest) : 0);
  }
  return longest;
}

static gboolean run(Trial *self, const char *text, const char *const *given, const Excerpt *excerpt,
                    const GPtrArray *flows, GError **error) {
  g_autoptr(GstElementFactory) factory = gst_element_factory_find("cudareorder");
  if (!factory)
    return dq_refuse(error, "The element cudareorder is not found. Set GST_PLUGIN_PATH.");
  g_auto(Descriptor) capture = excerpt_write(excerpt, flows, error);
  g_autofree char *capture_name = name_of(capture);
  g_autofree char *harmless =
      capture < 0 ? NULL : write_harmless(text, given, capture_name, find_longest(flows), error);
  g_auto(Descriptor) file = harmless ? memory_file_new(harmless, strlen(harmless), error) : -1;
  if (file < 0)
    return FALSE;
  self->has_begun = TRUE;
  g_autofree char *name = name_of(file);
  g_autoptr(GstElement) pipeline = gst_daqiri_pipeline_load(name, NULL, NULL, error);
  if (!pipeline)
    return FALSE;
  const gboolean has_ended = play(pipeline, error);
  read_counters(self, pipeline);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return has_ended;
}

Trial trial_run(const char *text, const char *const *given, const Excerpt *excerpt,
                const GPtrArray *flows) {
  g_autoptr(GError) error = NULL;
  Trial trial = {0};
  if (run(&trial, text, given, excerpt, flows, &error))
    return trial;
  /* The first line is enough, and the name of a file in memory would mean nothing to the user. */
  g_autoptr(GRegex) noise =
      g_regex_new("^/proc/self/fd/[\\d:]+ |\n.*", G_REGEX_DOTALL | G_REGEX_RAW, 0, NULL);
  trial.failure = g_regex_replace_literal(noise, error->message, -1, 0, "", 0, NULL);
  return trial;
}

void trial_clear(Trial *trial) {
  g_clear_pointer(&trial->failure, g_free);
  g_clear_pointer(&trial->loss, g_free);
}

void trial_print(const Trial *trial, guint64 packets, const GPtrArray *flows) {
  if (trial->failure) {
    printf("  %s %s\n", trial->has_begun ? "It fails on these packets:" : "It was not tried.",
           trial->failure);
    return;
  }
  guint64 whole = 0;
  for (guint i = 0; i < flows->len; i++)
    whole += ((Flow *)flows->pdata[i])->packets - ((Flow *)flows->pdata[i])->truncated;
  const guint64 placed = MIN(trial->placed, packets), copies = MIN(trial->copies, packets - placed);
  printf("  Tried: it places %lu of %s%lu packets", placed, packets < whole ? "the first " : "",
         packets);
  if (copies)
    printf(", drops %lu copies", copies);
  if (placed + copies < packets)
    printf(", leaves out %lu", packets - placed - copies);
  if (trial->loss)
    printf(", and reports loss: %s.\n", trial->loss);
  else
    puts(", and reports no loss.");
}
