/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/description/recognize.h"

#include "setup/description/summary.h"

#include <math.h>

typedef struct {
  GPtrArray *all, *data; /* Of DqSeenPacket. */
  /* The value of each summary. It is computed once, so a name keeps the value that it had on its
   * own line, whatever is selected later. */
  GHashTable *summaries;
  GStringChunk *texts;
} Evaluator;

static DqValue read_packet(const DqExpression *expression, const DqSeenPacket *packet) {
  const DqFieldView view = {.base = packet->payload, .end = packet->length};
  switch (expression->operation) {
  case DQ_OP_LENGTH: return dq_value_whole(packet->length);
  case DQ_OP_SOURCE_ADDRESS:
    return packet->source_address ? dq_value_whole(packet->source_address) : DQ_UNKNOWN_VALUE;
  case DQ_OP_SOURCE_PORT: return dq_value_whole(packet->source_port);
  case DQ_OP_DESTINATION_PORT: return dq_value_whole(packet->destination_port);
  default:
    return dq_field_is_in(expression->field, view)
               ? dq_value_whole(dq_field_read(expression->field, view))
               : DQ_UNKNOWN_VALUE;
  }
}

static DqValue round_with(double (*rounding)(double), DqValue value) {
  return value.kind == DQ_VALUE_REAL ? dq_value_real(rounding(value.real)) : value;
}

/* NOLINTBEGIN(misc-no-recursion): the size of an expression is limited. */
static DqValue evaluate(Evaluator *self, const DqExpression *expression,
                        const DqSeenPacket *packet);

#define ARGUMENT(index) evaluate(self, expression->arguments->pdata[index], packet)

static DqValue summarize(Evaluator *self, const DqExpression *expression) {
  const DqValue *known = g_hash_table_lookup(self->summaries, expression);
  if (known)
    return *known;
  const GPtrArray *packets = expression->where ? self->all : self->data;
  g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(DqValue));
  for (guint i = 0; i < packets->len; i++) {
    const DqSeenPacket *packet = packets->pdata[i];
    if (expression->where && !dq_value_is_true(evaluate(self, expression->where, packet)))
      continue;
    const DqValue number = ARGUMENT(0);
    if (number.kind != DQ_VALUE_UNKNOWN)
      g_array_append_val(numbers, number);
  }
  const DqSeenPacket *packet = NULL;
  const DqValue index = expression->operation == DQ_OP_NTH ? ARGUMENT(1) : DQ_UNKNOWN_VALUE;
  const DqValue value = dq_summarize(expression->operation, numbers, index, self->texts);
  g_hash_table_insert(self->summaries, (gpointer)expression, g_memdup2(&value, sizeof value));
  return value;
}

static DqValue choose(Evaluator *self, const DqExpression *expression, const DqSeenPacket *packet) {
  const DqValue key = ARGUMENT(0);
  for (guint i = 1; i < expression->arguments->len; i += 2)
    if (dq_value_is_true(dq_value_combine(DQ_OP_EQUAL, key, ARGUMENT(i))))
      return ARGUMENT(i + 1);
  return DQ_UNKNOWN_VALUE;
}

static DqValue join(Evaluator *self, const DqExpression *expression, const DqSeenPacket *packet) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < expression->arguments->len; i++) {
    const DqValue part = ARGUMENT(i);
    if (part.kind == DQ_VALUE_UNKNOWN)
      return part;
    dq_value_append(text, part);
  }
  return (DqValue){.kind = DQ_VALUE_TEXT,
                   .text = g_string_chunk_insert_const(self->texts, text->str)};
}

/* @packet is NULL for an expression that has one value for all packets. */
static DqValue evaluate(Evaluator *self, const DqExpression *expression,
                        const DqSeenPacket *packet) {
  const DqOperation operation = expression->operation;
  if (operation == DQ_OP_CONSTANT)
    return expression->constant;
  if (!expression->arguments->len)
    return packet ? read_packet(expression, packet) : DQ_UNKNOWN_VALUE;
  if (dq_operation_is_summary(operation))
    return summarize(self, expression);
  if (operation == DQ_OP_CHOOSE || operation == DQ_OP_TEXT)
    return (operation == DQ_OP_CHOOSE ? choose : join)(self, expression, packet);
  const DqValue first = ARGUMENT(0);
  switch (operation) {
  case DQ_OP_FLOOR: return round_with(floor, first);
  case DQ_OP_CEIL: return round_with(ceil, first);
  case DQ_OP_ROUND: return round_with(round, first);
  case DQ_OP_IF:
    return first.kind == DQ_VALUE_UNKNOWN ? first : ARGUMENT(dq_value_is_true(first) ? 1 : 2);
  case DQ_OP_OTHERWISE: return first.kind == DQ_VALUE_UNKNOWN ? ARGUMENT(1) : first;
  default: return dq_value_combine(operation, first, ARGUMENT(1));
  }
}

