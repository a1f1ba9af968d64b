/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/settings.h"

#include "private/values.h"

gboolean gst_daqiri_is_own_factory(GstElementFactory *factory) {
  const char *plugin =
      factory ? gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(factory)) : NULL;
  return plugin && g_str_has_prefix(plugin, "daqiri");
}

/* After the shell, gst-launch-1.0 takes off one more level of quotes and backslashes. Caps that are
 * copied from its output rely on that. */
static char *unquote(const char *text) {
  const gsize length = strlen(text);
  const gboolean is_wrapped = length > 1 && *text == '"' && text[length - 1] == '"';
  const char *end = text + length - is_wrapped;
  GString *plain = g_string_new(NULL);
  gboolean is_quoted = FALSE;
  for (const char *at = text + is_wrapped; at < end; at++) {
    const gboolean is_escape = *at == '\\' && at + 1 < end;
    is_quoted ^= *at == '"';
    if (is_escape && is_quoted)
      g_string_append_c(plain, *at);
    at += is_escape;
    g_string_append_c(plain, *at);
  }
  return g_string_free(plain, FALSE);
}

/* As in `playbin video-sink="queue ! fakesink"`. */
static gboolean read_elements(const DqSetting *setting, GValue *value, DqDiagnostics *diagnostics) {
  if (setting->has_variable)
    return dq_diagnostics_error(diagnostics, setting->line,
                                "%s describes elements, so a variable in it would become syntax. "
                                "Write it out.",
                                setting->name);
  g_autofree char *text = unquote(setting->value);
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) made =
      gst_daqiri_has_few_brackets(text)
          ? gst_parse_bin_from_description_full(text, TRUE, NULL,
                                                GST_PARSE_FLAG_FATAL_ERRORS |
                                                    GST_PARSE_FLAG_NO_SINGLE_ELEMENT_BINS |
                                                    GST_PARSE_FLAG_PLACE_IN_BIN,
                                                &error)
          : NULL;
  if (made)
    gst_object_ref_sink(made);
  if (!made || error || !g_type_is_a(G_OBJECT_TYPE(made), G_VALUE_TYPE(value)))
    return dq_diagnostics_error(diagnostics, setting->line, "%s cannot be \"%.200s\": %s.",
                                setting->name, setting->value,
                                error ? error->message : "that is no element of the right kind");
  g_value_set_object(value, made);
  return TRUE;
}

/* Accepts the values that only GStreamer's parser understands, such as `max`. That parser also
 * wraps a number that does not fit. For stock elements, -1 is the usual way to write the largest
 * value, so it gets a note. For ours it is an error. */
static gboolean read_as_gstreamer(GParamSpec *spec, const DqSetting *setting, gboolean is_own,
                                  GValue *value, DqDiagnostics *diagnostics) {
  g_autofree char *text =
      setting->has_variable ? g_strdup(setting->value) : unquote(setting->value);
  const gboolean is_number = spec->value_type >= G_TYPE_INT && spec->value_type <= G_TYPE_UINT64 &&
                             !g_ascii_isalpha(*text);
  if (!*text || !gst_daqiri_has_few_brackets(text) ||
      !gst_value_deserialize_with_pspec(value, text, spec) || g_param_value_validate(spec, value))
    return FALSE;
  g_autofree char *result = is_number ? gst_value_serialize(value) : NULL;
  if (!result || g_str_equal(result, text + (*text == '+')))
    return TRUE;
  if (!is_own)
    dq_diagnostics_note(diagnostics, setting->line, "%s=%s is read as %s.", spec->name, text,
                        result);
  return !is_own;
}

