/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/replay-pattern.h"

#include "formats/names.h"

#include <errno.h>
#include <glob.h>

#define WILDCARDS "*?["
/* Indices and journals; and drafts, tails and files that were set aside, with their random ends. */
#define SIDE_FILE                                                                                  \
  "\\.(index\\.jsonl|journal|(draft|tail|index\\.jsonl|journal|sigmf-meta)\\.[[:alnum:]]{6})$"

static char *name_samples(const DqReplaySettings *settings, const char *name) {
  return dq_name_of_samples(dq_file_format_find(settings->format, name), name);
}

gboolean dq_replay_is_pattern(const DqReplaySettings *settings) {
  g_autofree char *samples = name_samples(settings, settings->location);
  return strpbrk(settings->location, WILDCARDS) &&
         !g_file_test(settings->location, G_FILE_TEST_EXISTS) &&
         !g_file_test(samples, G_FILE_TEST_EXISTS);
}

/* The real name of a folder is no pattern either. */
static char *escape_folder(const char *location) {
  g_autofree char *folder = g_path_get_dirname(location);
  const char *slash = g_file_test(folder, G_FILE_TEST_IS_DIR) ? strrchr(location, '/') : NULL;
  GString *pattern = g_string_new(NULL);
  for (; slash && location < slash; location++)
    g_string_append_printf(pattern, strchr(WILDCARDS "\\", *location) ? "\\%c" : "%c", *location);
  return g_string_free(g_string_append(pattern, location), FALSE);
}

static int is_fatal(const char *folder, int number) {
  return number != ENOENT && number != ENOTDIR;
}

static int by_version(gconstpointer one, gconstpointer other) {
  return strverscmp(*(char *const *)one, *(char *const *)other);
}

/* SigMF's metadata stands for its recording only where the samples do not match too. */
static GPtrArray *choose_recordings(const DqReplaySettings *settings, const glob_t *found) {
  g_autoptr(GRegex) side_file = g_regex_new(SIDE_FILE, G_REGEX_RAW, 0, NULL);
  g_autoptr(GHashTable) matches = g_hash_table_new(g_str_hash, g_str_equal);
  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
  for (gsize i = 0; i < found->gl_pathc; i++)
    g_hash_table_add(matches, found->gl_pathv[i]);
  for (gsize i = 0; i < found->gl_pathc; i++) {
    const char *name = found->gl_pathv[i];
    g_autofree char *samples = name_samples(settings, name);
    if (!g_str_has_suffix(name, "/") && !g_regex_match(side_file, name, 0, NULL) &&
        (g_str_equal(samples, name) || !g_hash_table_contains(matches, samples)))
      g_ptr_array_add(names, g_strdup(name));
  }
  return names;
}

GStrv dq_replay_pattern_expand(const DqReplaySettings *settings, GError **error) {
  g_autofree char *pattern = escape_folder(settings->location);
  glob_t found = {0};
  const int result = glob(pattern, GLOB_MARK | GLOB_NOSORT, is_fatal, &found);
  g_autoptr(GPtrArray) names = result == 0 ? choose_recordings(settings, &found) : NULL;
  globfree(&found);
  if (result != 0 && result != GLOB_NOMATCH) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "Cannot list a folder of location=%s. Check the folders' permissions.",
                settings->location);
    return NULL;
  }
  if (!names || !names->len) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "No recording matches location=%s. Check the pattern and the working folder.",
                settings->location);
    return NULL;
  }
  g_ptr_array_sort(names, by_version);
  g_ptr_array_add(names, NULL);
  return (GStrv)g_ptr_array_free(g_steal_pointer(&names), FALSE);
}
