/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The arithmetic of counters that wrap, and that advance by steps. */
#pragma once

#include <glib.h>

/* Sums of fields pass 64 bits. They stay under 2^92, so that products with a step's divisor fit. */
typedef __int128 DqWide;

typedef struct {
  guint64 advance, divisor;
} DqStep;

static inline DqWide dq_floor_divide(DqWide value, DqWide by) {
  if (G_LIKELY(value == (gint64)value && by == (gint64)by))
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): settings of 0 are refused. */
    return (gint64)value / (gint64)by - ((gint64)value % (gint64)by < 0);
  return value / by - (value % by < 0);
}

/* @distance, give or take whole turns of @modulus, as near to 0 as it can be; forward on a tie. It
 * must lie within one turn. A modulus of 0 never wraps. */
static inline DqWide dq_nearest_turn(DqWide distance, DqWide modulus) {
  if (G_UNLIKELY(2 * distance > modulus))
    return distance - modulus;
  return G_UNLIKELY(2 * distance <= -modulus) ? distance + modulus : distance;
}

static inline guint64 dq_common_factor(guint64 a, guint64 b) {
  while (b) {
    const guint64 rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* The whole number of steps nearest to @distance, ties up. */
static inline DqWide dq_step_round(DqStep step, DqWide distance) {
  if (step.advance == step.divisor)
    return distance;
  return dq_floor_divide(2 * distance * step.divisor + step.advance, 2 * (DqWide)step.advance);
}

/* @value, less whole turns of @modulus. A modulus of 0 never wraps. */
static inline DqWide dq_wrap(DqWide value, DqWide modulus) {
  return G_UNLIKELY(modulus && (value < 0 || value >= modulus))
             ? value - dq_floor_divide(value, modulus) * modulus
             : value;
}
