/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/description/expression.h"

#include "base/diagnostics.h"
#include "base/text.h"
#include "setup/variables.h"

/* This bounds the time and the stack that an expression takes. */
#define MOST_OPERATIONS 1000
#define FIELD_PATTERN "^[uU]\\w*@\\w*(\\.\\d+(-\\d+)?)?"

struct DqScope {
  GPtrArray *expressions;
  GHashTable *names;
  GStringChunk *texts;
};

typedef struct {
  DqScope *scope;
  const char *at;
  guint depth;
  GError **error;
} Parser;

typedef struct {
  const char *name;
  DqOperation operation;
  guint level; /* A higher one binds more tightly. */
} Operator;

static const Operator operators[] = {
    {"or", DQ_OP_OR, 1},       {"and", DQ_OP_AND, 2},    {"=", DQ_OP_EQUAL, 3},
    {"!=", DQ_OP_UNEQUAL, 3},  {"<=", DQ_OP_AT_MOST, 3}, {">=", DQ_OP_AT_LEAST, 3},
    {"<", DQ_OP_LESS, 3},      {">", DQ_OP_GREATER, 3},  {"+", DQ_OP_ADD, 4},
    {"-", DQ_OP_SUBTRACT, 4},  {"*", DQ_OP_MULTIPLY, 5}, {"/", DQ_OP_DIVIDE, 5},
    {"%", DQ_OP_REMAINDER, 5},
};

typedef struct {
  const char *name;
  DqOperation operation;
  guint least, most; /* Of its arguments. */
  const char *usage;
} Function;

static const Function functions[] = {
    {"floor", DQ_OP_FLOOR, 1, 1, "NUMBER"},
    {"ceil", DQ_OP_CEIL, 1, 1, "NUMBER"},
    {"round", DQ_OP_ROUND, 1, 1, "NUMBER"},
    {"if", DQ_OP_IF, 3, 3, "CONDITION, THEN, ELSE"},
    {"choose", DQ_OP_CHOOSE, 3, G_MAXUINT, "NUMBER, KEY, VALUE, KEY, VALUE..."},
    {"otherwise", DQ_OP_OTHERWISE, 2, 2, "VALUE, FALLBACK"},
    {"text", DQ_OP_TEXT, 1, G_MAXUINT, "VALUE, VALUE..."},
    {"min", DQ_OP_MIN, 1, 1, "FIELD"},
    {"max", DQ_OP_MAX, 1, 1, "FIELD"},
    {"first", DQ_OP_FIRST, 1, 1, "FIELD"},
    {"common", DQ_OP_COMMON, 1, 1, "FIELD"},
    {"repeats", DQ_OP_REPEATS, 1, 1, "FIELD"},
    {"count", DQ_OP_COUNT, 1, 1, "CONDITION"},
    {"distinct", DQ_OP_DISTINCT, 1, 1, "FIELD"},
    {"values", DQ_OP_VALUES, 1, 1, "FIELD"},
    {"addresses", DQ_OP_ADDRESSES, 1, 1, "ip-src"},
    {"nth", DQ_OP_NTH, 2, 2, "FIELD, NUMBER"},
    {"step", DQ_OP_STEP, 1, 1, "FIELD"},
};

static const struct {
  const char *name;
  DqOperation operation;
} packet_values[] = {
    {"length", DQ_OP_LENGTH},
    {"ip-src", DQ_OP_SOURCE_ADDRESS},
    {"udp-src", DQ_OP_SOURCE_PORT},
    {"udp-dst", DQ_OP_DESTINATION_PORT},
};

static void free_expression(gpointer expression) {
  g_ptr_array_unref(((DqExpression *)expression)->arguments);
  g_free(expression);
}

DqScope *dq_scope_new(void) {
  DqScope *scope = g_new(DqScope, 1);
  *scope = (DqScope){.expressions = g_ptr_array_new_with_free_func(free_expression),
                     .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .texts = g_string_chunk_new(256)};
  return scope;
}

void dq_scope_free(DqScope *scope) {
  g_ptr_array_unref(scope->expressions);
  g_hash_table_unref(scope->names);
  g_string_chunk_free(scope->texts);
  g_free(scope);
}

gboolean dq_scope_define(DqScope *scope, const char *name, const DqExpression *expression,
                         GError **error) {
  static const char *const reserved[] = {"length", "and", "or", "where", NULL};
  if (g_strv_contains(reserved, name) || g_hash_table_contains(scope->names, name))
    return dq_refuse(error, "The name %s has a meaning already. Choose another.", name);
  g_hash_table_insert(scope->names, g_strdup(name), (gpointer)expression);
  return TRUE;
}

static DqExpression *add_expression(Parser *self, DqOperation operation) {
  DqExpression *expression = g_new(DqExpression, 1);
  *expression = (DqExpression){
      .operation = operation,
      .arguments = g_ptr_array_new(),
      .is_per_packet = operation >= DQ_OP_FIELD && operation <= DQ_OP_DESTINATION_PORT,
      .may_be_text =
          operation == DQ_OP_TEXT || operation == DQ_OP_VALUES || operation == DQ_OP_ADDRESSES,
      .size = 1};
  g_ptr_array_add(self->scope->expressions, expression);
  return expression;
}

