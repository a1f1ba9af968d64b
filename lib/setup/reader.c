/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/reader.h"

#define MOST_SETTINGS 256
#define CAPS_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.+/-"
#define WORD_LETTERS CAPS_LETTERS ":%@"
#define NO_VARIABLE G_MAXSIZE
#define ONLY_VALUES "A variable can only stand in a value, as in location=${OUT}."

typedef struct {
  const char *at; /* It is made empty after an error from which it cannot recover. */
  guint line;
  gboolean has_given_up, in_caps;
  gsize produced;
  gsize variable_at; /* Where the first variable stands in the word that is being read. */
  DqVariables *variables;
  DqDiagnostics *diagnostics;
  GPtrArray *items;
} Reader;

static void give_up(Reader *self, guint line, const char *text) {
  if (!self->has_given_up)
    dq_diagnostics_error(self->diagnostics, line, "%s", text);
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
    dq_diagnostics_error(self->diagnostics, self->line,
                         "${%s} is not set. Give %s=VALUE, or write a default: ${%s:-VALUE}.", name,
                         name, name);
  else if (self->in_caps && value[strspn(value, CAPS_LETTERS)])
    dq_diagnostics_error(self->diagnostics, self->line,
                         "%s=%s stands in caps, where it must be one word or number.", name, value);
  else if ((self->produced += strlen(value)) > DQ_MAX_SETUP_SIZE)
    give_up(self, self->line, "The variables make this too large: the limit is 1 MiB.");
  else
    g_string_append(out, value);
}

static void read_text(Reader *self, char end, guint depth, GString *out);

/* Reads a variable after its ${. Without @out it only skips it, as for an unused default. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static void read_variable(Reader *self, guint depth, GString *out) {
  g_autofree char *name = g_strndup(self->at, dq_variable_name_length(self->at));
  self->at += strlen(name);
  const gboolean has_default = g_str_has_prefix(self->at, ":-");
  if (!*name || (!has_default && *self->at != '}')) {
    give_up(self, self->line, "This is no variable. Write ${NAME} or ${NAME:-DEFAULT}.");
    return;
  }
  if (out)
    self->variable_at = MIN(self->variable_at, out->len);
  const char *value = dq_variables_get(self->variables, name);
  const gboolean takes_default = has_default && !(value && *value);
  self->at += has_default ? 2 : 1;
  if (out && has_default && !takes_default &&
      dq_variables_is_from_environment(self->variables, name))
    dq_diagnostics_note(self->diagnostics, self->line, "%s=%s comes from the environment.", name,
                        value);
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
  if (end != '\'' && letter == '\\' && *self->at == '\n') {
    take(self);
  } else if (end != '\'' && letter == '\\' && *self->at &&
             (!is_quoted || strchr("\"\\$", *self->at))) {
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

/* A shell joins `a,\` and `b` on the next line into one word. */
static gboolean continues_word(const char *at, const GString *out) {
  return g_str_has_prefix(at, "\\\n") && out && g_str_has_suffix(out->str, ",") &&
         g_ascii_isalnum(at[2]);
}

static gboolean ends_text(const Reader *self, char end, const GString *out) {
  if (!end)
    return space_length(self->at) && !continues_word(self->at, out);
  return *self->at == end || (*self->at == '\n' && !(self->in_caps && strchr(self->at, end)));
}

/* Up to @end, or if that is 0, up to white space. Only caps go on past a line's end without a \. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_text(Reader *self, char end, guint depth, GString *out) {
  if (depth > DQ_MAX_NESTING)
    give_up(self, self->line,
            "This is nested too deeply: the limit is " G_STRINGIFY(DQ_MAX_NESTING) ".");
  while (*self->at && !ends_text(self, end, out))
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

static void set_value(Reader *self, DqItem *item, guint line, const char *name, const char *value) {
  dq_item_set(item, line, name, "%s", value);
  ((DqSetting *)dq_item_get(item, name))->has_variable = self->variable_at != NO_VARIABLE;
}

/* A link's sign as a word of its own, in any of the ways that a shell lets it be written. */
static gboolean starts_link(const char *at) {
  static const char *const signs[] = {":", "\\!", "'!'", "\"!\""};
  for (guint i = 0; i < G_N_ELEMENTS(signs); i++)
    if (g_str_has_prefix(at, signs[i]) && space_length(at + strlen(signs[i])))
      return TRUE;
  return FALSE;
}

