/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/nexus-fields.h"

static gboolean is_text(const char *key, const DqNode *node) {
  return node->is_quoted ||
         g_regex_match_simple("(name|title|description|identifier|serial_number|material|type)$",
                              key, 0, 0);
}

static gboolean read_plain_number(const DqNode *node, double *number) {
  const char *rest;
  return dq_metadata_read_number(node, number, &rest) && !*rest;
}

static gboolean add_list(hid_t group, const char *key, const DqNode *list,
                         const DqMetadata *metadata, GError **error) {
  const guint count = list->values->len;
  g_autofree double *numbers = g_new(double, count);
  gboolean has_numbers = count > 0;
  for (guint i = 0; i < count; i++)
    has_numbers &= read_plain_number(list->values->pdata[i], &numbers[i]);
  if (!has_numbers)
    return dq_metadata_refuse(metadata, list, error, "The list %s must hold numbers without units.",
                              key);
  dq_id_clear(&(DqId){dq_hdf5_add_numbers(group, key, H5T_NATIVE_DOUBLE, numbers, count)});
  return TRUE;
}

static gboolean add_field(hid_t group, const char *key, const DqNode *node,
                          const DqMetadata *metadata, GError **error) {
  g_auto(DqId) field = 0;
  double number;
  gint64 whole;
  const DqUnit *unit = is_text(key, node) ? NULL : dq_units_read_quantity(node, &number);
  if (unit || (!is_text(key, node) && read_plain_number(node, &number)))
    field = !unit && g_ascii_string_to_signed(node->text, 10, G_MININT64, G_MAXINT64, &whole, NULL)
                ? dq_hdf5_add_numbers(group, key, H5T_NATIVE_INT64, &whole, 0)
                : dq_hdf5_add_numbers(group, key, H5T_NATIVE_DOUBLE, &number, 0);
  else if (!is_text(key, node) &&
           g_regex_match_simple("^[-+]?[0-9][-+.,0-9eE]*( *\\pL+)?$", node->text, 0, 0) &&
           !strchr(node->text + 1, '-'))
    return dq_metadata_refuse(metadata, node, error,
                              "%s: %s is no number with a point for its decimals and a unit that "
                              "is known. Put it in quotes if it is text.",
                              key, node->text);
  else
    field = dq_hdf5_add_text(group, key, node->text);
  if (unit)
    dq_hdf5_set_text(field, "units", unit->name);
  return TRUE;
}

static char *name_class(const char *key, const DqNode *map) {
  static const char *const known[] = {"attenuator", "beam",          "detector",
                                      "instrument", "monochromator", "sample",
                                      "source",     "user",          NULL};
  const DqNode *given = dq_node_peek(map, "NX_class");
  return given && given->text
             ? g_strdup(given->text)
             : g_strconcat("NX", g_strv_contains(known, key) ? key : "collection", NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): YAML's nesting is limited. */
static gboolean add_map(hid_t group, const DqNode *map, const DqMetadata *metadata,
                        GError **error) {
  const DqNode *rotation = dq_node_peek(dq_metadata_get(metadata, "sample"), "rotation");
  for (guint i = 0; i < map->keys->len; i++) {
    const DqNode *name = map->keys->pdata[i], *node = map->values->pdata[i];
    const char *key = name->text;
    if (node->kind == DQ_NODE_EMPTY || node == rotation || g_str_equal(key, "NX_class"))
      continue;
    if (!g_regex_match_simple("\\A[A-Za-z_][A-Za-z0-9_]{0,62}\\z", key, 0, 0))
      return dq_metadata_refuse(metadata, name, error,
                                "%s is no name in NeXus. Use letters, digits and _.", key);
    if (dq_hdf5_has(group, key))
      return dq_metadata_refuse(metadata, name, error, "The sink writes %s itself. Leave it out.",
                                key);
    g_autofree char *nexus_class = node->kind == DQ_NODE_MAP ? name_class(key, node) : NULL;
    g_auto(DqId) inner = nexus_class ? dq_hdf5_add_group(group, key, nexus_class) : 0;
    if (!(nexus_class ? add_map(inner, node, metadata, error)
                      : (node->kind == DQ_NODE_LIST ? add_list : add_field)(group, key, node,
                                                                            metadata, error)))
      return FALSE;
  }
  return TRUE;
}

gboolean dq_nexus_add_fields(hid_t entry, const DqMetadata *metadata, GError **error) {
  return add_map(entry, metadata->root, metadata, error);
}
