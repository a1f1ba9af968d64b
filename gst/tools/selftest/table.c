/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/table.h"

#include "tools/selftest/child.h"

#include <stdio.h>

#define NAME_WIDTH 16
#define RESULT_WIDTH 20
#define TEXT_WIDTH 64

/* Prints @text from the column @indent on. A `command` stays on one line, for copying. */
static void print_wrapped(const char *text, int indent) {
  g_auto(GStrv) words = g_strsplit_set(text, " \n", -1);
  g_autoptr(GString) piece = g_string_new(NULL);
  gboolean is_in_command = FALSE;
  gsize used = 0;
  for (GStrv word = words; *word; word++) {
    g_string_append_printf(piece, "%s%s", piece->len ? " " : "", *word);
    for (const char *at = *word; *at; at++)
      is_in_command ^= *at == '`';
    if (is_in_command && word[1])
      continue;
    if (used && used + piece->len >= TEXT_WIDTH) {
      printf("\n%*s", indent, "");
      used = 0;
    }
    used += printf("%s%s", used ? " " : "", piece->str);
    g_string_truncate(piece, 0);
  }
  putchar('\n');
}

void table_print_head(JsonObject *report) {
  printf("From %s to %s\n", json_object_get_string_member(report, "send"),
         json_object_get_string_member(report, "receive"));
  if (json_object_has_member(report, "note"))
    puts(json_object_get_string_member(report, "note"));
  putchar('\n');
  fflush(stdout);
}

void table_print_row(JsonObject *result) {
  const char *outcome = json_object_get_string_member(result, "result");
  const gboolean has_failed = g_str_equal(outcome, RESULT_FAILED);
  printf("%-*s%-*s", NAME_WIDTH, json_object_get_string_member(result, "name"), RESULT_WIDTH,
         has_failed ? "FAILED" : outcome);
  print_wrapped(json_object_get_string_member(result, "detail"), NAME_WIDTH + RESULT_WIDTH);
  if (has_failed && json_object_has_member(result, "output")) {
    g_auto(GStrv) lines = g_strsplit(json_object_get_string_member(result, "output"), "\n", -1);
    for (GStrv line = lines; *line; line++)
      printf("%*s> %s\n", NAME_WIDTH, "", *line);
  }
  fflush(stdout);
}

static void print_version(JsonObject *versions, const char *name, JsonNode *value, gpointer data) {
  printf("%-*s %s\n", NAME_WIDTH - 1, name, json_node_get_string(value));
}

void table_print_foot(JsonObject *report) {
  JsonObject *counts = json_object_get_object_member(report, "counts");
  putchar('\n');
  json_object_foreach_member(json_object_get_object_member(report, "versions"), print_version,
                             NULL);
  printf("\n%ld passed, %ld failed, %ld not available here and %ld not run, in %.1f s.\n",
         json_object_get_int_member(counts, RESULT_PASSED),
         json_object_get_int_member(counts, RESULT_FAILED),
         json_object_get_int_member(counts, RESULT_UNAVAILABLE),
         json_object_get_int_member(counts, RESULT_NOT_RUN),
         json_object_get_double_member(report, "seconds"));
}