/* The quotes in `f="a b"` and `f=(string)"1"` belong to the caps. Those in `f="{a,b}"` and `f="1"`
 * are for a shell. */
static void read_quotes_in_caps(Reader *self, GString *caps) {
  const gsize start = caps->len;
  const char before = start ? caps->str[start - 1] : '\0';
  read_text(self, take(self), 1, caps);
  const char *text = caps->str + start;
  const gboolean is_value = before == '=' && !strchr("({[<", *text ? *text : ' ');
  const gboolean is_in_list = before && strchr("{<, ", before) && !strpbrk(text, "=;");
  const gboolean is_word = *text && !text[strspn(text, CAPS_LETTERS)];
  if (before == ')' || is_in_list || (is_value && !is_word))
    g_string_append_c(g_string_insert_c(caps, (gssize)start, '"'), '"');
}

/* Caps reach up to the next link. */
static void read_caps(Reader *self) {
  g_autoptr(GString) caps = g_string_new(NULL);
  DqItem *item = dq_items_add(self->items, DQ_ITEM_ELEMENT, "capsfilter", self->line);
  item->is_bare_caps = self->in_caps = TRUE;
  while (*self->at && *self->at != '!') {
    if (space_length(self->at)) {
      skip_space(self);
      append(caps, ' ');
      if (starts_link(self->at))
        break;
    } else if (*self->at == '"') {
      read_quotes_in_caps(self, caps);
    } else {
      read_piece(self, 0, 0, caps);
    }
  }
  self->in_caps = FALSE;
  set_value(self, item, item->line, "caps", g_strchomp(caps->str));
}

static void add_setting(Reader *self, guint line, const char *name, const char *value) {
  DqItem *item = self->items->len ? self->items->pdata[self->items->len - 1] : NULL;
  g_autofree char *canonical = g_strdup(name);
  if (!strstr(name, "::"))
    g_strdelimit(canonical, "_", '-');
  if (!item || (item->kind != DQ_ITEM_ELEMENT && item->kind != DQ_ITEM_OPEN))
    dq_diagnostics_error(self->diagnostics, line,
                         "%s= follows no element. Put it after the one that it is for.", name);
  else if (item->settings->len == MOST_SETTINGS)
    give_up(self, line,
            "This element has too many properties: the limit is " G_STRINGIFY(MOST_SETTINGS) ".");
  else
    set_value(self, item, line, canonical, value);
}