/* Passes @token if it comes next. A word must be whole. */
static gboolean take(Parser *self, const char *token) {
  while (g_ascii_isspace(*self->at))
    self->at++;
  const gsize length = strlen(token);
  if (strncmp(self->at, token, length) != 0 ||
      (g_ascii_isalpha(*token) && dq_variable_name_length(self->at) > length))
    return FALSE;
  self->at += length;
  return TRUE;
}

static gpointer refuse_next(Parser *self, const char *expected) {
  if (*self->at)
    g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS, "Write %s in place of \"%s\".", expected,
                self->at);
  else
    g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS, "The line ends too soon. Add %s.",
                expected);
  return NULL;
}

static gboolean takes_text(DqOperation operation, guint index) {
  return operation == DQ_OP_TEXT || operation == DQ_OP_OTHERWISE ||
         (operation == DQ_OP_IF && index > 0) ||
         (operation == DQ_OP_CHOOSE && index > 0 && index % 2 == 0);
}

static gboolean add_size(Parser *self, DqExpression *to, const DqExpression *part) {
  to->size += part->size;
  return to->size <= MOST_OPERATIONS ||
         dq_refuse(self->error, "This has more than %d operations. Make it simpler.",
                   MOST_OPERATIONS);
}

/* @argument is NULL after an error. @name is that of the function or the operator. */
static gboolean add_argument(Parser *self, DqExpression *to, const char *name,
                             const DqExpression *argument) {
  const guint index = to->arguments->len;
  if (!argument)
    return FALSE;
  if (argument->may_be_text && !takes_text(to->operation, index))
    return dq_refuse(self->error, "\"%s\" is given text where it needs a number.", name);
  if (argument->is_per_packet &&
      (to->operation == DQ_OP_TEXT || (to->operation == DQ_OP_NTH && index == 1)))
    return dq_refuse(self->error,
                     "\"%s\" needs one value for all packets there. Use a summary, such as "
                     "common(FIELD).",
                     name);
  g_ptr_array_add(to->arguments, (gpointer)argument);
  to->may_be_text |= argument->may_be_text;
  to->is_per_packet |= argument->is_per_packet && !dq_operation_is_summary(to->operation);
  return add_size(self, to, argument);
}

static const DqExpression *read_text(Parser *self) {
  const char *end = strchr(self->at, '"');
  if (!end) {
    self->at += strlen(self->at);
    return refuse_next(self, "the closing quote");
  }
  DqExpression *constant = add_expression(self, DQ_OP_CONSTANT);
  constant->may_be_text = TRUE;
  constant->constant =
      (DqValue){.kind = DQ_VALUE_TEXT,
                .text = g_string_chunk_insert_len(self->scope->texts, self->at, end - self->at)};
  self->at = end + 1;
  return constant;
}

static const DqExpression *read_number(Parser *self) {
  g_autofree char *word =
      g_strndup(self->at, strspn(self->at, G_CSET_DIGITS G_CSET_a_2_z G_CSET_A_2_Z "."));
  DqExpression *constant = add_expression(self, DQ_OP_CONSTANT);
  guint64 whole;
  if (dq_text_to_number(word, G_MAXUINT64, &whole))
    constant->constant = (DqValue){.kind = DQ_VALUE_WHOLE, .whole = whole};
  else if (g_regex_match_simple("^\\d{1,20}\\.\\d+$", word, G_REGEX_RAW, 0))
    constant->constant = (DqValue){.kind = DQ_VALUE_REAL, .real = g_ascii_strtod(word, NULL)};
  else
    return refuse_next(self, "a number below 2^64, such as 16, 0x10 or 552.96,");
  self->at += strlen(word);
  return constant;
}

/* The field that comes next, to free; or NULL. */
static char *peek_field(const Parser *self) {
  g_autoptr(GRegex) pattern = g_regex_new(FIELD_PATTERN, G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  return g_regex_match(pattern, self->at, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
}

static const DqExpression *read_field(Parser *self, const char *text) {
  DqExpression *field = add_expression(self, DQ_OP_FIELD);
  const char *problem = dq_field_parse(text, &field->field);
  self->at += strlen(text);
  if (problem)
    g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS, "\"%s\" is no field: %s.", text, problem);
  return problem ? NULL : field;
}

static const DqExpression *look_up(Parser *self, const char *name) {
  const DqExpression *named = g_hash_table_lookup(self->scope->names, name);
  if (named)
    return named;
  g_autofree const char **names =
      (const char **)g_hash_table_get_keys_as_array(self->scope->names, NULL);
  g_autofree char *hint = dq_suggest(name, names);
  g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS,
              "No let or set before this line gives %s a value.%s", name, hint);
  return NULL;
}

static const Function *find_function(Parser *self, const char *name) {
  const char *names[G_N_ELEMENTS(functions) + 1] = {NULL};
  for (guint i = 0; i < G_N_ELEMENTS(functions); i++) {
    names[i] = functions[i].name;
    if (g_str_equal(name, names[i]))
      return &functions[i];
  }
  g_autofree char *hint = dq_suggest(name, names);
  g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS, "There is no function %s.%s", name, hint);
  return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is limited. */
