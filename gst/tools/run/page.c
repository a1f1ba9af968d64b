/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/page.h"

#include "formats/json.h"
#include "tools/run/display.h"
#include "tools/run/preview.h"

#include "page-index.html.h"
#include "page-page.css.h"
#include "page-page.js.h"
#include "page-preview.js.h"

GBytes *page_find_file(const char *path, const char **type) {
  static const struct {
    const char *path, *type, *start, *end;
  } files[] = {
      {"/", "text/html; charset=utf-8", index_html, index_html_end},
      {"/page.css", "text/css; charset=utf-8", page_css, page_css_end},
      {"/page.js", "text/javascript; charset=utf-8", page_js, page_js_end},
      {"/preview.js", "text/javascript; charset=utf-8", preview_js, preview_js_end},
  };
  for (guint i = 0; i < G_N_ELEMENTS(files); i++)
    if (g_str_equal(path, files[i].path)) {
      *type = files[i].type;
      return g_bytes_new_static(files[i].start, files[i].end - files[i].start);
    }
  return NULL;
}

typedef struct {
  const Meter *meter;
  JsonArray *names;
} Inputs;

/* Finds the nearest elements upstream of @pad that have a row. */
static gboolean add_inputs(GstElement *element, GstPad *pad, gpointer data) {
  const Inputs *inputs = data;
  g_autoptr(GstPad) peer = gst_pad_get_peer(pad);
  g_autoptr(GstElement) upstream = peer ? gst_pad_get_parent_element(peer) : NULL;
  if (!upstream)
    return TRUE;
  EACH_ROW (inputs->meter)
    if (row->element == upstream) {
      json_array_add_string_element(inputs->names, GST_OBJECT_NAME(upstream));
      return TRUE;
    }
  gst_element_foreach_sink_pad(upstream, add_inputs, data);
  return TRUE;
}

static JsonObject *describe_row(const Meter *meter, const Row *row) {
  JsonObject *object = json_object_new();
  Inputs inputs = {.meter = meter, .names = json_array_new()};
  gst_element_foreach_sink_pad(row->element, add_inputs, &inputs);
  json_object_set_string_member(object, "name", GST_OBJECT_NAME(row->element));
  json_object_set_string_member(object, "factory", factory_of(row->element));
  json_object_set_array_member(object, "inputs", inputs.names);
  json_object_set_boolean_member(object, "has-frames", preview_is_possible(row->element));
  json_object_set_double_member(object, "frames-per-second",
                                row->rates[FOR_PAGE].frames_per_second);
  if (row->disk_free >= 0) {
    json_object_set_string_member(object, "location", row->location);
    json_object_set_int_member(object, "disk-size", row->disk_size);
  }
  return object;
}

char *page_write_state(const Meter *meter, const History *history, double disk_warning) {
  g_autoptr(JsonObject) state = display_make_report(meter, FOR_PAGE, FALSE);
  g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), state);
  JsonArray *pipeline = json_array_new();
  EACH_ROW (meter)
    json_array_add_object_element(pipeline, describe_row(meter, row));
  json_object_set_array_member(state, "pipeline", pipeline);
  json_object_set_double_member(state, "disk-warning", disk_warning);
  history_write(history, state);
  return dq_json_to_text(root, FALSE);
}
