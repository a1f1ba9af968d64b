/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/json.h"

#include <math.h>

#define BYTE_ORDER_MARK "\uFEFF"
#define DEEPEST 64

char *dq_json_to_text(JsonNode *node, gboolean is_pretty) {
  g_autofree char *made = json_to_string(node, is_pretty);
  GString *text = g_string_new(made);
  /* JSON-GLib 1.6 forgets to escape this one. */
  g_string_replace(text, "\x1f", "\\u001f", 0);
  return g_string_free(text, FALSE);
}

void dq_json_add_string(GString *text, const char *value) {
  g_autofree char *valid = g_utf8_make_valid(value, -1);
  g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), valid);
  g_autofree char *quoted = dq_json_to_text(node, FALSE);
  g_string_append(text, quoted);
}

void dq_json_add_real(GString *text, double value) {
  char digits[G_ASCII_DTOSTR_BUF_SIZE];
  g_string_append(text, g_ascii_dtostr(digits, sizeof digits, value));
}

/* The parser recurses at each bracket, with no limit. */
static gboolean is_shallow(const char *text) {
  gboolean is_quoted = FALSE;
  for (int depth = 0; *text; text += *text == '\\' && text[1] ? 2 : 1) {
    is_quoted ^= *text == '"';
    depth += is_quoted ? 0 : (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
    if (depth > DEEPEST || depth < 0)
      return FALSE;
  }
  return TRUE;
}

JsonNode *dq_json_parse(const char *text) {
  text += g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
  return is_shallow(text) ? json_from_string(text, NULL) : NULL;
}

/* Integers above 2^63 - 1 are put in quotes. */
JsonNode *dq_json_parse_unsigned(const char *text) {
  g_autoptr(GString) quoted = g_string_sized_new(strlen(text));
  gboolean is_quoted = FALSE;
  for (gsize length; *text; text += length) {
    const gsize number = is_quoted ? 0 : strspn(text, G_CSET_DIGITS "+-.eE");
    const gboolean is_large = number >= 19 && strspn(text, G_CSET_DIGITS) == number &&
                              g_ascii_strtoull(text, NULL, 10) > G_MAXINT64;
    length = number ? number : *text == '\\' && text[1] ? 2 : 1;
    is_quoted ^= *text == '"';
    g_string_append_len(quoted, "\"", is_large);
    g_string_append_len(quoted, text, (gssize)length);
    g_string_append_len(quoted, "\"", is_large);
  }
  return dq_json_parse(quoted->str);
}

JsonNode *dq_json_member(JsonObject *object, const char *name) {
  return object ? json_object_get_member(object, name) : NULL;
}

static gboolean holds(JsonNode *node, GType type) {
  return node && json_node_get_value_type(node) == type;
}

gint64 dq_json_to_integer(JsonNode *node, gint64 absent) {
  const double real = holds(node, G_TYPE_DOUBLE) ? json_node_get_double(node) : 0.5;
  if (holds(node, G_TYPE_INT64))
    return json_node_get_int(node);
  return real >= 0 && real < 0x1p53 && real == (double)(gint64)real ? (gint64)real : absent;
}

gboolean dq_json_to_unsigned(JsonNode *node, guint64 *value) {
  if (holds(node, G_TYPE_STRING))
    return g_ascii_string_to_unsigned(json_node_get_string(node), 10, (guint64)G_MAXINT64 + 1,
                                      G_MAXUINT64, value, NULL);
  *value = dq_json_to_integer(node, -1);
  return *value <= G_MAXINT64;
}

gint64 dq_json_integer(JsonObject *object, const char *name, gint64 absent) {
  return dq_json_to_integer(dq_json_member(object, name), absent);
}

double dq_json_real(JsonObject *object, const char *name, double absent) {
  JsonNode *node = dq_json_member(object, name);
  const gboolean is_number = holds(node, G_TYPE_DOUBLE) || holds(node, G_TYPE_INT64);
  return is_number && isfinite(json_node_get_double(node)) ? json_node_get_double(node) : absent;
}

const char *dq_json_string(JsonObject *object, const char *name) {
  JsonNode *node = dq_json_member(object, name);
  return holds(node, G_TYPE_STRING) ? json_node_get_string(node) : NULL;
}

JsonArray *dq_json_array(JsonObject *object, const char *name) {
  JsonNode *node = dq_json_member(object, name);
  return holds(node, JSON_TYPE_ARRAY) ? json_node_get_array(node) : NULL;
}

JsonObject *dq_json_object(JsonNode *node) {
  return holds(node, JSON_TYPE_OBJECT) ? json_node_get_object(node) : NULL;
}
