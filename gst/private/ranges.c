/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/ranges.h"

#include "base/lock.h"
#include "base/text.h"

#include <math.h>

static void disable_validation(gpointer klass, gpointer data) {
  GParamSpecClass *spec_class = klass;
  spec_class->value_validate = NULL;
  spec_class->value_is_valid = NULL;
}

/* The subtype of @parent, such as GParamUInt, that leaves validation to the element. */
static GType get_spec_type(GType parent) {
  static GMutex lock;
  g_autofree char *name = g_strconcat("GstDaqiri", g_type_name(parent), NULL);
  GTypeQuery sizes;
  DQ_LOCK(&lock);
  if (g_type_from_name(name))
    return g_type_from_name(name);
  g_type_query(parent, &sizes);
  return g_type_register_static_simple(parent, g_intern_string(name), sizes.class_size,
                                       disable_validation, sizes.instance_size, NULL, 0);
}

static gboolean is_number_spec(GParamSpec *spec) {
  return G_PARAM_SPEC_GET_CLASS(spec)->value_validate == NULL &&
         g_str_has_prefix(G_PARAM_SPEC_TYPE_NAME(spec), "GstDaqiri");
}

/* The four kinds of specification have members of the same names, and of different types. */
#define NEW_SPEC(Spec, parent, min, max, initial)                                                  \
  ({                                                                                               \
    __typeof__(Spec) *made =                                                                       \
        g_param_spec_internal(get_spec_type(parent), name, name, blurb, flags);                    \
    made->minimum = (min);                                                                         \
    made->maximum = (max);                                                                         \
    made->default_value = (initial);                                                               \
    G_PARAM_SPEC(made);                                                                            \
  })

GParamSpec *gst_daqiri_number_spec_new(const char *name, const char *blurb, const GValue *initial,
                                       GParamFlags flags) {
  switch (G_VALUE_TYPE(initial)) {
  case G_TYPE_INT:
    return NEW_SPEC(GParamSpecInt, G_TYPE_PARAM_INT, G_MININT, G_MAXINT, g_value_get_int(initial));
  case G_TYPE_UINT:
    return NEW_SPEC(GParamSpecUInt, G_TYPE_PARAM_UINT, 0, G_MAXUINT, g_value_get_uint(initial));
  case G_TYPE_UINT64:
    return NEW_SPEC(GParamSpecUInt64, G_TYPE_PARAM_UINT64, 0, G_MAXUINT64,
                    g_value_get_uint64(initial));
  default:
    return NEW_SPEC(GParamSpecDouble, G_TYPE_PARAM_DOUBLE, -INFINITY, INFINITY,
                    g_value_get_double(initial));
  }
}

#define COPY_SPEC(Spec)                                                                            \
  NEW_SPEC(Spec, G_PARAM_SPEC_TYPE(spec), ((Spec *)spec)->minimum, ((Spec *)spec)->maximum,        \
           ((Spec *)spec)->default_value)

GParamSpec *gst_daqiri_spec_leave_range_to_element(GParamSpec *spec) {
  const char *name = spec->name, *blurb = g_intern_string(g_param_spec_get_blurb(spec));
  const GParamFlags flags = spec->flags | G_PARAM_STATIC_STRINGS;
  GParamSpec *copy = G_IS_PARAM_SPEC_INT(spec)      ? COPY_SPEC(GParamSpecInt)
                     : G_IS_PARAM_SPEC_UINT(spec)   ? COPY_SPEC(GParamSpecUInt)
                     : G_IS_PARAM_SPEC_UINT64(spec) ? COPY_SPEC(GParamSpecUInt64)
                     : G_IS_PARAM_SPEC_DOUBLE(spec) ? COPY_SPEC(GParamSpecDouble)
                                                    : NULL;
  if (copy)
    g_param_spec_unref(g_param_spec_ref_sink(spec));
  return copy ? copy : spec;
}

#define SET_LIMITS(spec, Number) ((spec)->minimum = (Number)min, (spec)->maximum = (Number)max)

void gst_daqiri_set_range(gpointer klass, const char *name, double min, double max) {
  GParamSpec *spec = g_object_class_find_property(klass, name);
  g_assert(spec && is_number_spec(spec));
  switch (spec->value_type) {
  case G_TYPE_INT: SET_LIMITS(G_PARAM_SPEC_INT(spec), int); break;
  case G_TYPE_UINT: SET_LIMITS(G_PARAM_SPEC_UINT(spec), guint); break;
  case G_TYPE_UINT64: SET_LIMITS(G_PARAM_SPEC_UINT64(spec), guint64); break;
  default: SET_LIMITS(G_PARAM_SPEC_DOUBLE(spec), double);
  }
}

static gboolean check_int(const char *name, int value, int min, int max, GError **error) {
  return (value >= min && value <= max) ||
         dq_refuse(error, "%s=%d is out of range. Give a number from %d to %d.", name, value, min,
                   max);
}

#define CHECK(check, limits, number)                                                               \
  check(spec->name, number, (limits)->minimum, (limits)->maximum, error)

gboolean gst_daqiri_check_value(GParamSpec *spec, const GValue *value, GError **error) {
  switch (is_number_spec(spec) ? spec->value_type : G_TYPE_NONE) {
  case G_TYPE_INT: return CHECK(check_int, G_PARAM_SPEC_INT(spec), g_value_get_int(value));
  case G_TYPE_UINT: return CHECK(dq_check_range, G_PARAM_SPEC_UINT(spec), g_value_get_uint(value));
  case G_TYPE_UINT64:
    return CHECK(dq_check_range, G_PARAM_SPEC_UINT64(spec), g_value_get_uint64(value));
  case G_TYPE_DOUBLE:
    return CHECK(dq_check_real, G_PARAM_SPEC_DOUBLE(spec), g_value_get_double(value));
  default: return TRUE;
  }
}

gboolean gst_daqiri_check_ranges(GstElement *element, GError **error) {
  guint count;
  g_autofree GParamSpec **specs =
      g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);
  for (guint i = 0; i < count; i++) {
    g_auto(GValue) value = G_VALUE_INIT;
    if (!is_number_spec(specs[i]))
      continue;
    g_object_get_property(G_OBJECT(element), specs[i]->name, &value);
    if (!gst_daqiri_check_value(specs[i], &value, error))
      return FALSE;
  }
  return TRUE;
}
