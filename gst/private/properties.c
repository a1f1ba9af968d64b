/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/properties.h"

#include <math.h>

#define SETTING (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)

static void store(gpointer member, const GValue *value) {
  switch (G_TYPE_FUNDAMENTAL(G_VALUE_TYPE(value))) {
  case G_TYPE_STRING:
    g_free(*(char **)member);
    *(char **)member = g_value_dup_string(value);
    break;
  case G_TYPE_BOOLEAN: *(gboolean *)member = g_value_get_boolean(value); break;
  case G_TYPE_INT: *(int *)member = g_value_get_int(value); break;
  case G_TYPE_UINT: *(guint *)member = g_value_get_uint(value); break;
  case G_TYPE_UINT64: *(guint64 *)member = g_value_get_uint64(value); break;
  case G_TYPE_DOUBLE: *(double *)member = g_value_get_double(value); break;
  default: *(int *)member = g_value_get_enum(value);
  }
}

static GQuark given_quark(GParamSpec *spec) {
  g_autofree char *name = g_strconcat("daqiri-given-", spec->name, NULL);
  return g_quark_from_string(name);
}

gboolean gst_daqiri_was_given(gpointer object, GParamSpec *spec) {
  return g_object_get_qdata(object, given_quark(spec)) != NULL;
}

static void set_property(GObject *object, guint offset, const GValue *value, GParamSpec *spec) {
  gboolean is_interval = (spec->flags & GST_PARAM_MUTABLE_PLAYING) != 0;
  GST_OBJECT_LOCK(object);
  gboolean running =
      GST_STATE(object) > GST_STATE_READY || GST_STATE_NEXT(object) > GST_STATE_READY;
  if (is_interval || !running)
    store(G_STRUCT_MEMBER_P(object, offset), value);
  GST_OBJECT_UNLOCK(object);
  if (!running)
    g_object_set_qdata(object, given_quark(spec), spec);
  if (is_interval)
    gst_daqiri_stats_schedule(G_STRUCT_MEMBER_P(object, offset));
  else if (running)
    GST_ELEMENT_WARNING(object, RESOURCE, SETTINGS,
                        ("%s was not changed, because the element is running. Set it in the NULL "
                         "or READY state.",
                         spec->name),
                        (NULL));
}

static void get_property(GObject *object, guint offset, GValue *value, GParamSpec *spec) {
  gpointer member = G_STRUCT_MEMBER_P(object, offset);
  if (spec->value_type == GST_TYPE_STRUCTURE) {
    GstStructure *stats =
        gst_daqiri_stats_read(G_STRUCT_MEMBER_P(member, -G_STRUCT_OFFSET(GstDaqiriStats, report)));
    g_value_take_boxed(value, stats);
    return;
  }
  GST_OBJECT_LOCK(object);
  switch (G_TYPE_FUNDAMENTAL(spec->value_type)) {
  case G_TYPE_STRING: g_value_set_string(value, *(char **)member); break;
  case G_TYPE_BOOLEAN: g_value_set_boolean(value, *(gboolean *)member); break;
  case G_TYPE_INT: g_value_set_int(value, *(int *)member); break;
  case G_TYPE_UINT: g_value_set_uint(value, *(guint *)member); break;
  case G_TYPE_UINT64: g_value_set_uint64(value, *(guint64 *)member); break;
  case G_TYPE_DOUBLE: g_value_set_double(value, *(double *)member); break;
  case G_TYPE_OBJECT: g_value_set_object(value, *(gpointer *)member); break;
  default: g_value_set_enum(value, *(int *)member);
  }
  GST_OBJECT_UNLOCK(object);
}

static GQuark offset_quark(void) {
  return g_quark_from_static_string("daqiri-offset");
}

static void each_setting(gpointer object, gpointer klass, void (*visit)(gpointer, GParamSpec *)) {
  guint count;
  g_autofree GParamSpec **specs = g_object_class_list_properties(klass, &count);
  for (guint i = 0; i < count; i++) {
    guint offset = GPOINTER_TO_UINT(g_param_spec_get_qdata(specs[i], offset_quark()));
    if (offset)
      visit(G_STRUCT_MEMBER_P(object, offset), specs[i]);
  }
}

gboolean gst_daqiri_preset(gpointer object, GParamSpec *spec, const GValue *value) {
  const guint offset = GPOINTER_TO_UINT(g_param_spec_get_qdata(spec, offset_quark()));
  GST_OBJECT_LOCK(object);
  if (offset)
    store(G_STRUCT_MEMBER_P(object, offset), value ? value : g_param_spec_get_default_value(spec));
  GST_OBJECT_UNLOCK(object);
  return offset != 0;
}

void gst_daqiri_set_check(gpointer klass, GstDaqiriCheck check) {
  g_type_set_qdata(G_TYPE_FROM_CLASS(klass), g_quark_from_static_string("daqiri-check"), check);
}

