/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Arithmetic on the values of a description. What is computed from an unknown value is unknown. */
#pragma once

#include "setup/description/expression.h"

#define DQ_UNKNOWN_VALUE ((DqValue){.kind = DQ_VALUE_UNKNOWN})

static inline DqValue dq_value_whole(__int128 whole) {
  return (DqValue){.kind = DQ_VALUE_WHOLE, .whole = whole};
}

/* It is whole if @real has no fraction, and unknown if @real is not finite. */
DqValue dq_value_real(double real);

static inline double dq_value_to_real(DqValue value) {
  return value.kind == DQ_VALUE_WHOLE ? (double)value.whole : value.real;
}

static inline gboolean dq_value_is_true(DqValue value) {
  return value.kind != DQ_VALUE_UNKNOWN && dq_value_to_real(value) != 0;
}

/* Below 0, 0 or above 0, for two known numbers. */
int dq_value_compare(DqValue a, DqValue b);
/* @operation is one of those that take two numbers. */
DqValue dq_value_combine(DqOperation operation, DqValue a, DqValue b);
/* @value is known. */
void dq_value_append(GString *text, DqValue value);
