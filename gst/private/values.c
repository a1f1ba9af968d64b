/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/values.h"

#include "base/text.h"

#define MAX_BRACKETS 256

gboolean gst_daqiri_has_few_brackets(const char *text) {
  guint brackets = 0;
  for (; *text; text++)
    brackets += strchr("[{<", *text) != NULL;
  return brackets <= MAX_BRACKETS;
}

static void refuse_name(GObjectClass *klass, const char *owner, const DqSetting *setting,
                        DqDiagnostics *diagnostics) {
  guint count;
  g_autofree GParamSpec **specs = g_object_class_list_properties(klass, &count);
  g_autofree const char **names = g_new0(const char *, count + 1);
  for (guint i = 0; i < count; i++)
    names[i] = specs[i]->name;
  g_autofree char *hint = dq_suggest(setting->name, names);
  dq_diagnostics_error(diagnostics, setting->line, "%s has no property \"%s\".%s", owner,
                       setting->name, *hint ? hint : " gst-inspect-1.0 lists them.");
}

static gboolean is_whole(GType type) {
  return type == G_TYPE_INT || type == G_TYPE_UINT || type == G_TYPE_INT64 ||
         type == G_TYPE_UINT64 || type == G_TYPE_LONG || type == G_TYPE_ULONG;
}

/* GStreamer would let -1 and 2^32 wrap around, and would read 010 as eight. */
static gboolean read_whole(const char *text, GValue *value) {
  const GType type = G_VALUE_TYPE(value);
  const gboolean is_signed = type == G_TYPE_INT || type == G_TYPE_INT64 || type == G_TYPE_LONG;
  const gboolean is_negative = is_signed && *text == '-';
  const guint64 most =
      (type == G_TYPE_INT || type == G_TYPE_UINT ? G_MAXUINT32 : G_MAXUINT64) >> is_signed;
  guint64 number;
  if (!dq_text_to_number(text + is_negative, most, &number))
    return FALSE;
  g_autofree char *plain = g_strdup_printf("%s%lu", is_negative ? "-" : "", number);
  return gst_value_deserialize(value, plain);
}

static gboolean read_enum(const char *text, GValue *value) {
  return gst_value_deserialize(value, text) &&
         g_enum_get_value(g_type_class_peek(G_VALUE_TYPE(value)), g_value_get_enum(value));
}

static gboolean convert(const char *text, GParamSpec *spec, GValue *value) {
  if (spec->value_type == G_TYPE_STRING) {
    g_value_set_string(value, text);
    return TRUE;
  }
  return *text && gst_daqiri_has_few_brackets(text) && !G_VALUE_HOLDS_OBJECT(value) &&
         (is_whole(spec->value_type)  ? read_whole(text, value)
          : G_VALUE_HOLDS_ENUM(value) ? read_enum(text, value)
                                      : gst_value_deserialize_with_pspec(value, text, spec)) &&
         !g_param_value_validate(spec, value);
}

static char *describe(GParamSpec *spec) {
  const GType type = spec->value_type;
  if (!G_IS_PARAM_SPEC_ENUM(spec))
    return g_strdup(type == G_TYPE_BOOLEAN ? "true or false"
                    : is_whole(type)       ? "a whole number in its range"
                    : type == G_TYPE_DOUBLE || type == G_TYPE_FLOAT
                        ? "a number in its range, such as 2.5e9"
                    : type == GST_TYPE_CAPS ? "caps such as audio/x-raw,rate=48000"
                                            : "a value of its type");
  GString *text = g_string_new(NULL);
  for (const GEnumValue *choice = G_PARAM_SPEC_ENUM(spec)->enum_class->values; choice->value_nick;
       choice++)
    g_string_append_printf(text, "%s%s", text->len ? ", " : "one of: ", choice->value_nick);
  return g_string_free(text, FALSE);
}

GParamSpec *gst_daqiri_read_value(GObjectClass *klass, const char *owner, const DqSetting *setting,
                                  GValue *value, DqDiagnostics *diagnostics) {
  GParamSpec *spec = g_object_class_find_property(klass, setting->name);
  if (!spec) {
    refuse_name(klass, owner, setting, diagnostics);
  } else if (!(spec->flags & G_PARAM_WRITABLE) || spec->flags & G_PARAM_CONSTRUCT_ONLY) {
    dq_diagnostics_error(diagnostics, setting->line, "%s of %s can only be read. Leave it out.",
                         spec->name, owner);
  } else if (!convert(setting->value, spec, g_value_init(value, spec->value_type))) {
    g_autofree char *wanted = describe(spec);
    dq_diagnostics_error(diagnostics, setting->line, "%s cannot be \"%.200s\". Give %s.",
                         spec->name, setting->value, wanted);
  } else {
    return spec;
  }
  return NULL;
}
