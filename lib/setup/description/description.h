/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The comments in which a pipeline file describes its packets, so that `inspect` can recognise
 * them. docs/reference/recognition.md has the syntax. */
#pragma once

#include "base/diagnostics.h"
#include "setup/description/expression.h"

typedef enum {
  DQ_STATEMENT_SELECT, /* Also `match`. */
  DQ_STATEMENT_REQUIRE,
  DQ_STATEMENT_GROUP,
  DQ_STATEMENT_LET,
  DQ_STATEMENT_SET,
} DqStatementKind;

typedef struct {
  DqStatementKind kind;
  char *name; /* Of `let` and `set`. */
  const DqExpression *expression;
} DqStatement;

/* One wire format. */
typedef struct {
  char *title;
  guint line;
  GArray *statements; /* Of DqStatement. */
  DqScope *scope;
} DqDescription;

/* The variables that `inspect` fills in itself. */
#define DQ_SOURCE_VARIABLE "SOURCE"
#define DQ_FLOWS_VARIABLE "FLOWS"
#define DQ_SEGMENT_VARIABLE "SEGMENT"

typedef struct {
  GPtrArray *descriptions; /* Of DqDescription. */
  GHashTable *variables;   /* The names that the pipeline uses. */
} DqDescribed;

/* Reads those in the @text of a pipeline file. They are only of use if @diagnostics has no errors.
 */
void dq_described_init(DqDescribed *described, const char *text, DqDiagnostics *diagnostics);
void dq_described_clear(DqDescribed *described);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqDescribed, dq_described_clear)