static void read_setting(Reader *self, const char *name, gboolean is_spaced) {
  g_autoptr(GString) value = g_string_new(NULL);
  const guint line = self->line;
  /* In `a= b=1` the first is empty. */
  const char *next = self->at + strspn(self->at, " \t");
  if (is_spaced || (next[strspn(next, WORD_LETTERS)] != '=' && *next != '!'))
    self->at = *next == '#' && next > self->at ? self->at : next;
  if (g_str_has_prefix(self->at, "\u201C") || g_str_has_prefix(self->at, "\u2018"))
    give_up(self, line, "These are typographic quotes. Write straight ones: \".");
  read_text(self, 0, 0, value);
  add_setting(self, line, name, value->str);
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

/* The length of `SCHEME://` at the start of @text, or 0. */
static gsize scheme_length(const char *text) {
  const gsize length = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+-.");
  return length && g_str_has_prefix(text + length, "://") ? length + strlen("://") : 0;
}

/* Where the ( is, if a bin begins with the @word at @start. After any word but these two, `a. (` is
 * a reference and then a bin. */
static const char *find_bracket(const char *start, const char *word) {
  static const char *const types[] = {"bin", "pipeline"};
  const char *end = start + strlen(word);
  if (*end == '(' && (!*word || g_str_has_suffix(word, ".")))
    return end;
  for (guint i = 0; i < G_N_ELEMENTS(types); i++) {
    if (!g_str_has_prefix(word, types[i]))
      continue;
    const char *dot = start + strlen(types[i]) + strspn(start + strlen(types[i]), " \t");
    const char *bracket = *dot == '.' ? dot + 1 + strspn(dot + 1, " \t") : "";
    bracket += g_str_has_prefix(bracket, "\\(");
    if (*bracket == '(')
      return bracket;
  }
  return NULL;
}

/* With the further pads of a list, as in `t.src_0, src_1`. */
static void read_reference(Reader *self, const char *word) {
  g_autoptr(GString) text = g_string_new(word);
  self->at += text->len;
  for (const char *comma; *(comma = self->at + strspn(self->at, " \t")) == ',';) {
    const char *pad = comma + 1 + strspn(comma + 1, " \t");
    self->at = pad + strspn(pad, WORD_LETTERS);
    g_string_append_len(g_string_append_c(text, ','), pad, self->at - pad);
  }
  dq_items_add(self->items, DQ_ITEM_REFERENCE, text->str, self->line);
}

/* Reads an element, a reference, a link's sign or a bracket, and returns whether it was one. */
static gboolean read_syntax(Reader *self) {
  const char *start = self->at;
  g_autofree char *word = g_strndup(start, strspn(start, WORD_LETTERS));
  const char *end = start + strlen(word), *bracket = find_bracket(start, word);
  const gboolean is_whole = *word && (!*end || space_length(end) || strchr("!()#", *end));
  if (bracket) {
    g_autofree char *text =
        g_strdup_printf("%.*s%s(", (int)strcspn(word, "."), word, *word ? "." : "");
    dq_items_add(self->items, DQ_ITEM_OPEN, text, self->line);
    self->at = bracket + 1;
  } else if (g_str_equal(word, ":") || (!*word && (*end == '!' || *end == ')'))) {
    dq_items_add(self->items, *start == ')' ? DQ_ITEM_CLOSE : DQ_ITEM_LINK, (char[]){*start, 0},
                 self->line);
    self->at++;
  } else if (strchr(word, '.') && !strchr(word, '/') && (is_whole || *end == ',')) {
    read_reference(self, word);
  } else if (is_whole && !strpbrk(word, ":/")) {
    dq_items_add(self->items, DQ_ITEM_ELEMENT, word, self->line);
    self->at = end;
  } else {
    return FALSE;
  }
  return TRUE;
}

/* Whether all of @text, which has had its quotes taken off, is syntax. */
static gboolean read_unquoted_syntax(Reader *self, const char *text) {
  const char *rest = self->at;
  gboolean is_read = *text != '\0';
  for (self->at = text; is_read && *self->at;)
    is_read = self->items->len < DQ_MAX_ITEMS && read_syntax(self);
  self->at = rest;
  return is_read;
}

/* A URI, or a word that is quoted for a shell, such as "location=a b" or \(. Only what the file
 * itself spells out decides what the word is. */
static void read_shell_word(Reader *self) {
  g_autoptr(GString) word = g_string_new(NULL);
  const char *start = self->at;
  const guint line = self->line;
  read_text(self, 0, 0, word);
  const gsize name_length = strspn(word->str, WORD_LETTERS), scheme = scheme_length(word->str);
  const char *next = self->at + strspn(self->at, " \t");
  if (scheme && scheme <= self->variable_at) {
    g_autofree char *text = g_strndup(word->str, scheme);
    set_value(self, dq_items_add(self->items, DQ_ITEM_URI, text, line), line, "uri", word->str);
  } else if (name_length && name_length < self->variable_at && word->str[name_length] == '=') {
    word->str[name_length] = '\0';
    add_setting(self, line, word->str, word->str + name_length + 1);
  } else if (self->variable_at != NO_VARIABLE) {
    give_up(self, line, ONLY_VALUES);
  } else if (name_length && name_length == word->len && *next == '=') {
    self->at = next + 1;
    read_setting(self, word->str, TRUE);
  } else if (!read_unquoted_syntax(self, word->str)) {
    refuse_word(self, start);
  }
}

static void read_word(Reader *self) {
  const char *start = self->at;
  g_autofree char *word = g_strndup(start, strspn(start, WORD_LETTERS));
  const char *end = start + strlen(word), *next = end + strspn(end, " \t");
  const gboolean is_uri = scheme_length(start) > 0;
  if (*word && *next == '=' && !is_uri) {
    self->at = next + 1;
    read_setting(self, word, next > end);
  } else if (is_uri || !read_syntax(self)) {
    if (is_uri || (*end && strchr("\"'\\", *end)))
      read_shell_word(self);
    else
      refuse_word(self, start);
  }
}

/* A line may be pasted with its command. */
static void skip_command(Reader *self) {
  static const char command[] = "gst-launch-1.0";
  skip_space(self);
  if (!g_str_has_prefix(self->at, command) || !space_length(self->at + strlen(command)))
    return;
  dq_diagnostics_note(self->diagnostics, self->line, "%s and its options have no effect here.",
                      command);
  do {
    read_text(self, 0, 0, NULL);
    skip_space(self);
  } while (*self->at == '-');
}

static void check_structure(const GPtrArray *items, DqDiagnostics *diagnostics) {
  guint depth = 0, opened[DQ_MAX_NESTING];
  for (guint i = 0; i < items->len; i++) {
    const DqItem *item = items->pdata[i];
    /* The start and the end of the file count as brackets. */
    const DqItemKind before = i ? ((DqItem *)items->pdata[i - 1])->kind : DQ_ITEM_OPEN;
    const DqItemKind after =
        i + 1 < items->len ? ((DqItem *)items->pdata[i + 1])->kind : DQ_ITEM_CLOSE;
    if (item->kind == DQ_ITEM_LINK && before == DQ_ITEM_OPEN)
      dq_diagnostics_error(diagnostics, item->line, "This %s has no element before it.",
                           item->text);
    if (item->kind == DQ_ITEM_LINK && (after == DQ_ITEM_LINK || after == DQ_ITEM_CLOSE))
      dq_diagnostics_error(diagnostics, item->line, "This %s has no element after it.", item->text);
    if (item->kind == DQ_ITEM_OPEN && depth == DQ_MAX_NESTING) {
      dq_diagnostics_error(diagnostics, item->line, "This is nested too deeply: the limit is %d.",
                           DQ_MAX_NESTING);
      return;
    }
    if (item->kind == DQ_ITEM_OPEN)
      opened[depth++] = item->line;
    else if (item->kind == DQ_ITEM_CLOSE && depth == 0)
      dq_diagnostics_error(diagnostics, item->line, "This ) has no ( before it.");
    else
      depth -= item->kind == DQ_ITEM_CLOSE;
  }
  if (depth)
    dq_diagnostics_error(diagnostics, opened[depth - 1],
                         "This ( has no ). Put a space before that.");
  if (items->len == 0)
    dq_diagnostics_error(diagnostics, 0, "It is empty: it describes no element.");
}

GPtrArray *dq_pipeline_read(const char *text, DqVariables *variables, DqDiagnostics *diagnostics) {
  Reader self = {.at = text,
                 .line = 1,
                 .variables = variables,
                 .diagnostics = diagnostics,
                 .items = dq_items_new()};
  skip_command(&self);
  for (skip_space(&self); *self.at; skip_space(&self)) {
    const DqItem *last = self.items->len ? self.items->pdata[self.items->len - 1] : NULL;
    self.variable_at = NO_VARIABLE;
    if (self.items->len == DQ_MAX_ITEMS)
      give_up(&self, self.line,
              "It has too many elements and links: the limit is " G_STRINGIFY(DQ_MAX_ITEMS) ".");
    else if (last && last->kind == DQ_ITEM_LINK && starts_caps(self.at))
      read_caps(&self);
    else
      read_word(&self);
  }
  if (!self.has_given_up)
    check_structure(self.items, diagnostics);
  if (!self.has_given_up && self.items->len)
    dq_variables_check_all_used(variables, diagnostics);
  return self.items;
}
