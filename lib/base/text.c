/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/text.h"

GStrv dq_text_split(const char *text, const char *separators) {
  GStrv parts = g_strsplit_set(text, separators, -1);
  guint kept = 0;
  for (guint i = 0; parts[i]; i++) {
    if (*g_strstrip(parts[i]))
      parts[kept++] = parts[i];
    else
      g_free(parts[i]);
  }
  parts[kept] = NULL;
  return parts;
}

gboolean dq_text_to_number(const char *text, guint64 max, guint64 *value) {
  g_autofree char *digits = g_strstrip(g_strdup(text));
  gboolean hex = g_ascii_strncasecmp(digits, "0x", 2) == 0;
  return g_ascii_string_to_unsigned(digits + (hex ? 2 : 0), hex ? 16 : 10, 0, max, value, NULL);
}

gboolean dq_text_to_range(const char *text, guint64 max, DqRange *range) {
  g_auto(GStrv) ends = g_strsplit(text, "-", 2);
  return ends[0] && dq_text_to_number(ends[0], max, &range->first) &&
         dq_text_to_number(ends[1] ? ends[1] : ends[0], max, &range->last) &&
         range->first <= range->last;
}

gboolean dq_check_range(const char *name, guint64 value, guint64 min, guint64 max, GError **error) {
  return (value >= min && value <= max) ||
         dq_refuse(error, "%s=%lu is out of range. Give a number from %lu to %lu.", name, value,
                   min, max);
}

gboolean dq_check_real(const char *name, double value, double min, double max, GError **error) {
  return (value >= min && value <= max) ||
         dq_refuse(error, "%s=%g is out of range. Give a number from %g to %g.", name, value, min,
                   max);
}
