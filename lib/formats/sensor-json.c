/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/sensor-json.h"

#include <math.h>

void dq_sensor_json_add_fields(GString *text, const DqFrameInfo *info) {
  g_string_append_c(text, '{');
  for (guint field = 0; field < info->fields; field++) {
    g_string_append_printf(text, "%s\"%s\":[", field ? "," : "",
                           dq_frame_info_field_name(info, field));
    for (guint lane = 0; lane < info->field_lanes; lane++) {
      guint64 value;
      g_string_append(text, lane ? "," : "");
      if (dq_frame_info_get_value(info, field, lane, &value))
        g_string_append_printf(text, "%lu", value);
      else
        g_string_append(text, "null");
    }
    g_string_append_c(text, ']');
  }
  g_string_append_c(text, '}');
}

void dq_sensor_json_add(GString *text, const DqFrameInfo *info) {
  if (info->sensor_time >= 0)
    g_string_append_printf(text, "\"sensor-time\":%ld,", info->sensor_time);
  if (info->fields) {
    dq_sensor_json_add_fields(g_string_append(text, "\"fields\":"), info);
    g_string_append_c(text, ',');
  }
  for (guint i = 0; i < info->retunes; i++) {
    const DqRetune *retune = &dq_frame_info_retunes(info)[i];
    g_string_append_printf(text, "%s{\"sample\":%ld,", i ? "" : "\"retunes\":[", retune->sample);
    dq_json_add_real(g_string_append(text, "\"frequency\":"), retune->frequency);
    dq_json_add_real(g_string_append(text, ",\"rate\":"), retune->rate);
    g_string_append(text, i + 1 < info->retunes ? "}," : "}],");
  }
}

static gboolean is_absent(JsonNode *node) {
  return !node || JSON_NODE_HOLDS_NULL(node);
}

static gboolean read_values(JsonArray *values, DqFrameInfo *info, guint field) {
  for (guint lane = 0; lane < info->field_lanes; lane++) {
    JsonNode *node = json_array_get_element(values, lane);
    guint64 value;
    if (dq_json_to_unsigned(node, &value))
      dq_frame_info_set_value(info, field, lane, value);
    else if (!is_absent(node))
      return FALSE;
  }
  return TRUE;
}

static gboolean read_fields(JsonObject *fields, DqFrameInfo **info) {
  const char *names[DQ_MAX_KEPT_FIELDS];
  guint count = 0, lanes = 0;
  if (!fields)
    return FALSE;
  g_autoptr(GList) members = json_object_get_members(fields);
  for (const GList *member = members; member; member = member->next) {
    JsonArray *values = dq_json_array(fields, member->data);
    const guint length = values ? json_array_get_length(values) : 0;
    if (count == DQ_MAX_KEPT_FIELDS || length < 1 || length > DQ_MAX_FIELD_LANES ||
        (count && length != lanes))
      return FALSE;
    lanes = length;
    names[count++] = member->data;
  }
  if (!dq_field_names_are_valid(names, count))
    return FALSE;
  *info = dq_frame_info_set_fields(*info, names, count, lanes);
  for (guint field = 0; field < count; field++)
    if (!read_values(dq_json_array(fields, names[field]), *info, field))
      return FALSE;
  return TRUE;
}

static gboolean read_retunes(JsonArray *list, DqFrameInfo **info) {
  const guint count = list ? json_array_get_length(list) : 0;
  if (!list || count > DQ_MAX_RETUNES)
    return FALSE;
  g_autofree DqRetune *retunes = g_new(DqRetune, count);
  for (guint i = 0; i < count; i++) {
    JsonObject *retune = dq_json_object(json_array_get_element(list, i));
    retunes[i] = (DqRetune){.sample = dq_json_integer(retune, "sample", G_MININT64),
                            .frequency = dq_json_real(retune, "frequency", NAN),
                            .rate = dq_json_real(retune, "rate", NAN)};
    if (retunes[i].sample == G_MININT64)
      return FALSE;
  }
  if (!dq_retunes_are_valid(retunes, count))
    return FALSE;
  *info = dq_frame_info_set_retunes(*info, retunes, count);
  return TRUE;
}

gboolean dq_sensor_json_read(JsonObject *line, DqFrameInfo **info) {
  JsonNode *time = dq_json_member(line, "sensor-time"), *fields = dq_json_member(line, "fields");
  (*info)->sensor_time = dq_json_to_integer(time, DQ_NO_SENSOR_TIME);
  return (is_absent(time) || (*info)->sensor_time >= 0) &&
         (is_absent(fields) || read_fields(dq_json_object(fields), info)) &&
         (is_absent(dq_json_member(line, "retunes")) ||
          read_retunes(dq_json_array(line, "retunes"), info));
}
