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
