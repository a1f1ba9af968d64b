/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/stats.h"

#include "private/descriptors.h"
#include "private/log.h"

typedef struct {
  GstElement *element;
  GstMessageType type;
  char *text;
} Notice;

static void post_notice(gpointer data) {
  g_autofree Notice *notice = data;
  g_autoptr(GstElement) element = notice->element;
  /* Of an info message, gst-launch-1.0 prints only the debug text. */
  char *debug = notice->type == GST_MESSAGE_INFO ? g_strdup(notice->text) : NULL;
  gst_element_message_full(element, notice->type, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED,
                           notice->text, debug, __FILE__, G_STRFUNC, __LINE__);
}

static void take_notice(DqNoticeLevel level, const char *text, gpointer element) {
  Notice *notice = g_new(Notice, 1);
  *notice = (Notice){.element = gst_object_ref(element),
                     .type = level == DQ_NOTICE_WARNING ? GST_MESSAGE_WARNING : GST_MESSAGE_INFO,
                     .text = g_strdup(text)};
  GST_CAT_LEVEL_LOG(gst_daqiri_log_category(element),
                    level == DQ_NOTICE_WARNING ? GST_LEVEL_WARNING : GST_LEVEL_INFO, element, "%s",
                    text);
  /* Nobody reads the bus of a pipeline that is being stopped, and a loss must not be silent. So the
   * warning also goes to GLib's log, which the application can redirect. */
  if (level == DQ_NOTICE_WARNING && GST_STATE_TARGET(element) < GST_STATE_PAUSED)
    g_message("%s: %s", GST_ELEMENT_NAME(element), text);
  dq_notices_post(post_notice, notice);
}

static void schedule(GstDaqiriStats *stats) {
  GST_OBJECT_LOCK(stats->element);
  const gint64 interval = stats->interval_ms * DQ_MILLISECOND;
  GST_OBJECT_UNLOCK(stats->element);
  gst_daqiri_timer_set_after(&stats->timer, interval ? interval : DQ_NEVER);
}

static void tick(gpointer stats) {
  schedule(stats);
  gst_daqiri_stats_post(stats);
}

void gst_daqiri_stats_init(GstDaqiriStats *stats, GstElement *element,
                           const char *const *counters) {
  stats->element = element;
  dq_report_init(&stats->report, counters, take_notice, element);
  stats->report.is_element = TRUE;
  gst_daqiri_timer_init(&stats->timer, tick, stats);
  g_signal_connect_swapped(element, "notify::stats-interval-ms", G_CALLBACK(schedule), stats);
}

void gst_daqiri_stats_clear(GstDaqiriStats *stats) {
  gst_daqiri_timer_clear(&stats->timer);
  dq_report_clear(&stats->report);
}

void gst_daqiri_stats_start(GstDaqiriStats *stats) {
  dq_report_reset(&stats->report);
  gst_daqiri_timer_start_for(&stats->timer, stats->element);
  schedule(stats);
}

void gst_daqiri_stats_stop(GstDaqiriStats *stats) {
  gst_daqiri_timer_stop(&stats->timer);
}

static void add_lane_loss(const DqLaneLoss *loss, gpointer array) {
  GValue value = G_VALUE_INIT;
  g_value_take_boxed(g_value_init(&value, GST_TYPE_STRUCTURE),
                     gst_structure_new("loss", "lane", G_TYPE_STRING, loss->name, "lost",
                                       G_TYPE_UINT64, loss->lost, NULL));
  gst_value_array_append_and_take_value(array, &value);
}

GstStructure *gst_daqiri_stats_read(GstDaqiriStats *stats) {
  if (stats->refresh)
    stats->refresh(stats->element);
  const DqSnapshot seen = dq_report_read(&stats->report);
  GstStructure *structure = gst_structure_new_empty("daqiri-stats");
  guint64 dropped = 0;
  for (guint i = 0; stats->report.names[i]; i++) {
    const char *name = stats->report.names[i];
    if (g_str_has_prefix(name, "dropped-")) {
      dropped += seen.counters[i];
      gst_structure_set(structure, "dropped", G_TYPE_UINT64, dropped, NULL);
    }
    gst_structure_set(structure, name, G_TYPE_UINT64, seen.counters[i], NULL);
  }
  for (guint i = 0; i < DQ_MAX_LABELS && seen.labels[i].key; i++)
    gst_structure_set(structure, seen.labels[i].key, G_TYPE_STRING, seen.labels[i].value, NULL);
  if (stats->extend)
    stats->extend(stats->element, structure);
  g_auto(GValue) losses = G_VALUE_INIT;
  dq_report_visit_lane_losses(&stats->report, add_lane_loss, g_value_init(&losses, GST_TYPE_ARRAY));
  if (gst_value_array_get_size(&losses))
    gst_structure_set_value(structure, "lane-loss", &losses);
  return structure;
}

void gst_daqiri_stats_post(GstDaqiriStats *stats) {
  gst_element_post_message(stats->element, gst_message_new_element(GST_OBJECT(stats->element),
                                                                   gst_daqiri_stats_read(stats)));
}

GError *gst_daqiri_translate_error(GError *error) {
  static const GstResourceError codes[] = {
      [DQ_ERROR_SETTINGS] = GST_RESOURCE_ERROR_SETTINGS,
      [DQ_ERROR_NOT_FOUND] = GST_RESOURCE_ERROR_NOT_FOUND,
      [DQ_ERROR_DENIED] = GST_RESOURCE_ERROR_NOT_AUTHORIZED,
      [DQ_ERROR_BUSY] = GST_RESOURCE_ERROR_BUSY,
      [DQ_ERROR_EXISTS] = GST_RESOURCE_ERROR_BUSY,
      [DQ_ERROR_NO_SPACE] = GST_RESOURCE_ERROR_NO_SPACE_LEFT,
      [DQ_ERROR_READ] = GST_RESOURCE_ERROR_READ,
      [DQ_ERROR_WRITE] = GST_RESOURCE_ERROR_WRITE,
      [DQ_ERROR_FAILED] = GST_RESOURCE_ERROR_FAILED,
  };
  if (error)
    gst_daqiri_descriptors_explain(error);
  if (error && error->domain == DQ_ERROR) {
    error->domain = GST_RESOURCE_ERROR;
    error->code = codes[error->code];
  }
  return error;
}

void gst_daqiri_post_error(gpointer element, GError *error) {
  gst_daqiri_translate_error(error);
  GST_CAT_ERROR_OBJECT(gst_daqiri_log_category(element), element, "%s", error->message);
  gst_element_message_full(element, GST_MESSAGE_ERROR, error->domain, error->code,
                           g_strdup(error->message), NULL, __FILE__, G_STRFUNC, __LINE__);
  g_error_free(error);
}

GstFlowReturn gst_daqiri_flow(gpointer element, DqStatus status, GError *error) {
  switch (status) {
  case DQ_INTERRUPTED: return GST_FLOW_FLUSHING;
  case DQ_END: return GST_FLOW_EOS;
  case DQ_FAILED: gst_daqiri_post_error(element, error); return GST_FLOW_ERROR;
  default: return GST_FLOW_OK;
  }
}