/* Computes the summaries in @expression, on the packets that are selected now. */
static void compute_summaries(Evaluator *self, const DqExpression *expression) {
  for (guint i = 0; i < expression->arguments->len; i++)
    compute_summaries(self, expression->arguments->pdata[i]);
  if (dq_operation_is_summary(expression->operation))
    summarize(self, expression);
}
/* NOLINTEND(misc-no-recursion) */

static GPtrArray *find_passing(Evaluator *self, const DqExpression *condition) {
  GPtrArray *passing = g_ptr_array_new();
  for (guint i = 0; i < self->data->len; i++)
    if (dq_value_is_true(evaluate(self, condition, self->data->pdata[i])))
      g_ptr_array_add(passing, self->data->pdata[i]);
  return passing;
}

static guint64 count_bytes(const GPtrArray *packets) {
  guint64 bytes = 0;
  for (guint i = 0; i < packets->len; i++)
    bytes += ((const DqSeenPacket *)packets->pdata[i])->length;
  return bytes;
}

/* The data must be at least half of the bytes. */
static gboolean select_data(Evaluator *self, const DqExpression *condition) {
  GPtrArray *passing = find_passing(self, condition);
  g_ptr_array_unref(self->data);
  self->data = passing;
  return passing->len && 2 * count_bytes(passing) >= count_bytes(self->all);
}

/* One damaged packet must not hide a format, so nine in ten are enough. */
static gboolean mostly_holds(Evaluator *self, const DqExpression *condition) {
  g_autoptr(GPtrArray) passing = find_passing(self, condition);
  return 10 * (guint64)passing->len >= 9 * (guint64)self->data->len;
}

/* The value after @prefix, to free; or NULL if it is unknown. */
static char *write_value(Evaluator *self, const DqExpression *expression, const char *prefix) {
  const DqValue value = evaluate(self, expression, NULL);
  if (value.kind == DQ_VALUE_UNKNOWN)
    return NULL;
  GString *text = g_string_new(prefix);
  dq_value_append(text, value);
  return g_string_free(text, FALSE);
}

static void set_variable(Evaluator *self, const DqStatement *statement, DqRecognition *result) {
  g_autofree char *prefix = g_strconcat(statement->name, "=", NULL);
  char *setting = write_value(self, statement->expression, prefix);
  if (setting)
    g_ptr_array_add(result->given, setting);
  else
    g_ptr_array_add(result->unknown, g_strdup(statement->name));
}

static gboolean apply(Evaluator *self, const DqStatement *statement, DqRecognition *result) {
  compute_summaries(self, statement->expression);
  switch (statement->kind) {
  case DQ_STATEMENT_SELECT: return select_data(self, statement->expression);
  case DQ_STATEMENT_REQUIRE: return mostly_holds(self, statement->expression);
  case DQ_STATEMENT_GROUP:
    result->group = write_value(self, statement->expression, "");
    return result->group != NULL;
  case DQ_STATEMENT_SET: set_variable(self, statement, result); return TRUE;
  default: return TRUE;
  }
}

gboolean dq_recognize(const DqDescription *description, const GArray *packets, gboolean until_group,
                      DqRecognition *recognition) {
  g_autoptr(GPtrArray) all = g_ptr_array_sized_new(packets->len);
  g_autoptr(GHashTable) summaries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autoptr(GStringChunk) texts = g_string_chunk_new(256);
  for (guint i = 0; i < packets->len; i++)
    g_ptr_array_add(all, &g_array_index(packets, DqSeenPacket, i));
  Evaluator self = {
      .all = all, .data = g_ptr_array_ref(all), .summaries = summaries, .texts = texts};
  *recognition = (DqRecognition){.given = g_ptr_array_new_with_free_func(g_free),
                                 .unknown = g_ptr_array_new_null_terminated(1, g_free, TRUE)};
  gboolean fits = packets->len > 0;
  for (guint i = 0; fits && i < description->statements->len; i++) {
    fits = apply(&self, &g_array_index(description->statements, DqStatement, i), recognition);
    if (until_group && recognition->group)
      break;
  }
  recognition->data_packets = self.data->len;
  g_ptr_array_unref(self.data);
  return fits;
}

void dq_recognition_clear(DqRecognition *recognition) {
  g_clear_pointer(&recognition->group, g_free);
  g_clear_pointer(&recognition->given, g_ptr_array_unref);
  g_clear_pointer(&recognition->unknown, g_ptr_array_unref);
}
