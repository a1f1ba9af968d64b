/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A frame's named header values. */
#include "private/frame.h"

#include "private/stats.h"

#define FIELDS_TYPE "a{samt}"

gboolean gst_daqiri_frame_get_field(GstDaqiriFrame *frame, const char *name, guint lane,
                                    guint64 *value) {
  const DqFrameInfo *info = frame->core.info;
  *value = 0;
  for (guint field = 0; field < info->fields && lane < info->field_lanes; field++)
    if (g_strcmp0(name, dq_frame_info_field_name(info, field)) == 0)
      return dq_frame_info_get_value(info, field, lane, value);
  return FALSE;
}

GVariant *gst_daqiri_frame_get_fields(GstDaqiriFrame *frame) {
  const DqFrameInfo *info = frame->core.info;
  GVariantBuilder fields, lanes;
  if (!info->fields)
    return NULL;
  g_variant_builder_init(&fields, G_VARIANT_TYPE(FIELDS_TYPE));
  for (guint field = 0; field < info->fields; field++) {
    g_variant_builder_init(&lanes, G_VARIANT_TYPE("amt"));
    for (guint lane = 0; lane < info->field_lanes; lane++) {
      guint64 value;
      const gboolean is_known = dq_frame_info_get_value(info, field, lane, &value);
      g_variant_builder_add(&lanes, "mt", is_known, value);
    }
    g_variant_builder_add(&fields, "{samt}", dq_frame_info_field_name(info, field), &lanes);
  }
  return g_variant_ref_sink(g_variant_builder_end(&fields));
}

/* Gives the @names, which @fields owns, and the number of @lanes. */
static gboolean check_fields(GVariant *fields, const char **names, gsize *lanes, GError **error) {
  if (!g_variant_is_of_type(fields, G_VARIANT_TYPE(FIELDS_TYPE)))
    return dq_refuse(error, "Header values have the type " FIELDS_TYPE ", and these have %s.",
                     g_variant_get_type_string(fields));
  const gsize count = g_variant_n_children(fields);
  if (count > DQ_MAX_KEPT_FIELDS)
    return dq_refuse(error, "A frame has up to %d fields, and %zu were given.", DQ_MAX_KEPT_FIELDS,
                     count);
  for (gsize i = 0; i < count; i++) {
    g_autoptr(GVariant) values = NULL;
    g_variant_get_child(fields, i, "{&s@amt}", &names[i], &values);
    const gsize length = g_variant_n_children(values);
    if (!dq_field_names_are_valid(names, i + 1))
      return dq_refuse(error,
                       "\"%s\" is no name for a field, or is given twice. Write a letter, and then "
                       "up to %d letters, digits, - and _.",
                       names[i], DQ_MAX_FIELD_NAME - 1);
    if (length < 1 || length > DQ_MAX_FIELD_LANES || (i && length != *lanes))
      return dq_refuse(error,
                       "The field \"%s\" has %zu values. Give each field one for each lane, with "
                       "1 to %d lanes.",
                       names[i], length, DQ_MAX_FIELD_LANES);
    *lanes = length;
  }
  return TRUE;
}

gboolean gst_daqiri_frame_set_fields(GstDaqiriFrame *frame, GVariant *fields, GError **error) {
  g_autoptr(GVariant) own = fields ? g_variant_ref_sink(fields) : NULL;
  g_return_val_if_fail(frame->is_writable, FALSE);
  const char *names[DQ_MAX_KEPT_FIELDS];
  gsize lanes = 0;
  if (own && !check_fields(own, names, &lanes, error))
    return gst_daqiri_public_result(NULL, error) != NULL;
  DqFrameInfo *info = frame->core.info =
      dq_frame_info_set_fields(frame->core.info, names, own ? g_variant_n_children(own) : 0, lanes);
  for (guint field = 0; field < info->fields; field++) {
    g_autoptr(GVariant) values = NULL;
    g_variant_get_child(own, field, "{s@amt}", NULL, &values);
    for (guint lane = 0; lane < lanes; lane++) {
      gboolean is_known;
      guint64 value;
      g_variant_get_child(values, lane, "mt", &is_known, &value);
      if (is_known)
        dq_frame_info_set_value(info, field, lane, value);
    }
  }
  return TRUE;
}
