/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From items to a pipeline. GStreamer's parser gets the names and the links, and no text value. */
#include "daqiri/pipeline.h"

#include "daqiri-config.h"
#include "daqiri-properties.h"
#include "daqiri-values.h"
#include "setup/reader.h"

#define NAME_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-"

typedef struct {
  DqFindings findings;
  GPtrArray *items;
  GHashTable *by_name; /* Of the items that are elements or bins. */
  GString *notes;
} Loader;

static const char *name_of(const DqItem *item) {
  const DqSetting *name = dq_item_get(item, "name");
  return name ? name->value : NULL;
}

static gboolean is_made(const DqItem *item) {
  return item->kind == DQ_ITEM_ELEMENT || item->kind == DQ_ITEM_OPEN;
}

static char *factory_of(const DqItem *item) {
  return g_str_equal(item->text, "(") ? g_strdup("bin")
                                      : g_strndup(item->text, strcspn(item->text, "."));
}

/* Those without one are named as gst-launch-1.0 names them. */
static void give_names(Loader *self, gboolean makes_up) {
  for (guint i = 0; i < self->items->len; i++) {
    DqItem *item = self->items->pdata[i];
    if (!is_made(item) || (name_of(item) == NULL) != makes_up)
      continue;
    g_autofree char *factory = factory_of(item);
    g_autoptr(GString) stem = g_string_new(factory);
    g_string_replace(stem, "-", "", 0);
    for (guint number = 0;
         makes_up && (!number || g_hash_table_contains(self->by_name, name_of(item))); number++)
      dq_item_set(item, item->line, "name", "%s%u", stem->str, number);
    const DqSetting *name = dq_item_get(item, "name");
    if (!g_ascii_isalnum(name->value[0]) || name->value[strspn(name->value, NAME_LETTERS)])
      dq_findings_error(&self->findings, name->line,
                        "name cannot be \"%s\". Use ASCII letters, digits, - and _.", name->value);
    else if (!g_hash_table_insert(self->by_name, name->value, item))
      dq_findings_error(&self->findings, name->line,
                        "name=%s is that of another element too. Give each its own.", name->value);
  }
}

static GType find_type(Loader *self, const DqItem *item) {
  g_autofree char *name = factory_of(item);
  g_autoptr(GstElementFactory) factory = gst_element_factory_find(name);
  g_autoptr(GstPluginFeature) loaded =
      factory ? gst_plugin_feature_load(GST_PLUGIN_FEATURE(factory)) : NULL;
  if (loaded)
    return gst_element_factory_get_element_type(GST_ELEMENT_FACTORY(loaded));
  GList *all = gst_registry_get_feature_list(gst_registry_get(), GST_TYPE_ELEMENT_FACTORY);
  g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1024, NULL, TRUE);
  for (GList *link = all; link; link = link->next)
    g_ptr_array_add(names, GST_OBJECT_NAME(link->data));
  g_autofree char *hint = dq_suggest(name, (const char *const *)names->pdata);
  gst_plugin_feature_list_free(all);
  dq_findings_error(
      &self->findings, item->line, "There is no element \"%s\".%s", name,
      *hint ? hint : " Install its plugin; or if it is part of a value, put that in quotes.");
  return 0;
}

/* They can decide what links, so the parser sets them. All but letters and digits is escaped. */
static void write_setting(GString *line, const char *name, const GValue *value) {
  g_autofree char *text = gst_value_serialize(value);
  g_string_append_printf(line, " %s=", name);
  for (const char *letter = text; letter && *letter; letter++)
    g_string_append_printf(line, "%s%c", g_ascii_isalnum(*letter) ? "" : "\\", *letter);
}

static gboolean affects_links(const GParamSpec *spec) {
  return spec->value_type == GST_TYPE_CAPS;
}

static void write_element(Loader *self, const DqItem *item, GString *line) {
  const GType type = find_type(self, item);
  g_autoptr(GTypeClass) klass = type ? g_type_class_ref(type) : NULL;
  g_string_append_printf(line, " name=%s", name_of(item));
  for (guint i = 0; klass && i < item->settings->len; i++) {
    const DqSetting *setting = dq_item_setting(item, i);
    g_auto(GValue) value = G_VALUE_INIT;
    GParamSpec *spec = strstr(setting->name, "::")
                           ? NULL
                           : gst_daqiri_read_value(G_OBJECT_CLASS(klass), item->text, setting,
                                                   &value, &self->findings);
    if (spec && affects_links(spec))
      write_setting(line, spec->name, &value);
  }
}