/* The property that @setting names, with an unset @value set for it; or NULL. */
static GParamSpec *read_setting(GObjectClass *klass, const char *owner, const DqSetting *setting,
                                gboolean is_own, GValue *value, DqDiagnostics *diagnostics) {
  g_auto(DqDiagnostics) unreported = {0};
  dq_diagnostics_init(&unreported, diagnostics->path);
  GParamSpec *spec = gst_daqiri_read_value(klass, owner, setting, value, &unreported);
  if (spec)
    return spec;
  g_value_unset(value);
  spec = g_object_class_find_property(klass, setting->name);
  if (spec && spec->flags & G_PARAM_WRITABLE) {
    g_value_init(value, spec->value_type);
    if (g_type_is_a(spec->value_type, GST_TYPE_ELEMENT))
      return read_elements(setting, value, diagnostics) ? spec : NULL;
    if (read_as_gstreamer(spec, setting, is_own, value, diagnostics))
      return spec;
    g_value_unset(value);
  }
  return gst_daqiri_read_value(klass, owner, setting, value, diagnostics);
}

static gboolean is_construct_only(GObjectClass *klass, const DqSetting *setting) {
  const GParamSpec *spec = g_object_class_find_property(klass, setting->name);
  return spec && spec->flags & G_PARAM_CONSTRUCT_ONLY;
}

static GstElement *construct(GstElementFactory *factory, GObjectClass *klass, const DqItem *item,
                             DqDiagnostics *diagnostics) {
  g_autofree const char **names = g_new0(const char *, item->settings->len + 1);
  g_autofree GValue *values = g_new0(GValue, item->settings->len + 1);
  guint count = 0;
  for (guint i = 0; i < item->settings->len; i++) {
    const DqSetting *setting = dq_item_setting(item, i);
    if (is_construct_only(klass, setting) &&
        read_setting(klass, item->text, setting, FALSE, &values[count], diagnostics))
      names[count++] = setting->name;
    else
      g_value_unset(&values[count]);
  }
  GstElement *element = gst_element_factory_create_with_properties(factory, count, names, values);
  while (count)
    g_value_unset(&values[--count]);
  if (!element)
    dq_diagnostics_error(diagnostics, item->line, "%s cannot be made. GST_DEBUG=2 may show why.",
                         item->text);
  return element;
}

static void set_property(GObject *object, const char *owner, const DqSetting *setting,
                         DqDiagnostics *diagnostics) {
  g_auto(GValue) value = G_VALUE_INIT;
  const gboolean is_own = GST_IS_ELEMENT(object) &&
                          gst_daqiri_is_own_factory(gst_element_get_factory(GST_ELEMENT(object)));
  const GParamSpec *spec =
      read_setting(G_OBJECT_GET_CLASS(object), owner, setting, is_own, &value, diagnostics);
  if (spec)
    g_object_set_property(object, spec->name, &value);
}

static void load_preset(GstElement *element, const DqItem *item, const DqSetting *setting,
                        DqDiagnostics *diagnostics) {
  if (!GST_IS_PRESET(element) || !gst_preset_load_preset(GST_PRESET(element), setting->value))
    dq_diagnostics_error(diagnostics, setting->line, "%s has no preset \"%s\".", item->text,
                         setting->value);
}

GstElement *gst_daqiri_create_element(GstElementFactory *factory, const DqItem *item,
                                      DqDiagnostics *diagnostics) {
  g_autoptr(GTypeClass) klass = g_type_class_ref(gst_element_factory_get_element_type(factory));
  GstElement *element = construct(factory, G_OBJECT_CLASS(klass), item, diagnostics);
  for (guint i = 0; element && i < item->settings->len; i++) {
    const DqSetting *setting = dq_item_setting(item, i);
    if (g_str_equal(setting->name, "@preset"))
      load_preset(element, item, setting, diagnostics);
    else if (!strstr(setting->name, "::") && !g_str_equal(setting->name, "name") &&
             !is_construct_only(G_OBJECT_CLASS(klass), setting))
      set_property(G_OBJECT(element), item->text, setting, diagnostics);
  }
  return element;
}