static const DqExpression *read_level(Parser *self, guint level);

static gboolean read_where(Parser *self, DqExpression *call) {
  if (!dq_operation_is_summary(call->operation) || !take(self, "where"))
    return TRUE;
  call->where = read_level(self, 1);
  return call->where && add_size(self, call, call->where) &&
         (!call->where->may_be_text ||
          dq_refuse(self->error, "\"where\" is given text where it needs a condition."));
}

static const DqExpression *read_call(Parser *self, const char *name) {
  const Function *function = find_function(self, name);
  if (!function)
    return NULL;
  DqExpression *call = add_expression(self, function->operation);
  do {
    if (!add_argument(self, call, name, read_level(self, 1)))
      return NULL;
  } while (take(self, ","));
  if (!read_where(self, call))
    return NULL;
  if (!take(self, ")"))
    return refuse_next(self, "a closing bracket");
  const guint count = call->arguments->len;
  if (count >= function->least && count <= function->most &&
      (call->operation != DQ_OP_CHOOSE || count % 2))
    return call;
  g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS,
              "%s cannot take %u argument%s. Write %s(%s).", name, count, count == 1 ? "" : "s",
              name, function->usage);
  return NULL;
}

static const DqExpression *read_operand(Parser *self) {
  if (take(self, "(")) {
    const DqExpression *inner = read_level(self, 1);
    return !inner || take(self, ")") ? inner : refuse_next(self, "a closing bracket");
  }
  if (take(self, "\""))
    return read_text(self);
  if (g_ascii_isdigit(*self->at))
    return read_number(self);
  g_autofree char *field = peek_field(self);
  if (field)
    return read_field(self, field);
  for (guint i = 0; i < G_N_ELEMENTS(packet_values); i++)
    if (take(self, packet_values[i].name))
      return add_expression(self, packet_values[i].operation);
  g_autofree char *name = g_strndup(self->at, dq_variable_name_length(self->at));
  if (!*name)
    return refuse_next(self, "a number, a field or a name");
  self->at += strlen(name);
  return take(self, "(") ? read_call(self, name) : look_up(self, name);
}

static const Operator *take_operator(Parser *self, guint level) {
  for (guint i = 0; i < G_N_ELEMENTS(operators); i++)
    if (operators[i].level >= level && take(self, operators[i].name))
      return &operators[i];
  return NULL;
}

/* Reads operands for as long as operators of at least @level join them. */
static const DqExpression *read_level(Parser *self, guint level) {
  if (++self->depth > DQ_MAX_NESTING) {
    g_set_error(self->error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "This is nested more than %d deep. Give a part of it a name with let.",
                DQ_MAX_NESTING);
    return NULL;
  }
  const DqExpression *left = read_operand(self);
  for (const Operator *sign; left && (sign = take_operator(self, level));) {
    DqExpression *both = add_expression(self, sign->operation);
    const gboolean fine = add_argument(self, both, sign->name, left) &&
                          add_argument(self, both, sign->name, read_level(self, sign->level + 1));
    left = fine ? both : NULL;
  }
  self->depth--;
  return left;
}
/* NOLINTEND(misc-no-recursion) */

const DqExpression *dq_expression_read(DqScope *scope, const char *text, GError **error) {
  Parser parser = {.scope = scope, .at = text, .error = error};
  const DqExpression *expression = read_level(&parser, 1);
  return expression && *parser.at ? refuse_next(&parser, "an operator or nothing") : expression;
}

/* Appends to @condition the expression that @test stands for. */
static gboolean translate_test(DqScope *scope, const char *test, GString *condition,
                               GError **error) {
  g_auto(GStrv) sides = g_strsplit(test, "=", 2);
  const DqExpression *left = sides[1] ? dq_expression_read(scope, sides[0], error) : NULL;
  if (sides[1] && !left)
    return FALSE;
  if (!left || !left->is_per_packet || left->arguments->len)
    return dq_refuse(error, "\"%s\" is no test. Write FIELD=N, FIELD=A-B or length=N.", test);
  const guint64 most = left->operation == DQ_OP_FIELD ? dq_field_max(left->field) : G_MAXUINT32;
  DqRange range;
  if (!dq_text_to_range(sides[1], most, &range))
    return dq_refuse(error, "%s can never be \"%s\". Give a number or a range from 0 to %lu.",
                     sides[0], sides[1], most);
  g_string_append_printf(condition, "%s%s >= %lu and %s <= %lu", condition->len ? " and " : "",
                         sides[0], range.first, sides[0], range.last);
  return TRUE;
}

const DqExpression *dq_expression_read_tests(DqScope *scope, const char *text, GError **error) {
  g_auto(GStrv) tests = dq_text_split(text, ",");
  g_autoptr(GString) condition = g_string_new(NULL);
  for (GStrv test = tests; *test; test++)
    if (!translate_test(scope, *test, condition, error))
      return NULL;
  return dq_expression_read(scope, condition->str, error);
}