static char *write_links(Loader *self) {
  GString *line = g_string_new(NULL);
  for (guint i = 0; i < self->items->len; i++) {
    const DqItem *item = self->items->pdata[i];
    g_autofree char *target = g_strndup(item->text, strcspn(item->text, "."));
    g_string_append_printf(line, " %s", item->text);
    if (is_made(item))
      write_element(self, item, line);
    else if (item->kind == DQ_ITEM_REFERENCE && *target &&
             !g_hash_table_contains(self->by_name, target))
      dq_findings_error(
          &self->findings, item->line,
          "Cannot read \"%s\": no element has name=%s. A value with spaces needs quotes.",
          item->text, target);
  }
  return g_string_free(line, FALSE);
}

/* The line of the last element that the parser's @message names. */
static guint find_element_line(const Loader *self, const char *message) {
  g_auto(GStrv) words = g_strsplit_set(message, " ,\"", -1);
  const DqItem *item = self->items->pdata[0];
  for (GStrv word = words; *word; word++)
    item = g_hash_table_contains(self->by_name, *word) ? g_hash_table_lookup(self->by_name, *word)
                                                       : item;
  return item->line;
}

static GstElement *link_elements(Loader *self) {
  g_autofree char *line = write_links(self);
  g_autoptr(GError) error = NULL;
  if (self->findings.errors->len)
    return NULL;
  g_autoptr(GstElement) made =
      gst_parse_launch_full(line, NULL, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  if (made)
    gst_object_ref_sink(made);
  if (!made || error) {
    const char *message = error ? error->message : "it makes no pipeline";
    dq_findings_error(&self->findings, find_element_line(self, message), "GStreamer says: %s.",
                      message);
    return NULL;
  }
  if (GST_IS_PIPELINE(made))
    return g_steal_pointer(&made);
  GstElement *pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  gst_bin_add(GST_BIN(pipeline), made);
  return pipeline;
}

static void set_properties(Loader *self, const DqItem *item, GstElement *element) {
  for (guint i = 0; i < item->settings->len; i++) {
    DqSetting setting = *dq_item_setting(item, i);
    g_autoptr(GObject) owner = NULL;
    g_auto(GValue) value = G_VALUE_INIT;
    GParamSpec *spec = NULL;
    if (!strstr(setting.name, "::"))
      owner = G_OBJECT(gst_object_ref(element));
    else if (GST_IS_CHILD_PROXY(element) &&
             gst_child_proxy_lookup(GST_CHILD_PROXY(element), setting.name, &owner, &spec))
      setting.name = (char *)spec->name;
    else
      dq_findings_error(&self->findings, setting.line, "%s has no child with the property %s.",
                        item->text, setting.name);
    spec = owner ? gst_daqiri_read_value(G_OBJECT_GET_CLASS(owner), item->text, &setting, &value,
                                         &self->findings)
                 : NULL;
    if (spec && !g_str_equal(spec->name, "name"))
      g_object_set_property(owner, spec->name, &value);
  }
}

/* The line of the property that @message names first. */
static guint find_setting_line(const DqItem *item, const char *message) {
  g_auto(GStrv) words = g_strsplit_set(message, " =:,.'", -1);
  for (GStrv word = words; *word; word++)
    if (!g_str_equal(*word, "name") && dq_item_get(item, *word))
      return dq_item_get(item, *word)->line;
  return item->line;
}

static void check_element(Loader *self, const DqItem *item, GstElement *element) {
  g_autoptr(GError) error = NULL;
  g_autofree char *notes = NULL;
  const gboolean is_applied = gst_daqiri_config_apply(element, &notes, &error);
  if (notes && !strstr(self->notes->str, notes))
    g_string_append_printf(self->notes, "\n%s", notes);
  if (is_applied && gst_daqiri_check(element, &error))
    return;
  g_auto(GStrv) lines = g_strsplit(error->message, "\n", -1);
  for (GStrv line = lines; *line; line++)
    dq_findings_error(&self->findings, find_setting_line(item, is_applied ? *line : "config"), "%s",
                      *line);
}

/* Pads that appear later are linked later. */
static gboolean adds_pads(GstElement *element) {
  for (GList *link = gst_element_get_pad_template_list(element); link; link = link->next)
    if (GST_PAD_TEMPLATE_PRESENCE(link->data) == GST_PAD_SOMETIMES)
      return TRUE;
  return FALSE;
}

static gboolean has_unlinked(GList *pads) {
  while (pads && gst_pad_is_linked(pads->data))
    pads = pads->next;
  return pads != NULL;
}

static void check_pads(Loader *self, const DqItem *item, GstElement *element,
                       gboolean links_later) {
  const DqSetting *mode = dq_item_get(item, "mode");
  const gboolean is_bare_tee = !element->srcpads && g_str_equal(item->text, "tee");
  if (has_unlinked(element->srcpads) || is_bare_tee)
    dq_findings_error(&self->findings, item->line,
                      "Nothing takes what %s gives. Put ! and a sink after it.", item->text);
  if (has_unlinked(element->sinkpads) && !links_later &&
      !(mode && g_str_equal(mode->value, "post")))
    dq_findings_error(&self->findings, item->line, "Nothing leads to %s. Put ! before it.",
                      item->text);
}

static void settle_elements(Loader *self, GstElement *pipeline) {
  g_autoptr(GPtrArray) elements = g_ptr_array_new();
  gboolean links_later = FALSE;
  for (guint i = 0; i < self->items->len; i++) {
    const DqItem *item = self->items->pdata[i];
    g_autoptr(GstElement) found =
        is_made(item) ? gst_bin_get_by_name(GST_BIN(pipeline), name_of(item)) : NULL;
    g_ptr_array_add(elements, found || !is_made(item) ? found : pipeline);
    links_later |= found && adds_pads(found);
  }
  for (guint i = 0; i < elements->len; i++) {
    if (!elements->pdata[i])
      continue;
    set_properties(self, self->items->pdata[i], elements->pdata[i]);
    check_element(self, self->items->pdata[i], elements->pdata[i]);
    check_pads(self, self->items->pdata[i], elements->pdata[i], links_later);
  }
}

static GPtrArray *read_items(DqFindings *findings, const char *const *given) {
  g_autofree char *text = dq_findings_read_file(findings);
  g_auto(DqVariables) variables = {0};
  dq_variables_init(&variables, given);
  if (!text || !dq_config_is_named_so(findings->path))
    return text ? dq_pipeline_read(text, &variables, findings) : NULL;
  dq_variables_check_all_used(&variables, findings);
  g_autoptr(DqConfig) config = dq_config_read(text, findings);
  return config ? dq_config_to_items(config) : NULL;
}

GstElement *gst_daqiri_pipeline_load(const char *path, const char *const *variables, char **notes,
                                     GError **error) {
  g_return_val_if_fail(path != NULL, NULL);
  g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GString) own_notes = g_string_new(NULL);
  g_autoptr(GstElement) pipeline = NULL;
  Loader self = {.by_name = by_name, own_notes};
  dq_findings_init(&self.findings, path);
  g_autoptr(GPtrArray) items = self.items = read_items(&self.findings, variables);
  if (!self.findings.errors->len) {
    give_names(&self, FALSE);
    give_names(&self, TRUE);
    pipeline = items->len ? link_elements(&self) : gst_object_ref_sink(gst_pipeline_new(NULL));
  }
  if (pipeline)
    settle_elements(&self, pipeline);
  g_autofree char *first = dq_findings_text(&self.findings, self.findings.notes);
  g_strchug(g_string_prepend(own_notes, first ? first : "")->str);
  if (notes)
    *notes = *own_notes->str ? g_strdup(own_notes->str) : NULL;
  const gboolean fine = dq_findings_pass(&self.findings, error);
  gst_daqiri_translate_error(error ? *error : NULL);
  dq_findings_clear(&self.findings);
  return fine ? g_steal_pointer(&pipeline) : NULL;
}
