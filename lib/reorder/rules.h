/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a header gives a packet's place: the settings from match to offset-base, checked. */
#pragma once

#include "base/text.h"
#include "packet/field.h"
#include "reorder/settings.h"

#define DQ_MAX_TESTS 8
#define DQ_MAX_TERMS 4
#define DQ_MAX_LANES 65536
#define DQ_MAX_SLOTS (1U << 28)
#define DQ_NO_FIELD (-1)

/* Sums of fields pass 64 bits. They stay under 2^92, so that products with a step's divisor fit. */
typedef __int128 DqWide;

typedef struct {
  guint64 advance, divisor;
} DqStep;

typedef struct {
  int field;
  guint64 factor;
} DqTerm;

/* FIELD*K+FIELD... */
typedef struct {
  DqTerm terms[DQ_MAX_TERMS];
  guint count;
  DqWide range; /* At which a single term wraps. 0 for several. */
} DqSum;

typedef struct {
  /* All that is read from a header. The members below are indices into it. */
  DqField fields[DQ_MAX_FIELDS];
  guint field_count;
  struct {
    int field; /* DQ_NO_FIELD: the payload's length. */
    guint64 value;
  } tests[DQ_MAX_TESTS];
  guint test_count;
  DqSum sequence, time;
  DqTerm header_length;
  int frame, byte_offset, lane, packet_count;

  DqWide modulus; /* Of the sequence. 0: it does not wrap. */
  guint64 base;
  DqStep step;          /* With @learns_step it is 1 until the first packets have shown it. */
  gboolean learns_step; /* sequence-step=auto */
  GArray *lane_values;  /* Of DqRange. */
  guint lanes;
  guint shard, shards;

  gboolean from_link;
  guint payload_offset, trailer_size;
  guint32 first_offset; /* The lowest that is read. */
  guint32 least_length; /* That holds every field and a byte of samples. */
} DqRules;

/* Clear @rules whether or not this succeeds. */
gboolean dq_rules_init(DqRules *rules, const DqReorderSettings *settings, GError **error);
void dq_rules_clear(DqRules *rules);

/* The value that the lane field has for lane number @lane. */
guint64 dq_rules_lane_value(const DqRules *rules, guint lane);

/* The frames of @places slots a lane in one turn of the counter. It is 0 for a counter that never
 * wraps, and -1 where that is no whole number. */
DqWide dq_rules_frames_per_wrap(const DqRules *rules, guint places);

/* Whether any field says where a packet goes. Otherwise packets are taken as they arrive. */
static inline gboolean dq_rules_have_counter(const DqRules *rules) {
  return rules->sequence.count || rules->frame != DQ_NO_FIELD;
}

/* One counter, as it stands in the payload, and nothing else to look at. */
static inline gboolean dq_rules_are_plain(const DqRules *rules) {
  return rules->field_count == 1 && rules->sequence.count == 1 &&
         rules->sequence.terms[0].factor == 1 && !rules->base && !rules->test_count &&
         !rules->from_link;
}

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
