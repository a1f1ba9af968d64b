/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/description/value.h"

#include <math.h>

/* Whole numbers stay below this, so that no sum or difference of two overflows. */
#define LARGEST_WHOLE 0x1p120

DqValue dq_value_real(double real) {
  if (!isfinite(real))
    return DQ_UNKNOWN_VALUE;
  return real == floor(real) && fabs(real) < LARGEST_WHOLE
             ? dq_value_whole((__int128)real)
             : (DqValue){.kind = DQ_VALUE_REAL, .real = real};
}

int dq_value_compare(DqValue a, DqValue b) {
  if (a.kind == DQ_VALUE_WHOLE && b.kind == DQ_VALUE_WHOLE)
    return (a.whole > b.whole) - (a.whole < b.whole);
  return (dq_value_to_real(a) > dq_value_to_real(b)) - (dq_value_to_real(a) < dq_value_to_real(b));
}

static double calculate_roughly(DqOperation operation, double a, double b) {
  switch (operation) {
  case DQ_OP_ADD: return a + b;
  case DQ_OP_SUBTRACT: return a - b;
  case DQ_OP_MULTIPLY: return a * b;
  case DQ_OP_DIVIDE: return b != 0 ? a / b : NAN;
  default: return fmod(a, b);
  }
}

static DqValue calculate(DqOperation operation, DqValue a, DqValue b) {
  const double rough = calculate_roughly(operation, dq_value_to_real(a), dq_value_to_real(b));
  if (a.kind != DQ_VALUE_WHOLE || b.kind != DQ_VALUE_WHOLE || !(fabs(rough) < LARGEST_WHOLE))
    return dq_value_real(rough);
  switch (operation) {
  case DQ_OP_ADD: return dq_value_whole(a.whole + b.whole);
  case DQ_OP_SUBTRACT: return dq_value_whole(a.whole - b.whole);
  case DQ_OP_MULTIPLY: return dq_value_whole(a.whole * b.whole);
  case DQ_OP_DIVIDE:
    return b.whole && a.whole % b.whole == 0 ? dq_value_whole(a.whole / b.whole)
                                             : dq_value_real(rough);
  default: return b.whole ? dq_value_whole(a.whole % b.whole) : DQ_UNKNOWN_VALUE;
  }
}

DqValue dq_value_combine(DqOperation operation, DqValue a, DqValue b) {
  if (operation == DQ_OP_OR)
    return dq_value_whole(dq_value_is_true(a) || dq_value_is_true(b));
  if (operation == DQ_OP_AND)
    return dq_value_whole(dq_value_is_true(a) && dq_value_is_true(b));
  if (a.kind == DQ_VALUE_UNKNOWN || b.kind == DQ_VALUE_UNKNOWN)
    return DQ_UNKNOWN_VALUE;
  switch (operation) {
  case DQ_OP_EQUAL: return dq_value_whole(dq_value_compare(a, b) == 0);
  case DQ_OP_UNEQUAL: return dq_value_whole(dq_value_compare(a, b) != 0);
  case DQ_OP_AT_MOST: return dq_value_whole(dq_value_compare(a, b) <= 0);
  case DQ_OP_AT_LEAST: return dq_value_whole(dq_value_compare(a, b) >= 0);
  case DQ_OP_LESS: return dq_value_whole(dq_value_compare(a, b) < 0);
  case DQ_OP_GREATER: return dq_value_whole(dq_value_compare(a, b) > 0);
  default: return calculate(operation, a, b);
  }
}

static void append_whole(GString *text, __int128 whole) {
  if (whole < 0)
    g_string_append_c(text, '-');
  const gssize start = (gssize)text->len;
  whole = ABS(whole);
  do {
    g_string_insert_c(text, start, (char)('0' + whole % 10));
    whole /= 10;
  } while (whole);
}

void dq_value_append(GString *text, DqValue value) {
  char real[G_ASCII_DTOSTR_BUF_SIZE];
  if (value.kind == DQ_VALUE_WHOLE)
    append_whole(text, value.whole);
  else if (value.kind == DQ_VALUE_REAL)
    g_string_append(text, g_ascii_formatd(real, sizeof real, "%.15g", value.real));
  else
    g_string_append(text, value.text);
}