gboolean gst_daqiri_check(GstElement *element, GError **error) {
  const GstDaqiriCheck check =
      g_type_get_qdata(G_OBJECT_TYPE(element), g_quark_from_static_string("daqiri-check"));
  return !check || check(element, error);
}

static void store_default(gpointer member, GParamSpec *spec) {
  store(member, g_param_spec_get_default_value(spec));
}

static void free_string(gpointer member, GParamSpec *spec) {
  if (spec->value_type == G_TYPE_STRING)
    g_free(*(char **)member);
}

static void clear_element(gpointer data) {
  GstDaqiriStats *stats = data;
  each_setting(stats->element, G_OBJECT_GET_CLASS(stats->element), free_string);
  gst_daqiri_stats_clear(stats);
}

void gst_daqiri_init_element(gpointer element, gpointer klass, GstDaqiriStats *stats,
                             const char *const *counters, DqWaker *waker) {
  gst_daqiri_stats_init(stats, element, counters);
  /* With G_PARAM_CONSTRUCT, a launch line could not give a property twice. */
  each_setting(element, klass, store_default);
  g_object_set_data_full(element, "daqiri-element", stats, clear_element);
  if (waker) {
    dq_waker_init_closed(waker);
    g_object_set_data_full(element, "daqiri-waker", waker, (GDestroyNotify)dq_waker_clear);
  }
}

/* No class inherits the two functions. */
static void install(GObjectClass *klass, guint offset, GParamSpec *spec) {
  klass->set_property = set_property;
  klass->get_property = get_property;
  g_object_class_install_property(klass, offset, spec);
}

static void add(gpointer klass, guint offset, GParamSpec *spec) {
  g_param_spec_set_qdata(spec, offset_quark(), GUINT_TO_POINTER(offset));
  install(klass, offset, spec);
}

void gst_daqiri_add_string(gpointer klass, guint offset, const char *name, const char *initial,
                           const char *blurb) {
  add(klass, offset, g_param_spec_string(name, name, blurb, initial, SETTING));
}

void gst_daqiri_add_boolean(gpointer klass, guint offset, const char *name, gboolean initial,
                            const char *blurb) {
  add(klass, offset, g_param_spec_boolean(name, name, blurb, initial, SETTING));
}

void gst_daqiri_add_int(gpointer klass, guint offset, const char *name, int initial,
                        const char *blurb) {
  add(klass, offset, g_param_spec_int(name, name, blurb, G_MININT, G_MAXINT, initial, SETTING));
}

void gst_daqiri_add_uint(gpointer klass, guint offset, const char *name, guint initial,
                         const char *blurb) {
  add(klass, offset, g_param_spec_uint(name, name, blurb, 0, G_MAXUINT, initial, SETTING));
}

void gst_daqiri_add_uint64(gpointer klass, guint offset, const char *name, guint64 initial,
                           const char *blurb) {
  add(klass, offset, g_param_spec_uint64(name, name, blurb, 0, G_MAXUINT64, initial, SETTING));
}

void gst_daqiri_add_double(gpointer klass, guint offset, const char *name, double initial,
                           const char *blurb) {
  add(klass, offset, g_param_spec_double(name, name, blurb, -INFINITY, INFINITY, initial, SETTING));
}

void gst_daqiri_add_enum(gpointer klass, guint offset, const char *name, const char *type_name,
                         const GEnumValue *values, const char *blurb) {
  static GMutex lock;
  g_mutex_lock(&lock);
  GType type = g_type_from_name(type_name);
  type = type ? type : g_enum_register_static(type_name, values);
  g_mutex_unlock(&lock);
  gst_type_mark_as_plugin_api(type, 0);
  add(klass, offset, g_param_spec_enum(name, name, blurb, type, values[0].value, SETTING));
}

void gst_daqiri_add_port(gpointer klass, guint offset) {
  install(klass, offset,
          g_param_spec_uint("port", "port", "The port in use, from PAUSED on", 0, G_MAXUINT16, 0,
                            G_PARAM_READABLE | G_PARAM_STATIC_STRINGS));
}

void gst_daqiri_publish_uint(gpointer element, guint *member, const char *name, guint value) {
  GST_OBJECT_LOCK(element);
  *member = value;
  GST_OBJECT_UNLOCK(element);
  g_object_notify(element, name);
}

void gst_daqiri_add_stats(gpointer klass, guint offset) {
  install(klass, offset + offsetof(GstDaqiriStats, report),
          g_param_spec_boxed("stats", "stats", "The counters, and the paths in use",
                             GST_TYPE_STRUCTURE, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS));
  install(
      klass, offset + offsetof(GstDaqiriStats, interval_ms),
      g_param_spec_uint("stats-interval-ms", "stats-interval-ms",
                        "Post stats as an element message this often (0: only at end of stream)", 0,
                        G_MAXUINT, 0,
                        G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING));
}
