/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The small pieces that settings are written in. */
#pragma once

#include "base/status.h"

typedef struct {
  guint64 first, last;
} DqRange;

static inline gboolean dq_range_holds(DqRange range, guint64 value) {
  return value >= range.first && value <= range.last;
}

/* Whether a string setting has been given. */
static inline gboolean dq_text_is_set(const char *text) {
  return text && *text;
}

/* Splits at any of @separators, trims the parts and leaves out empty ones. */
GStrv dq_text_split(const char *text, const char *separators);

/* A decimal or 0x number of at most @max, with nothing else but white space around it. */
gboolean dq_text_to_number(const char *text, guint64 max, guint64 *value);

/* `N` or `FIRST-LAST`. */
gboolean dq_text_to_range(const char *text, guint64 max, DqRange *range);

/* Refuses the property @name unless @value lies from @min to @max. */
gboolean dq_check_range(const char *name, guint64 value, guint64 min, guint64 max, GError **error);
gboolean dq_check_real(const char *name, double value, double min, double max, GError **error);

/* An ISO 8601 instant, such as 2026-03-01T12:00:00.25+01:00 or 20260301T110000Z, as nanoseconds
 * since 1970. It is UTC if it has no zone, and a date alone is midnight. The result is negative
 * before 1970. FALSE for any other text, and outside the years 1678 to 2261. */
gboolean dq_text_to_time(const char *text, gint64 *nanoseconds);
