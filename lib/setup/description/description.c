/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/description/description.h"

#include "setup/reader.h"

#define MARK "#inspect"
#define MOST_STATEMENTS 256

typedef struct {
  DqDescribed *described;
  DqDescription *current; /* NULL before the first `format`. */
  guint line, statements;
} Reader;

static void clear_statement(gpointer statement) {
  g_free(((DqStatement *)statement)->name);
}

static void free_description(gpointer data) {
  DqDescription *description = data;
  g_free(description->title);
  g_array_unref(description->statements);
  dq_scope_free(description->scope);
  g_free(description);
}

static gboolean has_statement(const DqDescription *description, DqStatementKind kind) {
  for (guint i = 0; i < description->statements->len; i++)
    if (g_array_index(description->statements, DqStatement, i).kind == kind)
      return TRUE;
  return FALSE;
}

static gboolean begin_format(Reader *self, const char *title, GError **error) {
  self->current = g_new(DqDescription, 1);
  *self->current = (DqDescription){.title = g_strdup(title),
                                   .line = self->line,
                                   .statements = g_array_new(FALSE, FALSE, sizeof(DqStatement)),
                                   .scope = dq_scope_new()};
  g_array_set_clear_func(self->current->statements, clear_statement);
  g_ptr_array_add(self->described->descriptions, self->current);
  if (!g_hash_table_contains(self->described->variables, DQ_SOURCE_VARIABLE))
    return dq_refuse(error, "inspect names the capture in the variable SOURCE, which this pipeline "
                            "lacks. Write uri=${SOURCE}.");
  return *title || dq_refuse(error, "format needs a name, as in: " MARK " format My camera");
}

static gboolean check_variable(const Reader *self, const char *name, GError **error) {
  static const char *const own[] = {DQ_SOURCE_VARIABLE, DQ_FLOWS_VARIABLE, DQ_SEGMENT_VARIABLE,
                                    NULL};
  GHashTable *variables = self->described->variables;
  g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(variables, NULL);
  g_autofree char *hint = dq_suggest(name, names);
  if (g_strv_contains(own, name))
    return dq_refuse(error, "inspect fills in %s itself. Leave this line out.", name);
  return g_hash_table_contains(variables, name) ||
         dq_refuse(error, "The pipeline has no variable %s to set.%s", name,
                   *hint ? hint : " Use let for a value that only the description needs.");
}

static gboolean check_statement(const Reader *self, const char *verb, DqStatement statement,
                                GError **error) {
  const DqStatementKind kind = statement.kind;
  if ((kind == DQ_STATEMENT_SET || kind == DQ_STATEMENT_GROUP) &&
      statement.expression->is_per_packet)
    return dq_refuse(
        error, "%s needs one value for all packets. Use a summary, such as common(FIELD).", verb);
  if ((kind == DQ_STATEMENT_SELECT || kind == DQ_STATEMENT_REQUIRE) &&
      statement.expression->may_be_text)
    return dq_refuse(error, "%s is given text where it needs a condition.", verb);
  if (kind == DQ_STATEMENT_GROUP && has_statement(self->current, kind))
    return dq_refuse(error, "A format has one group at most. Join the values with text().");
  return kind != DQ_STATEMENT_SET || check_variable(self, statement.name, error);
}

static gboolean add_statement(Reader *self, const char *verb, DqStatementKind kind,
                              const char *text, GError **error) {
  DqScope *scope = self->current->scope;
  g_autofree char *name = NULL;
  if (kind == DQ_STATEMENT_LET || kind == DQ_STATEMENT_SET) {
    name = g_strndup(text, dq_variable_name_length(text));
    text += strlen(name);
    text += strspn(text, " \t");
    if (!*name || *text++ != '=')
      return dq_refuse(error, "Write %s NAME = VALUE.", verb);
  }
  DqStatement statement = {.kind = kind, .name = name};
  statement.expression = g_str_equal(verb, "match") ? dq_expression_read_tests(scope, text, error)
                                                    : dq_expression_read(scope, text, error);
  if (!statement.expression || !check_statement(self, verb, statement, error) ||
      (name && !dq_scope_define(scope, name, statement.expression, error)))
    return FALSE;
  statement.name = g_steal_pointer(&name);
  g_array_append_val(self->current->statements, statement);
  return TRUE;
}