/* Returns whether the child is there, and has that property. */
static gboolean set_child(GstElement *element, const DqSetting *setting,
                          DqDiagnostics *diagnostics) {
  g_autoptr(GObject) child = NULL;
  GParamSpec *spec = NULL;
  if (!GST_IS_CHILD_PROXY(element) ||
      !gst_child_proxy_lookup(GST_CHILD_PROXY(element), setting->name, &child, &spec))
    return FALSE;
  DqSetting plain = *setting;
  plain.name = (char *)spec->name;
  if (spec->flags & G_PARAM_CONSTRUCT_ONLY || g_str_equal(spec->name, "name"))
    dq_diagnostics_error(diagnostics, setting->line, "%s cannot be changed. Leave it out.",
                         setting->name);
  else
    set_property(child, GST_OBJECT_NAME(element), &plain, diagnostics);
  return TRUE;
}

/* The element's signal handlers own it, and they run on any thread. */
typedef struct {
  GstElement *element;
  DqSetting setting;
  char *path;
  gboolean is_done; /* Atomic. */
} DelayedSetting;

static void clear_delayed(gpointer data) {
  DelayedSetting *delayed = data;
  g_free(delayed->setting.name);
  g_free(delayed->setting.value);
  g_free(delayed->path);
}

static void release_delayed(gpointer delayed, GClosure *closure) {
  g_atomic_rc_box_release_full(delayed, clear_delayed);
}

static void retry_delayed(DelayedSetting *delayed) {
  g_auto(DqDiagnostics) diagnostics = {0};
  dq_diagnostics_init(&diagnostics, delayed->path);
  if (g_atomic_int_get(&delayed->is_done) ||
      !set_child(delayed->element, &delayed->setting, &diagnostics))
    return;
  g_atomic_int_set(&delayed->is_done, TRUE);
  g_autofree char *fault = dq_diagnostics_text(&diagnostics, diagnostics.errors);
  if (fault)
    GST_ELEMENT_ERROR(delayed->element, RESOURCE, SETTINGS, ("%s", fault), (NULL));
}

static void delay(GstElement *element, const DqSetting *setting, DqDiagnostics *diagnostics) {
  DelayedSetting *delayed = g_atomic_rc_box_new(DelayedSetting);
  *delayed = (DelayedSetting){
      .element = element, .setting = *setting, .path = g_strdup(diagnostics->path)};
  delayed->setting.name = g_strdup(setting->name);
  delayed->setting.value = g_strdup(setting->value);
  g_signal_connect_data(element, "child-added", G_CALLBACK(retry_delayed), delayed, release_delayed,
                        G_CONNECT_SWAPPED);
  if (GST_IS_BIN(element))
    g_signal_connect_data(element, "deep-element-added", G_CALLBACK(retry_delayed),
                          g_atomic_rc_box_acquire(delayed), release_delayed, G_CONNECT_SWAPPED);
  dq_diagnostics_note(diagnostics, setting->line,
                      "%s has no child for %s yet. That has no effect unless one appears.",
                      GST_OBJECT_NAME(element), setting->name);
}

/* Whether the child that @setting names may still be added. A bin in brackets already has all its
 * children, and a child that exists already has all its properties. */
static gboolean may_appear(GstElement *element, const DqItem *item, const DqSetting *setting) {
  g_auto(GStrv) path = g_strsplit(setting->name, "::", -1);
  if (!GST_IS_CHILD_PROXY(element))
    return FALSE;
  g_autoptr(GObject) child = gst_child_proxy_get_child_by_name(GST_CHILD_PROXY(element), path[0]);
  return child ? g_strv_length(path) > 2 : item->kind != DQ_ITEM_OPEN;
}

void gst_daqiri_set_children(GstElement *element, DqItem *item, gboolean is_last,
                             DqDiagnostics *diagnostics) {
  for (guint i = 0; i < item->settings->len;) {
    const DqSetting *setting = dq_item_setting(item, i);
    const gboolean is_for_child = strstr(setting->name, "::") != NULL;
    if (is_for_child && set_child(element, setting, diagnostics)) {
      g_array_remove_index(item->settings, i);
      continue;
    }
    if (is_for_child && is_last && may_appear(element, item, setting))
      delay(element, setting, diagnostics);
    else if (is_for_child && is_last)
      dq_diagnostics_error(diagnostics, setting->line, "%s has no child with the property %s.",
                           item->text, setting->name);
    i++;
  }
}
