/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/names.h"

#define DIGITS 5

gboolean dq_name_ends_in(const char *name, const char *ending) {
  const gsize length = strlen(name), size = ending ? strlen(ending) : 0;
  return size && length >= size && g_ascii_strcasecmp(name + length - size, ending) == 0;
}

char *dq_name_of_index(const char *name) {
  return g_strconcat(name, ".index.jsonl", NULL);
}

char *dq_name_of_meta(const DqFileFormat *format, const char *name) {
  const gsize cut = dq_name_ends_in(name, format->ending) ? strlen(format->ending) : 0;
  return format->meta_ending
             ? g_strdup_printf("%.*s%s", (int)(strlen(name) - cut), name, format->meta_ending)
             : NULL;
}

char *dq_name_of_samples(const DqFileFormat *format, const char *location) {
  if (!dq_name_ends_in(location, format->meta_ending))
    return g_strdup(location);
  const int stem = (int)(strlen(location) - strlen(format->meta_ending));
  return g_strdup_printf("%.*s%s", stem, location, format->ending);
}

static const char *last_part(const char *name) {
  const char *slash = strrchr(name, '/');
  return slash ? slash + 1 : name;
}

/* Splits the last part of @name at each place for a number: "a%05d.npy" gives "a", "05", ".npy". */
static GStrv split(const char *name) {
  return g_regex_split_simple("%(0?[0-9]?[0-9]?)[diu]", last_part(name), G_REGEX_RAW, 0);
}

gboolean dq_names_are_numbered(const DqRecordSettings *settings) {
  g_auto(GStrv) parts = split(settings->location);
  return dq_names_are_timed(settings) || settings->max_file_size || settings->max_file_duration ||
         dq_file_format_to_record(settings)->has_file_per_packet ||
         (settings->wait_for_start && g_strv_length(parts) > 1);
}

void dq_names_init_plain(DqNames *names, const char *name) {
  const char *dot = strrchr(last_part(name), '.');
  dot = dot ? dot : name + strlen(name);
  *names = (DqNames){.before = g_strdup_printf("%.*s.", (int)(dot - name), name),
                     .after = g_strdup(dot),
                     .digits = DIGITS};
}

gboolean dq_names_init(DqNames *names, const DqRecordSettings *settings, GError **error) {
  const char *name = settings->location;
  g_auto(GStrv) parts = split(name);
  const guint count = g_strv_length(parts);
  if (count > 3)
    return dq_refuse(error, "location=%s has several places for a number. Keep one.", name);
  if (count > 1)
    *names = (DqNames){.before =
                           g_strdup_printf("%.*s%s", (int)(last_part(name) - name), name, parts[0]),
                       .after = g_strdup(parts[2] ? parts[2] : ""),
                       .digits = g_ascii_strtoull(parts[1], NULL, 10)};
  else if (dq_file_format_to_record(settings)->has_file_per_packet)
    *names = (DqNames){.before = g_strconcat(name, "_", NULL), .after = g_strdup("")};
  else
    dq_names_init_plain(names, name);
  return TRUE;
}

void dq_names_clear(DqNames *names) {
  g_clear_pointer(&names->before, g_free);
  g_clear_pointer(&names->after, g_free);
}

char *dq_names_get(const DqNames *names, guint64 number) {
  return g_strdup_printf("%s%0*lu%s", names->before, (int)names->digits, number, names->after);
}

gboolean dq_names_match(const DqNames *names, const char *name, guint64 *number) {
  if (!g_str_has_prefix(name, names->before))
    return FALSE;
  g_autofree char *digits = g_strdup(name + strlen(names->before));
  digits[strlen(digits) - MIN(strlen(digits), strlen(names->after))] = '\0';
  *number = g_ascii_strtoull(digits, NULL, 10);
  g_autofree char *own = dq_names_get(names, *number);
  return *number < G_MAXINT64 && g_str_equal(own, name);
}

static int compare_numbers(gconstpointer a, gconstpointer b) {
  return (*(const guint64 *)a > *(const guint64 *)b) - (*(const guint64 *)a < *(const guint64 *)b);
}

GArray *dq_names_find(const DqNames *names) {
  GArray *numbers = g_array_new(FALSE, FALSE, sizeof(guint64));
  g_autofree char *first = dq_names_get(names, 0), *path = g_path_get_dirname(first);
  g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
  const int folder_length = (int)(last_part(first) - first);
  for (const char *entry; folder && (entry = g_dir_read_name(folder));) {
    g_autofree char *name = g_strdup_printf("%.*s%s", folder_length, first, entry);
    guint64 number;
    if (dq_names_match(names, name, &number) && dq_file_has_data(name))
      g_array_append_val(numbers, number);
  }
  g_array_sort(numbers, compare_numbers);
  return numbers;
}

struct DqTimedNames {
  const char *location;
  DqNames numbered; /* Empty if location has no place for a number. */
  GHashTable *uses; /* How often each name has been asked for, as a guint. */
};

DqTimedNames *dq_timed_names_new(const DqRecordSettings *settings) {
  g_auto(GStrv) parts = split(settings->location);
  DqTimedNames *self = g_new(DqTimedNames, 1);
  *self = (DqTimedNames){.location = settings->location,
                         .uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
  if (g_strv_length(parts) > 1)
    dq_names_init(&self->numbered, settings, NULL);
  return self;
}

void dq_timed_names_free(DqTimedNames *self) {
  dq_names_clear(&self->numbered);
  g_hash_table_unref(self->uses);
  g_free(self);
}

static char *fill_in_time(const DqTimedNames *self, guint64 number, const char *time) {
  g_autofree char *numbered = self->numbered.before ? dq_names_get(&self->numbered, number) : NULL;
  GString *name = g_string_new(numbered ? numbered : self->location);
  g_string_replace(name, DQ_TIME_PLACE, time, 0);
  return g_string_free(name, FALSE);
}

char *dq_timed_names_next(DqTimedNames *self, guint64 number, gint64 time) {
  g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc(MAX(time, 0) / DQ_SECOND);
  g_autofree char *text = g_date_time_format(date, "%Y%m%dT%H%M%SZ");
  g_autofree char *name = fill_in_time(self, number, text);
  guint *uses = g_hash_table_lookup(self->uses, name);
  if (!uses) {
    g_hash_table_insert(self->uses, g_strdup(name), g_new0(guint, 1));
    return g_steal_pointer(&name);
  }
  g_autofree char *counted = g_strdup_printf("%s_%04u", text, ++*uses);
  return fill_in_time(self, number, counted);
}

gboolean dq_timed_names_match(const char *location, const char *name) {
  g_autofree char *escaped = g_regex_escape_string(last_part(location), -1);
  g_auto(GStrv) parts = split(escaped);
  g_autoptr(GString) pattern = g_string_new("^");
  for (guint i = 0; parts[i]; i++)
    g_string_append(pattern, i % 2 ? "[0-9]+" : parts[i]);
  g_string_replace(g_string_append_c(pattern, '$'), "\\{time\\}", "[0-9]{8}T[0-9]{6}Z(_[0-9]+)?",
                   0);
  const gsize folder = last_part(location) - location;
  return strncmp(location, name, folder) == 0 &&
         g_regex_match_simple(pattern->str, name + folder, G_REGEX_RAW, 0);
}
