/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/reader.h"

#define MOST_SETTINGS 256
#define CAPS_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.+/-"
#define WORD_LETTERS CAPS_LETTERS ":%"
#define ONLY_VALUES "A variable can only stand in a value, as in location=${OUT}."

typedef struct {
  const char *at; /* Empty after an error that leaves the rest in doubt. */
  guint line;
  gboolean has_given_up, in_caps;
  gsize produced;
  DqVariables *variables;
  DqFindings *findings;
  GPtrArray *items;
} Reader;

static void give_up(Reader *self, guint line, const char *text) {
  if (!self->has_given_up)
    dq_findings_error(self->findings, line, "%s", text);
  self->has_given_up = TRUE;
  self->at = "";
}

static char take(Reader *self) {
  self->line += *self->at == '\n';
  return *self->at ? *self->at++ : '\0';
}

/* Text from a web page has other spaces, and text from a shell has \ before its line ends. */
static gsize space_length(const char *at) {
  if (*at == '\\' && at[1 + strspn(at + 1, " \t")] == '\n')
    return 1;
  const gunichar letter = g_utf8_get_char_validated(at, -1);
  return g_unichar_validate(letter) && (g_unichar_isspace(letter) || letter == 0xFEFF)
             ? (gsize)(g_utf8_next_char(at) - at)
             : 0;
}

static void skip_space(Reader *self) {
  for (gsize length;
       (length = *self->at == '#' ? strcspn(self->at, "\n") : space_length(self->at));)
    while (length--)
      take(self);
}

static void append_variable(Reader *self, const char *name, const char *value, GString *out) {
  if (!value)
    dq_findings_error(self->findings, self->line,
                      "${%s} is not set. Give %s=VALUE, or write a default: ${%s:-VALUE}.", name,
                      name, name);
  else if (self->in_caps && value[strspn(value, CAPS_LETTERS)])
    dq_findings_error(self->findings, self->line,
                      "%s=%s stands in caps, where it must be one word or number.", name, value);
  else if ((self->produced += strlen(value)) > DQ_MAX_SETUP_SIZE)
    give_up(self, self->line, "The variables make this too large: the limit is 1 MiB.");
  else
    g_string_append(out, value);
}

static void read_text(Reader *self, char end, guint depth, GString *out);