static gboolean read_statement(Reader *self, char *text, GError **error) {
  static const char *const verbs[] = {"match", "select", "require", "group",
                                      "let",   "set",    "format",  NULL};
  static const DqStatementKind kinds[] = {DQ_STATEMENT_SELECT,  DQ_STATEMENT_SELECT,
                                          DQ_STATEMENT_REQUIRE, DQ_STATEMENT_GROUP,
                                          DQ_STATEMENT_LET,     DQ_STATEMENT_SET};
  g_autofree char *verb = g_strndup(text, strcspn(g_strchug(text), " \t"));
  const char *rest = g_strstrip(text + strlen(verb));
  if (g_str_equal(verb, "format"))
    return begin_format(self, rest, error);
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++)
    if (g_str_equal(verb, verbs[i]))
      return self->current ? add_statement(self, verb, kinds[i], rest, error)
                           : dq_refuse(error, "A description begins with: " MARK " format NAME");
  g_autofree char *hint = dq_suggest(verb, verbs);
  return dq_refuse(error, "\"%s\" cannot follow " MARK ".%s", verb,
                   *hint ? hint : " Write format, match, select, require, group, let or set.");
}

/* What follows the mark, or NULL for any other line. */
static const char *find_statement(char *line) {
  if (!line || !g_str_has_prefix(g_strstrip(line), MARK))
    return NULL;
  const char *rest = line + strlen(MARK);
  return !*rest || g_ascii_isspace(*rest) ? rest : NULL;
}

/* Reading ends at the first fault, because later lines may use the name that it was to give. */
static gboolean read_lines(Reader *self, GStrv lines, GError **error) {
  for (guint i = 0; lines[i]; i++) {
    if (!find_statement(lines[i]))
      continue;
    g_autoptr(GString) text = g_string_new(find_statement(lines[i]));
    self->line = i + 1;
    while (g_str_has_suffix(lines[i], ",") && find_statement(lines[i + 1]))
      g_string_append(text, find_statement(lines[++i]));
    if (++self->statements > MOST_STATEMENTS)
      return dq_refuse(error, "A file has at most %d statements for inspect.", MOST_STATEMENTS);
    if (!read_statement(self, text->str, error))
      return FALSE;
  }
  for (guint i = 0; i < self->described->descriptions->len; i++) {
    const DqDescription *description = self->described->descriptions->pdata[i];
    self->line = description->line;
    if (!has_statement(description, DQ_STATEMENT_SELECT) &&
        !has_statement(description, DQ_STATEMENT_REQUIRE))
      return dq_refuse(error, "Any packet would pass for this format. Add a match or a require.");
  }
  return TRUE;
}

/* Faults of the pipeline itself are reported when it is loaded. */
static GHashTable *find_variables(const char *text) {
  g_auto(DqDiagnostics) ignored = {0};
  g_auto(DqVariables) variables = {0};
  dq_diagnostics_init(&ignored, "");
  dq_variables_init(&variables, NULL);
  GPtrArray *items = dq_pipeline_read(text, &variables, &ignored);
  g_clear_pointer(&items, g_ptr_array_unref);
  return g_hash_table_ref(variables.mentioned);
}

void dq_described_init(DqDescribed *described, const char *text, DqDiagnostics *diagnostics) {
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  g_autoptr(GError) error = NULL;
  Reader reader = {.described = described};
  *described = (DqDescribed){.descriptions = g_ptr_array_new_with_free_func(free_description),
                             .variables = find_variables(text)};
  if (!read_lines(&reader, lines, &error))
    dq_diagnostics_error(diagnostics, reader.line, "%s", error->message);
}

void dq_described_clear(DqDescribed *described) {
  g_clear_pointer(&described->descriptions, g_ptr_array_unref);
  g_clear_pointer(&described->variables, g_hash_table_unref);
}
