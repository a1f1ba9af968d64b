/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/diagnostics.h"

#include <errno.h>
#include <stdio.h>

#define MOST_DIAGNOSTICS 100
#define MOST_LETTERS 1000
#define LONGEST_NAME 63

typedef struct {
  guint line;
  char *text;
} Diagnostic;

static void clear_diagnostic(gpointer diagnostic) {
  g_free(((Diagnostic *)diagnostic)->text);
}

void dq_diagnostics_init(DqDiagnostics *self, const char *path) {
  *self = (DqDiagnostics){path, g_array_new(FALSE, FALSE, sizeof(Diagnostic)),
                          g_array_new(FALSE, FALSE, sizeof(Diagnostic))};
  g_array_set_clear_func(self->errors, clear_diagnostic);
  g_array_set_clear_func(self->notes, clear_diagnostic);
}

void dq_diagnostics_clear(DqDiagnostics *self) {
  g_clear_pointer(&self->errors, g_array_unref);
  g_clear_pointer(&self->notes, g_array_unref);
}

G_GNUC_PRINTF(4, 0)
static void add(GArray *list, guint line, gboolean once, const char *format, va_list arguments) {
  char text[MOST_LETTERS];
  g_vsnprintf(text, sizeof text, format, arguments);
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  for (char *letter = valid; *letter; letter++)
    *letter = g_ascii_iscntrl(*letter) ? ' ' : *letter;
  for (guint i = 0; i < list->len; i++) {
    const Diagnostic *old = &g_array_index(list, Diagnostic, i);
    if ((once || old->line == line) && g_str_equal(old->text, valid))
      return;
  }
  if (list->len < MOST_DIAGNOSTICS)
    g_array_append_vals(list, &(Diagnostic){line, g_steal_pointer(&valid)}, 1);
}

gboolean dq_diagnostics_error(DqDiagnostics *self, guint line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(self->errors, line, FALSE, format, arguments);
  va_end(arguments);
  return FALSE;
}

void dq_diagnostics_note(DqDiagnostics *self, guint line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add(self->notes, line, TRUE, format, arguments);
  va_end(arguments);
}

static int compare_lines(gconstpointer a, gconstpointer b) {
  return (int)((const Diagnostic *)a)->line - (int)((const Diagnostic *)b)->line;
}

char *dq_diagnostics_text(const DqDiagnostics *self, GArray *which) {
  g_autofree char *path = g_filename_display_name(self->path);
  GString *text = g_string_new(NULL);
  g_array_sort(which, compare_lines);
  for (guint i = 0; i < which->len; i++) {
    const Diagnostic *diagnostic = &g_array_index(which, Diagnostic, i);
    g_string_append_printf(text, "%s%s", i ? "\n" : "", path);
    if (diagnostic->line)
      g_string_append_printf(text, ":%u", diagnostic->line);
    g_string_append_printf(text, ": %s%s", which == self->notes ? "note: " : "", diagnostic->text);
  }
  return g_string_free(text, which->len == 0);
}

gboolean dq_diagnostics_pass(const DqDiagnostics *self, GError **error) {
  g_autofree char *text = dq_diagnostics_text(self, self->errors);
  return !text || dq_refuse(error, "%s", text);
}

/* The file may be a pipe or an endless device, so its size is not known beforehand. */
static gboolean read_bytes(DqDiagnostics *self, char *bytes, gsize *size) {
  FILE *file = fopen(self->path, "re");
  *size = file ? fread(bytes, 1, DQ_MAX_SETUP_SIZE + 1, file) : 0;
  const int problem = !file || ferror(file) ? errno : 0;
  g_clear_pointer(&file, fclose);
  if (problem)
    return dq_diagnostics_error(self, 0, "Cannot read it: %s.", g_strerror(problem));
  return *size <= DQ_MAX_SETUP_SIZE ||
         dq_diagnostics_error(
             self, 0, "It is too large: the limit is 1 MiB. Give a .pipeline or .yaml file.");
}

char *dq_diagnostics_read_file(DqDiagnostics *self) {
  g_autofree char *bytes = g_malloc0(DQ_MAX_SETUP_SIZE + 2);
  const char *end;
  gsize size;
  if (!read_bytes(self, bytes, &size))
    return NULL;
  const gboolean is_valid = g_utf8_validate_len(bytes, size, &end);
  GString *text = g_string_new_len(bytes, end - bytes);
  g_string_erase(text, 0, g_str_has_prefix(text->str, "\uFEFF") ? 3 : 0);
  guint lines = 1;
  gsize kept = 0;
  for (const char *letter = text->str; *letter; letter++) {
    if (*letter == '\r' && letter[1] == '\n')
      continue;
    lines += *letter == '\r' || *letter == '\n';
    text->str[kept++] = *letter == '\r' ? '\n' : *letter;
  }
  if (!is_valid)
    dq_diagnostics_error(self, lines, "This is not UTF-8 text. Save the file in that encoding.");
  return g_string_free(g_string_truncate(text, kept), !is_valid);
}

static guint count_edits(const char *a, const char *b) {
  const gsize length = strlen(b);
  guint row[LONGEST_NAME + 1];
  if (length > LONGEST_NAME || strlen(a) > LONGEST_NAME)
    return G_MAXUINT;
  for (guint j = 0; j <= length; j++)
    row[j] = j;
  for (; *a; a++) {
    guint diagonal = row[0]++;
    for (guint j = 1; j <= length; j++) {
      const guint replaced = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));
      diagonal = row[j];
      row[j] = MIN(MIN(row[j], row[j - 1]) + 1, replaced);
    }
  }
  return row[length];
}

char *dq_suggest(const char *wrong, const char *const *names) {
  const char *nearest = NULL;
  guint least = 2 + strlen(wrong) / 4;
  for (; *names; names++) {
    const guint edits = count_edits(wrong, *names);
    nearest = edits < least ? *names : nearest;
    least = MIN(least, edits);
  }
  return nearest ? g_strdup_printf(" Did you mean %s?", nearest) : g_strdup("");
}
