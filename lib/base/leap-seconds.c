/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/leap-seconds.h"

/* The list counts seconds from 1900, as NTP does. */
#define NTP_EPOCH 2208988800

typedef struct {
  gint64 since; /* As Unix time. */
  int lead;
} Entry;

struct DqLeapSeconds {
  GArray *entries;
  gint64 expiry;
};

DqLeapSeconds *dq_leap_seconds_load(GError **error) {
  const char *folder = g_getenv("TZDIR");
  g_autofree char *path =
      g_build_filename(folder ? folder : "/usr/share/zoneinfo", "leap-seconds.list", NULL);
  g_autofree char *text = NULL;
  g_file_get_contents(path, &text, NULL, NULL);
  g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
  DqLeapSeconds *self = g_new(DqLeapSeconds, 1);
  *self =
      (DqLeapSeconds){.entries = g_array_new(FALSE, FALSE, sizeof(Entry)), .expiry = G_MAXINT64};
  for (GStrv line = lines; *line; line++) {
    char *rest;
    if (g_str_has_prefix(*line, "#@"))
      self->expiry = g_ascii_strtoll(*line + 2, NULL, 10) - NTP_EPOCH;
    if (!g_ascii_isdigit(**line))
      continue;
    Entry entry = {.since = g_ascii_strtoll(*line, &rest, 10) - NTP_EPOCH};
    entry.lead = (int)g_ascii_strtoll(rest, NULL, 10);
    g_array_append_val(self->entries, entry);
  }
  if (self->entries->len)
    return self;
  dq_leap_seconds_free(self);
  g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND, "\"%s\" cannot be read, or lists none", path);
  return NULL;
}

void dq_leap_seconds_free(DqLeapSeconds *self) {
  g_array_unref(self->entries);
  g_free(self);
}

static int find_lead(const DqLeapSeconds *self, gint64 time, gboolean is_tai) {
  const Entry *first = &g_array_index(self->entries, Entry, 0),
              *entry = first + self->entries->len - 1;
  while (entry > first && time < entry->since + (is_tai ? entry[-1].lead : 0))
    entry--;
  return entry->lead;
}

int dq_leap_seconds_at_utc(const DqLeapSeconds *self, gint64 utc) {
  return find_lead(self, utc, FALSE);
}

int dq_leap_seconds_at_tai(const DqLeapSeconds *self, gint64 tai) {
  return find_lead(self, tai, TRUE);
}

gint64 dq_leap_seconds_expiry(const DqLeapSeconds *self) {
  return self->expiry;
}
