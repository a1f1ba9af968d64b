/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/config.h"

#include "base/text.h"
#include "private/properties.h"

#define KIND_QUARK g_quark_from_static_string("daqiri-config-kind")
#define PRESET_QUARK g_quark_from_static_string("daqiri-config-preset")

void gst_daqiri_add_config(gpointer klass, guint offset, DqPartKind kind) {
  const gboolean reorders = kind == DQ_PART_REORDER;
  g_type_set_qdata(G_TYPE_FROM_CLASS(klass), KIND_QUARK, GINT_TO_POINTER(kind + 1));
  gst_daqiri_add_string(klass, offset + offsetof(GstDaqiriConfig, path), "config", NULL,
                        "A DAQIRI YAML file, which gives the properties that are not set");
  gst_daqiri_add_string(
      klass, offset + offsetof(GstDaqiriConfig, name), reorders ? "reorder" : "interface", NULL,
      reorders ? "The name of one of its reorder_configs (none: the only one)"
               : "The name of one of its interfaces (none: the only one that suits)");
}

static GParamSpec *find_spec(GstElement *element, const char *name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
}

static gboolean was_given(GstElement *element, const char *name) {
  GParamSpec *spec = find_spec(element, name);
  return spec && gst_daqiri_was_given(element, spec);
}

/* Resets the properties that an earlier file has set, and then sets those of @item, if any. */
static void preset(GstElement *element, const DqItem *item) {
  g_autoptr(GSList) earlier = g_object_steal_qdata(G_OBJECT(element), PRESET_QUARK);
  GSList *specs = NULL;
  for (GSList *link = earlier; link; link = link->next)
    if (!gst_daqiri_was_given(element, link->data))
      gst_daqiri_preset(element, link->data, NULL);
  for (guint i = 0; item && i < item->settings->len; i++) {
    const DqSetting *setting = dq_item_setting(item, i);
    GParamSpec *spec = find_spec(element, setting->name);
    g_auto(GValue) value = G_VALUE_INIT;
    /* A location that the application has given replaces the file's uri. */
    if (gst_daqiri_was_given(element, spec) ||
        (g_str_equal(setting->name, "uri") && was_given(element, "location")))
      continue;
    gst_value_deserialize(g_value_init(&value, spec->value_type), setting->value);
    if (gst_daqiri_preset(element, spec, &value))
      specs = g_slist_prepend(specs, spec);
    else
      g_object_set_property(G_OBJECT(element), spec->name, &value);
  }
  g_object_set_qdata_full(G_OBJECT(element), PRESET_QUARK, specs, (GDestroyNotify)g_slist_free);
}

static gboolean take_part(GstElement *element, const DqConfig *config, const DqPart *part,
                          GError **error) {
  const char *wanted = dq_item_get(part->item, "uri") ? "destination" : "uri";
  if (part->lacks && !was_given(element, wanted) && !was_given(element, "raw") &&
      !was_given(element, "ethertype"))
    return dq_refuse(
        error, "%s:%u: This queue cannot be used, because %s. Mend that, or set %s on the element.",
        config->diagnostics->path, part->node->line, part->lacks, wanted);
  if (part->kind == DQ_PART_SINK && part->feeder->settings->len > 1)
    dq_diagnostics_note(
        config->diagnostics, part->node->line,
        "cpu_core, batch_size and memory_regions have no effect on a sink, which runs on "
        "upstream's thread and buffers. Set cpu-core, burst-size and memory there.");
  if (part->kind == DQ_PART_REORDER && dq_node_get(part->node, "flow_ids"))
    dq_diagnostics_note(
        config->diagnostics, dq_node_line(part->node, "flow_ids"),
        "flow_ids has no effect on the element, which takes all that it is given. Put "
        "daqiridemux before it if its queue has other flows.");
  preset(element, part->item);
  return TRUE;
}

gboolean gst_daqiri_config_apply(GstElement *element, char **notes, GError **error) {
  const int kind = GPOINTER_TO_INT(g_type_get_qdata(G_OBJECT_TYPE(element), KIND_QUARK)) - 1;
  const char *selector = kind == DQ_PART_REORDER ? "reorder" : "interface";
  g_autofree char *path = NULL, *name = NULL;
  g_auto(DqDiagnostics) diagnostics = {0};
  guint queue = 0;
  if (kind < 0)
    return TRUE;
  preset(element, NULL);
  g_object_get(element, "config", &path, selector, &name, NULL);
  if (!dq_text_is_set(path))
    return !dq_text_is_set(name) ||
           dq_refuse(error, "%s=%s names a part of a DAQIRI file. Set config to that file.",
                     selector, name);
  if (kind != DQ_PART_REORDER)
    g_object_get(element, "queue", &queue, NULL);
  dq_diagnostics_init(&diagnostics, path);
  g_autofree char *text = dq_diagnostics_read_file(&diagnostics);
  g_autoptr(DqConfig) config = text ? dq_config_read(text, &diagnostics) : NULL;
  if (!config)
    return dq_diagnostics_pass(&diagnostics, error);
  const DqPart *part = dq_config_find(config, kind, dq_text_is_set(name) ? name : NULL,
                                      was_given(element, "queue") ? &queue : NULL, error);
  if (!part || !take_part(element, config, part, error))
    return FALSE;
  if (notes)
    *notes = dq_diagnostics_text(&diagnostics, diagnostics.notes);
  return TRUE;
}

gboolean gst_daqiri_config_follow(GstElement *element, GstStateChange change) {
  g_autofree char *notes = NULL;
  GError *error = NULL;
  if (change != GST_STATE_CHANGE_NULL_TO_READY && change != GST_STATE_CHANGE_READY_TO_PAUSED)
    return TRUE;
  if (!gst_daqiri_config_apply(element, &notes, &error)) {
    gst_daqiri_post_error(element, error);
    return FALSE;
  }
  if (notes && change == GST_STATE_CHANGE_READY_TO_PAUSED)
    GST_ELEMENT_INFO(element, RESOURCE, SETTINGS, ("%s", notes), ("%s", notes));
  return TRUE;
}
