/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The expressions in a pipeline's description of its packets, and how they are read.
 * docs/reference/recognition.md has the syntax. */
#pragma once

#include "base/status.h"
#include "packet/field.h"

typedef enum { DQ_VALUE_UNKNOWN, DQ_VALUE_WHOLE, DQ_VALUE_REAL, DQ_VALUE_TEXT } DqValueKind;

typedef struct {
  DqValueKind kind;
  __int128 whole; /* A time in picoseconds since 1970 needs more than 64 bits. */
  double real;
  const char *text; /* Borrowed. */
} DqValue;

typedef enum {
  DQ_OP_CONSTANT,

  /* These are read from one packet. */
  DQ_OP_FIELD,
  DQ_OP_LENGTH,
  DQ_OP_SOURCE_ADDRESS,
  DQ_OP_SOURCE_PORT,
  DQ_OP_DESTINATION_PORT,

  /* These take two numbers. */
  DQ_OP_OR,
  DQ_OP_AND,
  DQ_OP_EQUAL,
  DQ_OP_UNEQUAL,
  DQ_OP_AT_MOST,
  DQ_OP_AT_LEAST,
  DQ_OP_LESS,
  DQ_OP_GREATER,
  DQ_OP_ADD,
  DQ_OP_SUBTRACT,
  DQ_OP_MULTIPLY,
  DQ_OP_DIVIDE,
  DQ_OP_REMAINDER,

  DQ_OP_FLOOR,
  DQ_OP_CEIL,
  DQ_OP_ROUND,
  DQ_OP_IF,
  DQ_OP_CHOOSE,
  DQ_OP_OTHERWISE,
  DQ_OP_TEXT,

  /* These are summaries: they give one value for many packets. */
  DQ_OP_MIN,
  DQ_OP_MAX,
  DQ_OP_FIRST,
  DQ_OP_COMMON,
  DQ_OP_REPEATS,
  DQ_OP_COUNT,
  DQ_OP_DISTINCT,
  DQ_OP_VALUES,
  DQ_OP_ADDRESSES,
  DQ_OP_NTH,
  DQ_OP_STEP,
} DqOperation;

static inline gboolean dq_operation_is_summary(DqOperation operation) {
  return operation >= DQ_OP_MIN;
}

typedef struct DqExpression DqExpression;
struct DqExpression {
  DqOperation operation;
  DqValue constant;
  DqField field;
  GPtrArray *arguments;      /* Of borrowed expressions. */
  const DqExpression *where; /* The packets that a summary is about, or NULL for the data. */
  gboolean is_per_packet;    /* Its value may differ from packet to packet. */
  gboolean may_be_text;
  guint size; /* Its operations, with those of the names that it uses. */
};

/* It owns expressions, and knows the names that they have been given. */
typedef struct DqScope DqScope;

DqScope *dq_scope_new(void);
void dq_scope_free(DqScope *scope);
gboolean dq_scope_define(DqScope *scope, const char *name, const DqExpression *expression,
                         GError **error);

/* Both give an expression that lives as long as @scope, or NULL. The second reads tests as the
 * `match` of cudareorder has them. */
const DqExpression *dq_expression_read(DqScope *scope, const char *text, GError **error);
const DqExpression *dq_expression_read_tests(DqScope *scope, const char *text, GError **error);
