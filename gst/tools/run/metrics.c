/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/metrics.h"

#include <math.h>

#define DROPPED "dropped-"

typedef struct {
  const char *factory;
  const char *group; /* What follows daqiri_ in its metrics' names. */
  const char *link;  /* For a network element: "rx" or "tx". */
} Kind;

static const Kind kinds[] = {
    {"daqirisrc", "rx", "rx"},      {"daqirisink", "tx", "tx"}, {"roceasrc", "roce", "rx"},
    {"roceasink", "roce", "tx"},    {"cudareorder", "reorder"}, {"filesink-gds", "storage"},
    {"daqiris3sink", "storage"},    {"filesrc-gds", "replay"},  {"daqirizmqsrc", "zmq", "rx"},
    {"daqirizmqsink", "zmq", "tx"},
};

typedef struct {
  GTree *families;  /* The text of each metric, by name: its samples must stand together. */
  GPtrArray *ports; /* The interfaces' names, in order. */
} Page;

static Kind kind_of(GstElement *element) {
  const char *factory = factory_of(element);
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++)
    if (g_str_equal(factory, kinds[i].factory))
      return kinds[i];
  return (Kind){factory, factory + (g_str_has_prefix(factory, "daqiri") ? strlen("daqiri") : 0)};
}

static char *to_name(char *text) {
  return g_strcanon(text, G_CSET_a_2_z G_CSET_DIGITS, '_');
}

static void add_label(GString *labels, const char *key, const char *value) {
  g_autofree char *name = to_name(g_strdup(key)), *valid = g_utf8_make_valid(value, -1);
  g_autoptr(GString) text = g_string_new(valid);
  g_string_replace(text, "\\", "\\\\", 0);
  g_string_replace(text, "\"", "\\\"", 0);
  g_string_replace(text, "\n", "\\n", 0);
  g_string_append_printf(labels, "%s%s=\"%s\"", labels->len ? "," : "", name, text->str);
}

static void add_text(Page *self, const char *group, const char *what, gboolean is_counter,
                     const GString *labels, const char *value) {
  g_autofree char *name =
      to_name(g_strconcat("daqiri_", group, "_", what, is_counter ? "_total" : "", NULL));
  GString *family = g_tree_lookup(self->families, name);
  if (!family) {
    family = g_string_new(NULL);
    g_string_printf(family, "# HELP %s gst-daqiri's %s: %s.\n# TYPE %s %s\n", name, group, what,
                    name, is_counter ? "counter" : "gauge");
    g_tree_insert(self->families, g_strdup(name), family);
  }
  g_string_append_printf(family, "%s{%s} %s\n", name, labels->str, value);
}

static void add_sample(Page *self, const char *group, const char *what, gboolean is_counter,
                       const GString *labels, guint64 value) {
  g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, value);
  add_text(self, group, what, is_counter, labels, text);
}

static void add_seconds(Page *self, const char *group, const char *what, const GString *labels,
                        double seconds) {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  add_text(self, group, what, FALSE, labels,
           isinf(seconds) ? "+Inf" : g_ascii_formatd(text, sizeof text, "%.9g", seconds));
}

static char *find_interface(GstElement *element) {
  static const char *const properties[] = {"interface", "uri", "location"};
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++) {
    g_autofree char *text = NULL;
    if (has_property(element, properties[i], G_TYPE_STRING))
      g_object_get(element, properties[i], &text, NULL);
    const char *scheme_end = text ? strstr(text, "://") : NULL;
    if (text && *text)
      return g_strdup(scheme_end ? scheme_end + strlen("://") : text);
  }
  return g_strdup("");
}

/* The labels that DAQIRI gives. */
static void label_link(Page *self, GstElement *element, const GstStructure *stats,
                       GString *labels) {
  g_autofree char *interface = find_interface(element);
  const char *engine = gst_structure_get_string(stats, "engine");
  guint port = self->ports->len, queue = 0;
  if (!g_ptr_array_find_with_equal_func(self->ports, interface, g_str_equal, &port))
    g_ptr_array_add(self->ports, g_strdup(interface));
  if (has_property(element, "queue", G_TYPE_UINT))
    g_object_get(element, "queue", &queue, NULL);
  add_label(labels, "daqiri_engine", engine ? engine : kind_of(element).group);
  add_label(labels, "daqiri_interface_name", interface);
  g_string_append_printf(labels, ",daqiri_port_id=\"%u\",daqiri_queue_id=\"%u\"", port, queue);
}

