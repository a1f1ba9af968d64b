/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The JSON that goes beside recordings. */
#pragma once

#include <json-glib/json-glib.h>

char *dq_json_to_text(JsonNode *node, gboolean is_pretty);
/* Appends @value in quotes. Bytes that are not UTF-8 become U+FFFD. */
void dq_json_add_string(GString *text, const char *value);
void dq_json_add_real(GString *text, double value);

/* NULL if @text is no JSON. */
JsonNode *dq_json_parse(const char *text);

/* The same for a text whose integers may need all 64 bits, which JSON-GLib cannot hold. Read them
 * with dq_json_to_unsigned(). */
JsonNode *dq_json_parse_unsigned(const char *text);
/* FALSE if @node is no integer from 0 to 2^64 - 1. */
gboolean dq_json_to_unsigned(JsonNode *node, guint64 *value);

/* Each gives @absent, or NULL, where @object is NULL or has no such member of that kind. */
JsonNode *dq_json_member(JsonObject *object, const char *name);
gint64 dq_json_integer(JsonObject *object, const char *name, gint64 absent);
double dq_json_real(JsonObject *object, const char *name, double absent);
const char *dq_json_string(JsonObject *object, const char *name);
JsonArray *dq_json_array(JsonObject *object, const char *name);
JsonObject *dq_json_object(JsonNode *node);
gint64 dq_json_to_integer(JsonNode *node, gint64 absent);