/* After its ${. Without @out it is only passed over, as in a default that is not needed. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static void read_variable(Reader *self, guint depth, GString *out) {
  g_autofree char *name = g_strndup(self->at, dq_variable_name_length(self->at));
  self->at += strlen(name);
  const gboolean has_default = g_str_has_prefix(self->at, ":-");
  if (!*name || (!has_default && *self->at != '}')) {
    give_up(self, self->line, "This is no variable. Write ${NAME} or ${NAME:-DEFAULT}.");
    return;
  }
  const char *value = dq_variables_get(self->variables, name);
  const gboolean takes_default = has_default && !(value && *value);
  self->at += has_default ? 2 : 1;
  if (out && has_default && !takes_default &&
      dq_variables_is_from_environment(self->variables, name))
    dq_findings_note(self->findings, self->line, "%s=%s comes from the environment.", name, value);
  if (out && !takes_default)
    append_variable(self, name, value, out);
  if (has_default)
    read_text(self, '}', depth + 1, takes_default ? out : NULL);
}

static void append(GString *out, char letter) {
  if (out)
    g_string_append_c(out, letter);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_piece(Reader *self, char end, guint depth, GString *out) {
  const char letter = take(self);
  const gboolean is_quoted = end == '"' || end == '\'';
  if (end != '\'' && letter == '\\' && *self->at && (!is_quoted || strchr("\"\\$", *self->at))) {
    append(out, take(self));
  } else if (end != '\'' && letter == '$' && *self->at == '{') {
    take(self);
    read_variable(self, depth, out);
  } else if (end != '\'' && letter == '$' && dq_variable_name_length(self->at)) {
    give_up(self, self->line, "Write a variable as ${NAME}, and a dollar sign as \\$.");
  } else if (!is_quoted && (letter == '"' || letter == '\'')) {
    read_text(self, letter, depth + 1, out);
  } else {
    append(out, letter);
  }
}

/* Up to @end on the same line, or if that is 0, up to white space. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_text(Reader *self, char end, guint depth, GString *out) {
  if (depth > DQ_MAX_NESTING)
    give_up(self, self->line,
            "This is nested too deeply: the limit is " G_STRINGIFY(DQ_MAX_NESTING) ".");
  while (*self->at && *self->at != '\n' && (end ? *self->at != end : !space_length(self->at)))
    read_piece(self, end, depth, out);
  if (end && *self->at != end)
    give_up(self, self->line,
            end == '}' ? "This ${ has no } on its line." : "This quote is not closed on its line.");
  else if (end)
    take(self);
}

static gboolean starts_caps(const char *at) {
  at += *at == '"' || *at == '\'';
  const gsize length = strspn(at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-");
  return length && at[length] == '/';
}

/* They go on to the next link. Quotes inside them are their own. */
static void read_caps(Reader *self) {
  g_autoptr(GString) caps = g_string_new(NULL);
  DqItem *item = dq_items_add(self->items, DQ_ITEM_ELEMENT, "capsfilter", self->line);
  self->in_caps = TRUE;
  if (*self->at == '"' || *self->at == '\'')
    read_text(self, take(self), 1, caps);
  for (skip_space(self); *self->at && *self->at != '!';) {
    if (space_length(self->at)) {
      skip_space(self);
      append(caps, ' ');
    } else if (*self->at == '"') {
      append(caps, take(self));
      read_text(self, '"', 1, caps);
      append(caps, '"');
    } else {
      read_piece(self, 0, 0, caps);
    }
  }
  self->in_caps = FALSE;
  dq_item_set(item, item->line, "caps", "%s", g_strchomp(caps->str));
}

static void read_setting(Reader *self, const char *name, gboolean is_spaced) {
  DqItem *item = self->items->len ? self->items->pdata[self->items->len - 1] : NULL;
  g_autoptr(GString) value = g_string_new(NULL);
  g_autofree char *canonical = g_strdup(name);
  const guint line = self->line;
  /* In `a= b=1` the first is empty. */
  const char *next = self->at + strspn(self->at, " \t");
  if (is_spaced || (next[strspn(next, WORD_LETTERS)] != '=' && *next != '!'))
    self->at = *next == '#' && next > self->at ? self->at : next;
  if (g_str_has_prefix(self->at, "\u201C") || g_str_has_prefix(self->at, "\u2018"))
    give_up(self, line, "These are typographic quotes. Write straight ones: \".");
  read_text(self, 0, 0, value);
  if (!strstr(name, "::"))
    g_strdelimit(canonical, "_", '-');
  if (!item || (item->kind != DQ_ITEM_ELEMENT && item->kind != DQ_ITEM_OPEN))
    dq_findings_error(self->findings, line,
                      "%s= follows no element. Put it after the one that it is for.", name);
  else if (item->settings->len == MOST_SETTINGS)
    give_up(self, line,
            "This element has too many properties: the limit is " G_STRINGIFY(MOST_SETTINGS) ".");
  else
    dq_item_set(item, line, canonical, "%s", value->str);
}

static void refuse_word(Reader *self, const char *start) {
  const int length = (int)MIN(strcspn(start, " \t\n"), 80);
  g_autofree char *text =
      memchr(start, '$', length)
          ? g_strdup(ONLY_VALUES)
          : g_strdup_printf("Cannot read \"%.*s\": write an element, NAME=VALUE or !. A value with "
                            "spaces needs quotes.",
                            length, start);
  give_up(self, self->line, text);
}