static void add_counter(Page *self, const char *group, const char *name, const GString *labels,
                        guint64 value) {
  if (g_str_has_prefix(name, DROPPED)) {
    g_autoptr(GString) with_reason = g_string_new(labels->str);
    add_label(with_reason, "daqiri_drop_reason", name + strlen(DROPPED));
    add_sample(self, "dropped", "packets", TRUE, with_reason, value);
  } else if (g_str_equal(name, "silent-ms")) {
    add_seconds(self, "rx", "silent-seconds", labels, (double)value / 1e3);
  } else if (!g_str_equal(name, "dropped")) {
    static const char *const gauges[] = {"held", "buffered", "buffered-peak", NULL};
    add_sample(self, group, name, !g_strv_contains(gauges, name), labels, value);
  }
}

static void add_row(Page *self, const Row *row) {
  g_autoptr(GstStructure) stats = read_stats(row->element);
  g_autoptr(GString) labels = g_string_new(NULL), paths = g_string_new(NULL);
  const Kind kind = kind_of(row->element);
  const gint64 room = find_free_space(row);
  add_label(labels, "element", GST_OBJECT_NAME(row->element));
  add_label(g_string_assign(paths, labels->str), "factory", kind.factory);
  if (kind.link)
    label_link(self, row->element, stats, labels);
  for (int i = 0; i < gst_structure_n_fields(stats); i++) {
    const char *name = gst_structure_nth_field_name(stats, i);
    if (gst_structure_has_field_typed(stats, name, G_TYPE_STRING))
      add_label(paths, name, gst_structure_get_string(stats, name));
    else if (!g_str_equal(name, LANE_LOSS))
      add_counter(self, kind.group, name, labels, counter_of(stats, name));
  }
  for (guint i = 0; lane_loss_at(stats, i); i++) {
    g_autoptr(GString) with_lane = g_string_new(labels->str);
    add_label(with_lane, "lane", gst_structure_get_string(lane_loss_at(stats, i), "lane"));
    add_sample(self, kind.group, "lane-lost", TRUE, with_lane,
               counter_of(lane_loss_at(stats, i), "lost"));
  }
  /* As in DAQIRI, an RDMA message counts as a packet. So does an image over ZeroMQ. */
  if (kind.link && !g_str_equal(kind.link, kind.group)) {
    const char *packets = gst_structure_has_field(stats, "buffers") ? "buffers" : "frames";
    add_sample(self, kind.link, "packets", TRUE, labels, counter_of(stats, packets));
    add_sample(self, kind.link, "bytes", TRUE, labels, counter_of(stats, "bytes"));
  }
  if (room >= 0) {
    add_sample(self, "storage", "free-bytes", FALSE, labels, room);
    add_seconds(self, "storage", "until-full-seconds", labels, row->seconds_until_full);
  }
  add_sample(self, "element", "info", FALSE, paths, 1);
}

static int compare_names(gconstpointer a, gconstpointer b, gpointer data) {
  return strcmp(a, b);
}

static gboolean move_family(gpointer name, gpointer family, gpointer text) {
  g_autoptr(GString) taken = family;
  g_string_append(text, taken->str);
  return FALSE;
}

char *metrics_write(const Meter *meter) {
  g_autoptr(GTree) families = g_tree_new_full(compare_names, NULL, g_free, NULL);
  g_autoptr(GPtrArray) ports = g_ptr_array_new_with_free_func(g_free);
  Page self = {families, ports};
  GString *text = g_string_new(NULL);
  EACH_ROW (meter)
    add_row(&self, row);
  g_tree_foreach(families, move_family, text);
  return g_string_free(text, FALSE);
}
