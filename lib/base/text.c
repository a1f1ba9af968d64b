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

#define ISO_8601                                                                                   \
  "^\\s*(?<year>[0-9]{4})(-?)(?<month>[0-9]{2})\\2(?<day>[0-9]{2})"                                \
  "(?:[T ](?<hour>[0-9]{2})(?::?(?<minute>[0-9]{2})"                                               \
  "(?::?(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?)?"                                       \
  "(?:Z|(?<sign>[-+])(?<zone_hour>[01][0-9]|2[0-3])(?::?(?<zone_minute>[0-5][0-9]))?)?)?\\s*$"

/* The first @digits digits of the group @name, with zeros for those that it lacks. */
static int read_digits(const GMatchInfo *match, const char *name, guint digits) {
  g_autofree char *text = g_match_info_fetch_named(match, name);
  const gsize length = text ? strlen(text) : 0;
  int value = 0;
  for (guint i = 0; i < digits; i++)
    value = value * 10 + (i < length ? text[i] - '0' : 0);
  return value;
}

/* GLib's own parser keeps only microseconds, and refuses a date alone. */
gboolean dq_text_to_time(const char *text, gint64 *nanoseconds) {
  g_autoptr(GRegex) syntax = g_regex_new(ISO_8601, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  if (!g_regex_match(syntax, text, 0, &match))
    return FALSE;
  const int year = read_digits(match, "year", 4), second = read_digits(match, "second", 2);
  g_autoptr(GDateTime) minute =
      g_date_time_new_utc(year, read_digits(match, "month", 2), read_digits(match, "day", 2),
                          read_digits(match, "hour", 2), read_digits(match, "minute", 2), 0);
  /* A leap second is second 60, which Unix time counts as the one that follows it. */
  if (!minute || second > 60 || year < 1678 || year > 2261)
    return FALSE;
  g_autofree char *sign = g_match_info_fetch_named(match, "sign");
  const int zone =
      read_digits(match, "zone_hour", 2) * 3600 + read_digits(match, "zone_minute", 2) * 60;
  const gint64 seconds =
      g_date_time_to_unix(minute) + second + (g_strcmp0(sign, "-") == 0 ? zone : -zone);
  *nanoseconds = seconds * 1000000000 + read_digits(match, "fraction", 9);
  return TRUE;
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