static void read_word(Reader *self) {
  const char *start = self->at;
  g_autofree char *word = g_strndup(start, strspn(start, WORD_LETTERS));
  const char *end = start + strlen(word), *next = end + strspn(end, " \t");
  if (*word && *next == '=') {
    self->at = next + 1;
    read_setting(self, word, next > end);
  } else if (*end == '(' && (!*word || g_str_has_suffix(word, "."))) {
    g_autofree char *text = g_strconcat(word, "(", NULL);
    dq_items_add(self->items, DQ_ITEM_OPEN, text, self->line);
    self->at = end + 1;
  } else if (g_str_equal(word, ":") || (!*word && (*end == '!' || *end == ')'))) {
    dq_items_add(self->items, *start == ')' ? DQ_ITEM_CLOSE : DQ_ITEM_LINK, (char[]){*start, 0},
                 self->line);
    self->at++;
  } else if (*word && !strpbrk(word, ":/") && (!*end || space_length(end) || strchr("!)#", *end))) {
    dq_items_add(self->items, strchr(word, '.') ? DQ_ITEM_REFERENCE : DQ_ITEM_ELEMENT, word,
                 self->line);
    self->at = end;
  } else {
    refuse_word(self, start);
  }
}

static void check_structure(const GPtrArray *items, DqFindings *findings) {
  guint depth = 0, opened[DQ_MAX_NESTING];
  for (guint i = 0; i < items->len; i++) {
    const DqItem *item = items->pdata[i];
    /* The file is as if in brackets. */
    const DqItemKind before = i ? ((DqItem *)items->pdata[i - 1])->kind : DQ_ITEM_OPEN;
    const DqItemKind after =
        i + 1 < items->len ? ((DqItem *)items->pdata[i + 1])->kind : DQ_ITEM_CLOSE;
    if (item->kind == DQ_ITEM_LINK && before == DQ_ITEM_OPEN)
      dq_findings_error(findings, item->line, "This %s has no element before it.", item->text);
    if (item->kind == DQ_ITEM_LINK && (after == DQ_ITEM_LINK || after == DQ_ITEM_CLOSE))
      dq_findings_error(findings, item->line, "This %s has no element after it.", item->text);
    if (item->kind == DQ_ITEM_OPEN && depth == DQ_MAX_NESTING) {
      dq_findings_error(findings, item->line, "This is nested too deeply: the limit is %d.",
                        DQ_MAX_NESTING);
      return;
    }
    if (item->kind == DQ_ITEM_OPEN)
      opened[depth++] = item->line;
    else if (item->kind == DQ_ITEM_CLOSE && depth == 0)
      dq_findings_error(findings, item->line, "This ) has no ( before it.");
    else
      depth -= item->kind == DQ_ITEM_CLOSE;
  }
  if (depth)
    dq_findings_error(findings, opened[depth - 1], "This ( has no ). Put a space before that.");
  if (items->len == 0)
    dq_findings_error(findings, 0, "It is empty: it describes no element.");
}

GPtrArray *dq_pipeline_read(const char *text, DqVariables *variables, DqFindings *findings) {
  Reader self = {text, 1, .variables = variables, findings, dq_items_new()};
  for (skip_space(&self); *self.at; skip_space(&self)) {
    const DqItem *last = self.items->len ? self.items->pdata[self.items->len - 1] : NULL;
    if (self.items->len == DQ_MAX_ITEMS)
      give_up(&self, self.line,
              "It has too many elements and links: the limit is " G_STRINGIFY(DQ_MAX_ITEMS) ".");
    else if (last && last->kind == DQ_ITEM_LINK && starts_caps(self.at))
      read_caps(&self);
    else
      read_word(&self);
  }
  if (!self.has_given_up)
    check_structure(self.items, findings);
  if (!self.has_given_up && self.items->len)
    dq_variables_check_all_used(variables, findings);
  return self.items;
}
